// Numbers and names, for people.

/** @param {number} seconds */
export function duration(seconds) {
  if (seconds === 0) return "0 s";
  if (seconds < 0.9995) return `${(seconds * 1000).toFixed(seconds < 0.001 ? 1 : 0)} ms`;
  if (seconds < 59.95) return `${seconds.toFixed(1)} s`;
  const whole = Math.round(seconds);
  if (whole < 3600) return `${Math.floor(whole / 60)} min ${whole % 60} s`;
  return `${Math.floor(whole / 3600)} h ${Math.floor(whole / 60) % 60} min`;
}

/** @type {(number: number) => string} */
export const count = (number) => number.toLocaleString("en");

/** @type {(number: number, noun: string) => string} */
export const several = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;

/** @type {(part: number, all: number) => string} */
export const share = (part, all) => (all > 0 ? `${Math.floor((100 * part) / all)}%` : "–");

/** @type {(seconds: number) => string} */
export const moment = (seconds) =>
  new Date(seconds * 1000).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" });

/** @type {(path: string) => string} */
export const baseName = (path) => path.slice(path.lastIndexOf("/") + 1);

/** @type {(at: { file: string, line: number | null }) => string} */
export const place = (at) => baseName(at.file) + (at.line ? `:${at.line}` : "");
