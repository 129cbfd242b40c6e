import { may, session } from "../api/session.js";
import { throwSwitch } from "../fleet/switches.js";
import { Button } from "../ui/button.js";
import { useForm } from "../ui/dialog.js";
import { useKeys } from "../ui/keys.js";
import { Notice } from "../ui/states.js";
import { html, useLayoutEffect, useRef, useState } from "../ui/view.js";
import { send } from "./outbox.js";

const MODES = {
  steer: ["Steer", "Read after the current tool calls"],
  follow_up: ["Follow up", "Read once this turn ends"],
  note: ["Note", "Read with the next message; wakes nothing"],
};
// What has been typed for each agent outlives a visit to another page.
const unsent = new Map();

export function Composer({ agent: { id, status }, onSend }) {
  const box = useRef();
  const [mode, setMode] = useState("steer");
  const working = ["working", "retrying", "waiting"].includes(status);
  useKeys({ "/": () => box.current?.focus() });
  useLayoutEffect(() => {
    const element = box.current;
    if (!element) return;
    const key = `${session.get().token} ${id}`;
    element.value = unsent.get(key) ?? "";
    return () => unsent.set(key, element.value);
  }, []);

  const { submit, error } = useForm(async ({ text }) => {
    if (!text.trim()) return;
    const element = box.current;
    element.value = "";
    onSend();
    await send(id, { text, mode }).catch((error) => {
      element.value = [text, element.value].filter(Boolean).join("\n");
      throw error;
    });
  });

  function onKeyDown(event) {
    if (event.key === "Escape") event.target.blur();
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    event.target.form.requestSubmit();
  }

  if (status === "erased") return null;
  if (!may("sender")) {
    return html`<div class="read-only">
      <${Notice} tone="plain" icon="eye">A viewer's token can read, but not send.<//>
    </div>`;
  }
  return html`<form class="composer" onSubmit=${submit}>
    ${error && html`<${Notice} tone="bad" icon="circle-exclamation-point">Not sent. ${error.message}<//>`}
    <textarea ref=${box} name="text" rows="2" aria-label="Message" onKeyDown=${onKeyDown}
      placeholder=${working ? `Steer ${id} while it works` : `Message ${id}`} />
    <div class="row">
      <select name="mode" aria-label="When it is read" value=${mode} onChange=${(event) => setMode(event.target.value)}>
        ${Object.entries(MODES).map(([value, [title]]) => html`<option value=${value}>${title}</option>`)}
      </select>
      <small class="clip grow">
        ${working || mode === "note" ? MODES[mode][1] : "Enter sends, Shift Enter adds a line"}
      </small>
      ${working && may("operator") &&
      html`<${Button} kind="small" icon="square" onClick=${() => throwSwitch("cancel", `agent:${id}`)}>Stop<//>`}
      <${Button} type="submit" kind="primary small" icon="arrow-up" label="Send" />
    </div>
  </form>`;
}
