// Draws a build's jobs on a canvas, one lane for each slot. Above those are a row for the critical path,
// and one for the number of jobs that wait.
import { baseName, duration } from "./format.js";

const AXIS = 28;
const ROW = 28;
/** Where the first lane starts. */
const TOP = AXIS + 2 * ROW;

/** @param {Job} job */
function colourOf(job) {
  if (job.error) return "failed";
  if (job.name.endsWith(" wait")) return "wait";
  if (job.name === "piece") return "piece";
  if (job.name === "host backend") return "host";
  return /frontend|preprocessor/.test(job.name) ? "frontend" : "other";
}

export class Lanes {
  /** @type {Job[][]} */
  jobs = [];
  /** @type {Build["lanes"]} */
  lanes = [];
  /** @type {Job[]} */
  path = [];
  /** @type {Build["waiting"]} */
  waiting = [];
  from = 0;
  to = 1;

  /** @param {HTMLCanvasElement} canvas */
  constructor(canvas) {
    this.canvas = canvas;
  }

  /** @param {Build} build */
  load(build) {
    this.lanes = build.lanes;
    this.path = build.jobs.filter((job) => job.critical);
    this.waiting = build.waiting;
    this.jobs = build.lanes.map(() => []);
    for (const job of build.jobs) if (job.lane !== null) this.jobs[job.lane].push(job);
  }

  get gutter() {
    return Math.min(170, this.canvas.clientWidth / 4);
  }

  get pitch() {
    return Math.max(4, Math.min(34, Math.floor(640 / this.lanes.length)));
  }

  get mostWaiting() {
    return this.waiting.reduce((most, [, count]) => Math.max(most, count), 0);
  }

  /** Pixels for each second. */
  get scale() {
    return (this.canvas.clientWidth - this.gutter - 12) / (this.to - this.from);
  }

  /** @param {number} x */
  timeAt(x) {
    return this.from + (x - this.gutter) / this.scale;
  }

  /**
   * @param {number} x
   * @param {number} y
   */
  jobAt(x, y) {
    const row = y > AXIS && y < AXIS + ROW ? this.path : this.jobs[Math.floor((y - TOP) / this.pitch)];
    const [time, jobs] = [this.timeAt(x), x < this.gutter ? [] : (row ?? [])];
    /** @type {(slack: number) => Job | undefined} */
    const within = (slack) => jobs.find((job) => job.start - slack <= time && time <= job.end + slack);
    return within(0) ?? within(2 / this.scale);
  }

  /** A canvas cannot resolve the style sheet's colours itself. */
  palette() {
    const names = ["ink", "soft", "line", "card", "frontend", "piece", "host", "other", "wait", "critical", "failed"];
    return Object.fromEntries(
      names.map((name) => {
        this.canvas.style.color = `var(--${name})`;
        return [name, getComputedStyle(this.canvas).color];
      }),
    );
  }

  /**
   * @param {CanvasRenderingContext2D} pen
   * @param {Record<string, string>} colours
   * @param {number} height
   */
  drawAxis(pen, colours, height) {
    const least = 90 / this.scale;
    const power = 10 ** Math.floor(Math.log10(least));
    const rounded = least > 10 ? [15, 30, 60, 120, 300, 600, 1800, 3600] : [1, 2, 5, 10].map((times) => times * power);
    const step = rounded.find((size) => size >= least) ?? Math.ceil(least / 3600) * 3600;
    for (let tick = Math.ceil(this.from / step); tick * step <= this.to; tick++) {
      const x = Math.round(this.gutter + (tick * step - this.from) * this.scale);
      pen.fillStyle = colours.line;
      pen.fillRect(x, 8, 1, height);
      pen.fillStyle = colours.soft;
      const digits = Math.max(0, Math.ceil(-Math.log10(step) - 1e-9));
      const label = step >= 15 ? duration(tick * step) : `${(tick * step).toFixed(digits)} s`;
      if (x + 5 + pen.measureText(label).width < this.canvas.clientWidth) pen.fillText(label, x + 5, 15);
    }
  }

  /**
   * @param {CanvasRenderingContext2D} pen
   * @param {Record<string, string>} colours
   */
  drawNames(pen, colours) {
    const [gutter, pitch] = [this.gutter, this.pitch];
    const most = this.mostWaiting;
    pen.fillStyle = colours.ink;
    pen.fillText("critical path", 12, AXIS + ROW / 2, gutter - 16);
    pen.fillText(most > 0 ? `waiting, up to ${most}` : "nothing waited", 12, AXIS + 1.5 * ROW, gutter - 16);
    let last = -99;
    this.lanes.forEach(({ worker, slot }, lane) => {
      const y = TOP + lane * pitch;
      pen.fillStyle = colours.line;
      if (slot === 1) pen.fillRect(0, y, this.canvas.clientWidth, 1);
      pen.fillStyle = colours.soft;
      if (pitch >= 14) pen.fillText(`${slot}`, gutter - 22, y + pitch / 2);
      if (slot > 1 || y - last < 14) return;
      last = y;
      pen.fillStyle = colours.ink;
      pen.fillText(this.fit(worker, gutter - 40), 12, y + Math.max(9, pitch / 2), gutter - 40);
    });
  }

  /**
   * Measuring every label would cost more than drawing it.
   * @param {string} text
   * @param {number} width
   */
  fit(text, width) {
    const room = Math.floor(width / 6.4);
    return text.length <= room ? text : `${text.slice(0, Math.max(0, room - 1))}…`;
  }

  /**
   * Where a time is, or else the edge that it lies beyond.
   * @param {number} time
   */
  xAt(time) {
    return this.gutter + (Math.max(this.from, Math.min(this.to, time)) - this.from) * this.scale;
  }

  /**
   * @param {CanvasRenderingContext2D} pen
   * @param {Record<string, string>} colours
   */
  drawWaiting(pen, colours) {
    const [floor, unit] = [TOP - 2, (ROW - 4) / this.mostWaiting];
    let y = floor;
    pen.beginPath();
    pen.moveTo(this.gutter, floor);
    for (const [time, count] of this.waiting) {
      pen.lineTo(this.xAt(time), y);
      y = floor - count * unit;
      pen.lineTo(this.xAt(time), y);
    }
    pen.fillStyle = colours.wait;
    pen.fill();
  }

  /**
   * @param {Job} job
   * @param {boolean} isOnPath The box is in the row of the critical path, and not in the job's lane.
   * @returns {[number, number, number, number]}
   */
  box(job, isOnPath) {
    const [top, pitch] = isOnPath || job.lane === null ? [AXIS, ROW] : [TOP + job.lane * this.pitch, this.pitch];
    const [left, gap] = [this.xAt(job.start), pitch >= 14 ? 4 : 1];
    return [left, top + gap, Math.max(1, this.xAt(job.end) - left - 1), pitch - Math.ceil(1.5 * gap)];
  }

  /**
   * @param {CanvasRenderingContext2D} pen
   * @param {Record<string, string>} colours
   * @param {Job[]} jobs
   * @param {boolean} isOnPath
   */
  drawRow(pen, colours, jobs, isOnPath) {
    let drawnTo = 0;
    for (const job of jobs) {
      const [x, y, long, high] = this.box(job, isOnPath);
      // Jobs that share a pixel are drawn once.
      if (x + long < drawnTo + 1 && !job.error) continue;
      drawnTo = x + long;
      pen.fillStyle = colours[colourOf(job)];
      pen.fillRect(x, y, long, high);
      if (long < 34 || high < 12) continue;
      const label = isOnPath ? job.name : job.kernel || baseName(job.file);
      pen.fillStyle = colours.ink;
      pen.fillText(this.fit(label, long - 10), x + 5, y + high / 2 + 1, long - 10);
    }
  }

  /** @param {Job | undefined} chosen */
  draw(chosen) {
    const { canvas, pitch, from, to } = this;
    const [width, height] = [canvas.clientWidth, TOP + this.lanes.length * pitch + 6];
    const [pen, colours] = [canvas.getContext("2d"), this.palette()];
    if (!pen || width === 0) return;
    canvas.style.height = `${height}px`;
    [canvas.width, canvas.height] = [width * devicePixelRatio, height * devicePixelRatio];
    pen.scale(devicePixelRatio, devicePixelRatio);
    pen.font = `12px ${getComputedStyle(canvas).fontFamily}`;
    pen.textBaseline = "middle";
    this.drawAxis(pen, colours, height);
    this.drawNames(pen, colours);

    this.drawWaiting(pen, colours);

    /** @type {(job: Job) => boolean} */
    const shows = (job) => job.end >= from && job.start <= to;
    const path = this.path.filter(shows);
    this.drawRow(pen, colours, path, true);
    for (const lane of this.jobs) this.drawRow(pen, colours, lane.filter(shows), false);
    [pen.lineWidth, pen.strokeStyle] = [pitch >= 14 ? 2 : 1, colours.critical];
    for (const job of path) if (job.lane !== null) pen.strokeRect(...this.box(job, false));
    [pen.lineWidth, pen.strokeStyle] = [2.5, colours.ink];
    if (chosen && shows(chosen)) pen.strokeRect(...this.box(chosen, false));
  }
}
