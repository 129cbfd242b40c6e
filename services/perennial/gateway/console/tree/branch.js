import { conversationOf } from "../agent/conversation.js";
import { LivePreview } from "../agent/preview.js";
import { PAGE } from "../agent/trajectory.js";
import { Items } from "../agent/transcript.js";
import { gateway } from "../api/gateway.js";
import { useResource } from "../api/resource.js";
import { agentLink, amend } from "../shell/route.js";
import { Button } from "../ui/button.js";
import { Facts, Status } from "../ui/facts.js";
import { dollars, number } from "../ui/format.js";
import { Empty, Loaded } from "../ui/states.js";
import { Tabs } from "../ui/tabs.js";
import { html, useMemo, useRef, useState } from "../ui/view.js";

// A few shared events are read too, for a message or a call that was open at the cut.
const BEFORE = 20;
const PANELS = [
  { id: "chat", title: "Chat" },
  { id: "app", title: "App" },
];

/** What an agent did after the event `after`, the last that it shares with the other side. */
export function Branch({ side, agent, after, panel }) {
  const [pages, setPages] = useState(1);
  const last = Math.min(after + pages * PAGE, agent.seq);
  const read = useRef([]);
  const events = useResource(async () => {
    const known = read.current.at(-1)?.seq ?? Math.max(after - BEFORE, 0);
    return (read.current = [...read.current, ...(await gateway.events(agent.id, known + 1, last))]);
  }, [last]);

  const showsApp = panel === "app";
  const draw = (data) => html`<${Since} agent=${agent} after=${after} events=${data}>
    ${last < agent.seq && html`<${Button} kind="small" onClick=${() => setPages(pages + 1)}>Show more<//>`}
  <//>`;

  return html`<section class="card pane" aria-label="Branch ${side.toUpperCase()}">
    <header>
      <span class="side" data-side=${side}>${side.toUpperCase()}</span>
      <h2 class="clip">${agent.id}</h2>
      <${Status} status=${agent.status} reason=${agent.reason} /><span class="grow" />
      ${
        (agent.computer || showsApp) &&
        html`<${Tabs} label="Of both branches" tabs=${PANELS}
        chosen=${showsApp ? "app" : "chat"} onChoose=${(panel) => amend({ panel })} />`
      }
    </header>
    ${
      showsApp
        ? html`<div class="browser"><${LivePreview} state=${{ agent, computer: { id: agent.computer } }} shown /></div>`
        : html`<${Loaded} from=${{ ...events, stale: false }}>${draw}<//>`
    }
  </section>`;
}

function Since({ agent, after, events, children }) {
  const own = events.filter(({ seq }) => seq > after);
  const items = useMemo(() => {
    const { items, waiting } = conversationOf(events);
    const before = new Set(conversationOf(events.filter(({ seq }) => seq <= after)).items.map(({ key }) => key));
    return [...items, ...waiting].filter(({ key, finished }) => !before.has(key) || finished?.seq > after);
  }, [events]);
  const sum = (of) => own.reduce((total, { usage }) => total + (usage ? of(usage) : 0), 0);
  const figures = {
    Model: own.findLast(({ type }) => type === "model_called")?.body.profile.name,
    Events: number(own.length) + (after + own.length < agent.seq ? ` of ${number(agent.seq - after)}` : ""),
    Tokens: number(sum((usage) => usage.input_tokens + usage.output_tokens)),
    Cost: dollars(sum((usage) => usage.usd ?? 0)),
  };
  return html`<div class="prompt-head"><${Facts} kind="figures" of=${figures} /></div>
    <div class="scroll" tabindex="0">
      ${after > 0 && html`<div class="aside" data-tone="plain">
        <a href=${agentLink(agent.id, "time", { at: after })}>Both are the same up to event ${number(after)}</a>
      </div>`}
      ${
        items.length
          ? html`<div class="transcript"><${Items} items=${items} agent=${agent.id} /></div>`
          : html`<${Empty} icon="flag" title="Nothing since then" />`
      }
      ${children}
    </div>`;
}
