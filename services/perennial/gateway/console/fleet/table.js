import { may } from "../api/session.js";
import { agentLink, go } from "../shell/route.js";
import { Status, When } from "../ui/facts.js";
import { compact, dollars, number } from "../ui/format.js";
import { Icon } from "../ui/icon.js";
import { html } from "../ui/view.js";
import { AgentSwitches } from "./switches.js";

export function AgentTable({ agents, onChange }) {
  return html`<table class="agents" aria-label="Agents">
    <thead>
      <tr>
        <th class="name">Agent</th><th>Status</th><th class="definition wide-only">Definition</th>
        <th class="amount wide-only">Events</th><th class="amount wide-only">Tokens</th><th class="amount">Spend</th>
        <th class="amount wide-only">Last event</th>
        ${may("operator") && html`<th class="controls wide-only"><span class="unseen">Switches</span></th>`}
      </tr>
    </thead>
    <tbody>${agents.map((agent) => html`<${Row} key=${agent.id} agent=${agent} onChange=${onChange} />`)}</tbody>
  </table>`;
}

function Row({ agent, onChange }) {
  const { id, reason, waiting } = agent;
  const open = (event) => event.target.closest("a, button") || go(agentLink(id));
  return html`<tr onClick=${open}>
    <td>
      <div class="row">
        <a class="clip" href=${agentLink(id)} title=${id}>${id}</a>
        ${agent.computer && html`<${Icon} name="monitor" />`}
        ${agent.forked_from &&
        html`<${Icon} name="git-branch" /><small class="clip wide-only">${agent.forked_from}</small>`}
      </div>
    </td>
    <td>
      <div class="row">
        <${Status} status=${agent.status} reason=${reason} />
        <small class="clip wide-only" title=${reason}>
          ${waiting > 0 && `${number(waiting)} in its inbox. `}${reason}
        </small>
      </div>
    </td>
    <td class="clip wide-only">${agent.definition}</td>
    <td class="amount wide-only">${number(agent.seq)}</td>
    <td class="amount wide-only">${compact(agent.tokens)}</td>
    <td class="amount">${dollars(agent.usd)}</td>
    <td class="amount wide-only faint"><${When} time=${agent.time} /></td>
    ${may("operator") && html`<td class="wide-only controls">
      <div class="row"><${AgentSwitches} agent=${agent} terse onDone=${onChange} /></div>
    </td>`}
  </tr>`;
}
