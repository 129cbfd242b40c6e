import { gateway } from "../api/gateway.js";
import { useResource } from "../api/resource.js";
import { may } from "../api/session.js";
import { refreshQueue } from "../approvals/queue.js";
import { Drafts } from "../drafts/page.js";
import { NewAgent } from "../fleet/new-agent.js";
import { AgentSwitches } from "../fleet/switches.js";
import { agentLink, eventLink, go } from "../shell/route.js";
import { TimeTravel } from "../time/page.js";
import { Tree } from "../tree/page.js";
import { Button } from "../ui/button.js";
import { showDialog } from "../ui/dialog.js";
import { Status, toneOf } from "../ui/facts.js";
import { compact, counted, dollars } from "../ui/format.js";
import { Icon } from "../ui/icon.js";
import { useKeys } from "../ui/keys.js";
import { Empty, Loaded, Notice } from "../ui/states.js";
import { html, useLayoutEffect } from "../ui/view.js";
import { Chat } from "./chat.js";
import { useUnrecorded } from "./outbox.js";
import { Panels } from "./panels.js";
import { useTrajectory } from "./trajectory.js";

const VIEWS = [
  { view: undefined, title: "Chat", icon: "message-square" },
  { view: "time", title: "Time travel", icon: "rotate-ccw-clock" },
  { view: "tree", title: "Tree", icon: "git-branch" },
  { view: "drafts", title: "Drafts", icon: "layers" },
];

export function AgentPage({ id, view, query }) {
  const trajectory = useTrajectory(id);
  const head = trajectory.events?.at(-1)?.seq;
  const state = useResource(head && (() => gateway.state(id)), [head, !trajectory.trouble], { rest: 150 });
  useLayoutEffect(() => void (state.data?.agent.approvals && refreshQueue()), [state.data?.agent.approvals]);
  useKeys(Object.fromEntries(VIEWS.map((each, at) => [at + 1, () => go(agentLink(id, each.view))])));

  if (!trajectory.events) return html`<${Loaded} from=${trajectory} />`;
  if (!head) return html`<${Absent} id=${id} />`;
  if (!state.data) return html`<${Loaded} from=${state} />`;

  const { agent } = state.data;
  const trouble = trajectory.trouble ?? state.error;
  return html`<div class="agent">
    <${Header} agent=${agent} view=${view} />
    ${trouble && html`<${Notice} icon="unplug">
      ${trouble.status ? trouble.message : "The connection is lost."} Trying again; no event will be missed.
    <//>`}
    ${agent.reason && agent.status !== "waiting" && html`<${Notice} tone=${toneOf(agent.status)}>${agent.reason}<//>`}
    ${
      view === "time"
        ? html`<${TimeTravel} id=${id} head=${head} query=${query} />`
        : view === "tree"
          ? html`<${Tree} id=${id} query=${query} />`
          : view === "drafts"
            ? html`<${Drafts} origin=${agent} />`
            : html`<div class="panes chat-panes">
              <${Chat} agent=${agent} trajectory=${trajectory} />
              <${Panels} state=${state.data} chosen=${query.panel} />
            </div>`
    }
  </div>`;
}

function Header({ agent, view }) {
  const { id, forked_from: origin } = agent;
  const about = [agent.definition, counted(agent.seq, "event"), `${compact(agent.tokens)} tokens`, dollars(agent.usd)];
  const parent = agent.guardians.at(-1)?.[0];
  return html`<header>
    <div class="about">
      <div class="row">
        <h1 class="clip" title=${id}>${id}</h1><${Status} status=${agent.status} reason=${agent.reason} />
      </div>
      <small class="clip">
        ${about.filter(Boolean).join(" · ")}
        ${
          origin
            ? html` · forked from <a href=${eventLink(origin)}>${origin}</a>`
            : parent && html` · works for <a href=${agentLink(parent)}>${parent}</a>`
        }
      </small>
    </div>
    <nav class="tabs" aria-label="Views">
      ${VIEWS.map(
        (each) => html`<a href=${agentLink(id, each.view)} aria-current=${each.view === view ? "page" : undefined}>
          <${Icon} name=${each.icon} />${each.title}
        </a>`,
      )}
    </nav>
    <div class="row switches"><${AgentSwitches} agent=${agent} /></div>
  </header>`;
}

function Absent({ id }) {
  if (useUnrecorded(id).length) {
    return html`<${Empty} icon="hourglass" title="Starting ${id}">
      Your message is in its inbox. If this stays, check that an executor is running.
    <//>`;
  }
  async function create() {
    const { definitions } = await gateway.agents({ limit: 1 });
    showDialog(html`<${NewAgent} id=${id} definitions=${definitions} />`);
  }
  const action = html`<div class="row">
    <${Button} href="#/">Go to the fleet<//>
    ${may("sender") && html`<${Button} kind="primary" onClick=${create}>Start it<//>`}
  </div>`;
  return html`<${Empty} icon="bot" title="There is no agent ${id}" action=${action}>
    It will appear here with its first message.
  <//>`;
}
