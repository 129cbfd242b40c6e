import { agentLink } from "../shell/route.js";
import { Button } from "../ui/button.js";
import { number } from "../ui/format.js";
import { Markdown } from "../ui/markdown.js";
import { html, useLayoutEffect, useMemo, useRef, useState } from "../ui/view.js";
import { Composer } from "./composer.js";
import { conversationOf } from "./conversation.js";
import { useUnrecorded } from "./outbox.js";
import { Items } from "./transcript.js";

const NEAR_PIXELS = 60;
// A backlog must not push what the agent is doing out of sight.
const LAST_WAITING = 3;

export function Chat({ agent, trajectory: { events, draft, loadEarlier } }) {
  const { items, waiting, calling } = useMemo(() => conversationOf(events), [events]);
  const unrecorded = useUnrecorded(agent.id);
  const { scroller, pinned, pin, handlers, keepingPlace } = usePinning();
  const words = calling && draft?.step === calling.body.step && draft.attempt === calling.body.attempt && draft.text;

  return html`<section class="card pane" aria-label="Chat">
    <div class="scroll" ref=${scroller} tabindex="0" role="log" aria-label="Conversation" ...${handlers}>
      <div class="transcript">
        ${events[0].seq > 1 &&
        html`<${Button} kind="quiet small" icon="arrow-up" onClick=${() => keepingPlace(loadEarlier)}>Show earlier<//>`}
        <${Items} items=${items} agent=${agent.id} />
        ${
          words
            ? html`<div class="answer draft" aria-live="off"><${Markdown} text=${words} /></div>`
            : calling &&
              html`<div class="row thinking"><span class="spinner" />${calling.body.profile.name} is thinking</div>`
        }
        ${
          agent.waiting > LAST_WAITING &&
          html`<div class="aside" data-tone="info">
          <a href=${agentLink(agent.id, null, { panel: "inbox" })}>${number(agent.waiting)} messages are waiting</a>
        </div>`
        }
        <${Items} items=${waiting.slice(-LAST_WAITING)} agent=${agent.id} />
        ${unrecorded.map(
          ({ id, text }) => html`<div key=${id} class="said waiting">
            <div class="bubble verbatim">${text}</div>
            <footer class="byline">On its way</footer>
          </div>`,
        )}
        ${agent.status === "waiting" && !agent.approvals &&
        html`<div class="aside" data-tone="info">${agent.reason}</div>`}
      </div>
      ${!pinned && html`<div class="latest"><${Button} kind="small" icon="arrow-down" onClick=${pin}>Latest<//></div>`}
    </div>
    <${Composer} agent=${agent} onSend=${pin} />
  </section>`;
}

/** Keeps the end in view, unless the reader has scrolled up or unfolded something. */
function usePinning() {
  const scroller = useRef();
  const own = useRef({ top: 0 }).current;
  const [pinned, setPinned] = useState(true);
  const toEnd = () => (scroller.current.scrollTop = scroller.current.scrollHeight);

  useLayoutEffect(() => {
    if (!pinned) return;
    toEnd();
    const observer = new ResizeObserver(toEnd);
    [scroller.current, scroller.current.firstChild].forEach((each) => observer.observe(each));
    return () => observer.disconnect();
  }, [pinned]);

  function onScroll({ target: { scrollTop, scrollHeight, clientHeight } }) {
    if (scrollHeight - scrollTop - clientHeight < NEAR_PIXELS) setPinned(true);
    else if (scrollTop < own.top) setPinned(false);
    own.top = scrollTop;
  }

  function onClick({ target }) {
    const { scrollHeight, clientHeight } = scroller.current;
    if (scrollHeight > clientHeight && target.closest("details:not([open]) > summary, .more")) setPinned(false);
  }

  async function keepingPlace(addAbove) {
    const element = scroller.current;
    const fromEnd = element.scrollHeight - element.scrollTop;
    await addAbove();
    requestAnimationFrame(() => (element.scrollTop = element.scrollHeight - fromEnd));
  }

  return { scroller, pinned, pin: () => setPinned(true), handlers: { onScroll, onClick }, keepingPlace };
}
