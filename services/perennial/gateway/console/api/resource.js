import { useLayoutEffect, useRedraw, useRef } from "../ui/view.js";

/**
 * The result of `load()`, loaded again when `keys` change, and `every` so many milliseconds while the tab shows.
 * One request is in flight at a time, and the next is for the latest keys, so a dragged slider builds no queue.
 * It starts after `rest` milliseconds. Until it is answered, `data` is the last result and `stale` is true.
 * With no `load`, nothing is asked for.
 */
export function useResource(load, keys, { every = 0, rest = 0 } = {}) {
  const redraw = useRedraw();
  const own = useRef({}).current;
  const key = JSON.stringify(keys);
  Object.assign(own, { load, key });

  async function reload() {
    own.wanted = true;
    if (own.running) return;
    own.running = true;
    while (own.wanted && own.load) {
      const asked = own.key;
      own.wanted = false;
      try {
        Object.assign(own, { data: await own.load(), dataKey: asked, error: null });
      } catch (error) {
        Object.assign(own, { error, errorKey: asked });
      }
      redraw();
      if (rest) await new Promise((done) => setTimeout(done, rest));
    }
    own.running = false;
  }

  useLayoutEffect(() => void ((own.running || own.dataKey !== key) && reload()), [key, !load]);
  useLayoutEffect(() => {
    const timer = every && setInterval(() => document.hidden || own.running || reload(), every);
    return () => clearInterval(timer);
  }, [every]);
  useLayoutEffect(() => () => (own.load = null), []);

  return { data: own.data, error: own.errorKey === key ? own.error : null, stale: own.dataKey !== key, reload };
}
