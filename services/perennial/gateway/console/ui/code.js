import { parseObject } from "../api/json.js";
import { number } from "./format.js";
import { Icon } from "./icon.js";
import { html, useMemo, useState } from "./view.js";

const FIRST_CHARACTERS = 4000;
const MAX_COLOURED = 60_000;
const UNSEEN = /[\p{Bidi_Control}\u200b\u2060\ufeff\u{e0000}-\u{e007f}]/gu;
const JSON_TOKEN = /("(?:[^"\\]|\\.)*"(?::)?|-?\d[\d.eE+-]*|true|false|null)/;

/** Text exactly as it is. Of a long one, the rest is a click away. */
export function Verbatim({ text, kind = "code", paint = (shown) => shown }) {
  const [whole, setWhole] = useState(false);
  const hidden = whole ? 0 : text.length - FIRST_CHARACTERS;
  const cut = hidden > FIRST_CHARACTERS / 4;
  const content = useMemo(() => paint(cut ? text.slice(0, FIRST_CHARACTERS) : text), [text, cut]);
  return html`<pre class=${kind}>${content}</pre>
    ${cut && html`<button class="more"
      onClick=${() => setWhole(true)}>Show ${number(hidden)} more characters</button>`}`;
}

export function Json({ value }) {
  const text = useMemo(() => JSON.stringify(value, null, 2), [value]);
  return html`<${Verbatim} text=${text} paint=${colour} />`;
}

/** A call's arguments, as an object or as the model's text, which need not be JSON. */
export function Arguments({ given }) {
  const value = typeof given === "string" ? parseObject(given) : given;
  if (!value) return html`<${Verbatim} text=${given} />`;
  if (!Object.keys(value).length) return html`<p class="faint">No arguments</p>`;
  return html`<dl class="arguments">
    ${Object.entries(value).map(
      ([name, each]) => html`<dt>${revealed(name)}</dt>
        <dd><${Verbatim} kind="bare" text=${revealed(typeof each === "string" ? each : JSON.stringify(each))} /></dd>`,
    )}
  </dl>`;
}

export function CallEntry({ name, arguments: given }) {
  return html`<div class="entry">
    <header><${Icon} name="wrench" /><code class="clip">${name}</code></header>
    <div class="body"><${Arguments} given=${given} /></div>
  </div>`;
}

/** Spells out the characters that would hide or reorder part of what a person approves. */
function revealed(text) {
  return text.replace(UNSEEN, (found) => `\\u{${found.codePointAt(0).toString(16)}}`);
}

function colour(text) {
  if (text.length > MAX_COLOURED) return text;
  const kindOf = (part) => (part.endsWith(":") ? "json-key" : part[0] === '"' ? "json-text" : "json-number");
  return text.split(JSON_TOKEN).map((part, at) => (at % 2 ? html`<span class=${kindOf(part)}>${part}</span>` : part));
}
