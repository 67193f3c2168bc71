// The panel about one object.

import { chosen, closed, go, keyOf, link, view } from "./address.js?token={{token}}";
import { ask, loop } from "./asking.js?token={{token}}";
import { button, byId, byKey, element, empty, faint, fill, having, itemAfter, number, prose, state, titled } from "./dom.js?token={{token}}";
import { logOptions, logs, showLogControls } from "./logs.js?token={{token}}";
import { eventRow } from "./overview.js?token={{token}}";
import { plots } from "./plots.js?token={{token}}";

const detail = byId("detail");
let opener = ""; // What had the focus before the panel took it.
let shown = ""; // What the panel was last asked about.

const spelled = ({ kind, namespace, name }) => `${kind} ${namespace && `${namespace}/`}${name}`;
const named = (subject) => link(subject, "", `why/${keyOf(subject)}`, spelled(subject));

function cause(answer) {
  const { healthy, reason, summary, details, remedy, causes } = answer;
  const isLink = reason !== "NotFound" && keyOf(answer) !== keyOf(chosen()) && summary.startsWith(spelled(answer));
  return element(
    causes.length ? "div.cause" : "div.cause.root",
    state(healthy ? "good" : causes.length ? "waiting" : "bad", reason),
    element("p", isLink ? [named(answer), summary.slice(spelled(answer).length)] : summary),
    details.length && element("ul", details.map((line) => element("li", line.startsWith("Log: ") ? line : prose(line)))),
    remedy && element("p.remedy", element("b", "What to do: "), prose(remedy)),
    causes.map(cause),
  );
}

function why(answer) {
  const owners = answer.owners.flatMap((owner, index) => [index ? ", of " : "It belongs to ", named(owner)]);
  return [
    cause(answer),
    owners.length && element("p.faint", owners, "."),
    answer.unreadable.map((line) => element("p.faint", line)),
    answer.usage && element("div.usage", element("h3", "Recent CPU and memory"), plots(answer.usage)),
  ];
}

function change({ revision, action, subresource, user, manager, time, diff }) {
  const tones = { "+": ".good", "-": ".bad", "@": ".quiet" };
  const what = action === "existed" ? "Last written" : action[0].toUpperCase() + action.slice(1);
  const who = [subresource && `(${subresource})`, user && `by ${user}`, manager && `with ${manager}`];
  return element(
    "div.change",
    element("p", element("b", [what, ...who].filter(Boolean).join(" ")), " ", faint(`${time} · revision ${revision}`)),
    diff && element("pre", diff.split("\n").map((line) => element(`span${tones[line[0]] ?? ""}`, line))),
  );
}

function changes({ changes, count }) {
  const earlier = count - changes.length;
  return [...changes.map(change), earlier && empty(`\`wherry history --all\` shows ${number(earlier)} earlier ones.`)];
}

function folded(key, title, group) {
  const summary = having({ "data-key": key }, element("summary", `${title} (${number(group.count)})`));
  const node = element("details", summary, changes(group));
  node.open = Boolean(byKey(key, detail)?.parentElement.open);
  return group.count && node;
}

function pastChanges({ person, controller, status, complete }) {
  return [
    person.count ? changes(person) : empty("No change by a person is retained."),
    folded("controller", "Changes by controllers", controller),
    folded("status", "Status writes", status),
    !complete && empty("Some earlier changes are not retained."),
  ];
}

function pairs(title, entries) {
  const items = Object.entries(entries).flatMap(([key, value]) => [element("dt", key), element("dd", value)]);
  return items.length ? [element("h3", title), element("dl", items)] : [];
}

const TABS = {
  why,
  logs,
  events: ({ events }) => (events.length ? events.map(eventRow) : [empty("It has no events.")]),
  history: pastChanges,
  manifest: ({ labels, annotations, yaml }) => [
    pairs("Labels", labels), pairs("Annotations", annotations), element("h3", "YAML"), element("pre", yaml),
  ],
};

const tabsOf = (subject) => Object.keys(TABS).filter((each) => each !== "logs" || subject.kind === "Pod");
const tabOf = (subject) => (tabsOf(subject).includes(view().tab) ? view().tab : "why");

const followDetail = loop(async (signal, isFirst) => {
  const subject = chosen();
  if (!subject) return undefined;
  const tab = tabOf(subject);
  const isPaused = () => tab === "logs" && view().paused;
  if (isPaused() && !isFirst) return undefined;
  const began = performance.now();
  try {
    const answer = await ask(tab, { ...subject, ...logOptions() }, signal, 75);
    const fromEnd = detail.scrollHeight - detail.scrollTop - detail.clientHeight;
    fill(detail, TABS[tab](answer).flat());
    if (tab === "logs" && (isFirst || fromEnd < 8)) detail.scrollTop = detail.scrollHeight - detail.clientHeight - fromEnd;
  } catch (error) {
    if (!signal.aborted) fill(detail, empty(error.status ? error.message : "The dashboard's command does not answer."));
  }
  return Math.max(1000, 5 * (performance.now() - began));
});

function showTabs(subject) {
  fill(byId("tabs"), tabsOf(subject).map((tab) => {
    const isSelected = tab === tabOf(subject);
    const attributes = { id: `tab-${tab}`, role: "tab", "aria-selected": isSelected, tabindex: isSelected ? 0 : -1 };
    return having(attributes, button("", `tab/${tab}`, () => go({ tab }), tab[0].toUpperCase() + tab.slice(1)));
  }));
  detail.setAttribute("aria-labelledby", `tab-${tabOf(subject)}`);
}

export function showPanel(before) {
  const subject = chosen();
  const earlier = before && chosen(before);
  if (subject && !byId("panel").contains(document.activeElement)) opener = document.activeElement.dataset.key ?? opener;
  byId("panel").hidden = !subject;
  document.body.classList.toggle("with-panel", Boolean(subject));
  document.title = subject ? `${spelled(subject)} · wherry` : "wherry";
  if (subject) {
    byId("subject").replaceChildren(...titled(subject), " ", faint(subject.namespace));
    showTabs(subject);
    showLogControls();
    byId("log-controls").hidden = tabOf(subject) !== "logs";
    if (keyOf(subject) !== keyOf(earlier)) byId(`tab-${tabOf(subject)}`).focus();
  } else if (earlier) {
    (byKey(opener) ?? document.querySelector("main")).focus();
  }
  const asked = subject && `${keyOf(subject)}/${tabOf(subject)}`;
  if (asked !== shown) fill(detail, empty("Asking…"));
  shown = asked;
  followDetail();
}

byId("tabs").onkeydown = (event) => {
  const next = !event.altKey && itemAfter(event.key, [...byId("tabs").children], "ArrowLeft", "ArrowRight");
  if (!next) return;
  event.preventDefault();
  next.focus();
  next.click();
};
byId("close").onclick = () => go(closed);
document.addEventListener("keydown", ({ key, target }) => {
  const clearsText = target.type === "search" && target.value;
  if (key === "Escape" && chosen() && !clearsText) go(closed);
});
