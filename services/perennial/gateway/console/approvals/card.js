import { gateway } from "../api/gateway.js";
import { parseObject } from "../api/json.js";
import { may } from "../api/session.js";
import { agentLink } from "../shell/route.js";
import { Button } from "../ui/button.js";
import { Arguments } from "../ui/code.js";
import { Field, FormDialog, showDialog } from "../ui/dialog.js";
import { When } from "../ui/facts.js";
import { Icon } from "../ui/icon.js";
import { toast } from "../ui/toasts.js";
import { html } from "../ui/view.js";
import { refreshQueue } from "./queue.js";

/** With `named`, it says whose call it is. */
export function ApprovalCard({ pending, named }) {
  const { agent, tool, why, time, deadline } = pending;
  // The second half of a double click would land on the next card, once this one has gone.
  const approve = (event) => event.detail < 2 && decide(pending, "approved");
  return html`<article class="card approval" tabindex="0" aria-label="Approval of ${tool} for ${agent}">
    <header class="row">
      <${Icon} name="shield-check" />
      <h3 class="grow">
        ${named ? html`<a href=${agentLink(agent)}>${agent}</a> asks to call ` : "Approve the call to "}
        <code>${tool}</code>
      </h3>
      <small><${When} time=${time} /></small>
    </header>
    <div class="stack">${why && html`<p class="faint">${why}</p>`}<${Arguments} given=${pending.arguments} /></div>
    <footer class="row">
      ${
        may("operator")
          ? html`<${Button} kind="primary small" icon="check" onClick=${approve}>Approve<//>
            <${Button} kind="small" icon="pencil" onClick=${() => edit(pending)}>Edit<//>
            <${Button} kind="small danger" icon="x" onClick=${() => reject(pending)}>Reject<//>`
          : html`<small>An operator has to decide.</small>`
      }
      <span class="grow" />${deadline && html`<small>Times out <${When} time=${deadline} /></small>`}
    </footer>
  </article>`;
}

async function decide({ id, agent, tool }, verdict, more) {
  await gateway.decide({ request: id, verdict, ...more }).finally(refreshQueue);
  toast(`${verdict === "approved" ? "Approved" : "Rejected"} ${tool} for ${agent}.`);
}

function edit(pending) {
  function approve({ edited, why }) {
    const given = parseObject(edited);
    if (!given) throw new Error("The arguments must be a JSON object.");
    return decide(pending, "approved", { arguments: given, why });
  }
  showDialog(html`<${FormDialog} title="Edit the call to ${pending.tool}" verb="Approve" onSubmit=${approve}
    about="The tool gets these arguments in place of the model's.">
    <${Field} label="Arguments" name="edited" class="mono" rows="9" spellcheck=${false}
      defaultValue=${JSON.stringify(pending.arguments, null, 2)} />
    <${Field} label="Reason" name="why" maxlength="2000" placeholder="Optional" />
  <//>`);
}

function reject(pending) {
  showDialog(html`<${FormDialog} title="Reject the call to ${pending.tool}?" verb="Reject" danger
    onSubmit=${(fields) => decide(pending, "rejected", fields)}>
    <${Field} label="Reason" name="why" rows="3" maxlength="2000" hint="The model reads this, and goes on." />
  <//>`);
}
