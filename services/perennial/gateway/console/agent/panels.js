import { amend } from "../shell/route.js";
import { Tabs } from "../ui/tabs.js";
import { h, html } from "../ui/view.js";
import { Budget } from "./budget.js";
import { Inbox } from "./inbox.js";
import { Memory } from "./memory.js";
import { LivePreview } from "./preview.js";
import { Schedules } from "./schedules.js";

const LISTS = { inbox: Inbox, memory: Memory, schedules: Schedules, budget: Budget };

export function Panels({ state, chosen: asked }) {
  const tabs = [
    { id: "preview", title: "Preview", icon: "app-window" },
    { id: "inbox", title: "Inbox", icon: "inbox", count: state.agent.waiting },
    { id: "memory", title: "Memory", icon: "notebook-text" },
    { id: "schedules", title: "Schedules", icon: "calendar-clock" },
    { id: "budget", title: "Budget", icon: "wallet" },
  ];
  const { id: chosen, title } = tabs.find(({ id }) => id === asked) ?? tabs.at(state.computer ? 0 : -1);
  // The preview stays loaded behind the others, so the app keeps its state.
  return html`<section class="card pane" aria-label="Details">
    <header><${Tabs} label="Details" tabs=${tabs} chosen=${chosen} onChoose=${(panel) => amend({ panel })} /></header>
    <div class="browser" role="tabpanel" aria-label="Preview" hidden=${chosen !== "preview"}>
      <${LivePreview} state=${state} shown=${chosen === "preview"} />
    </div>
    ${
      chosen !== "preview" &&
      html`<div key=${chosen} class="scroll" role="tabpanel" aria-label=${title} tabindex="0">
      ${h(LISTS[chosen], { state })}
    </div>`
    }
  </section>`;
}
