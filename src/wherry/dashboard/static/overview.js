// The nodes, the tree of workloads and the events.

import { chosen, go, keyOf, link, view } from "./address.js?token={{token}}";
import { button, byId, element, empty, faint, fill, having, itemAfter, number, state, titled } from "./dom.js?token={{token}}";
import { plots } from "./plots.js?token={{token}}";

const PAGE = 50;
const LONGEST_LIST = 5000;
const tree = byId("tree");
let now = "";
let entry = ""; // The one item of the tree at which Tab stops.

const mark = (subject) => (keyOf(subject) === keyOf(chosen()) ? ".chosen" : "");

// Gives the lengths of the lists that were opened or shut.
export function lengths() {
  const pairs = (view().lists ?? "").split("_").map((pair) => pair.split("."));
  const valid = pairs.filter(([, length]) => /^\d+$/.test(length));
  return Object.fromEntries(valid.map(([list, length]) => [list, Math.min(Number(length), LONGEST_LIST)]));
}

function resize(list, length) {
  const pairs = Object.entries({ ...lengths(), [list]: length });
  go({ lists: pairs.map((pair) => pair.join(".")).join("_") }, true);
}

function age(time) {
  const seconds = Math.max(0, (Date.parse(now) - Date.parse(time)) / 1000);
  const [unit, size] = [["d", 86400], ["h", 3600], ["m", 60]].find(([, size]) => seconds >= size) ?? [];
  return Number.isNaN(seconds) ? "" : unit ? `${Math.floor(seconds / size)}${unit}` : "now";
}

function more(list, shown, count) {
  const label = count > PAGE ? `Show ${PAGE} of ${number(count)} more` : `Show ${count} more`;
  const node = button(".more", `more/${list}`, () => resize(list, shown + PAGE), label);
  return count > 0 && having({ "data-shown": shown }, node);
}

function counts(tones, words) {
  return Object.entries(words).map(([tone, word]) => tones[tone] && state(tone, `${number(tones[tone])} ${word}`));
}

function gauge(label, { requested, used, total }, unit = 1, suffix = "") {
  const part = (classes, amount) => {
    const node = element(`i${classes}`);
    node.style.width = `${Math.min(100, (100 * amount) / (total || 1))}%`;
    return node;
  };
  const spell = (amount) => number(amount / unit);
  const title = `${spell(requested)}${suffix} requested${used === null ? "" : `, ${spell(used)}${suffix} in use`}`;
  const bar = element("span.bar", part(requested > 0.9 * total ? ".full" : "", requested), used !== null && part(".used", used));
  return [faint(label), having({ title }, bar), element("span.faint.amount", `${spell(requested)} / ${spell(total)}${suffix}`)];
}

function nodeCard(node) {
  const { name, status, tone, load, usage } = node;
  const gauges = [gauge("CPU", load.cpu), gauge("Memory", load.memory, 2 ** 30, " Gi"), gauge("Pods", load.pods)];
  const heading = element("span.heading", element("b", name), state(tone, status));
  return link(node, `.card.node${mark(node)}`, node.uid, heading, ...gauges, usage && plots(usage));
}

function treeItem(row) {
  const attributes = { role: "treeitem", "aria-level": row.depth + 1, "--depth": row.depth };
  if (row.more) return having(attributes, more(row.of, row.shown, row.more));
  const fold = element("span.fold", row.children && (row.open ? "▾" : "▸"));
  fold.ariaHidden = "true";
  if (row.children) {
    attributes["aria-expanded"] = row.open;
    fold.onclick = (event) => {
      event.preventDefault();
      resize(row.uid, row.open ? 0 : PAGE);
    };
  }
  return having(attributes, link(
    row,
    `.row${mark(row)}`,
    row.uid,
    having({ title: row.name }, element("span.subject", fold, element("span", titled(row)))),
    element("span.faint.place", !row.depth && row.namespace),
    having({ title: row.status }, state(row.tone, row.status)),
    having({ title: row.note }, element("span.faint.note", row.note)),
    plots(row.usage),
    element("span.faint.age", age(row.created)),
  ));
}

export function eventRow({ uid, tone, reason, about, message, count, time }) {
  const when = element("span.faint.age", `${count > 1 ? `${count}× ` : ""}${age(time)}`);
  const subject = link(about, ".subject", uid, titled(about));
  return element("div.event", state(tone, reason), subject, element("span.message", message), having({ title: time }, when));
}

function showTree(rows, instead) {
  const items = rows.map(treeItem);
  const first = items.find((item) => item.dataset.key === entry) ?? items[0];
  items.forEach((item) => (item.tabIndex = item === first ? 0 : -1));
  const place = [...tree.children].indexOf(document.activeElement);
  fill(tree, items);
  // The focused item has gone, so the focus stays in its place.
  if (place >= 0 && !tree.contains(document.activeElement)) (tree.children[place] ?? tree.lastChild)?.focus();
  tree.hidden = !items.length;
  byId("no-workloads").hidden = !tree.hidden;
  fill(byId("no-workloads"), instead);
}

export function showOverview(overview) {
  const { nodes, events, forbidden, scope } = overview;
  const { namespace = "", search, problems } = view();
  now = overview.now;

  const namespaces = scope ? [] : [...new Set([...overview.namespaces, namespace])].filter(Boolean);
  fill(byId("namespace"), new Option(scope || "All namespaces", ""), namespaces.map((name) => new Option(name, name)));
  byId("namespace").value = scope ? "" : namespace;

  const nothing = (what) => (search ? `No ${what} match.` : problems ? `No ${what} with problems.` : `No ${what} to show.`);
  const none = (what) => empty(forbidden.includes(what) ? `You may not list ${what}.` : nothing(what));
  fill(byId("node-counts"), counts(nodes.tones, { good: "ready", waiting: "limited", bad: "not ready" }));
  fill(byId("pod-counts"), counts(overview.pods, { good: "pods ready", waiting: "waiting", bad: "failing", quiet: "done" }));
  fill(byId("nodes"), nodes.shown.length ? nodes.shown.map(nodeCard) : none("nodes"), more("nodes", nodes.shown.length, nodes.more));
  showTree(overview.tree, none("workloads"));
  fill(byId("events"), events.shown.length ? events.shown.map(eventRow) : none("events"), more("events", events.shown.length, events.more));
}

tree.addEventListener("focusin", ({ target }) => {
  entry = target.dataset.key;
  [...tree.children].forEach((item) => (item.tabIndex = item === target ? 0 : -1));
});

tree.onkeydown = (event) => {
  const { key, target } = event;
  if (event.altKey || event.ctrlKey || event.metaKey) return;
  const items = [...tree.children];
  const before = items.slice(0, items.indexOf(target));
  if (key === "ArrowRight" && target.ariaExpanded === "false") resize(target.dataset.key, PAGE);
  else if (key === "ArrowRight" && target.ariaExpanded === "true") target.nextSibling?.focus();
  else if (key === "ArrowLeft" && target.ariaExpanded === "true") resize(target.dataset.key, 0);
  else if (key === "ArrowLeft") before.findLast((item) => Number(item.ariaLevel) < Number(target.ariaLevel))?.focus();
  else if (["ArrowUp", "ArrowDown", "Home", "End"].includes(key)) itemAfter(key, items, "ArrowUp", "ArrowDown")?.focus();
  else return;
  event.preventDefault();
};
