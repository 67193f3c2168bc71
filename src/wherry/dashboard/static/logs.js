// The log of a pod's container, and its controls.

import { chosen, go, view } from "./address.js?token={{token}}";
import { addressOf } from "./asking.js?token={{token}}";
import { button, byId, element, empty, fill, number } from "./dom.js?token={{token}}";

export function logOptions() {
  const { container = "", previous = "", filter = "", long = "" } = view();
  return { container, previous, filter, long };
}

export function showLogControls() {
  const { previous, filter } = logOptions();
  byId("previous").checked = Boolean(previous);
  byId("follow").checked = !view().paused;
  if (byId("filter").value !== filter) byId("filter").value = filter;
}

export function logs({ containers, container, lines, has_earlier, problem }) {
  const { previous, filter, long } = logOptions();
  fill(byId("container"), containers.map((name) => new Option(name, name)));
  byId("container").value = container;
  byId("save").href = addressOf("log", { ...chosen(), container, previous });
  byId("save").download = `${chosen().name}-${container}${previous ? "-previous" : ""}.log`;
  byId("save").hidden = Boolean(problem);

  if (!lines.length) return [empty(problem ?? (filter ? "No line matches." : "It has written nothing."))];
  const earlier = long
    ? empty(`These are the last ${number(lines.length)} lines. Save the log to get them all.`)
    : button(".more", "earlier", () => go({ long: "1", paused: "1" }, true), "Show earlier lines");
  return [has_earlier && earlier, element("pre.log", lines.join("\n"))];
}

byId("container").onchange = ({ target }) => go({ container: target.value });
byId("previous").onchange = ({ target }) => go({ previous: target.checked && "1" });
byId("follow").onchange = ({ target }) => go({ paused: !target.checked && "1" }, true);
byId("filter").oninput = ({ target }) => go({ filter: target.value }, true);
