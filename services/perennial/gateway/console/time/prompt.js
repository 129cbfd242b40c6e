import { Button, CopyButton } from "../ui/button.js";
import { CallEntry, Json, Verbatim } from "../ui/code.js";
import { Facts } from "../ui/facts.js";
import { Fold } from "../ui/fold.js";
import { counted, dollars, number } from "../ui/format.js";
import { Empty } from "../ui/states.js";
import { html, useLayoutEffect, useMemo, useRef, useState } from "../ui/view.js";
import { readRequest } from "./request.js";

// Only the end of a long prompt is drawn at first, which is what keeps the slider quick.
const LATEST = 8;
const MORE = 200;

export function Prompt({ prompt, travel }) {
  const { request, sent, call, tokens, usage, event } = prompt;
  const [raw, setRaw] = useState(false);
  const read = useMemo(() => readRequest(request), [request]);
  if (!read.messages.length) return html`<${Empty} icon="sparkles" title="The prompt is still empty" />`;

  const figures = {
    Model: call && request.model,
    "Tokens in": usage ? `${usage.estimated ? "~" : ""}${number(usage.input_tokens)}` : `~${number(tokens)}`,
    Cached: usage?.cached_tokens > 0 && number(usage.cached_tokens),
    "Tokens out": usage && number(usage.output_tokens),
    Cost: usage && (usage.usd === null ? "No known price" : dollars(usage.usd)),
  };
  return html`<div class="prompt-head stack">
      <div class="row">
        <span class="pill" data-tone=${sent ? "good" : "plain"}>
          ${sent ? "Exactly as it was sent" : "As it would be sent"}
        </span>
        ${!sent && call &&
        html`<${Button} kind="quiet small" onClick=${() => travel(Number(call.split("@")[1]))}>Go to the last call<//>`}
        <span class="grow" />
        <${Button} kind="quiet small" icon=${raw ? "rows-3" : "braces"} onClick=${() => setRaw(!raw)}>
          ${raw ? "Messages" : "JSON"}
        <//>
        <${CopyButton} text=${() => JSON.stringify(request, null, 2)} label="Copy the request" />
      </div>
      <${Facts} kind="figures" of=${figures} />
    </div>
    ${
      raw
        ? html`<div key=${event} class="scroll" tabindex="0" data-prompt=${event}><${Json} value=${request} /></div>`
        : html`<${Messages} key=${event} event=${event} ...${read} />`
    }`;
}

function Messages({ event, messages, tools }) {
  const [shown, setShown] = useState(LATEST);
  const scroller = useRef();
  useLayoutEffect(() => void (scroller.current.scrollTop = scroller.current.scrollHeight), []);
  const skipped = Math.max(messages.length - 1 - shown, 0);
  const drawn = messages
    .map((message, at) => (at === 0 || at > skipped) && html`<${Message} key=${at} ...${message} />`)
    .filter(Boolean);
  return html`<div class="scroll" ref=${scroller} tabindex="0" data-prompt=${event}>
    ${tools.length > 0 && html`<${Fold} title=${counted(tools.length, "tool")}>
      ${() => tools.map((tool) => html`<${Json} value=${tool} />`)}
    <//>`}
    ${drawn[0]}
    ${skipped > 0 && html`<${Button} kind="small" onClick=${() => setShown(shown + MORE)}>
      Show earlier: ${counted(skipped, "message")}
    <//>`}
    ${drawn.slice(1)}
  </div>`;
}

function Message({ role, text, calls }) {
  return html`<div class="turn" data-role=${role}>
    <span class="eyebrow">${role}</span>
    ${text && html`<${Verbatim} kind=${role === "tool" ? "bare" : "prose"} text=${text} />`}
    ${calls.map((call) => html`<${CallEntry} ...${call} />`)}
  </div>`;
}
