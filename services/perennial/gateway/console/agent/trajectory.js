import { follow } from "../api/follow.js";
import { gateway } from "../api/gateway.js";
import { useResource } from "../api/resource.js";
import { useLayoutEffect, useRedraw, useRef } from "../ui/view.js";
import { forget } from "./outbox.js";

export const PAGE = 200;
const KEPT = 1500;

/**
 * An agent's latest `events`, kept current, with the `draft` of the answer that is being written.
 * An agent that does not exist yet has none. `trouble` is why the stream is down, if it is.
 */
export function useTrajectory(agent) {
  const redraw = useRedraw();
  const own = useRef({ most: KEPT }).current;

  function add(events) {
    own.events = [...(own.events ?? []), ...events].slice(-own.most);
    forget(events.filter(({ type }) => type === "message_received").map(({ body }) => body.id));
  }

  const first = useResource(async () => {
    add(await latest(agent));
    return true;
  }, []);

  useLayoutEffect(() => {
    if (!first.data) return;
    return follow(agent, own.events.at(-1)?.seq ?? 0, {
      onBatch(batch) {
        const events = batch.filter(({ kind }) => kind === "event").map(({ data }) => data);
        if (events.length) add(events);
        for (const { kind, data } of batch) if (kind === "words") own.draft = extend(own.draft, data);
        redraw();
      },
      onTrouble(error) {
        own.trouble = error;
        redraw();
      },
    });
  }, [first.data]);

  async function loadEarlier() {
    const before = own.events[0].seq;
    own.most += PAGE;
    const events = await gateway.page(agent, { before, latest: true, limit: PAGE });
    if (own.events[0].seq === before) own.events = [...events, ...own.events];
    redraw();
  }

  return { ...first, events: own.events, draft: own.draft, trouble: own.trouble, loadEarlier };
}

async function latest(agent) {
  try {
    return await gateway.page(agent, { latest: true, limit: PAGE });
  } catch (error) {
    if (error.status === 404) return [];
    throw error;
  }
}

/** Offsets count code points. Words that were missed are marked, and those that a new connection repeats are dropped. */
function extend(draft, { step, attempt, offset, text }) {
  const known = draft?.step === step && draft.attempt === attempt ? draft : { step, attempt, end: 0, text: "" };
  const points = [...text];
  const added = offset > known.end ? ` … ${text}` : points.slice(known.end - offset).join("");
  return { ...known, text: known.text + added, end: Math.max(known.end, offset + points.length) };
}
