import { gateway } from "../api/gateway.js";
import { signIn } from "../api/session.js";
import { Button } from "../ui/button.js";
import { Field, useForm } from "../ui/dialog.js";
import { Notice } from "../ui/states.js";
import { html } from "../ui/view.js";
import { Brand } from "./top-bar.js";

export function SignIn({ why }) {
  const { submit, busy, error } = useForm(async (fields) => {
    const token = fields.token.trim();
    await gateway.me(token);
    signIn(token);
  });
  const problem = error?.message ?? why;
  return html`<main class="sign-in">
    <${Brand} />
    <form class="card stack" onSubmit=${submit}>
      <h1>Sign in</h1>
      <${Field} label="Token" name="token" type="password" required autofocus
        hint=${html`Ask an admin for one, or open the link that <code>perennial dev</code> prints.`} />
      ${problem && html`<${Notice} tone="bad" icon="circle-exclamation-point">${problem}<//>`}
      <${Button} type="submit" kind="primary" busy=${busy}>Sign in<//>
    </form>
  </main>`;
}
