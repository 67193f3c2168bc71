// Everything from the cluster enters the page through `element`, as text. The policy forbids any way of parsing markup.

const token = new URLSearchParams(location.search).get("token");
const focus = { namespace: "", search: "", problems: false, lengths: {} };
const PAGE = 50;
const LONGEST_LIST = 5000;
let overview = null;
let chosen = null; // The object in the panel.
let tab = "why";
let logOptions = {};

const byId = (id) => document.getElementById(id);
const number = (value) => value.toLocaleString("en", { maximumFractionDigits: 2 });

function element(tagAndClasses, ...children) {
  const [tag, ...classes] = tagAndClasses.split(".");
  const node = document.createElement(tag);
  node.className = classes.join(" ");
  node.append(...children.flat().filter(Boolean));
  return node;
}

function having(attributes, node) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("--")) node.style.setProperty(name, value);
    else if (name.startsWith("on")) node[name] = value;
    else node.setAttribute(name, value);
  }
  return node;
}

// Keeps each child that has not changed, so that an update disturbs no click, selection or focus.
function fill(parent, ...contents) {
  const children = contents.flat().filter(Boolean);
  const focused = parent.contains(document.activeElement) && document.activeElement.dataset.key;
  children.forEach((child, index) => {
    const old = parent.children[index];
    if (!old) parent.append(child);
    else if (!old.isEqualNode(child)) old.replaceWith(child);
  });
  while (parent.children.length > children.length) parent.lastChild.remove();
  if (focused) parent.querySelector(`[data-key="${CSS.escape(focused)}"]`)?.focus({ preventScroll: true });
}

const state = (tone, text) => element(`span.state.${tone}`, text);
const faint = (text) => element("span.faint", text);
const prose = (text) => text.split(/`([^`]+)`/).map((part, index) => (index % 2 ? element("code", part) : part));
const empty = (text) => element("p.empty", prose(text));
const titled = ({ kind, name }) => [element("span.kind", kind), " ", element("span.name", name)];
const keyOf = (subject) => subject && `${subject.kind}/${subject.namespace}/${subject.name}`;
const mark = (subject) => (keyOf(subject) === keyOf(chosen) ? ".chosen" : "");

function button(classes, key, action, ...children) {
  const onclick = (event) => {
    event.stopPropagation();
    action();
  };
  return having({ onclick, "data-key": key }, element(`button${classes}`, ...children));
}

function age(time) {
  const seconds = Math.max(0, (Date.parse(overview.now) - Date.parse(time)) / 1000);
  const [unit, size] = [["d", 86400], ["h", 3600], ["m", 60]].find(([, size]) => seconds >= size) ?? [];
  return Number.isNaN(seconds) ? "" : unit ? `${Math.floor(seconds / size)}${unit}` : "now";
}

// Asking

async function ask(topic, query, signal) {
  const reply = await fetch(`api/${topic}?${new URLSearchParams({ ...query, token })}`, { signal });
  const answer = await reply.json();
  if (!reply.ok) throw new Error(answer.error);
  return answer;
}

// Gives a function that starts a loop anew. `step(signal, isFirst)` returns how many milliseconds to rest.
function loop(step) {
  let running = new AbortController();
  return async () => {
    running.abort();
    const { signal } = (running = new AbortController());
    for (let isFirst = true; !signal.aborted; isFirst = false) {
      const rest = await step(signal, isFirst);
      if (rest === undefined) return;
      await new Promise((resolve) => setTimeout(resolve, rest));
      await new Promise(requestAnimationFrame); // A hidden page gets no frames, and so asks nothing.
    }
  };
}

const followOverview = loop(async (signal, isFirst) => {
  try {
    overview = await ask("overview", { focus: JSON.stringify(focus), since: isFirst ? "" : overview?.version }, signal);
  } catch {
    if (!signal.aborted) showLink("bad", "Disconnected", "The wherry dashboard command does not answer. This is the last that it said.");
    return 2000;
  }
  showOverview();
  return 400;
});

const followDetail = loop(async (signal, isFirst) => {
  if (!chosen) return undefined;
  const detail = byId("detail");
  const began = performance.now();
  if (isFirst) fill(detail, empty("Asking…"));
  try {
    const answer = await ask(tab, { ...chosen, ...logOptions }, signal);
    const isAtEnd = detail.scrollTop + detail.clientHeight >= detail.scrollHeight - 8;
    fill(detail, TABS[tab](answer).flat());
    if (tab === "logs" && isAtEnd) detail.scrollTop = detail.scrollHeight;
  } catch (error) {
    if (!signal.aborted) fill(detail, empty(error.message));
  }
  return Math.max(1500, 5 * (performance.now() - began));
});

// The overview

function narrow(changes) {
  Object.assign(focus, changes, { lengths: {} });
  followOverview();
}

function resize(list, length) {
  focus.lengths[list] = Math.min(length, LONGEST_LIST);
  followOverview();
}

function more(list, shown, count) {
  const label = count > PAGE ? `Show ${PAGE} of ${number(count)} more` : `Show ${count} more`;
  return count > 0 && button(".more", `more/${list}`, () => resize(list, shown + PAGE), label);
}

function showLink(tone, word, notice) {
  Object.assign(byId("link"), { className: `state ${tone}`, textContent: word });
  Object.assign(byId("notice"), { hidden: !notice, textContent: notice });
}

function counts(tones, words) {
  return Object.entries(words).map(([tone, word]) => tones[tone] && state(tone, `${number(tones[tone])} ${word}`));
}

function showOverview() {
  const { nodes, events, tree, stale, forbidden, scope } = overview;
  const notices = [
    stale.length && `The cluster gives no news of ${stale.join(", ")}, so they may be out of date.`,
    forbidden.length && `Unreadable with your credentials: ${forbidden.join(", ")}.`,
    scope && nodes.shown.length && `The nodes' requests count only the pods of ${scope}.`,
  ];
  showLink(...(stale.length ? ["waiting", "Stale"] : ["good", "Live"]), notices.filter(Boolean).join(" "));
  byId("user").textContent = overview.user;

  const namespaces = scope ? [] : [...new Set([...overview.namespaces, focus.namespace])].filter(Boolean);
  const options = namespaces.map((name) => new Option(name, name));
  fill(byId("namespace"), new Option(scope || "All namespaces", ""), options);
  byId("namespace").value = focus.namespace;

  const none = (what) => empty(forbidden.includes(what) ? `You may not list ${what}.` : `No ${what} to show.`);
  fill(byId("node-counts"), counts(nodes.tones, { good: "ready", waiting: "limited", bad: "not ready" }));
  fill(byId("pod-counts"), counts(overview.pods, { good: "pods ready", waiting: "waiting", bad: "failing", quiet: "done" }));
  fill(byId("nodes"), nodes.shown.length ? nodes.shown.map(nodeCard) : none("nodes"), more("nodes", nodes.shown.length, nodes.more));
  fill(byId("tree"), tree.length ? tree.map(treeRow) : none("workloads"));
  fill(byId("events"), events.shown.length ? events.shown.map(eventRow) : none("events"), more("events", events.shown.length, events.more));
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
  return [faint(label), having({ title }, bar), faint(`${spell(requested)} / ${spell(total)}${suffix}`)];
}

function nodeCard({ name, status, tone, load }) {
  const subject = { api_version: "v1", kind: "Node", namespace: "", name };
  const gauges = [gauge("CPU", load.cpu), gauge("Memory", load.memory, 2 ** 30, " Gi"), gauge("Pods", load.pods)];
  const heading = element("span", element("b", name), state(tone, status));
  return button(`.card.node${mark(subject)}`, name, () => choose(subject), heading, ...gauges);
}

function treeRow(row) {
  if (row.more) return having({ "--depth": row.depth }, more(row.of, row.shown, row.more));
  const toggle = () => resize(row.uid, row.open ? 0 : PAGE);
  const label = { "aria-label": `${row.open ? "Collapse" : "Expand"} ${row.name}` };
  const fold = row.children ? having(label, button(".fold", `fold/${row.uid}`, toggle, row.open ? "▾" : "▸")) : element("span.fold");
  const attributes = { role: "treeitem", "aria-level": row.depth + 1, "--depth": row.depth, onclick: () => choose(row) };
  if (row.children) attributes["aria-expanded"] = row.open;
  return having(attributes, element(
    `div.row${mark(row)}`,
    having({ title: row.name }, element("span", fold, button("", row.uid, () => choose(row), titled(row)))),
    faint(row.depth ? "" : row.namespace),
    having({ title: row.status }, state(row.tone, row.status)),
    having({ title: row.note }, faint(row.note)),
    faint(age(row.created)),
  ));
}

function eventRow({ tone, reason, about, message, count, time }) {
  const subject = button("", `${keyOf(about)}/${reason}`, () => choose(about), titled(about));
  const when = faint(`${count > 1 ? `${count}× ` : ""}${age(time)}`);
  return element("div.event", state(tone, reason), subject, element("span", message), having({ title: time }, when));
}

// The panel

function choose(subject, wanted = tab) {
  const { api_version, kind, namespace, name } = subject ?? {};
  chosen = subject && { api_version, kind, namespace, name };
  const tabs = Object.keys(TABS).filter((each) => each !== "logs" || kind === "Pod");
  tab = tabs.includes(wanted) ? wanted : "why";
  logOptions = {};
  byId("panel").hidden = !chosen;
  if (chosen) {
    byId("subject").replaceChildren(...titled(chosen));
    fill(byId("tabs"), tabs.map((each) => {
      const label = each[0].toUpperCase() + each.slice(1);
      return having({ role: "tab", "aria-selected": each === tab }, button("", each, () => choose(chosen, each), label));
    }));
  }
  showOverview();
  followDetail();
}

function cause({ healthy, reason, summary, details, remedy, causes }) {
  return element(
    causes.length ? "div.cause" : "div.cause.root",
    state(healthy ? "good" : causes.length ? "waiting" : "bad", reason),
    element("p", summary),
    details.length && element("ul", details.map((detail) => element("li", detail.startsWith("Log: ") ? detail : prose(detail)))),
    remedy && element("p.remedy", element("b", "What to do: "), prose(remedy)),
    causes.map(cause),
  );
}

function change({ revision, action, subresource, user, manager, time, diff }) {
  const tones = { "+": ".good", "-": ".bad", "@": ".quiet" };
  const who = [user && `by ${user}`, manager && `with ${manager}`, time && `at ${time}`].filter(Boolean).join(" ");
  return element(
    "div",
    element("h3", `Revision ${revision}: ${action}${subresource && ` (${subresource})`}`),
    element("p.faint", who),
    diff && element("pre", diff.split("\n").map((line) => element(`span${tones[line[0]] ?? ""}`, line))),
  );
}

function logs({ containers, container, text, problem }) {
  const set = (changes) => {
    Object.assign(logOptions, changes);
    followDetail();
  };
  const options = containers.map((name) => new Option(name, name, name === container, name === container));
  const picker = { "aria-label": "Container", onchange: ({ target }) => set({ container: target.value }) };
  const previous = having({ type: "checkbox", onchange: ({ target }) => set({ previous: target.checked }) }, element("input"));
  previous.checked = Boolean(logOptions.previous);
  return [
    element("div.controls", having(picker, element("select", options)), element("label", previous, " Previous run")),
    text ? element("pre", text) : empty(problem ?? "It has written nothing."),
  ];
}

function pairs(title, entries) {
  const items = Object.entries(entries).flatMap(([key, value]) => [element("dt", key), element("dd", value)]);
  return items.length ? [element("h3", title), element("dl", items)] : [];
}

const TABS = {
  why: (answer) => [
    cause(answer),
    answer.owners.length && element("p.faint", `It belongs to ${answer.owners.map(({ kind, name }) => `${kind} ${name}`).join(", of ")}.`),
    answer.unreadable.map((line) => element("p.faint", line)),
  ],
  logs,
  events: ({ events }) => (events.length ? events.map(eventRow) : [empty("It has no events.")]),
  history: ({ changes, more, complete }) => [
    changes.map(change),
    more ? empty(`\`wherry history\` shows ${number(more)} earlier changes.`) : !complete && empty("Earlier changes are not retained."),
  ],
  manifest: ({ labels, annotations, yaml }) => [
    pairs("Labels", labels), pairs("Annotations", annotations), element("h3", "YAML"), element("pre", yaml),
  ],
};

byId("namespace").onchange = ({ target }) => narrow({ namespace: target.value });
byId("search").oninput = ({ target }) => narrow({ search: target.value });
byId("problems").onchange = ({ target }) => narrow({ problems: target.checked });
byId("close").onclick = () => choose(null);
document.addEventListener("keydown", ({ key }) => key === "Escape" && chosen && choose(null));
followOverview();
