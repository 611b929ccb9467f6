// Makes elements. Nothing here, or anywhere, parses text as HTML.

/**
 * @param {Element} parent
 * @param {Child[]} children
 */
export function fill(parent, ...children) {
  /** @type {(child: Child) => (Node | string)[]} */
  const flatten = (child) => (Array.isArray(child) ? child.flatMap(flatten) : child ? [child] : []);
  parent.replaceChildren(...flatten(children));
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
