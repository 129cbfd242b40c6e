import { gateway } from "../api/gateway.js";
import { withTenant } from "../api/session.js";
import { agentLink, go } from "../shell/route.js";
import { Field, FormDialog } from "../ui/dialog.js";
import { html, useMemo } from "../ui/view.js";

export function ForkDialog({ agent, at }) {
  const suggested = useMemo(
    () => `${agent.replace(/([^/]{100})[^/]*$/, "$1")}-${Math.random().toString(36).slice(2, 6)}`,
    [],
  );

  async function fork({ id, text, model, continues }) {
    const message = text.trim() ? { text } : null;
    const made = await gateway.fork(agent, {
      id: withTenant(id.trim()),
      at,
      model: model.trim() || null,
      message,
      continues: !message && Boolean(continues),
    });
    go(agentLink(made.agent));
  }

  return html`<${FormDialog} title="Fork from ${agent}@${at}" verb="Fork" onSubmit=${fork}
    about="A new agent with the history, memory and computer of this moment. The original goes on untouched.">
    <${Field} label="Message" name="text" rows="3" placeholder="What should happen differently?" />
    <div class="fields">
      <${Field} label="New ID" name="id" required defaultValue=${suggested} />
      <${Field} label="Model" name="model" placeholder="The same" />
    </div>
    <label class="row">
      <input type="checkbox" name="continues" defaultChecked />With no message, call the model at once
    </label>
  <//>`;
}
