// What stands in for content that is absent, on its way or out of reach.
import { Button } from "./button.js";
import { Icon } from "./icon.js";
import { html } from "./view.js";

export function Empty({ icon, title, action, children }) {
  return html`<div class="empty">
    <span class="empty-icon"><${Icon} name=${icon} /></span>
    <h2>${title}</h2>
    ${children && html`<p>${children}</p>`} ${action}
  </div>`;
}

export function Failure({ error, retry }) {
  const action = retry && html`<${Button} icon="refresh-cw" onClick=${retry}>Try again<//>`;
  return html`<div class="failure" role="alert" data-tone="bad">
    <${Empty} icon="circle-exclamation-point" title="That did not load" action=${action}>${error.message}<//>
  </div>`;
}

export function Loading() {
  return html`<div class="skeleton" role="status" aria-label="Loading"><i /><i /><i /><i /></div>`;
}

export function Notice({ tone = "warn", icon = "triangle-exclamation-point", action, children }) {
  return html`<div class="notice" data-tone=${tone} role=${tone === "bad" ? "alert" : "status"}>
    <${Icon} name=${icon} /><span>${children}</span>${action}
  </div>`;
}

/** Draws `children(data)` of a resource. Data that could not be refreshed stays, under a warning. */
export function Loaded({ from: { data, error, stale, reload }, children: draw }) {
  if (error && (data === undefined || stale)) return html`<${Failure} error=${error} retry=${reload} />`;
  if (data === undefined) return html`<${Loading} />`;
  return html`${error && html`<${Notice}>This may be out of date. ${error.message}<//>`}${draw(data)}`;
}
