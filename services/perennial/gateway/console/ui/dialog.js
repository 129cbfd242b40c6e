import { Button } from "./button.js";
import { Notice } from "./states.js";
import { html, shared, useId, useLayoutEffect, useRef, useState } from "./view.js";

const shown = shared(null);

export const showDialog = shown.set;
export const closeDialog = () => shown.set(null);
export const Dialogs = () => shown.use();

/** The browser's own modal, which traps the focus and gives it back. */
export function Dialog({ title, kind = "", children }) {
  const element = useRef();
  useLayoutEffect(() => {
    const dialog = element.current;
    dialog.showModal();
    return () => dialog.close();
  }, []);
  const onMouseDown = (event) => event.target === element.current && closeDialog();
  return html`<dialog ref=${element} class=${kind} aria-label=${title} onCancel=${closeDialog}
    onMouseDown=${onMouseDown}>
    ${children}
  </dialog>`;
}

/** `onSubmit` gets the fields by name. If it throws, the form stays open with what was typed. */
export function FormDialog({ title, about, verb, danger, onSubmit, children }) {
  const { submit, busy, error } = useForm(async (fields) => {
    await onSubmit(fields);
    closeDialog();
  });
  return html`<${Dialog} title=${title}>
    <form onSubmit=${submit}>
      <header><h2>${title}</h2>${about && html`<p>${about}</p>`}</header>
      ${children} ${error && html`<${Notice} tone="bad" icon="circle-exclamation-point">${error.message}<//>`}
      <footer>
        <${Button} onClick=${closeDialog}>Cancel<//>
        <${Button} type="submit" kind=${danger ? "danger solid" : "primary"} busy=${busy}>${verb}<//>
      </footer>
    </form>
  <//>`;
}

export function useForm(action) {
  const [progress, setProgress] = useState({});
  async function submit(event) {
    event.preventDefault();
    setProgress({ busy: true });
    try {
      await action(Object.fromEntries(new FormData(event.target)));
      setProgress({});
    } catch (error) {
      setProgress({ error });
    }
  }
  return { submit, ...progress };
}

/** A select if it has `options`, as [value, words] pairs; a textarea if it has `rows`; else an input. */
export function Field({ label, hint, options, ...rest }) {
  const id = useId();
  const control = { id, "aria-describedby": hint && `${id}-hint`, autocomplete: "off", ...rest };
  const submitOnEnter = (event) =>
    event.key === "Enter" && (event.ctrlKey || event.metaKey) && event.target.form.requestSubmit();
  return html`<div class="field">
    <label for=${id}>${label}</label>
    ${
      options
        ? html`<select ...${control}>
          ${options.map(([value, text]) => html`<option value=${value}>${text}</option>`)}
        </select>`
        : rest.rows
          ? html`<textarea onKeyDown=${submitOnEnter} ...${control} />`
          : html`<input spellcheck=${false} ...${control} />`
    }
    ${hint && html`<small id="${id}-hint">${hint}</small>`}
  </div>`;
}
