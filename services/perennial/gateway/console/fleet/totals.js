import { amend } from "../shell/route.js";
import { compact, dollars, number } from "../ui/format.js";
import { Icon } from "../ui/icon.js";
import { html } from "../ui/view.js";

export const STUCK = ["retrying", "held", "paused", "killed", "parked"];
export const STATUSES = ["working", "waiting", "idle", ...STUCK, "erased"];

/** Each figure is also the way to the agents behind it. */
export function Totals({ fleet, status }) {
  const sum = (statuses, field) => statuses.reduce((total, each) => total + (fleet?.by_status[each]?.[field] ?? 0), 0);

  function tile({ label, icon, tone, value, note, changes }) {
    return html`<button class="card" data-tone=${tone} onClick=${() => amend({ ...changes, cursor: "" })}
      aria-current=${Boolean(status) && changes.status === status}>
      <span class="row"><${Icon} name=${icon} /><span class="grow">${label}</span><small>${fleet && note}</small></span>
      <b>${fleet ? value : "–"}</b>
    </button>`;
  }

  const counts = [
    ["Agents", "bot", "plain", STATUSES],
    ["Working", "activity", "good", ["working"]],
    ["Waiting", "hourglass", "info", ["waiting"]],
    ["Stopped or stuck", "triangle-exclamation-point", "warn", STUCK],
  ].map(([label, icon, tone, statuses]) => {
    const changes = { status: statuses === STATUSES ? "" : statuses.join() };
    return { label, icon, tone, changes, value: number(sum(statuses, "agents")) };
  });
  const spend = {
    label: "Spend",
    icon: "wallet",
    value: dollars(sum(STATUSES, "usd")),
    note: `${compact(sum(STATUSES, "tokens"))} tokens`,
    changes: { sort: "usd" },
  };
  return html`<div class="totals">${[...counts, spend].map(tile)}</div>`;
}
