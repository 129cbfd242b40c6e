import { gateway } from "../api/gateway.js";
import { useResource } from "../api/resource.js";
import { may, wholeScope } from "../api/session.js";
import { amend, link } from "../shell/route.js";
import { Button } from "../ui/button.js";
import { showDialog } from "../ui/dialog.js";
import { Fold } from "../ui/fold.js";
import { counted, sentence } from "../ui/format.js";
import { Icon } from "../ui/icon.js";
import { stepping, useKeys } from "../ui/keys.js";
import { Empty, Loaded } from "../ui/states.js";
import { html, useRef } from "../ui/view.js";
import { NewAgent } from "./new-agent.js";
import { askToStop, SwitchInForce } from "./switches.js";
import { AgentTable } from "./table.js";
import { STATUSES, STUCK, Totals } from "./totals.js";

const PAGE = 50;
const SHOWN_SWITCHES = 5;
const STATUS_CHOICES = [
  ["", "Any status"],
  [STUCK.join(), "Stopped or stuck"],
  ...STATUSES.map((each) => [each, sentence(each)]),
];

export function FleetPage({ query: { q = "", status = "", definition = "", sort = "", cursor = "" } }) {
  const filters = { q: q.trim(), status, definition, sort };
  const fleet = useResource(() => gateway.agents({ ...filters, cursor, limit: PAGE }), [filters, cursor], {
    every: 3000,
  });
  const switches = useResource(gateway.switches, [], { every: 3000 });
  const reload = () => [fleet, switches].forEach((each) => each.reload());
  const definitions = fleet.data?.definitions ?? [];
  const scopes = [wholeScope(), ...definitions.map((name) => `definition:${name}`)];
  const search = useRef();

  const create = () => may("sender") && showDialog(html`<${NewAgent} definitions=${definitions} />`);
  const filter = (name) => (event) => amend({ [name]: event.target.value, cursor: "" });
  const choice = (
    name,
    label,
    options,
  ) => html`<select aria-label=${label} value=${filters[name]} onChange=${filter(name)}>
    ${options.map(([value, text]) => html`<option value=${value}>${text}</option>`)}
  </select>`;
  const rows = stepping(".agents tbody a");
  useKeys({ "/": () => search.current.focus(), n: create, ...rows });
  const newAgent = may("sender") && html`<${Button} kind="primary" icon="plus" onClick=${create}>New agent<//>`;

  function draw({ agents, next, total }) {
    if (!agents.length)
      return q || status || definition || cursor ? html`<${NoMatch} />` : html`<${NoAgents} action=${newAgent} />`;
    return html`<${AgentTable} agents=${agents} onChange=${reload} />
      ${
        (cursor || next) &&
        html`<div class="row paging">
        <small class="grow">${agents.length} of ${counted(total.agents, "agent")}</small>
        ${cursor && html`<${Button} kind="small" href=${link([], filters)}>First page<//>`}
        ${next && html`<${Button} kind="small" href=${link([], { ...filters, cursor: next })}>Next page<//>`}
      </div>`
      }`;
  }

  return html`<div class="page">
    <header>
      <h1 class="grow">Fleet</h1>
      ${
        may("operator") &&
        html`
        <${Button} icon="pause" onClick=${() => askToStop("pause", scopes, reload)}>Pause all<//>
        <${Button} kind="danger" icon="power" onClick=${() => askToStop("kill", scopes, reload)}>Kill switch<//>`
      }
      ${newAgent}
    </header>
    <${Switches} all=${switches.data ?? []} onDone=${reload} />
    <${Totals} fleet=${fleet.data} status=${status} />
    <section class="card">
      <div class="filters">
        <label class="search">
          <${Icon} name="search" />
          <input ref=${search} type="search" aria-label="Search agents" placeholder="Search agents" value=${q}
            onInput=${filter("q")} onKeyDown=${(event) => event.key === "Enter" && rows.j()} />
        </label>
        ${choice("status", "Status", STATUS_CHOICES)}
        ${choice("definition", "Definition", [["", "Any definition"], ...definitions.map((each) => [each, each])])}
        ${choice("sort", "Order", [
          ["", "Latest first"],
          ["usd", "Highest spend"],
          ["id", "By ID"],
        ])}
      </div>
      <${Loaded} from=${fleet}>${draw}<//>
    </section>
  </div>`;
}

/** Those on one agent are left to its row. */
function Switches({ all, onDone }) {
  const notices = all
    .filter(({ scope }) => !scope.startsWith("agent:"))
    .toSorted((a, b) => (b.scope === wholeScope()) - (a.scope === wholeScope()))
    .map((each) => html`<${SwitchInForce} key=${each.scope + each.by} ...${each} onDone=${onDone} />`);
  const more = notices.slice(SHOWN_SWITCHES);
  return html`${notices.slice(0, SHOWN_SWITCHES)}
  ${more.length > 0 && html`<${Fold} title="${more.length} more in force">${() => more}<//>`}`;
}

function NoMatch() {
  const clear = () => amend({ q: "", status: "", definition: "", cursor: "" });
  const action = html`<${Button} onClick=${clear}>Clear the filters<//>`;
  return html`<${Empty} icon="search" title="No agent matches" action=${action} />`;
}

function NoAgents({ action }) {
  return html`<${Empty} icon="sprout" title="No agents yet" action=${action}>
    An agent begins with its first message: from here, from <code>perennial send</code>, from a webhook or from Kafka.
  <//>`;
}
