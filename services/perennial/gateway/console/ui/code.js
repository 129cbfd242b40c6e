import { number } from "./format.js";
import { html, useMemo, useState } from "./view.js";

const FIRST_CHARACTERS = 4000;
const MAX_COLOURED = 60_000;
const JSON_TOKEN = /("(?:[^"\\]|\\.)*"(?::)?|-?\d[\d.eE+-]*|true|false|null)/;

/** Text exactly as it is. Of a long one, the rest is a click away. */
export function Verbatim({ text, kind = "code", paint = (shown) => shown }) {
  const [whole, setWhole] = useState(false);
  const hidden = whole ? 0 : text.length - FIRST_CHARACTERS;
  const cut = hidden > FIRST_CHARACTERS / 4;
  const content = useMemo(() => paint(cut ? text.slice(0, FIRST_CHARACTERS) : text), [text, cut]);
  return html`<pre class=${kind}>${content}</pre>
    ${cut && html`<button class="more" onClick=${() => setWhole(true)}>Show ${number(hidden)} more characters</button>`}`;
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
      ([name, each]) => html`<dt>${name}</dt>
        <dd><${Verbatim} kind="bare" text=${typeof each === "string" ? each : JSON.stringify(each)} /></dd>`,
    )}
  </dl>`;
}

export function parseObject(text) {
  try {
    const value = parseJson(text);
    return value?.constructor === Object ? value : null;
  } catch {
    return null;
  }
}

/** An integer that a double cannot hold keeps its digits, so that nobody approves a rounded ID. */
export function parseJson(text) {
  if (!JSON.rawJSON || !/\d{16}/.test(text)) return JSON.parse(text);
  return JSON.parse(text, (_, value, { source }) =>
    Number.isInteger(value) && !Number.isSafeInteger(value) ? JSON.rawJSON(source) : value,
  );
}

function colour(text) {
  if (text.length > MAX_COLOURED) return text;
  const kindOf = (part) => (part.endsWith(":") ? "json-key" : part[0] === '"' ? "json-text" : "json-number");
  return text.split(JSON_TOKEN).map((part, at) => (at % 2 ? html`<span class=${kindOf(part)}>${part}</span>` : part));
}
