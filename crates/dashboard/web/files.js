// The tabs for cache misses and for problems.
import { badge, button, empty, fill, h } from "./dom.js";
import { baseName, count, duration } from "./format.js";
import { table } from "./table.js";

const PROBLEMS_AT_ONCE = 100;

/** @type {(build: Build) => Source[]} */
export const missesOf = (build) => build.files.filter((source) => source.cache === "miss");

/** @type {(build: Build) => Source[]} */
export const problemsOf = (build) => build.files.filter((source) => source.error || source.repairs || source.fallback);

/**
 * A launcher lists the causes first, and then what it compiled.
 * @param {Source} source
 */
function causes(source) {
  const known = source.reasons.filter((reason) => !/^(compiled|reused) /.test(reason));
  if (known.length > 0) return known;
  if (source.error) return ["it failed, and a failure is never cached"];
  return [source.fallback_message || "kfarm does not cache this command, or the source manifest is off"];
}

/** @returns {View<Build>} */
export function missesTab() {
  /** @type {Column<Source>[]} */
  const columns = [
    {
      title: "File",
      key: "file",
      order: (source) => baseName(source.file),
      cell: (source) => [
        h("code", "", baseName(source.file)),
        source.file.includes("/") && h("small", "", source.file),
      ],
    },
    {
      title: "Why it missed",
      key: "why",
      order: (source) => causes(source)[0],
      cell: (source) =>
        h(
          "ul",
          "",
          causes(source).map((cause) => h("li", "", cause)),
        ),
    },
    {
      title: "Kernels reused",
      isNumber: true,
      cell: (source) => (source.kernels ? `${count(source.kernel_hits)} of ${count(source.kernels)}` : "–"),
    },
    {
      title: "Time",
      key: "seconds",
      isNumber: true,
      order: (source) => source.seconds,
      cell: (source) => duration(source.seconds),
    },
  ];
  const view = table(columns, {
    noun: "files and reasons",
    sort: "-seconds",
    text: (source) => `${source.file} ${causes(source).join(" ")}`,
    none: empty("No misses", "Every file so far came from the cache."),
  });
  return { element: view.element, update: (build) => view.update(missesOf(build)) };
}

/** @param {Source} source */
function problem(source) {
  const kind = source.error ? "failed" : source.fallback ? "fallback" : "repaired";
  const notes = [
    source.error,
    source.fallback && `${source.fallback_message} [${source.fallback}]`,
    source.repairs && `repairs: ${source.repairs}`,
  ];
  return h(
    "section",
    "card padded",
    h("div", "row", badge(kind), h("code", "", source.file), h("span", "soft", notes.filter(Boolean).join(" · "))),
    source.diagnostics !== "" && h("pre", { tabindex: "0" }, source.diagnostics),
  );
}

/** @returns {View<Build>} */
export function problemsTab() {
  const element = h("div", "");
  let [most, shown] = [PROBLEMS_AT_ONCE, ""];
  /** @param {Build} build */
  const update = (build) => {
    const problems = problemsOf(build).sort((a, b) => Number(b.error !== "") - Number(a.error !== ""));
    // Drawing it again would undo a selection of text.
    if (shown === `${problems.length} ${most}`) return;
    shown = `${problems.length} ${most}`;
    const showMore = () => {
      most += PROBLEMS_AT_ONCE;
      update(build);
    };
    fill(
      element,
      problems.slice(0, most).map(problem),
      problems.length > most && h("div", "tools", button("Show more", showMore)),
      problems.length === 0 &&
        empty("No problems", "Nothing failed, needed a repair, or fell back to the stock compiler."),
    );
  };
  return { element, update };
}
