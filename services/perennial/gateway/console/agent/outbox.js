// Messages that Kafka has acknowledged, which the chat shows until their agent records them.
import { gateway } from "../api/gateway.js";
import { session } from "../api/session.js";
import { shared } from "../ui/view.js";

const outbox = shared([]);
let failed;

/** One that is sent again after a failure keeps its ID, so it arrives once even if the first got through. */
export async function send(agent, message) {
  const content = JSON.stringify([agent, message]);
  const id = failed?.content === content ? failed.id : crypto.getRandomValues(new Uint32Array(4)).join("-");
  // It is listed first, because its event can come before the acknowledgement.
  outbox.set([...outbox.get(), { agent, id, text: message.text, token: session.get().token }]);
  try {
    await gateway.send(agent, { ...message, id });
    failed = null;
  } catch (error) {
    failed = { content, id };
    forget([id]);
    throw error;
  }
}

export function forget(ids) {
  const left = outbox.get().filter(({ id }) => !ids.includes(id));
  if (left.length < outbox.get().length) outbox.set(left);
}

export function useUnrecorded(agent) {
  return outbox.use().filter((each) => each.agent === agent && each.token === session.get().token);
}
