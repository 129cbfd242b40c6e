import { useResource } from "../api/resource.js";
import { Failure, Loading } from "./states.js";
import { h, html } from "./view.js";

/** The component `name` of a module that is fetched when it is first drawn. Most of a load's time goes on requests. */
export function lazy(name, load) {
  let module;
  return function Lazy(props) {
    const { error } = useResource(!module && (async () => (module = await load())), []);
    if (module) return h(module[name], props);
    // A browser never asks again for a module that has failed.
    return error ? html`<${Failure} error=${error} retry=${() => location.reload()} />` : html`<${Loading} />`;
  };
}
