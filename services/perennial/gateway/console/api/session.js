// The token, and what it may do. The gateway decides; this only keeps useless controls off the page.
import { shared } from "../ui/view.js";

const KEY = "perennial.token";
const ROLES = ["viewer", "sender", "operator", "admin"];

/** `token`, then `who` once the gateway has named it. With no token, `why` may say what ended the last. */
export const session = shared({ token: localStorage.getItem(KEY) });
addEventListener("storage", (event) => event.key === KEY && session.set({ token: event.newValue }));

export function signIn(token) {
  localStorage.setItem(KEY, token);
  if (token !== session.get().token) session.set({ token });
}

export function signOut(why) {
  localStorage.removeItem(KEY);
  session.set({ why });
}

export const may = (role) => ROLES.indexOf(session.get().who?.role) >= ROLES.indexOf(role);

/** The scope of all that the token can see. */
export function wholeScope() {
  const { tenant } = session.get().who;
  return tenant ? `tenant:${tenant}` : "fleet";
}

/** An ID as it was typed, within the token's tenant. */
export function withTenant(id) {
  const { tenant } = session.get().who;
  return tenant && !id.includes("/") ? `${tenant}/${id}` : id;
}

/** From `#token=…`, or a deep link such as `#/agents/ada?token=…`. It is left out of the browser's history. */
export function takeTokenFromAddress() {
  const found = location.hash.match(/([#?&])token=([^&]*)&?/);
  if (!found) return;
  const rest = location.hash.replace(found[0], found[1]).replace(/[#?&]$/, "");
  history.replaceState(null, "", location.pathname + location.search + rest);
  signIn(new URLSearchParams(`token=${found[2]}`).get("token"));
}
