import { conversationOf } from "../agent/conversation.js";
import { PAGE } from "../agent/trajectory.js";
import { Items } from "../agent/transcript.js";
import { gateway } from "../api/gateway.js";
import { useResource } from "../api/resource.js";
import { agentLink } from "../shell/route.js";
import { Button } from "../ui/button.js";
import { Facts, Status } from "../ui/facts.js";
import { dollars, number } from "../ui/format.js";
import { Empty, Loaded } from "../ui/states.js";
import { html, useMemo, useRef, useState } from "../ui/view.js";

// A few shared events are read too, for a message or a call that was open at the cut.
const BEFORE = 20;

/** What an agent did after the event `after`, the last that it shares with the other side. */
export function Branch({ side, agent, after }) {
  const [pages, setPages] = useState(1);
  const last = Math.min(after + pages * PAGE, agent.seq);
  const read = useRef([]);
  const events = useResource(async () => {
    const known = read.current.at(-1)?.seq ?? Math.max(after - BEFORE, 0);
    return (read.current = [...read.current, ...(await gateway.events(agent.id, known + 1, last))]);
  }, [last]);

  return html`<section class="card pane" aria-label="Branch ${side.toUpperCase()}">
    <header>
      <span class="side" data-side=${side}>${side.toUpperCase()}</span>
      <h2 class="clip grow">${agent.id}</h2>
      <${Status} status=${agent.status} reason=${agent.reason} />
      <${Button} kind="quiet small" icon="message-square" label="Chat with ${agent.id}" href=${agentLink(agent.id)} />
    </header>
    <${Loaded} from=${{ ...events, stale: false }}>
      ${(data) => html`<${Since} agent=${agent} after=${after} events=${data}>
        ${last < agent.seq && html`<${Button} kind="small" onClick=${() => setPages(pages + 1)}>Show more<//>`}
      <//>`}
    <//>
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
      ${after > 0 && html`<div class="aside" data-tone="plain"><a href=${agentLink(agent.id, "time", { at: after })}>Both are the same up to event ${number(after)}</a></div>`}
      ${items.length
        ? html`<div class="transcript"><${Items} items=${items} agent=${agent.id} /></div>`
        : html`<${Empty} icon="flag" title="Nothing since then" />`}
      ${children}
    </div>`;
}
