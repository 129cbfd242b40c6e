import { gateway } from "../api/gateway.js";
import { useResource } from "../api/resource.js";
import { closeDialog, Dialog } from "../ui/dialog.js";
import { Status } from "../ui/facts.js";
import { Icon } from "../ui/icon.js";
import { html, useLayoutEffect, useState } from "../ui/view.js";
import { agentLink, go } from "./route.js";

export function Palette() {
  const [typed, setTyped] = useState("");
  const [chosen, setChosen] = useState(0);
  const [entered, setEntered] = useState(false);
  const [q, at] = typed.trim().split("@");
  const { data, error, stale } = useResource(() => gateway.agents({ q, limit: 8 }), [q]);
  const agents = data?.agents.toSorted((a, b) => (b.id === q) - (a.id === q)) ?? [];

  function open(agent) {
    closeDialog();
    go(at ? agentLink(agent.id, "time", { at }) : agentLink(agent.id));
  }

  // Enter can come before the results for what was typed.
  useLayoutEffect(() => {
    if (!entered || stale) return;
    setEntered(false);
    if (agents[chosen]) open(agents[chosen]);
  });

  function onKeyDown(event) {
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (step) setChosen((chosen + step + agents.length) % agents.length || 0);
    else if (event.key === "Enter") setEntered(true);
    else return;
    event.preventDefault();
  }

  return html`<${Dialog} title="Go to an agent" kind="palette">
    <input role="combobox" aria-label="Agent or event" aria-expanded="true" aria-controls="found"
      aria-activedescendant="found-${chosen}" placeholder="An agent, or an event such as ada@12" spellcheck=${false}
      onInput=${(event) => (setTyped(event.target.value), setChosen(0))} onKeyDown=${onKeyDown} />
    <ul id="found" role="listbox" aria-label="Agents">
      ${agents.map(
        (agent, index) => html`<li id="found-${index}" class="row" role="option" aria-selected=${index === chosen}
          onMouseMove=${() => setChosen(index)} onClick=${() => open(agent)}>
          <${Icon} name=${at ? "rotate-ccw-clock" : "bot"} /><span class="clip grow">${agent.id}${at && `@${at}`}</span>
          <small>${agent.definition}</small><${Status} status=${agent.status} />
        </li>`,
      )}
    </ul>
    ${(error || (data && !agents.length)) && html`<p class="faint">${error?.message ?? "No agent matches."}</p>`}
  <//>`;
}
