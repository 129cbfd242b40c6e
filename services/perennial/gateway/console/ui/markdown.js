// Markdown's tokens become elements from a fixed list. HTML in it is text, and an image is a link.
import MarkdownIt from "../vendor/markdown-it/markdown-it.js";
import { h, html, useMemo } from "./view.js";

const MAX_CHARACTERS = 100_000;
const TAGS = new Set("p blockquote ul ol li em strong s table thead tbody tr th td".split(" "));
const parser = new MarkdownIt({ html: false, linkify: true, breaks: true, maxNesting: 20 });
parser.linkify.set({ fuzzyLink: false, fuzzyEmail: false });
parser.validateLink = isWebAddress;

export function isWebAddress(address) {
  return /^https?:\/\//i.test(address) && URL.canParse(address);
}

export function Markdown({ text }) {
  const content = useMemo(
    () => (text.length > MAX_CHARACTERS ? html`<p class="verbatim">${text}</p>` : build(parser.parse(text, {}))),
    [text],
  );
  return html`<div class="markdown">${content}</div>`;
}

export function WebLink({ href, children }) {
  if (!isWebAddress(href)) return children;
  return html`<a href=${href} title=${href} target="_blank" rel="noopener noreferrer">${children}</a>`;
}

function build(tokens) {
  const open = [{ children: [] }];
  for (const token of tokens) {
    if (token.nesting > 0) open.push({ token, children: [] });
    else {
      const made = token.nesting < 0 ? branch(open.pop(), open.length) : leaf(token);
      open.at(-1).children.push(made);
    }
  }
  return open[0].children;
}

function branch({ token, children }, depth) {
  // The parser does not limit how deep emphasis nests.
  if (token.hidden || depth > 40) return children.flat();
  if (token.type === "link_open") return h(WebLink, { href: token.attrGet("href") }, children);
  if (token.type === "heading_open") return h(token.tag <= "h2" ? "h3" : "h4", null, children);
  if (!TAGS.has(token.tag)) return children;
  const align = token.attrGet("style")?.match(/center|right/)?.[0];
  return h(token.tag, { start: token.attrGet("start") ?? undefined, class: align }, children);
}

function leaf(token) {
  switch (token.type) {
    case "inline":
      return build(token.children);
    case "code_inline":
      return html`<code>${token.content}</code>`;
    case "fence":
    case "code_block":
      return html`<pre class="code" tabindex="0">${token.content}</pre>`;
    case "softbreak":
    case "hardbreak":
      return html`<br />`;
    case "hr":
      return html`<hr />`;
    case "image":
      return html`<${WebLink} href=${token.attrGet("src")}>[image: ${token.content || "untitled"}]<//>`;
    default:
      return token.content;
  }
}
