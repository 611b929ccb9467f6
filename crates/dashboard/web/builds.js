// The list of builds, and the frame of one build's page.
import { adviceTab } from "./advice.js";
import { comparisonTab } from "./comparison.js";
import { badge, bar, empty, h, patch, tile } from "./dom.js";
import { missesOf, missesTab, problemCount, problemsTab } from "./files.js";
import { count, duration, moment, several, share } from "./format.js";
import { kernelsTab } from "./kernels.js";
import { table } from "./table.js";
import { timelineTab } from "./timeline.js";

/** @type {(build: Summary) => string} */
const progressOf = (build) =>
  build.total === null ? count(build.compiles) : `${count(build.done ?? 0)} of ${count(build.total)}`;

/** @type {(build: Summary) => Child} */
const barOf = (build) => build.state === "running" && build.total !== null && bar(build.done ?? 0, build.total);

/** @returns {View<Summary[]>} */
export function buildsPage() {
  /** @type {Column<Summary>[]} */
  const columns = [
    {
      title: "Build",
      key: "title",
      order: (build) => build.title,
      cell: (build) => [
        h("a", { href: `#/build/${build.id}` }, h("b", "", build.title)),
        h("small", "", `${build.user} · ${build.folder}`),
      ],
    },
    {
      title: "State",
      key: "state",
      order: (build) => build.state,
      cell: (build) => [badge(build.state), build.failures > 0 && h("small", "", several(build.failures, "failure"))],
    },
    {
      title: "Files",
      key: "files",
      isNumber: true,
      order: (build) => build.compiles,
      cell: (build) => [progressOf(build), barOf(build)],
    },
    {
      title: "File hits",
      key: "hits",
      isNumber: true,
      order: (build) => build.hits / (build.hits + build.misses) || 0,
      cell: (build) => share(build.hits, build.hits + build.misses),
    },
    {
      title: "Kernel hits",
      key: "kernels",
      isNumber: true,
      order: (build) => build.kernel_hits / build.kernels || 0,
      cell: (build) => share(build.kernel_hits, build.kernels),
    },
    {
      title: "Time saved",
      key: "saved",
      isNumber: true,
      order: (build) => build.saved_seconds,
      cell: (build) => duration(build.saved_seconds),
    },
    {
      title: "Took",
      key: "seconds",
      isNumber: true,
      order: (build) => build.seconds,
      cell: (build) => duration(build.seconds),
    },
    {
      title: "Started",
      key: "started",
      isNumber: true,
      order: (build) => build.started,
      cell: (build) => moment(build.started),
    },
  ];
  const list = table(columns, {
    noun: "builds",
    sort: "-started",
    text: (build) => `${build.id} ${build.batch ?? ""} ${build.failures > 0 ? "failed" : ""}`,
    none: empty(
      "No builds yet",
      "Start one, and it appears here as it runs.",
      "kfarm run -- ninja -C build\nkfarm submit build",
    ),
  });
  const tiles = h("div", "tiles");
  document.title = "Builds · kfarm";
  return {
    element: h("div", "", h("h1", "", "Builds and batches"), tiles, list.element),
    update(builds) {
      /** @type {(key: "misses" | "hits" | "kernels" | "kernel_hits" | "saved_seconds") => number} */
      const sum = (key) => builds.reduce((total, build) => total + build[key], 0);
      const files = sum("hits") + sum("misses");
      patch(
        tiles,
        builds.length > 0 && [
          tile(
            "Running",
            count(builds.filter((build) => build.state === "running").length),
            `of ${several(builds.length, "build")}`,
          ),
          tile("File hits", share(sum("hits"), files), `of ${several(files, "file")}`),
          tile("Kernel hits", share(sum("kernel_hits"), sum("kernels")), `of ${several(sum("kernels"), "kernel")}`),
          tile("Time saved", duration(sum("saved_seconds")), "of the compilers' work"),
        ],
      );
      list.update(builds);
    },
  };
}

/** @type {{ key: string, title: string, make: () => View<Build>, size?: (build: Build) => number }[]} */
const TABS = [
  { key: "timeline", title: "Timeline", make: timelineTab },
  { key: "kernels", title: "Kernels", make: kernelsTab, size: (build) => build.kernels.length },
  { key: "misses", title: "Cache misses", make: missesTab, size: (build) => missesOf(build).length },
  { key: "problems", title: "Problems", make: problemsTab, size: problemCount },
  { key: "advice", title: "Advice", make: adviceTab, size: (build) => build.advice.length },
  { key: "compare", title: "Compare", make: comparisonTab },
];

/**
 * @param {string} id
 * @param {string | undefined} key
 * @param {boolean} isAlone The page has no other build to compare with.
 * @returns {View<Build>}
 */
export function buildPage(id, key, isAlone) {
  const tabs = TABS.filter((tab) => !isAlone || tab.key !== "compare");
  const current = tabs.find((tab) => tab.key === key) ?? tabs[0];
  const [head, view] = [h("div", ""), current.make()];
  const links = tabs.map((tab) =>
    h("a", { href: `#/build/${id}/${tab.key}`, "aria-current": tab === current ? "page" : null }),
  );
  return {
    element: h("div", "", head, h("nav", { class: "tabs", "aria-label": "Views of the build" }, links), view.element),
    update(build) {
      const { summary } = build;
      document.title = `${summary.title} · kfarm`;
      patch(
        head,
        h(
          "div",
          "row",
          h("h1", "", summary.title),
          badge(summary.state),
          summary.truncated && badge("interrupted", "too large to keep whole"),
        ),
        h(
          "div",
          "soft",
          `${summary.user} · ${summary.folder} · ${moment(summary.started)} · ${summary.id.slice(0, 8)}`,
        ),
        h(
          "div",
          "tiles",
          tile("Took", duration(summary.seconds), summary.state === "running" ? "so far" : "from start to end"),
          tile(
            "Files",
            progressOf(summary),
            barOf(summary) || `${several(summary.links, "link")}, ${several(summary.failures, "failure")}`,
          ),
          tile("File hits", share(summary.hits, summary.hits + summary.misses), [
            `${count(summary.hits)} of ${count(summary.hits + summary.misses)}`,
            summary.remote_hits > 0 && `, ${count(summary.remote_hits)} from a farm or a shared store`,
          ]),
          tile(
            "Kernel hits",
            share(summary.kernel_hits, summary.kernels),
            `${count(summary.kernel_hits)} of ${count(summary.kernels)}`,
          ),
          tile("Time saved", duration(summary.saved_seconds), "of the compilers' work"),
        ),
      );
      for (const [at, tab] of tabs.entries())
        patch(links[at], tab.title, tab.size ? [" ", badge("", count(tab.size(build)))] : null);
      view.update(build);
    },
    press(pressed) {
      const link = /^[1-9]$/.test(pressed) ? links[Number(pressed) - 1] : undefined;
      link?.click();
      return link !== undefined || (view.press?.(pressed) ?? false);
    },
  };
}
