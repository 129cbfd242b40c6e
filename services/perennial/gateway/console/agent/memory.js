import { CopyButton } from "../ui/button.js";
import { Icon } from "../ui/icon.js";
import { Verbatim } from "../ui/code.js";
import { Empty } from "../ui/states.js";
import { html } from "../ui/view.js";

/** Files are shown as the model sees them: rendered Markdown can leave text out. */
export function Memory({ state: { memory } }) {
  if (!memory.length) {
    return html`<${Empty} icon="notebook-text" title="No memory files">
      With <code>memory=True</code>, an agent keeps files that it always sees. To change one, tell it.
    <//>`;
  }
  return memory.map(
    ({ name, text }) => html`<article key=${name} class="entry">
      <header>
        <${Icon} name="file-text" /><h3 class="clip grow">${name}</h3>
        <${CopyButton} text=${text} label="Copy ${name}" />
      </header>
      <div class="body"><${Verbatim} text=${text} /></div>
    </article>`,
  );
}
