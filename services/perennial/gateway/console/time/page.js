import { PastPreview } from "../agent/preview.js";
import { gateway } from "../api/gateway.js";
import { useResource } from "../api/resource.js";
import { may } from "../api/session.js";
import { amend } from "../shell/route.js";
import { Button } from "../ui/button.js";
import { showDialog } from "../ui/dialog.js";
import { useKeys } from "../ui/keys.js";
import { Loaded } from "../ui/states.js";
import { Tabs } from "../ui/tabs.js";
import { html, useMemo, useState } from "../ui/view.js";
import { EventList } from "./event-list.js";
import { ForkDialog } from "./fork.js";
import { Moment } from "./moment.js";
import { Prompt } from "./prompt.js";
import { Scrubber } from "./scrubber.js";

const PANELS = [
  { id: "prompt", title: "Prompt", icon: "sparkles" },
  { id: "app", title: "App", icon: "app-window" },
];
// While the slider is dragged, this keeps the page well within a token's rate limit.
const REST = { rest: 40 };

/** With no `at` in the address, it stays on the latest event. */
export function TimeTravel({ id, head, query }) {
  const within = (seq) => Math.min(Math.max(seq, 1), head);
  const at = /^\d+$/.test(query.at) ? within(Number(query.at)) : head;
  const panel = query.panel === "app" ? "app" : "prompt";
  const travel = (seq) => amend({ at: seq === Infinity ? "" : String(within(seq)) });
  // The prompt and the list go where the state is being read, so the gateway reads that place once for all three.
  const [asked, setAsked] = useState(at);
  function loadState() {
    setAsked(at);
    return gateway.state(id, at);
  }
  const state = useResource(loadState, [at], REST);
  const prompt = useResource(panel === "prompt" && (() => gateway.prompt(id, asked)), [asked], REST);
  const promptIsLate = panel === "prompt" && prompt.stale && !prompt.error;

  // Each is drawn again only for news of its own, and not for every move of the slider.
  const list = useMemo(() => html`<${EventList} agent=${id} at=${asked} head=${head} travel=${travel} />`, [asked, head]);
  const moment = useMemo(() => html`<${Moment} state=${state.data} />`, [state.data]);
  const request = useMemo(() => html`<${Prompt} prompt=${prompt.data} travel=${travel} />`, [prompt.data, head]);

  const fork = () => may("operator") && showDialog(html`<${ForkDialog} agent=${id} at=${at} />`);
  useKeys({ f: fork });

  return html`<${Scrubber} agent=${id} at=${at} head=${head} time=${state.data?.event.time} travel=${travel}>
      ${may("operator") && html`<${Button} kind="primary" icon="git-branch" onClick=${fork}>Fork from here<//>`}
    <//>
    <div class="panes time-panes">
      ${list}
      <section class="card pane" aria-label="Event and state" aria-busy=${state.stale && !state.error}>
        <${Loaded} from=${state}>${() => moment}<//>
      </section>
      <section class="card pane" aria-label="Prompt and app" aria-busy=${promptIsLate}>
        <header>
          <${Tabs} label="At this event" tabs=${PANELS} chosen=${panel} onChoose=${(panel) => amend({ panel })} />
        </header>
        ${
          panel === "prompt"
            ? html`<div class="browser" role="tabpanel" aria-label="Prompt">
              <${Loaded} from=${prompt}>${() => request}<//>
            </div>`
            : html`<div class="browser" role="tabpanel" aria-label="App">
              <${Loaded} from=${state}>${(data) => html`<${PastPreview} agent=${id} state=${data} />`}<//>
            </div>`
        }
      </section>
    </div>`;
}
