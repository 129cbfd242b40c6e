import { gateway } from "./gateway.js";
import { pause, Refusal } from "./http.js";
import { parseJson } from "./json.js";
import { batchesOf } from "./sse.js";

// The gateway sends a comment more often than this, so a connection that stays silent is dead.
const SILENCE_MS = 45_000;
const LONGEST_WAIT_MS = 5000;

/**
 * Gives `onBatch` each event after `seq` once, and the model's words, until the function that it returns is called.
 * A hidden tab lets go of its connection, since a browser has only six for each server.
 */
export function follow(agent, seq, { onBatch, onTrouble }) {
  let lastId, connection, silence;
  let stopped = false;
  const hangUp = () => connection?.abort();
  const onVisibility = () => document.hidden && hangUp();

  function heard() {
    clearTimeout(silence);
    silence = setTimeout(hangUp, SILENCE_MS);
  }

  async function listen() {
    connection = new AbortController();
    heard();
    const response = await gateway.stream(agent, seq, lastId, connection.signal);
    onTrouble(null);
    for await (const batch of batchesOf(response.body)) {
      heard();
      lastId = batch.findLast((message) => message.id)?.id ?? lastId;
      const read = batch.map(({ event, data }) => ({ kind: event, data: parseJson(data) }));
      if (read.length) onBatch(read);
      const problem = read.find(({ kind }) => kind === "problem");
      if (problem) throw new Refusal(503, problem.data.message);
    }
  }

  async function keepListening() {
    for (let wait = 0; !stopped;) {
      const began = Date.now();
      if (document.hidden)
        await new Promise((done) => document.addEventListener("visibilitychange", done, { once: true }));
      else await listen().catch((error) => stopped || document.hidden || onTrouble(error));
      wait = Date.now() - began > LONGEST_WAIT_MS ? 0 : Math.min(wait * 2 + 250, LONGEST_WAIT_MS);
      await pause(wait * (0.5 + Math.random() / 2));
    }
  }

  document.addEventListener("visibilitychange", onVisibility);
  keepListening();
  return () => {
    stopped = true;
    hangUp();
    clearTimeout(silence);
    document.removeEventListener("visibilitychange", onVisibility);
  };
}
