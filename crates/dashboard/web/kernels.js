// The kernels tab.
import { badge, empty, h } from "./dom.js";
import { baseName, count, duration, place } from "./format.js";
import { table } from "./table.js";

/** @type {(keyof Figures)[]} */
const RESOURCES = ["registers", "spill_bytes", "stack_bytes", "shared_bytes", "occupancy"];

/** @type {(kernel: Kernel, key: keyof Figures) => number} */
const changeOf = (kernel, key) => (kernel[key] ?? 0) - (kernel.previous?.[key] ?? kernel[key] ?? 0);

/** @type {(key: keyof Figures, change: number) => boolean} */
export const isWorse = (key, change) => (key === "occupancy" ? change < 0 : change > 0);

/**
 * @param {string} title
 * @param {keyof Figures} key
 * @param {(number: number) => string} spell
 * @returns {Column<Kernel>}
 */
function figure(title, key, spell) {
  /** @param {Kernel} kernel */
  const cell = (kernel) => {
    const [value, change] = [kernel[key], changeOf(kernel, key)];
    // Times are noisy, so theirs get no colour.
    const tone = key === "seconds" ? "soft" : isWorse(key, change) ? "bad" : "good";
    const note = change !== 0 && h("span", `change ${tone}`, `${change > 0 ? "+" : "−"}${spell(Math.abs(change))}`);
    const sharing =
      key === "seconds" && (kernel.piece_kernels ?? 0) > 1 && h("small", "", `for ${kernel.piece_kernels} kernels`);
    const scalars =
      key === "registers" &&
      kernel.scalar_registers !== null &&
      h("small", "", `VGPRs, ${kernel.scalar_registers} SGPRs`);
    return value === null ? "–" : [note, spell(value), sharing, scalars];
  };
  return { title, key, isNumber: true, order: (kernel) => kernel[key] ?? -1, cell };
}

/** @param {Kernel} kernel */
function verdict(kernel) {
  if (!kernel.previous) return "new";
  const changed = RESOURCES.filter((key) => changeOf(kernel, key) !== 0);
  if (changed.length === 0) return "same";
  return changed.some((key) => isWorse(key, changeOf(kernel, key))) ? "worse" : "better";
}

/** @returns {View<Build>} */
export function kernelsTab() {
  const tones = { same: "soft", new: "soft", better: "good", worse: "bad" };
  /** @type {Column<Kernel>[]} */
  const columns = [
    {
      title: "Kernel",
      key: "name",
      order: (kernel) => kernel.kernel,
      cell: (kernel) => [
        h("code", "", kernel.kernel),
        h(
          "small",
          { title: kernel.file },
          [place(kernel), kernel.architecture, baseName(kernel.output)].filter(Boolean).join(" · "),
        ),
      ],
    },
    {
      title: "Outcome",
      key: "cache",
      order: (kernel) => kernel.cache,
      cell: (kernel) => [
        kernel.cache === "hit" ? badge("hit", "cached") : badge("compiled"),
        " ",
        kernel.repairs !== "" && badge("repaired"),
      ],
    },
    figure("Compile time", "seconds", duration),
    figure("Registers", "registers", count),
    figure("Spilled bytes", "spill_bytes", count),
    figure("Stack bytes", "stack_bytes", count),
    figure("Shared bytes", "shared_bytes", count),
    figure("Occupancy", "occupancy", count),
    {
      title: "Change",
      key: "change",
      isNumber: true,
      order: (kernel) => Object.keys(tones).indexOf(verdict(kernel)),
      cell: (kernel) => h("span", tones[verdict(kernel)], verdict(kernel)),
    },
  ];
  const view = table(columns, {
    noun: "kernels",
    sort: "-seconds",
    text: (kernel) => `${kernel.file}:${kernel.line} ${kernel.output} ${kernel.cache} ${kernel.repairs}`,
    note: "Changes are since the last build of the same object. Occupancy is in warps. On AMD GPUs it is in waves, the stack is scratch, and shared is LDS.",
    none: empty(
      "No kernels",
      "None was compiled. Under kfarm run, those of cached files are listed too.",
      "kfarm run -- ninja",
    ),
  });
  return { element: view.element, update: (build) => view.update(build.kernels) };
}
