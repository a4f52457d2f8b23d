// Building elements. Strings always go in as text, never as markup.

export const byId = (id) => document.getElementById(id);

/** `element("p.muted.small", {title: "x"}, "text", child)`. Children that are falsy are dropped. */
export function element(selector, properties = {}, ...children) {
  const [tag, ...classes] = selector.split(".");
  const made = Object.assign(document.createElement(tag), properties);
  made.classList.add(...classes.filter(Boolean));
  made.append(...children.filter(Boolean));
  return made;
}

export function drawing(tag, attributes, ...children) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children);
  return made;
}

const shown = new WeakMap();

/** Fill `parent` anew only if `data` has changed, and keep the keyboard's place in it. */
export function fill(parent, data, build) {
  const text = JSON.stringify(data);
  if (shown.get(parent) === text) return;
  shown.set(parent, text);
  const buttons = () => [...parent.querySelectorAll("button")];
  const focused = buttons().indexOf(document.activeElement);
  parent.replaceChildren(...build().filter(Boolean));
  buttons()[focused]?.focus({ preventScroll: true });
}

export const percent = (share) => `${Math.round(100 * share)}%`;
export const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
