import { gateway } from "../api/gateway.js";
import { Button } from "../ui/button.js";
import { instant, number } from "../ui/format.js";
import { useKeys } from "../ui/keys.js";
import { toast } from "../ui/toasts.js";
import { html } from "../ui/view.js";

export function Scrubber({ agent, at, head, time, travel, children }) {
  async function toCall(step) {
    const range = step < 0 ? { before: at, latest: true } : { after: at };
    const [call] = await gateway.page(agent, { ...range, type: "model_called", limit: 1 });
    if (!call) throw new Error(`There is no model call shortly ${step < 0 ? "before" : "after"} this event.`);
    travel(call.seq);
  }
  const byKey = (step) => () => toCall(step).catch((error) => toast(error.message, "bad"));
  useKeys({
    ArrowLeft: () => travel(at - 1),
    ArrowRight: () => travel(at + 1),
    "[": byKey(-1),
    "]": byKey(1),
    Home: () => travel(1),
    End: () => travel(Infinity),
  });

  function onTyped({ target }) {
    const seq = Number(target.value.replace(/\D/g, ""));
    target.value = at;
    if (seq) travel(seq);
  }

  return html`<section class="card scrubber" aria-label="Timeline">
    <div class="row steps">
      <${Button} kind="quiet" icon="skip-back" label="Previous model call" onClick=${() => toCall(-1)} />
      <${Button} kind="quiet" icon="chevron-left" label="Previous event" onClick=${() => travel(at - 1)} />
      <${Button} kind="quiet" icon="chevron-right" label="Next event" onClick=${() => travel(at + 1)} />
      <${Button} kind="quiet" icon="skip-forward" label="Next model call" onClick=${() => toCall(1)} />
    </div>
    <div class="track">
      <input type="range" min="1" max=${head} value=${at} aria-label="Event" aria-valuetext="Event ${at} of ${head}"
        style=${{ "--share": `${head > 1 ? ((at - 1) / (head - 1)) * 100 : 100}%` }}
        onInput=${({ target }) => travel(target.valueAsNumber)} />
      <div class="row ends"><small>First</small><small>${time && instant(time)}</small><small>Latest</small></div>
    </div>
    <label class="position">
      <input key=${at} type="text" inputmode="numeric" aria-label="Event number" defaultValue=${at}
        onChange=${onTyped} /> of ${number(head)}
    </label>
    ${children}
  </section>`;
}
