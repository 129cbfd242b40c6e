import { AgentPage } from "../agent/page.js";
import { gateway } from "../api/gateway.js";
import { useResource } from "../api/resource.js";
import { session } from "../api/session.js";
import { ApprovalsPage } from "../approvals/page.js";
import { useQueue } from "../approvals/queue.js";
import { EvalsPage } from "../evals/page.js";
import { RunPage } from "../evals/run.js";
import { ExperimentPage, ExperimentsPage } from "../experiments/page.js";
import { FleetPage } from "../fleet/page.js";
import { Button } from "../ui/button.js";
import { closeDialog, Dialogs } from "../ui/dialog.js";
import { Empty, Failure, Loaded } from "../ui/states.js";
import { Toasts } from "../ui/toasts.js";
import { html, useErrorBoundary, useLayoutEffect } from "../ui/view.js";
import { route } from "./route.js";
import { SignIn } from "./sign-in.js";
import { TopBar } from "./top-bar.js";

const TITLES = { approvals: "Approvals", evals: "Evals", experiments: "Experiments" };

export function App() {
  const { token, why } = session.use();
  useLayoutEffect(closeDialog, [token]);
  return html`${token ? html`<${Admission} key=${token} token=${token} />` : html`<${SignIn} why=${why} />`}
    <${Dialogs} /><${Toasts} />`;
}

function Admission({ token }) {
  const admitted = useResource(async () => {
    const who = await gateway.me(token);
    if (session.get().token === token) session.set({ token, who });
    return who;
  }, []);
  return html`<${Loaded} from=${admitted}>${(who) => html`<${Console} who=${who} />`}<//>`;
}

function Console({ who }) {
  const { path, query } = route.use();
  const queue = useQueue();
  const skip = () => document.querySelector("main").focus();
  useLayoutEffect(() => {
    closeDialog();
    document.title = `${path[1] ?? TITLES[path[0]] ?? "Fleet"} · Perennial`;
  }, [path.join()]);
  return html`<button class="unseen" onClick=${skip}>Skip to the content</button>
    <${TopBar} who=${who} section=${path[0]} approvals=${queue.data?.length} />
    <main tabindex="-1"><${Page} key=${path.slice(0, 2).join()} path=${path} query=${query} queue=${queue} /></main>`;
}

function Page({ path: [section, id, view], query, queue }) {
  const [error, retry] = useErrorBoundary((thrown) => reportError(thrown));
  if (error) return html`<${Failure} error=${error} retry=${retry} />`;
  if (!section) return html`<${FleetPage} query=${query} />`;
  if (section === "approvals") return html`<${ApprovalsPage} queue=${queue} />`;
  if (section === "evals") return id ? html`<${RunPage} id=${id} query=${query} />` : html`<${EvalsPage} />`;
  if (section === "experiments") return id ? html`<${ExperimentPage} name=${id} />` : html`<${ExperimentsPage} />`;
  if (section === "agents" && id) return html`<${AgentPage} id=${id} view=${view} query=${query} />`;
  const action = html`<${Button} href="#/">Go to the fleet<//>`;
  return html`<${Empty} icon="compass" title="There is no such page" action=${action} />`;
}
