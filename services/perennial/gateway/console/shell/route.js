// The address is the state: #/agents/ada/time?at=12. It is all in the fragment, so the gateway serves one page.
import { shared } from "../ui/view.js";

export const route = shared();

// Safari throws after 100 changes of the address in 10 s, which a slider would reach.
const ADDRESS_MS = 150;
let pending;

export function startRouting() {
  route.set(read());
  addEventListener("hashchange", () => route.set(read()));
}

function read() {
  const [path, query] = location.hash.slice(1).split("?");
  const parts = path.split("/").filter(Boolean);
  try {
    return { path: parts.map(decodeURIComponent), query: Object.fromEntries(new URLSearchParams(query)) };
  } catch {
    return { path: parts, query: {} };
  }
}

export function link(path, query = {}) {
  const given = new URLSearchParams(Object.entries(query).filter(([, value]) => value));
  return `#/${path.map(encodeURIComponent).join("/")}${given.size ? `?${given}` : ""}`;
}

export const agentLink = (agent, view, query) => link(["agents", agent, ...(view ? [view] : [])], query);

export function eventLink(event) {
  const [agent, at] = event.split("@");
  return agentLink(agent, "time", { at });
}

export function go(address) {
  location.hash = address;
}

/** Changes the query with no new entry in the browser's history. */
export function amend(changes) {
  const amended = { path: route.get().path, query: { ...route.get().query, ...changes } };
  const from = location.hash;
  route.set(amended);
  clearTimeout(pending);
  pending = setTimeout(
    () => location.hash === from && history.replaceState(null, "", link(amended.path, amended.query)),
    ADDRESS_MS,
  );
}
