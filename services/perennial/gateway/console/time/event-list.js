import { detail, familyOf, iconOf, isTrouble } from "../agent/narration.js";
import { gateway } from "../api/gateway.js";
import { useResource } from "../api/resource.js";
import { Button } from "../ui/button.js";
import { number, oneLine, sentence } from "../ui/format.js";
import { Icon } from "../ui/icon.js";
import { Loaded } from "../ui/states.js";
import { html, useLayoutEffect, useRef } from "../ui/view.js";

const STRIDE = 12;

/** The events around `at`. Its window moves in strides, so most steps need no request. */
export function EventList({ agent, at, head, travel }) {
  const stride = Math.floor((at - 1) / STRIDE);
  const [first, last] = [Math.max((stride - 1) * STRIDE + 1, 1), Math.min((stride + 2) * STRIDE, head)];
  const around = useResource(() => gateway.events(agent, first, last), [first, last], { rest: 100 });
  const list = useRef();

  useLayoutEffect(() => {
    const current = list.current.querySelector("[aria-current=true]")?.parentElement;
    if (!current) return;
    const top = current.offsetTop - list.current.scrollTop;
    const room = list.current.clientHeight - current.offsetHeight;
    if (top < 0 || top > room) list.current.scrollTop = current.offsetTop - room / 2;
    if (list.current.contains(document.activeElement)) current.firstChild.focus({ preventScroll: true });
  }, [at, around.data]);

  function onKeyDown(event) {
    const step = { ArrowUp: -1, ArrowDown: 1 }[event.key];
    if (!step) return;
    event.preventDefault();
    travel(at + step);
  }

  const row = (event) => html`<li key=${event.seq}>
    <button class=${event.seq > at ? "later" : ""} data-family=${isTrouble(event) ? "trouble" : familyOf(event)}
      aria-current=${event.seq === at} tabindex=${event.seq === at ? 0 : -1} onClick=${() => travel(event.seq)}>
      <${Icon} name=${iconOf(event)} />
      <span class="clip">${sentence(event.type)}</span><small>${number(event.seq)}</small>
      <small class="clip">${oneLine(detail(event), 90)}</small>
    </button>
  </li>`;
  const more = (seq, text) =>
    html`<${Button} kind="quiet small" tabindex="-1" onClick=${() => travel(seq)}>${text}<//>`;
  const draw = (events) => html`${first > 1 && more(first - 1, "Earlier")}
    <ol>${events.map(row)}</ol>
    ${last < head && more(last + 1, "Later")}`;

  return html`<section class="card pane" aria-label="Events" aria-busy=${around.stale && !around.error}>
    <header><h2>Events</h2></header>
    <div class="scroll events" ref=${list} onKeyDown=${onKeyDown}>
      <${Loaded} from=${around}>${draw}<//>
    </div>
  </section>`;
}
