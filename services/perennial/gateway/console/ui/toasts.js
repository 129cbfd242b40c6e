import { Icon } from "./icon.js";
import { html, shared } from "./view.js";

const SHOWN_MS = { good: 3500, bad: 9000 };
const toasts = shared([]);

export function toast(text, tone = "good") {
  const added = { text, tone };
  toasts.set([...toasts.get().slice(-2), added]);
  setTimeout(() => toasts.set(toasts.get().filter((each) => each !== added)), SHOWN_MS[tone]);
}

export function Toasts() {
  return html`<div class="toasts" aria-live="polite">
    ${toasts.use().map(
      (each) => html`<div key=${each} class="toast" data-tone=${each.tone}>
        <${Icon} name=${each.tone === "good" ? "circle-check" : "circle-exclamation-point"} />${each.text}
      </div>`,
    )}
  </div>`;
}
