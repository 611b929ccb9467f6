// The tabs for cache misses and for problems.
import { badge, button, empty, h, patch } from "./dom.js";
import { baseName, count, duration, place } from "./format.js";
import { table } from "./table.js";

const PROBLEMS_AT_ONCE = 100;

/** @type {(build: Build) => Source[]} */
export const missesOf = (build) => build.files.filter((source) => source.cache === "miss");

/** @type {(build: Build) => Source[]} */
const problemsOf = (build) => build.files.filter((source) => source.error || source.repairs || source.fallback);

/** @type {(build: Build) => boolean} */
const failedElsewhere = (build) => build.summary.state === "failed" && build.summary.failures === 0;

/** @type {(build: Build) => number} */
export const problemCount = (build) => problemsOf(build).length + Number(failedElsewhere(build));

/** @type {(source: Source) => string} */
const outcomeOf = (source) =>
  source.error === "cancelled"
    ? "cancelled"
    : source.error
      ? "failed"
      : source.fallback
        ? "fallback"
        : source.repairs && "repaired";

/** @param {Source} source */
function causes(source) {
  if (source.causes.length > 0) return source.causes;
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
        outcomeOf(source) !== "" && [" ", badge(outcomeOf(source))],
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
    text: (source) => `miss ${source.output} ${outcomeOf(source)}`,
    none: empty("No misses", "No file that has ended has missed the cache."),
  });
  return { element: view.element, update: (build) => view.update(missesOf(build)) };
}

/** @type {(kind: string, subject: string, notes: string[], diagnostics: string) => HTMLElement} */
const problemCard = (kind, subject, notes, diagnostics) =>
  h(
    "section",
    "card padded",
    h("div", "row", badge(kind), h("code", "", subject), h("span", "soft", notes.filter(Boolean).join(" · "))),
    diagnostics !== "" && h("pre", { tabindex: "0" }, diagnostics),
  );

/**
 * @param {Source} source
 * @param {Build} build
 */
function problem(source, build) {
  const notes = [
    source.error === "cancelled" ? `it had run for ${duration(source.seconds)}` : source.error,
    source.fallback && `${source.fallback_message} [${source.fallback}]`,
    source.repairs && `repairs: ${source.repairs}${source.cache === "hit" ? ", from the cache" : ""}`,
  ];
  // Under -w, a repair prints nothing.
  const repaired = build.kernels
    .filter((kernel) => kernel.command === source.id && kernel.repairs !== "")
    .map((kernel) => `${place(kernel)}: ${kernel.kernel}: ${kernel.repairs}`);
  return problemCard(outcomeOf(source), source.file, notes, source.diagnostics || repaired.join("\n"));
}

/** @returns {View<Build>} */
export function problemsTab() {
  const element = h("div", "");
  let most = PROBLEMS_AT_ONCE;
  /** @type {Build} */
  let build;
  const showMore = () => {
    most += PROBLEMS_AT_ONCE;
    draw();
  };
  function draw() {
    const problems = problemsOf(build).sort((a, b) => Number(b.error !== "") - Number(a.error !== ""));
    const hint = "No compile or link that went through kfarm failed, so see the command's own output.";
    patch(
      element,
      failedElsewhere(build) && problemCard("failed", build.summary.title, [build.error, hint], ""),
      problems.slice(0, most).map((source) => problem(source, build)),
      problems.length > most && h("div", "tools", button("Show more", showMore)),
      problemCount(build) === 0 &&
        empty("No problems", "Nothing failed, needed a repair, or fell back to the stock compiler."),
    );
  }
  return {
    element,
    update(data) {
      build = data;
      draw();
    },
  };
}
