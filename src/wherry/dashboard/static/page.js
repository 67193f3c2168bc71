// Keeps the page in step with its address and with the cluster, and says when it is not.

import { announce, go, onChange, view } from "./address.js?token={{token}}";
import { ask, loop } from "./asking.js?token={{token}}";
import { byId, element, fill, prose } from "./dom.js?token={{token}}";
import { lengths, showOverview } from "./overview.js?token={{token}}";
import { showPanel } from "./panel.js?token={{token}}";

const BADGES = {
  live: ["good", "Live"],
  stale: ["waiting", "Stale"],
  connecting: ["quiet", "Connecting"],
  unreachable: ["bad", "No cluster"],
  disconnected: ["bad", "Disconnected"],
};
const GONE = "The command does not answer, so this page shows what it last said. Run `wherry dashboard` again, and open the address that it prints.";
const PATIENCE_SECONDS = 10;
const MOST_NAMED = 12;
let overview = null;
let asked = "";

function showLink(state, ...notices) {
  const [tone, word] = BADGES[state];
  const text = notices.filter(Boolean).join(" ");
  byId("link").className = `state ${tone}`;
  if (byId("link").textContent !== word) byId("link").textContent = word;
  Object.assign(byId("notice"), { hidden: !text, className: tone === "bad" ? "bad" : "waiting" });
  fill(byId("notice"), element("span", prose(text)));
}

function show() {
  const { state, advice, forbidden, scope, nodes, user } = overview;
  const others = forbidden.length > MOST_NAMED ? ` and ${forbidden.length - MOST_NAMED} more` : "";
  showLink(
    state,
    advice,
    forbidden.length && `Unreadable with your credentials: ${forbidden.slice(0, MOST_NAMED).join(", ")}${others}.`,
    scope && nodes.shown.length && `The nodes' requests count only the pods of ${scope}.`,
  );
  byId("user").textContent = user;
  showOverview(overview);
}

function focus() {
  const { namespace = "", search = "", problems } = view();
  return JSON.stringify({ namespace, search, problems: Boolean(problems), lengths: lengths() });
}

const followOverview = loop(async (signal) => {
  const wanted = focus();
  try {
    const since = wanted === asked ? overview.version : "";
    overview = { ...overview, ...(await ask("overview", { focus: wanted, since }, signal, PATIENCE_SECONDS)) };
    asked = wanted;
  } catch (error) {
    if (!signal.aborted) showLink("disconnected", error.status ? `${error.message}.` : GONE);
    return 2000;
  }
  show();
  return 300;
});

onChange(({ search = "", problems }, before) => {
  if (byId("search").value !== search) byId("search").value = search;
  byId("problems").checked = Boolean(problems);
  showPanel(before);
  if (overview) showOverview(overview);
  followOverview();
});

// A hidden page asks nothing, so it cannot vouch for what it shows when it comes back.
document.addEventListener("visibilitychange", () => {
  showLink("connecting");
  asked = "";
  if (!document.hidden) followOverview();
});

byId("namespace").onchange = ({ target }) => go({ namespace: target.value, lists: "" });
byId("search").oninput = ({ target }) => go({ search: target.value, lists: "" }, Boolean(view().search));
byId("problems").onchange = ({ target }) => go({ problems: target.checked && "1", lists: "" });
document.addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.target.matches("input, select")) return;
  event.preventDefault();
  byId("search").focus();
});
announce();
