// Tables that can be searched and sorted.
import { button, empty, h, patch } from "./dom.js";
import { count } from "./format.js";
import { remember, route } from "./route.js";

const PAGE = 200;

/**
 * @template T
 * @param {Column<T>[]} columns
 * @param {T[]} rows
 */
function cells(columns, rows) {
  return rows.map((row) =>
    h(
      "tr",
      "",
      columns.map((column) => h("td", column.isNumber ? "number" : "", column.cell(row))),
    ),
  );
}

/**
 * @template T
 * @param {Column<T>[]} columns
 * @param {T[]} rows
 */
export function plainTable(columns, rows) {
  const titles = columns.map((column) => h("th", column.isNumber ? "number" : "", column.title));
  return h(
    "div",
    "card scroll",
    h("table", "", h("thead", "", h("tr", "", titles)), h("tbody", "", cells(columns, rows))),
  );
}

/**
 * @template T
 * @param {Column<T>[]} columns
 * @param {{ noun: string, sort: string, text: (row: T) => string, none: HTMLElement, note?: string }} options
 *   `sort` is a column's key, with a `-` before it for the largest first.
 * @returns {View<T[]>}
 */
export function table(columns, options) {
  /** @type {T[]} */
  let rows = [];
  let [sort, most] = [route().query.get("sort") ?? options.sort, PAGE];
  const label = `Search ${options.noun}`;
  const search = h("input", { type: "search", placeholder: label, "aria-label": label, value: route().query.get("q") });
  const [body, total, foot] = [h("tbody", ""), h("span", "soft grow"), h("div", "tools")];
  const titles = columns.map(({ title, key, isNumber }) => {
    const [first, second] = isNumber ? [`-${key}`, `${key}`] : [`${key}`, `-${key}`];
    const toggle = () => {
      sort = sort === first ? second : first;
      remember({ sort });
      draw();
    };
    return h("th", isNumber ? "number" : "", key ? button(title, toggle) : title);
  });
  const grid = h("div", "card scroll", h("table", "", h("thead", "", h("tr", "", titles)), body));
  const whole = h("div", "", h("div", "row tools", search, total, h("small", "", options.note ?? null)), grid, foot);
  const element = h("div", "", whole, options.none);

  /** @type {Map<T, string>} */
  const texts = new Map();
  /**
   * All that a row shows, and what `options.text` adds.
   * @param {T} row
   */
  function textOf(row) {
    const shown = () =>
      h(
        "div",
        "",
        columns.map((column) => [column.cell(row), " "]),
      ).textContent;
    const text = texts.get(row) ?? `${shown()} ${options.text(row)}`.toLowerCase();
    texts.set(row, text);
    return text;
  }

  function draw() {
    const words = search.value.toLowerCase().split(/\s+/).filter(Boolean);
    const found = rows.filter((row) => words.every((word) => textOf(row).includes(word)));
    const sign = sort.startsWith("-") ? -1 : 1;
    columns.forEach(({ key, order }, at) => {
      const isChosen = order && key === sort.replace(/^-/, "");
      titles[at].ariaSort = isChosen ? (sign < 0 ? "descending" : "ascending") : null;
      if (isChosen) found.sort((a, b) => sign * (Number(order(a) > order(b)) - Number(order(a) < order(b))));
    });
    const focused = body.contains(document.activeElement) ? document.activeElement?.getAttribute("href") : undefined;
    patch(body, cells(columns, found.slice(0, most)));
    [...body.querySelectorAll("a")]
      .find((link) => link.getAttribute("href") === focused)
      ?.focus({ preventScroll: true });
    total.textContent = found.length < rows.length ? `${count(found.length)} of ${count(rows.length)}` : "";
    const showMore = () => {
      most += 5 * PAGE;
      draw();
    };
    patch(
      foot,
      found.length > most && button(`Show more (${count(found.length - most)} left)`, showMore),
      found.length === 0 && empty("Nothing matches", "Each word of the search must be in a row."),
    );
    [whole.hidden, options.none.hidden, grid.hidden] = [rows.length === 0, rows.length > 0, found.length === 0];
  }

  search.oninput = () => {
    remember({ q: search.value });
    draw();
  };
  return {
    element,
    update(data) {
      rows = data;
      texts.clear();
      draw();
    },
  };
}
