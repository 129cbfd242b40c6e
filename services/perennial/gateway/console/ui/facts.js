// Small, labelled pieces of information.
import { instant, relative, sentence } from "./format.js";
import { html, shared } from "./view.js";

const TONES = {
  working: "good",
  waiting: "info",
  retrying: "warn",
  held: "warn",
  paused: "warn",
  killed: "bad",
  parked: "bad",
};
const minute = shared(0);
setInterval(() => minute.set(minute.get() + 1), 30_000);

export const toneOf = (status) => TONES[status] ?? "plain";

export function Status({ status, reason }) {
  return html`<span class="pill status" data-tone=${toneOf(status)} data-status=${status} title=${reason || undefined}>
    ${sentence(status)}
  </span>`;
}

export function When({ time }) {
  minute.use();
  return html`<time title=${instant(time)}>${relative(time)}</time>`;
}

/** `of` maps each label to its value. Those with none are left out. */
export function Facts({ of, kind = "facts" }) {
  return html`<dl class=${kind}>
    ${Object.entries(of).map(([label, value]) => value && html`<div><dt>${label}</dt><dd>${value}</dd></div>`)}
  </dl>`;
}
