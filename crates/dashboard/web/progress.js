// What a running build is doing now.
import { badge, h } from "./dom.js";
import { count, duration, place } from "./format.js";
import { plainTable } from "./table.js";

const MOST_ACTIVITIES = 200;

/** @type {Column<Activity>[]} */
const ACTIVITY_COLUMNS = [
  { title: "State", cell: (activity) => badge(activity.waits_for ? "waiting" : "running") },
  { title: "Step", cell: (activity) => activity.stage + (activity.jobs > 1 ? ` × ${count(activity.jobs)}` : "") },
  { title: "Source", cell: (activity) => [place(activity), " ", h("code", "", activity.kernel)] },
  { title: "Where", cell: (activity) => (activity.waits_for ? `waits for ${activity.waits_for}` : activity.worker) },
  {
    title: "So far",
    isNumber: true,
    cell: (activity) => (activity.seconds === null ? "" : duration(activity.seconds)),
  },
];

/**
 * @param {Build} build
 * @returns {Child}
 */
export function progress({ summary, activities }) {
  if (summary.state !== "running") return null;
  const running = activities.filter((activity) => !activity.waits_for);
  const waiting = activities.filter((activity) => activity.waits_for);
  /** @type {(some: Activity[]) => string} */
  const jobs = (some) => count(some.reduce((sum, { stage, jobs }) => sum + (stage === "launcher" ? 0 : jobs), 0));
  return [
    h("h2", "row", "Now", h("small", "", `${jobs(running)} running, ${jobs(waiting)} waiting`)),
    h("div", "now", plainTable(ACTIVITY_COLUMNS, [...running, ...waiting].slice(0, MOST_ACTIVITIES))),
  ];
}
