import { useLayoutEffect, useRef } from "./view.js";

const TYPING = "textarea, select, dialog, input:not([type=range])";

/** Binds keys such as "j" or "Shift+ArrowLeft" outside text fields, and such as "Mod+k" everywhere. */
export function useKeys(bindings) {
  const latest = useRef();
  latest.current = bindings;
  useLayoutEffect(() => {
    function onKeyDown(event) {
      const mod = event.ctrlKey || event.metaKey;
      if (event.defaultPrevented || event.altKey || (!mod && event.target.closest(TYPING))) return;
      const prefix = mod ? "Mod+" : event.shiftKey && event.key.length > 1 ? "Shift+" : "";
      const action = latest.current[prefix + event.key];
      if (!action) return;
      event.preventDefault();
      action();
    }
    addEventListener("keydown", onKeyDown);
    return () => removeEventListener("keydown", onKeyDown);
  }, []);
}

/** Bindings by which j and k move the focus over the elements that match. */
export function stepping(selector) {
  const move = (step) => () => {
    const all = [...document.querySelectorAll(selector)];
    const at = all.findIndex((each) => each.contains(document.activeElement));
    all[Math.min(Math.max(at + step, 0), all.length - 1)]?.focus();
  };
  return { j: move(1), k: move(-1) };
}
