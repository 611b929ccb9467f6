// The timeline tab: zooming, and choosing a job.
import { button, empty, h, patch } from "./dom.js";
import { count, duration, place, several } from "./format.js";
import { Lanes } from "./lanes.js";
import { criticalPath, STEP_MEANINGS } from "./path.js";
import { progress } from "./progress.js";
import { remember, route } from "./route.js";

const SHORTEST_VIEW = 0.005;

/**
 * @param {Job | undefined} job
 * @param {Build} build
 * @returns {Child}
 */
function describeJob(job, build) {
  if (!job)
    return h("span", "soft", "Point at a job, or press j. Drag to move along, and hold Ctrl and scroll to zoom.");
  const facts = [
    `${duration(job.end - job.start)}${job.lane === null ? "" : ` on ${build.lanes[job.lane].worker}`}`,
    STEP_MEANINGS[job.name],
    job.kernel && place(job),
    job.architecture,
    (job.kernels ?? 0) > 1 && `with ${several((job.kernels ?? 0) - 1, "more kernel")}`,
    job.registers !== null && `${job.registers} registers, ${count(job.spill_bytes ?? 0)} bytes spilled`,
    job.critical && "on the critical path",
    job.steps.map((step) => `${step.name} ${duration(step.end - step.start)}`).join(", "),
  ];
  return [
    h("div", "row", h("b", "", job.name), h("code", "", job.kernel || job.file), h("span", "bad", job.error)),
    h("div", "soft", facts.filter(Boolean).join(" · ")),
  ];
}

/**
 * Drags move the view, and a click chooses a job.
 * @param {Lanes} lanes
 * @param {{ look(from: number, to: number): void, zoom(by: number, at: number): void, point(job?: Job): void, choose(job?: Job): void }} on
 */
function followPointer(lanes, on) {
  const { canvas } = lanes;
  let dragged = 0;
  canvas.onpointerdown = (event) => {
    dragged = 0;
    canvas.setPointerCapture(event.pointerId);
  };
  canvas.onpointermove = (event) => {
    if (event.buttons !== 1) return on.point(lanes.jobAt(event.offsetX, event.offsetY));
    dragged += Math.abs(event.movementX);
    on.look(lanes.from - event.movementX / lanes.scale, lanes.to - event.movementX / lanes.scale);
  };
  canvas.onpointerleave = () => on.point();
  canvas.onclick = (event) => dragged > 3 || on.choose(lanes.jobAt(event.offsetX, event.offsetY));
  canvas.ondblclick = (event) => on.zoom(0.4, lanes.timeAt(event.offsetX));
  /** @param {WheelEvent} event */
  const wheel = (event) => {
    const isZoom = event.ctrlKey || event.metaKey;
    if (!isZoom && Math.abs(event.deltaX) <= Math.abs(event.deltaY)) return;
    event.preventDefault();
    if (isZoom) on.zoom(Math.exp(Math.max(-40, Math.min(40, event.deltaY)) / 120), lanes.timeAt(event.offsetX));
    else on.look(lanes.from + event.deltaX / lanes.scale, lanes.to + event.deltaX / lanes.scale);
  };
  canvas.addEventListener("wheel", wheel, { passive: false });
}

function legend() {
  const names = {
    frontend: "Frontend",
    piece: "Kernels",
    host: "Host backend",
    other: "Other",
    wait: "Waiting",
    critical: "Critical path",
  };
  return Object.entries(names).map(([colour, name]) => {
    const key = h("span", `soft key ${colour}`, name);
    key.style.setProperty("--colour", `var(--${colour})`);
    return key;
  });
}

/** @returns {View<Build>} */
export function timelineTab() {
  const canvas = h("canvas", { role: "img", "aria-label": "The build's jobs over time, with a lane for each slot" });
  const [lanes, { query }] = [new Lanes(canvas), route()];
  const [details, path, total] = [
    h("div", { class: "card padded details", "aria-live": "polite" }),
    h("div", ""),
    h("span", "soft"),
  ];
  /** @type {Build} */
  let build;
  /** @type {Job | undefined} */
  let chosen;
  let isNew = true;
  let [end, isWhole, frame, saving] = [1, !(Number(query.get("to")) > Number(query.get("from"))), 0, 0];
  if (!isWhole) [lanes.from, lanes.to] = [Number(query.get("from")), Number(query.get("to"))];

  const redraw = () => {
    cancelAnimationFrame(frame);
    frame = requestAnimationFrame(() => lanes.draw(chosen));
  };
  /** @type {(from: number, to: number) => void} */
  const look = (from, to) => {
    const length = Math.min(end, Math.max(SHORTEST_VIEW, to - from));
    lanes.from = Math.max(0, Math.min(from, end - length));
    [lanes.to, isWhole] = [lanes.from + length, length >= end];
    // Browsers limit how often the address may change.
    clearTimeout(saving);
    saving = setTimeout(
      () =>
        canvas.isConnected &&
        remember({ from: isWhole ? "" : lanes.from.toFixed(4), to: isWhole ? "" : lanes.to.toFixed(4) }),
      150,
    );
    redraw();
  };
  /** @type {(by: number, at?: number) => void} */
  const zoom = (by, at) => {
    const middle =
      at ??
      (chosen && chosen.end > lanes.from && chosen.start < lanes.to
        ? (chosen.start + chosen.end) / 2
        : (lanes.from + lanes.to) / 2);
    const factor = Math.max(by, SHORTEST_VIEW / (lanes.to - lanes.from));
    look(middle - (middle - lanes.from) * factor, middle + (lanes.to - middle) * factor);
  };
  /** @type {(part: number) => void} */
  const pan = (part) => look(lanes.from + part * (lanes.to - lanes.from), lanes.to + part * (lanes.to - lanes.from));
  /** @type {(job?: Job) => void} */
  const choose = (job) => {
    chosen = job;
    remember({ job: job?.id ?? "" });
    if (job && (job.end < lanes.from || job.start > lanes.to))
      pan((job.start - lanes.from) / (lanes.to - lanes.from) - 0.3);
    patch(details, describeJob(job, build));
    redraw();
  };
  /** @type {(isForward: boolean, onPath: boolean) => void} */
  const advance = (isForward, onPath) => {
    const jobs = isForward ? build.jobs : build.jobs.toReversed();
    choose(jobs.slice(chosen ? jobs.indexOf(chosen) + 1 : 0).find((job) => job.critical || !onPath) ?? chosen);
  };
  /** @type {Record<string, () => void>} */
  const keys = {
    "+": () => zoom(0.6),
    "=": () => zoom(0.6),
    "-": () => zoom(1 / 0.6),
    0: () => look(0, end),
    ArrowLeft: () => pan(-0.15),
    ArrowRight: () => pan(0.15),
    Escape: () => choose(),
    j: () => advance(true, false),
    k: () => advance(false, false),
    n: () => advance(true, true),
    p: () => advance(false, true),
  };
  followPointer(lanes, { look, zoom, choose, point: (job) => patch(details, describeJob(job ?? chosen, build)) });
  new ResizeObserver(redraw).observe(canvas);
  canvas.addEventListener("theme", redraw);

  const buttons = [button("+", keys["+"], "Zoom in"), button("−", keys["-"], "Zoom out"), button("Fit", keys[0])];
  const whole = h(
    "div",
    "",
    h("div", "row tools", legend(), h("span", "grow"), total, buttons),
    h("div", "card", canvas),
    details,
    path,
  );
  const none = empty("No file is done", "A file's jobs appear here once it is done.");
  const now = h("div", "");
  return {
    element: h("div", "", now, whole, none),
    update(data) {
      build = data;
      [whole.hidden, none.hidden] = [build.path.length === 0, build.path.length > 0];
      end = build.jobs.reduce((last, job) => Math.max(last, job.end), Math.max(SHORTEST_VIEW, build.summary.seconds));
      lanes.load(build);
      total.textContent = `${several(lanes.jobs.flat().length, "job")} on ${several(build.lanes.length, "slot")}`;
      patch(path, criticalPath(build));
      patch(now, progress(build));
      look(isWhole ? 0 : lanes.from, isWhole ? end : lanes.to);
      const wanted = route().query.get("job") ?? "";
      const job = build.jobs.find((job) => job.id === wanted);
      const owner = build.files.find((file) => wanted.startsWith(`${file.id}-`));
      if (job || !owner) choose(job);
      else patch(details, h("code", "", owner.file), " ", h("span", "soft", "Its step has left the critical path."));
      if (isNew && wanted) requestAnimationFrame(() => details.scrollIntoView({ block: "nearest" }));
      isNew = false;
    },
    press(key) {
      keys[key]?.();
      return key in keys;
    },
  };
}
