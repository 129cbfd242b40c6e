import { parseJson } from "./json.js";
import { session, signOut } from "./session.js";

const DEADLINE_MS = 120_000;
const ATTEMPTS = 3;

export class Refusal extends Error {
  /** `status` is 0 if there was no answer. */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

export const pause = (ms) => new Promise((done) => setTimeout(done, ms));

/** A successful response, or a Refusal. Paths are relative, so a proxy may put the gateway under a prefix. */
export async function respond(method, path, { query = {}, body, headers, signal, token = session.get().token } = {}) {
  if (!/^[!-~]+$/.test(token ?? ""))
    throw refused(401, "That is not a token: it has spaces or unusual letters.", token);
  const given = new URLSearchParams(pairsOf(query));
  for (let attempt = 1; ; attempt++) {
    const response = await fetch(`v1/${path}${given.size ? `?${given}` : ""}`, {
      method,
      headers: { authorization: `Bearer ${token}`, ...(body && { "content-type": "application/json" }), ...headers },
      body: body && JSON.stringify(body),
      cache: "no-store",
      signal: signal ?? AbortSignal.timeout(DEADLINE_MS),
    }).catch(unreachable);
    if (response.ok) return response;
    const problem = await response.json().catch(() => null);
    if (response.status !== 429 || attempt === ATTEMPTS) {
      throw refused(response.status, problem?.message ?? `The gateway answered ${response.status}.`, token);
    }
    await pause(1000 * Math.min(Number(response.headers.get("retry-after")) || 1, 5));
  }
}

export async function request(method, path, options) {
  const text = await (await respond(method, path, options)).text().catch(unreachable);
  return text ? parseJson(text) : null;
}

/** A list repeats its parameter, and an empty value leaves it out. */
function pairsOf(query) {
  const pairs = Object.entries(query).flatMap(([name, value]) => [value].flat().map((each) => [name, each]));
  return pairs.filter(([, value]) => value != null && value !== "");
}

function refused(status, message, token) {
  if (status === 401 && token === session.get().token) signOut(message);
  return new Refusal(status, message);
}

function unreachable() {
  throw new Refusal(0, "The gateway cannot be reached.");
}
