import { send } from "../agent/outbox.js";
import { withTenant } from "../api/session.js";
import { agentLink, go } from "../shell/route.js";
import { Field, FormDialog } from "../ui/dialog.js";
import { html } from "../ui/view.js";

export function NewAgent({ definitions, id }) {
  async function start({ id: typed, definition, text }) {
    const agent = withTenant(typed.trim());
    await send(agent, { text, definition: definition.trim() || null });
    go(agentLink(agent));
  }
  return html`<${FormDialog} title="New agent" verb="Start" onSubmit=${start}
    about="An agent begins with its first message. If the ID is in use, that agent gets the message.">
    <div class="fields">
      <${Field} label="ID" name="id" required defaultValue=${id} placeholder="ada" />
      <${Field} label="Definition" name="definition" list="definitions" placeholder="The default"
        defaultValue=${definitions.length === 1 ? definitions[0] : ""} />
    </div>
    <datalist id="definitions">${definitions.map((name) => html`<option value=${name} />`)}</datalist>
    <${Field} label="Message" name="text" rows="4" required />
  <//>`;
}
