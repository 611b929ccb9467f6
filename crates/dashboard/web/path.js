// The critical path: its time by kind of step, and its longest steps.
import { bar, h } from "./dom.js";
import { duration, place, several, share } from "./format.js";
import { plainTable } from "./table.js";

const MOST_STEPS = 12;

/** @type {Record<string, string>} */
export const STEP_MEANINGS = {
  "slot wait": "all of the machine's slots were taken",
  "queue wait": "no slot was free for the job",
  "equal job's wait": "another compile had asked for the same job",
  "farm wait": "for transfers, the farm's answer, or an agent to come",
  launcher: "kfarm's own work: look-ups, splitting and merging",
  "build tool": "between compiles, and commands that are not kfarm's",
};

/** @param {Build} build */
function shares({ path }) {
  const sum = path.reduce((total, part) => total + part.seconds, 0);
  /** @type {Column<Build["path"][0]>[]} */
  const columns = [
    { title: "Step", cell: (part) => part.name },
    { title: "", cell: (part) => h("span", "soft", STEP_MEANINGS[part.name] ?? "") },
    { title: "", cell: (part) => bar(part.seconds, sum) },
    { title: "Share", isNumber: true, cell: (part) => share(part.seconds, sum) },
    { title: "Takes", isNumber: true, cell: (part) => duration(part.seconds) },
  ];
  return [
    h("h2", "row", "Critical path", h("small", "", `${duration(sum)}, by kind of step`)),
    plainTable(columns, path),
  ];
}

/**
 * @param {Build} build
 * @returns {Child}
 */
export function criticalPath(build) {
  const steps = build.jobs.filter((job) => job.critical);
  const longest = new Set(steps.toSorted((a, b) => b.end - b.start - (a.end - a.start)).slice(0, MOST_STEPS));
  /** @type {Column<Job>[]} */
  const columns = [
    {
      title: "Step",
      cell: (job) =>
        h("a", { href: `#/build/${build.summary.id}/timeline?job=${encodeURIComponent(job.id)}` }, job.name),
    },
    { title: "Kernel", cell: (job) => h("code", "", job.kernel) },
    { title: "Source", cell: (job) => h("span", { title: job.file }, place(job)) },
    { title: "Where", cell: (job) => (job.lane === null ? "" : build.lanes[job.lane].worker) },
    { title: "Starts at", isNumber: true, cell: (job) => duration(Math.max(0, job.start)) },
    { title: "Takes", isNumber: true, cell: (job) => duration(job.end - job.start) },
  ];
  const note = steps.length > MOST_STEPS ? `the longest of ${several(steps.length, "step")}` : "";
  return [
    shares(build),
    h("h2", "row", "Its steps", h("small", "", note)),
    plainTable(
      columns,
      steps.filter((job) => longest.has(job)),
    ),
  ];
}
