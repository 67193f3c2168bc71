// The address is the page's only state, so every view survives a reload and Back, and can be passed on.

import { element, having } from "./dom.js?token={{token}}";

const OF_THE_LOG = ["container", "previous", "filter", "paused", "long"];
const OF_THE_PANEL = ["group", "kind", "in", "name", "tab", ...OF_THE_LOG];
const listeners = [];

export const view = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
export const onChange = (listener) => listeners.push(listener);
export const closed = Object.fromEntries(OF_THE_PANEL.map((key) => [key, ""]));
export const keyOf = (subject) => subject && `${subject.kind}/${subject.namespace}/${subject.name}`;

// Gives the object in the panel.
export function chosen({ group = "", kind, in: namespace = "", name } = view()) {
  return kind && name ? { group, kind, namespace, name } : null;
}

function addressWith(changes) {
  return `#${new URLSearchParams(Object.entries({ ...view(), ...changes }).filter(([, value]) => value))}`;
}

// A small change, such as one more letter of a search, is no step for Back.
export function go(changes, isSmall = false) {
  history[isSmall ? "replaceState" : "pushState"](null, "", addressWith(changes));
  announce();
}

export function link(subject, classes, key, ...children) {
  const { group = "", kind, namespace, name } = subject;
  const href = addressWith({ ...closed, group, kind, in: namespace, name });
  return having({ href, "data-key": key }, element(`a${classes}`, ...children));
}

let last = null;

export function announce() {
  const before = last;
  last = view();
  listeners.forEach((listener) => listener(last, before));
}

addEventListener("hashchange", announce);
