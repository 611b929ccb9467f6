// Draws a build's jobs on a canvas, one lane for each slot.
import { baseName, duration } from "./format.js";

export const AXIS = 28;

/** @param {Job} job */
function colourOf(job) {
  if (job.error) return "failed";
  if (job.name === "piece") return "piece";
  if (job.name === "host backend") return "host";
  return /frontend|preprocessor|offload table/.test(job.name) ? "frontend" : "other";
}

export class Lanes {
  /** @type {Job[][]} */
  jobs = [];
  /** @type {Build["lanes"]} */
  lanes = [];
  /** @type {Job[]} */
  path = [];
  from = 0;
  to = 1;

  /** @param {HTMLCanvasElement} canvas */
  constructor(canvas) {
    this.canvas = canvas;
  }

  /** @param {Build} build */
  load(build) {
    this.lanes = build.lanes;
    this.path = build.jobs.filter((job) => job.critical && job.lane !== null);
    this.jobs = build.lanes.map(() => []);
    for (const job of build.jobs) if (job.lane !== null) this.jobs[job.lane].push(job);
  }

  get gutter() {
    return Math.min(170, this.canvas.clientWidth / 4);
  }

  get pitch() {
    return Math.max(4, Math.min(34, Math.floor(640 / this.lanes.length)));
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
    const [time, jobs] = [
      this.timeAt(x),
      x < this.gutter ? [] : (this.jobs[Math.floor((y - AXIS) / this.pitch)] ?? []),
    ];
    /** @type {(slack: number) => Job | undefined} */
    const within = (slack) => jobs.find((job) => job.start - slack <= time && time <= job.end + slack);
    return within(0) ?? within(2 / this.scale);
  }

  /** A canvas cannot resolve the style sheet's colours itself. */
  palette() {
    const names = ["ink", "soft", "line", "card", "frontend", "piece", "host", "other", "critical", "failed"];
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
    let last = -99;
    this.lanes.forEach(({ worker, slot }, lane) => {
      const y = AXIS + lane * pitch;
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
   * Joins the jobs of the critical path, along the top of the lane that each waited for.
   * @param {CanvasRenderingContext2D} pen
   */
  drawWaits(pen) {
    /** @type {(time: number) => number} */
    const x = (time) => this.gutter + (Math.max(this.from, Math.min(this.to, time)) - this.from) * this.scale;
    /** @type {(job: Job) => number} */
    const y = (job) => AXIS + (job.lane ?? 0) * this.pitch + 1;
    pen.save();
    pen.setLineDash([4, 3]);
    pen.beginPath();
    this.path.slice(1).forEach((job, at) => {
      const before = this.path[at];
      if (job.start < this.from || before.end > this.to) return;
      pen.moveTo(x(before.end), before.end < this.from ? y(job) : y(before) + this.pitch / 2);
      pen.lineTo(x(before.end), y(job));
      pen.lineTo(x(job.start), y(job));
    });
    pen.stroke();
    pen.restore();
  }

  /** @param {Job | undefined} chosen */
  draw(chosen) {
    const { canvas, gutter, pitch, scale, from, to } = this;
    const [width, height] = [canvas.clientWidth, AXIS + this.lanes.length * pitch + 6];
    const [pen, colours] = [canvas.getContext("2d"), this.palette()];
    if (!pen || width === 0) return;
    canvas.style.height = `${height}px`;
    [canvas.width, canvas.height] = [width * devicePixelRatio, height * devicePixelRatio];
    pen.scale(devicePixelRatio, devicePixelRatio);
    pen.font = `12px ${getComputedStyle(canvas).fontFamily}`;
    pen.textBaseline = "middle";
    this.drawAxis(pen, colours, height);
    this.drawNames(pen, colours);

    const gap = pitch >= 14 ? 4 : 1;
    /** @type {(job: Job) => [number, number, number, number]} */
    const box = (job) => {
      const [left, right] = [Math.max(job.start, from), Math.min(job.end, to)].map(
        (time) => gutter + (time - from) * scale,
      );
      return [left, AXIS + (job.lane ?? 0) * pitch + gap, Math.max(1, right - left - 1), pitch - Math.ceil(1.5 * gap)];
    };
    /** @type {(job: Job) => boolean} */
    const shows = (job) => job.end >= from && job.start <= to && job.lane !== null;
    const visible = this.jobs.map((lane) => lane.filter(shows));
    for (const lane of visible) {
      let drawnTo = 0;
      for (const job of lane) {
        const [x, y, long, high] = box(job);
        // Jobs that share a pixel are drawn once.
        if (x + long < drawnTo + 1 && !job.error) continue;
        drawnTo = x + long;
        pen.fillStyle = colours[colourOf(job)];
        pen.fillRect(x, y, long, high);
        if (long < 34 || pitch < 18) continue;
        pen.fillStyle = colours.ink;
        pen.fillText(this.fit(job.kernel || baseName(job.file), long - 10), x + 5, y + high / 2 + 1, long - 10);
      }
    }
    [pen.lineWidth, pen.strokeStyle] = [pitch >= 14 ? 2 : 1, colours.critical];
    for (const job of this.path.filter(shows)) pen.strokeRect(...box(job));
    this.drawWaits(pen);
    [pen.lineWidth, pen.strokeStyle] = [2.5, colours.ink];
    if (chosen && shows(chosen)) pen.strokeRect(...box(chosen));
  }
}
