// Everything from the cluster enters the page through `element`, as text. The policy forbids any way of parsing markup.

export const byId = (id) => document.getElementById(id);
export const byKey = (key, within = document) => within.querySelector(`[data-key="${CSS.escape(key)}"]`);
export const number = (value) => value.toLocaleString("en", { maximumFractionDigits: 2 });

export function element(tagAndClasses, ...children) {
  const [tag, ...classes] = tagAndClasses.split(".");
  const node = document.createElement(tag);
  node.className = classes.join(" ");
  node.append(...children.flat().filter(Boolean));
  return node;
}

export function having(attributes, node) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("--")) node.style.setProperty(name, value);
    else if (name.startsWith("on")) node[name] = value;
    else node.setAttribute(name, value);
  }
  return node;
}

// Keeps each child that has not changed, so that an update disturbs no click, selection or focus.
export function fill(parent, ...contents) {
  const children = contents.flat().filter(Boolean);
  const focused = parent.contains(document.activeElement) && document.activeElement.dataset.key;
  children.forEach((child, index) => {
    const old = parent.children[index];
    if (!old) parent.append(child);
    else if (!old.isEqualNode(child)) old.replaceWith(child);
  });
  while (parent.children.length > children.length) parent.lastChild.remove();
  if (focused) byKey(focused, parent)?.focus({ preventScroll: true });
}

export const state = (tone, text) => element(`span.state.${tone}`, text);
export const faint = (text) => element("span.faint", text);
export const prose = (text) => text.split(/`([^`]+)`/).map((part, index) => (index % 2 ? element("code", part) : part));
export const empty = (text) => element("p.empty", prose(text));
export const titled = ({ kind, name }) => [element("span.kind", kind), " ", element("span.name", name)];

export function button(classes, key, onclick, ...children) {
  return having({ onclick, "data-key": key }, element(`button${classes}`, ...children));
}

// Gives the item to which a key moves the focus in a list, if it is such a key.
export function itemAfter(key, items, back, forth) {
  const index = items.indexOf(document.activeElement);
  return items[{ [back]: index - 1, [forth]: index + 1, Home: 0, End: items.length - 1 }[key]];
}
