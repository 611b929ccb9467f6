// Makes elements. Nothing here, or anywhere, parses text as HTML.

/** @type {(child: Child) => Node[]} */
const nodesOf = (child) =>
  Array.isArray(child) ? child.flatMap(nodesOf) : !child ? [] : [typeof child === "string" ? new Text(child) : child];

/**
 * @param {Element} parent
 * @param {Child[]} children
 */
export function fill(parent, ...children) {
  parent.replaceChildren(...nodesOf(children));
}

/**
 * As `fill`, but replaces only what differs, so that a click, the focus and a selection outlive new data.
 * An element that stays keeps its old handlers.
 * @param {Element} parent
 * @param {Child[]} children
 */
export function patch(parent, ...children) {
  const [wanted, present] = [nodesOf(children), [...parent.childNodes]];
  wanted.forEach((node, at) => {
    const old = present[at];
    if (!old) parent.append(node);
    else if (!old.cloneNode().isEqualNode(node.cloneNode())) old.replaceWith(node);
    else if (old instanceof Element && !old.isEqualNode(node)) patch(old, [...node.childNodes]);
  });
  for (const old of present.slice(wanted.length)) old.remove();
}

/**
 * @template {keyof HTMLElementTagNameMap} T
 * @param {T} tag
 * @param {string | Record<string, string | null>} attributes A string is its classes.
 * @param {Child[]} children
 */
export function h(tag, attributes, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(
    typeof attributes === "string" ? { class: attributes || null } : attributes,
  )) {
    if (value !== null) element.setAttribute(name, value);
  }
  fill(element, children);
  return element;
}

/** @type {(text: string, act: () => void, label?: string) => HTMLButtonElement} */
export const button = (text, act, label) =>
  Object.assign(h("button", { type: "button", "aria-label": label ?? null }, text), { onclick: act });

/** @type {(kind: string, text?: string) => HTMLElement} */
export const badge = (kind, text) => h("span", `badge ${kind}`, text ?? kind);

/** @type {(title: string, text: string, command?: string) => HTMLElement} */
export const empty = (title, text, command) =>
  h("div", "card empty", h("h2", "", title), h("p", "", text), command ? h("pre", "", command) : null);

/** @type {(label: string, value: string, note: Child) => HTMLElement} */
export const tile = (label, value, note) =>
  h("div", "card", h("small", "", label), h("strong", "", value), h("small", "", note));

/** @type {(done: number, total: number) => HTMLElement} */
export const bar = (done, total) => h("progress", { value: `${done}`, max: `${total}` });
