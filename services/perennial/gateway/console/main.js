import { takeTokenFromAddress } from "./api/session.js";
import { App } from "./shell/app.js";
import { startRouting } from "./shell/route.js";
import { h, render } from "./ui/view.js";

takeTokenFromAddress();
addEventListener("hashchange", takeTokenFromAddress);
startRouting();
render(h(App), document.body);
