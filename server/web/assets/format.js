// Words numbers and times for reading at a glance.

/** @typedef {string | number | null | undefined} Figure */

const unknown = "–";
const whole = new Intl.NumberFormat("en");
const short = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });

/** @param {Figure} value */
export const count = (value) => (value == null ? unknown : whole.format(Number(value)));

/** @param {Figure} value */
export const compact = (value) => (value == null ? unknown : short.format(Math.round(Number(value) * 100) / 100));

/** @param {number} n @param {string} noun */
export const plural = (n, noun) => `${count(n)} ${noun}${n === 1 ? "" : "s"}`;

/** @param {Figure} value */
export function bytes(value) {
  if (value == null) return unknown;
  const power = Math.min(Math.floor(Math.log10(Math.max(Number(value), 1)) / 3), 5);
  return `${Number((Number(value) / 1000 ** power).toPrecision(3))} ${["B", "kB", "MB", "GB", "TB", "PB"][power]}`;
}

/** @param {Figure} value in seconds */
export function duration(value) {
  if (value == null) return unknown;
  const seconds = Number(value);
  if (seconds > 0 && seconds < 1) return `${Math.round(seconds * 1000)} ms`;
  if (seconds < 60) return `${Number(seconds.toFixed(seconds < 10 ? 1 : 0))} s`;
  /** @param {number} large @param {string} largeUnit @param {number} small @param {string} smallUnit */
  const inUnits = (large, largeUnit, small, smallUnit) => {
    const rest = Math.floor((seconds % large) / small);
    return `${Math.floor(seconds / large)} ${largeUnit}${rest ? ` ${rest} ${smallUnit}` : ""}`;
  };
  if (seconds < 3600) return inUnits(60, "min", 1, "s");
  return seconds < 86400 ? inUnits(3600, "h", 60, "min") : inUnits(86400, "d", 3600, "h");
}

/** @param {string | null | undefined} moment a SQL time in UTC @param {string} now by the server's clock */
export function ago(moment, now) {
  if (!moment) return unknown;
  const seconds = Math.round((Date.parse(now) - Date.parse(`${moment.replace(" ", "T")}Z`)) / 1000);
  if (Math.abs(seconds) < 2) return "just now";
  return seconds < 0 ? `in ${duration(-seconds)}` : `${duration(seconds)} ago`;
}

/** @param {string | null | undefined} moment */
export const toSecond = (moment) => moment?.slice(0, 19) ?? unknown;

/** @param {number} time in milliseconds */
export const clock = (time) => new Date(time).toISOString().slice(11, 19);
