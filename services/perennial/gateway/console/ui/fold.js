import { Icon } from "./icon.js";
import { html, useState } from "./view.js";

/** `children` is a function, which is not called while the fold is closed. */
export function Fold({ title, children: draw }) {
  const [open, setOpen] = useState(false);
  return html`<details class="fold" onToggle=${({ target }) => setOpen(target.open)}>
    <summary><${Icon} name="chevron-right" />${title}</summary>
    ${open && html`<div class="stack">${draw()}</div>`}
  </details>`;
}
