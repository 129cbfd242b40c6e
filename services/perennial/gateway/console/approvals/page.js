import { Button } from "../ui/button.js";
import { counted } from "../ui/format.js";
import { stepping, useKeys } from "../ui/keys.js";
import { Empty, Loaded } from "../ui/states.js";
import { html, useLayoutEffect, useState } from "../ui/view.js";
import { ApprovalCard } from "./card.js";
import { refreshQueue } from "./queue.js";

const PAGE = 50;

export function ApprovalsPage({ queue }) {
  const [shown, setShown] = useState(PAGE);
  useLayoutEffect(refreshQueue, []);
  useKeys(stepping(".approval"));

  function draw(pending) {
    if (!pending.length) {
      return html`<div class="card" data-tone="good">
        <${Empty} icon="circle-check" title="Nothing waits for you">
          A call to a tool that has <code>approval=True</code> stops here until a person decides.
        <//>
      </div>`;
    }
    return html`${pending.slice(0, shown).map((each) => html`<${ApprovalCard} key=${each.id} pending=${each} named />`)}
    ${pending.length > shown && html`<${Button} onClick=${() => setShown(shown + PAGE)}>Show more<//>`}`;
  }

  return html`<div class="page narrow">
    <header>
      <h1 class="grow">Approvals</h1>
      ${queue.data?.length > 0 && html`<p>${counted(queue.data.length, "call")}, oldest first</p>`}
    </header>
    <${Loaded} from=${queue}>${draw}<//>
  </div>`;
}
