import { Verbatim } from "../ui/code.js";
import { When } from "../ui/facts.js";
import { number, sentence } from "../ui/format.js";
import { Empty } from "../ui/states.js";
import { html } from "../ui/view.js";

export function Inbox({ state: { inbox, agent } }) {
  if (!agent.waiting) {
    return html`<${Empty} icon="inbox" title="Nothing is waiting">
      Messages stay here while the agent is busy or stopped.
    <//>`;
  }
  const isCut = agent.waiting > inbox.length;
  return html`${isCut && html`<small>The latest ${inbox.length} of ${number(agent.waiting)}</small>`}
  ${inbox.map(
    ({ seq, message }) => html`<article key=${seq} class="entry">
      <header>
        <span class="pill" data-tone=${message.mode === "steer" ? "info" : "plain"}>${sentence(message.mode)}</span>
        <span class="clip grow faint">${message.source}</span>
        <small><${When} time=${message.sent_at} /></small>
      </header>
      <div class="body"><${Verbatim} kind="prose" text=${message.text} /></div>
    </article>`,
  )}`;
}
