// What an event keeps in the object store. It is only ever saved, or shown as a bitmap: never opened as a page.
import { gateway } from "../api/gateway.js";
import { Button } from "../ui/button.js";
import { bytes } from "../ui/format.js";
import { WebLink } from "../ui/markdown.js";
import { html, useEffect, useState } from "../ui/view.js";

const BITMAPS = ["image/png", "image/jpeg", "image/gif", "image/webp"];

export function Files({ event }) {
  const { full, attachments = [] } = event.body;
  const files = attachments.map((each, at) => ({ ...each, part: `attachments/${at}` }));
  if (full) files.unshift({ name: "whole-text.txt", blob: full, part: "text" });
  if (!files.length) return null;
  return html`<div class="files">
    ${files.map(({ blob, url, part, name, media_type: type }) =>
      blob
        ? html`<${Stored} event=${event} part=${part} size=${blob.size} name=${name ?? type} type=${type} />`
        : html`<${WebLink} href=${url}>${name ?? url}<//>`,
    )}
  </div>`;
}

function Stored({ event, part, size, name, type }) {
  const [address, setAddress] = useState();
  const isImage = BITMAPS.includes(type);
  useEffect(() => () => address && URL.revokeObjectURL(address), [address]);

  async function open() {
    const content = await gateway.stored(event, part);
    const made = URL.createObjectURL(new Blob([content], { type: isImage ? type : "application/octet-stream" }));
    setAddress(made);
    if (!isImage) Object.assign(document.createElement("a"), { href: made, download: name }).click();
  }

  if (isImage && address) return html`<img src=${address} alt=${name} />`;
  return html`<${Button} kind="small" icon=${isImage ? "eye" : "download"} onClick=${open}>
    <span class="clip">${name}</span><small>${bytes(size)}</small>
  <//>`;
}
