import { Icon } from "./icon.js";
import { toast } from "./toasts.js";
import { h, html, useState } from "./view.js";

/**
 * With `href` it is a link. With `label` it shows only its icon.
 * If `onClick` returns a promise, the button is busy until that settles, and shows its error.
 */
export function Button({ kind = "", icon, label, busy, onClick, children, ...rest }) {
  const [waiting, setWaiting] = useState(false);

  async function click(event) {
    if (waiting || busy) return event.preventDefault();
    const work = onClick?.(event);
    if (!(work instanceof Promise)) return;
    setWaiting(true);
    await work.catch((error) => toast(error.message, "bad"));
    setWaiting(false);
  }

  return h(
    rest.href ? "a" : "button",
    {
      type: rest.href ? undefined : "button",
      class: `button ${kind} ${label ? "square" : ""}`,
      title: label,
      "aria-label": label,
      "aria-busy": waiting || busy || undefined,
      onClick: click,
      ...rest,
    },
    waiting || busy ? html`<span class="spinner" />` : icon && html`<${Icon} name=${icon} />`,
    children,
  );
}

export function CopyButton({ text, label }) {
  async function copy() {
    if (!navigator.clipboard) throw new Error("The browser lets a page copy only over HTTPS.");
    await navigator.clipboard.writeText(typeof text === "function" ? text() : text);
    toast("Copied.");
  }
  return html`<${Button} kind="quiet small" icon="copy" label=${label} onClick=${copy} />`;
}
