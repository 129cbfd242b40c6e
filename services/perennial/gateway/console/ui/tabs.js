import { Icon } from "./icon.js";
import { html } from "./view.js";

/** Each of `tabs` has an `id` and a `title`, and may have an `icon` and a `count`. Arrow keys move along them. */
export function Tabs({ label, tabs, chosen, onChoose }) {
  function onKeyDown(event) {
    const step = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    if (!step) return;
    event.preventDefault();
    const at = (tabs.findIndex(({ id }) => id === chosen) + step + tabs.length) % tabs.length;
    event.currentTarget.children[at].focus();
    onChoose(tabs[at].id);
  }
  return html`<div class="tabs" role="tablist" aria-label=${label} onKeyDown=${onKeyDown}>
    ${tabs.map(
      ({ id, title, icon, count }) => html`<button
        role="tab" aria-selected=${id === chosen} tabindex=${id === chosen ? 0 : -1} onClick=${() => onChoose(id)}
      >
        ${icon && html`<${Icon} name=${icon} />`}${title}${count > 0 && html`<span class="count">${count}</span>`}
      </button>`,
    )}
  </div>`;
}
