// The tab that compares a build with another.
import { empty, h, patch } from "./dom.js";
import { count, duration, moment, place } from "./format.js";
import { isWorse } from "./kernels.js";
import { plainTable } from "./table.js";

const MOST_ROWS = 200;
/** Each choice makes the tab anew, and the next arrow key must still reach the menu. */
let isChoosing = false;

/** @type {(pair: (number | null)[]) => Child} */
const timePair = (pair) => pair.map((seconds) => (seconds === null ? "–" : duration(seconds))).join(" → ");

/** @param {(number | null)[]} pair */
function timeDifference([before, after]) {
  const change = (after ?? 0) - (before ?? 0);
  const tone = Math.abs(change) < 0.05 ? "soft" : change > 0 ? "bad" : "good";
  return h("span", tone, `${change < 0 ? "−" : "+"}${duration(Math.abs(change))}`);
}

/** @type {Column<Comparison["stages"][0]>[]} */
const STAGE_COLUMNS = [
  { title: "Stage", cell: (stage) => stage.name },
  { title: "On the critical path", isNumber: true, cell: (stage) => timePair(stage.on_path) },
  { title: "Difference", isNumber: true, cell: (stage) => timeDifference(stage.on_path) },
  { title: "All work", isNumber: true, cell: (stage) => (stage.work.some(Boolean) ? timePair(stage.work) : "") },
];

/** @type {Column<Comparison["files"][0]>[]} */
const FILE_COLUMNS = [
  { title: "File", cell: (file) => [h("code", "", file.file), h("small", "", file.output)] },
  { title: "Outcome", cell: (file) => file.cache.map((cache) => cache ?? "not built").join(" → ") },
  {
    title: "Why it missed",
    cell: (file) =>
      h(
        "ul",
        "",
        file.causes.map((cause) => h("li", "", cause)),
      ),
  },
  { title: "Time", isNumber: true, cell: (file) => timePair(file.seconds) },
  { title: "Difference", isNumber: true, cell: (file) => timeDifference(file.seconds) },
];

/** @type {(title: string, key: keyof Figures) => Column<Comparison["kernels"][0]>} */
const figurePair = (title, key) => ({
  title,
  isNumber: true,
  cell(kernel) {
    const [before, after] = [kernel.before[key], kernel.after[key]];
    if (before === null || after === null) return "–";
    if (before === after) return count(after);
    return h("span", isWorse(key, after - before) ? "bad" : "good", `${count(before)} → ${count(after)}`);
  },
});

/** @type {Column<Comparison["kernels"][0]>[]} */
const KERNEL_COLUMNS = [
  {
    title: "Kernel",
    cell: (kernel) => [h("code", "", kernel.kernel), h("small", "", `${place(kernel)} · ${kernel.architecture}`)],
  },
  figurePair("Registers", "registers"),
  figurePair("Spilled bytes", "spill_bytes"),
  figurePair("Stack bytes", "stack_bytes"),
  figurePair("Shared bytes", "shared_bytes"),
  figurePair("Occupancy", "occupancy"),
];

/**
 * @template T
 * @param {string} title
 * @param {Column<T>[]} columns
 * @param {T[]} rows
 * @returns {Child}
 */
function differences(title, columns, rows) {
  const note =
    rows.length === 0 ? "none" : rows.length > MOST_ROWS ? `the first ${MOST_ROWS} of ${count(rows.length)}` : "";
  return [
    h("h2", "row", title, h("small", "", note)),
    rows.length > 0 && plainTable(columns, rows.slice(0, MOST_ROWS)),
  ];
}

/** @returns {View<Build>} */
export function comparisonTab() {
  const [choice, body] = [h("select", { "aria-label": "The build to compare with" }), h("div", "")];
  return {
    element: h("div", "", h("div", "row tools", "Compared with", choice), body),
    update({ summary, comparison, others = [] }) {
      patch(
        choice,
        h("option", { value: "" }, "the last build in this folder"),
        others.map((other) =>
          h(
            "option",
            { value: other.id },
            `${moment(other.started)} · ${other.title.slice(0, 60)} · ${other.id.slice(0, 8)}`,
          ),
        ),
      );
      choice.value = comparison?.before.id ?? "";
      choice.onchange = () => {
        isChoosing = true;
        location.replace(`#/build/${summary.id}/compare/${choice.value}`);
      };
      if (isChoosing) choice.focus();
      isChoosing = false;
      if (!comparison)
        return patch(body, empty("Nothing to compare with", "The history has no such build. Choose one above."));
      const took = [comparison.before.seconds, comparison.after.seconds];
      patch(
        body,
        h("div", "row", h("b", "", "Took ", timePair(took)), timeDifference(took)),
        differences("Where the time differs", STAGE_COLUMNS, comparison.stages),
        differences("Files that missed, or whose time differs", FILE_COLUMNS, comparison.files),
        differences("Kernels that changed", KERNEL_COLUMNS, comparison.kernels),
      );
    },
  };
}
