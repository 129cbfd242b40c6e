import { gateway } from "../api/gateway.js";
import { useResource } from "../api/resource.js";
import { shared } from "../ui/view.js";

const changes = shared(0);

export const refreshQueue = () => changes.set(changes.get() + 1);

/** All the calls that wait for a person, oldest first. */
export function useQueue() {
  return { ...useResource(gateway.approvals, [changes.use()], { every: 4000 }), stale: false };
}
