import { gateway } from "../api/gateway.js";
import { useResource } from "../api/resource.js";
import { may } from "../api/session.js";
import { nameOf } from "../fleet/switches.js";
import { Button } from "../ui/button.js";
import { Field, FormDialog, showDialog } from "../ui/dialog.js";
import { Facts } from "../ui/facts.js";
import { amount, dollars, duration, number, sentence } from "../ui/format.js";
import { Empty, Loaded } from "../ui/states.js";
import { html } from "../ui/view.js";

const METERS = [
  ["usd", "Dollars"],
  ...["tokens", "steps", "seconds", "computer_hours", "checkpoint_bytes"].map((each) => [each, sentence(each)]),
];
const PERIODS = { day: "a day", turn: "a turn", hour: "an hour", month: "a month", lifetime: "in all" };

export function Budget({ state: { agent, spent } }) {
  const budgets = useResource(() => gateway.budgets(agent.id), [agent.seq], { every: 5000, rest: 1000 });
  const scope = `agent:${agent.id}`;
  const set =
    may("operator") && html`<${Button} icon="plus" onClick=${() => askForLimit(scope, budgets.reload)}>Set a limit<//>`;

  function draw(limits) {
    if (!limits.length)
      return html`<${Empty} icon="wallet" title="No limits" action=${set}>
        An agent pauses before it would pass one.
      <//>`;
    const clearable = may("operator") && limits.some((each) => each.scope === scope && !each.definition);
    return html`${limits.map((limit) => html`<${Limit} ...${limit} />`)}
      <div class="row">
        ${set}${clearable && html`<${Button} kind="quiet" onClick=${() => askToClear(scope, budgets.reload)}>
          Clear its own limits
        <//>`}
      </div>`;
  }

  const figures = {
    Spent: dollars(spent.usd),
    Tokens: number(spent.tokens),
    Steps: number(spent.steps),
    "At work": duration(Math.round(spent.seconds * 1000)),
    Computer: spent.computer_hours > 0 && duration(Math.round(spent.computer_hours * 3_600_000)),
  };
  return html`<${Facts} kind="figures" of=${figures} /><${Loaded} from=${{ ...budgets, stale: false }}>${draw}<//>`;
}

function Limit({ scope, meter, per, amount: most, warn_at: warnAt, spent, held, definition }) {
  const share = spent === null ? 0 : most ? Math.min((spent + held) / most, 1) : 1;
  const title = `${amount(meter, most)} ${meter === "computers" ? "at once" : PERIODS[per]}`;
  return html`<article class="entry" data-tone=${share >= 1 ? "bad" : share >= warnAt ? "warn" : "good"}>
    <header>
      <h3 class="grow">${title}</h3>
      <span>
        ${spent === null ? "No figure" : `${amount(meter, spent)} spent`}${held > 0 && `, ${amount(meter, held)} held`}
      </span>
    </header>
    <div class="body">
      <div class="meter" role="meter" aria-label=${title} aria-valuenow=${Math.round(share * 100)}>
        <i style=${{ width: `${share * 100}%` }} />
      </div>
      <small>
        For ${nameOf(scope) || "each agent"} · set by ${definition ? `the definition ${definition}` : "an operator"}
      </small>
    </div>
  </article>`;
}

function askForLimit(scope, onDone) {
  const set = ({ most, meter, per }) =>
    gateway.setBudget({ scope, per, [meter]: Number(most) }).then(() => void onDone());
  showDialog(html`<${FormDialog} title="Set a limit for ${nameOf(scope)}" verb="Set" onSubmit=${set}
    about="It replaces any for the same meter and period, and counts what has been spent already.">
    <div class="fields">
      <${Field} label="Amount" name="most" type="number" min="0" step="any" required />
      <${Field} label="Meter" name="meter" options=${METERS} />
      <${Field} label="Period" name="per" options=${Object.entries(PERIODS)} />
    </div>
  <//>`);
}

function askToClear(scope, onDone) {
  showDialog(html`<${FormDialog} title="Clear the limits for ${nameOf(scope)}?" verb="Clear" danger
    about="Those of its definition, and of wider scopes, still apply."
    onSubmit=${() => gateway.clearBudget(scope).then(() => void onDone())} />`);
}
