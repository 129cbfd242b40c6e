import { gateway } from "../api/gateway.js";
import { useResource } from "../api/resource.js";
import { agentLink, amend } from "../shell/route.js";
import { Button } from "../ui/button.js";
import { toneOf } from "../ui/facts.js";
import { counted, dollars, number } from "../ui/format.js";
import { Icon } from "../ui/icon.js";
import { Empty, Loaded } from "../ui/states.js";
import { html } from "../ui/view.js";
import { Branch } from "./branch.js";
import { lastShared } from "./lineage.js";

const ICONS = { root: "sprout", fork: "git-branch", child: "bot" };
// Deeper levels are drawn flat, or a long line of forks would leave no room for their names.
const INDENTED = 5;

export function Tree({ id, query }) {
  const family = useResource(() => gateway.family(id), [], { every: 2000 });
  return html`<${Loaded} from=${family}>${(data) => html`<${Family} id=${id} query=${query} ...${data} />`}<//>`;
}

function Family({ id, query, members: list, total }) {
  const members = new Map(list.map((member) => [member.agent.id, member]));
  const below = Map.groupBy(list, ({ parent }) => (members.has(parent) ? parent : null));
  const known = (...ids) => ids.find((each) => members.has(each));
  const parent = known(members.get(id)?.parent);
  const a = known(query.a, parent, id, list[0].agent.id);
  const b = known(
    ...[query.b, id, ...(below.get(a) ?? []).map(({ agent }) => agent.id), ...members.keys()].filter(
      (each) => each !== a,
    ),
  );
  const chosen = { a, b };
  const choose = (side, agent) =>
    amend(agent === chosen[side === "a" ? "b" : "a"] ? { a: b, b: a } : { ...chosen, [side]: agent });
  const shared = b ? lastShared(a, b, members) : 0;

  function level(parent, depth) {
    return (below.get(parent) ?? []).flatMap((member) => {
      const next = level(member.agent.id, depth + 1);
      const node = html`<li key=${member.agent.id}>
        <${Node} ...${member} chosen=${chosen} choose=${b && choose} />
        ${depth < INDENTED && next.length > 0 && html`<ul>${next}</ul>`}
      </li>`;
      return depth < INDENTED ? [node] : [node, ...next];
    });
  }

  const toTime = html`<${Button} icon="rotate-ccw-clock" href=${agentLink(id, "time")}>Choose a moment<//>`;
  return html`<div class="panes tree-panes">
    <section class="card pane" aria-label="Forks and children">
      <header>
        <h2 class="grow">Forks and children</h2>
        <span class="pill">${total > list.length && `${number(list.length)} of `}${counted(total, "agent")}</span>
      </header>
      <div class="scroll branches"><ul>${level(null, 0)}</ul></div>
    </section>
    <${Branch} key="a ${a} ${shared}" side="a" agent=${members.get(a).agent} after=${shared} panel=${query.panel} />
    ${
      b
        ? html`<${Branch} key="b ${b} ${shared}" side="b" agent=${members.get(b).agent} after=${shared}
          panel=${query.panel} />`
        : html`<section class="card pane">
          <${Empty} icon="git-branch" title="Nothing to compare yet" action=${toTime}>
            Fork from any event, with another message or model, and see both branches here.
          <//>
        </section>`
    }
  </div>`;
}

function Node({ agent, relation, chosen, choose }) {
  const origin = { root: "", child: "child · ", fork: `at ${agent.forked_from?.split("@")[1]} · ` }[relation];
  return html`<div class="branch" data-tone=${toneOf(agent.status)}>
    <${Icon} name=${ICONS[relation]} />
    <a class="clip" href=${agentLink(agent.id)} title=${agent.id}>${agent.id}</a>
    <small class="clip">${origin}${agent.status} · ${dollars(agent.usd)}</small>
    <div class="row">
      ${
        choose &&
        ["a", "b"].map(
          (side) => html`<button class="side" data-side=${side} aria-pressed=${chosen[side] === agent.id}
          aria-label="Show ${agent.id} as ${side.toUpperCase()}"
          onClick=${() => choose(side, agent.id)}>${side.toUpperCase()}</button>`,
        )
      }
    </div>
  </div>`;
}
