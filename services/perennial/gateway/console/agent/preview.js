// An app on an agent's computer, in a frame of another origin.
import { gateway } from "../api/gateway.js";
import { useResource } from "../api/resource.js";
import { may } from "../api/session.js";
import { Button } from "../ui/button.js";
import { Icon } from "../ui/icon.js";
import { isWebAddress } from "../ui/markdown.js";
import { Empty, Failure, Notice } from "../ui/states.js";
import { html, useLayoutEffect, useRef, useState } from "../ui/view.js";

export function LivePreview({ state: { agent, computer }, shown }) {
  const seen = useRef(false);
  seen.current ||= shown;
  if (!computer?.id) {
    const why = computer?.checkpoint
      ? "This fork gets its own at its first turn."
      : "Once the agent uses a computer, the app on it runs here, and reloads as it is edited.";
    return html`<${Empty} icon="app-window" title="No computer yet">${computer?.error || why}<//>`;
  }
  if (!may("operator")) return html`<${NotAllowed} />`;
  if (agent.status === "killed") {
    return html`<${Empty} icon="power" title="The agent is killed">
      A preview would wake its computer. Resume it first.
    <//>`;
  }
  return seen.current && html`<${Browser} key=${computer.id} agent=${agent.id} />`;
}

/** A fork is made only when asked for, and is kept while the slider stays within its checkpoint. */
export function PastPreview({ agent, state: { event, computer } }) {
  const [running, setRunning] = useState();
  if (!computer?.checkpoint) return html`<${Empty} icon="app-window" title="No computer at this event" />`;
  if (!may("operator")) return html`<${NotAllowed} />`;
  if (running?.checkpoint !== computer.checkpoint) {
    const run = () => setRunning({ checkpoint: computer.checkpoint, at: event.seq });
    return html`<${Empty} icon="rotate-ccw-clock" title="The app as it ran then"
      action=${html`<${Button} kind="primary" icon="play" onClick=${run}>Run it<//>`}>
      It starts on a throwaway fork of the computer, with its processes and memory. The agent's own is not touched.
    <//>`;
  }
  return html`<${Notice} tone="info" icon="rotate-ccw-clock">
      A throwaway fork, with no network.
      ${computer.behind && " It is of the last checkpoint, so it lacks this turn's changes."}
    <//>
    <${Browser} key=${running.checkpoint} agent=${agent} at=${running.at} />`;
}

function NotAllowed() {
  return html`<${Empty} icon="lock" title="Previews need an operator's token">
    An app on a computer can be used, not only seen.
  <//>`;
}

function Browser({ agent, at }) {
  const [port, setPort] = useState();
  const [loads, setLoads] = useState(0);
  const { data, error, stale } = useResource(() => open(agent, at, port), [port, loads]);
  const trouble = useTrouble(data);

  function load(event) {
    event.preventDefault();
    setPort(Number(event.target.elements.port.value) || undefined);
    setLoads(loads + 1);
  }

  return html`<form class="row" onSubmit=${load}>
      <${Button} type="submit" kind="quiet small" icon="rotate-cw" label="Reload the app" />
      <div class="address row">
        <${Icon} name="lock" /><span class="clip grow">${agent}${at && `@${at}`}</span>
        <label>
          Port <input key=${data?.port} name="port" inputmode="numeric" pattern="[0-9]{1,5}"
            defaultValue=${port ?? data?.port} />
        </label>
      </div>
      ${data && html`<${Button} kind="quiet small" icon="external-link" label="Open in a new tab"
        href=${data.url} target="_blank" rel="noopener noreferrer" />`}
    </form>
    ${trouble && html`<${Notice}>${trouble}<//>`}
    ${
      error
        ? html`<${Failure} error=${error} retry=${() => setLoads(loads + 1)} />`
        : stale
          ? html`<div class="empty" role="status">
            <span class="spinner" /><p>${at ? "Forking" : "Waking"} the computer</p>
          </div>`
          : html`<iframe title=${at ? "The app as it ran then" : "Live preview"} src=${data.url}
            referrerpolicy="no-referrer" sandbox="allow-scripts allow-same-origin allow-forms allow-modals" />`
    }`;
}

/** What is wrong with a preview, where its frame would show only a blank or a broken app. */
function useTrouble(preview) {
  const [trouble, setTrouble] = useState();
  useLayoutEffect(() => {
    if (!preview) return;
    const onViolation = ({ effectiveDirective, blockedURI }) =>
      effectiveDirective === "frame-src" &&
      blockedURI.startsWith(preview.origin) &&
      setTrouble(`To be shown here, ${preview.origin} must match the gateway's PERENNIAL_PREVIEW_ORIGINS.`);
    const timer = setTimeout(setTrouble, preview.expires - Date.now(), "This preview has expired. Reload the app.");
    addEventListener("securitypolicyviolation", onViolation);
    return () => {
      removeEventListener("securitypolicyviolation", onViolation);
      clearTimeout(timer);
      setTrouble(null);
    };
  }, [preview]);
  return trouble;
}

async function open(agent, at, port) {
  const preview = await gateway.preview(agent, { at, port });
  // On the console's origin, the app's scripts could read the token.
  if (!isWebAddress(preview.url) || new URL(preview.url).origin === location.origin) {
    throw new Error("Previews must have an origin of their own, and this one has not.");
  }
  return preview;
}
