// Plots a figure over time.

import { h, note, svg } from "./dom.js";
import { clock } from "./format.js";

const top = 12;

/** Returns a round number that is at least the value. @param {number} value @param {number[]} units largest first */
function roundUp(value, units) {
  const unit = units.find((size) => value >= size) ?? 1;
  const power = 10 ** Math.floor(Math.log10(value / unit));
  return unit * power * ([1, 2, 4, 6, 10].find((step) => step * power * unit >= value) ?? 10);
}

/**
 * @param {[time: number, value: number][]} points oldest first; each holds for the span since the one before
 * @param {{name: string, word: (value: number) => string, units: number[], limit?: number, small?: boolean}} options
 */
export function chart(points, { name, word, units, limit, small }) {
  const [width, height, left] = small ? [315, 110, 36] : [640, 170, 56];
  const [right, bottom] = [width - 2, height - 26];
  const [first, last] = [points[0], points.at(-1)];
  if (!first || !last || first[0] === last[0]) return note("Nothing to plot yet.");
  const peak = Math.max(...points.slice(1).map(([, value]) => value));
  // A limit far above the curve would flatten it.
  const line = limit && limit <= 4 * peak ? limit : 0;
  // So would one burst, such as a table's first copy.
  const median = points.map(([, value]) => value).sort((a, b) => a - b)[points.length >> 1] ?? 0;
  const logarithmic = !units.length && median > 0 && peak > 30 * Math.max(median, 1);
  const ceiling = logarithmic ? 100 ** Math.ceil(Math.log10(peak) / 2) : roundUp(Math.max(peak, line, 1), units);
  /** @param {number} value */
  const scaled = (value) => (logarithmic ? Math.log1p(value) : value);
  /** @param {number} time */
  const x = (time) => Math.round(left + ((time - first[0]) / (last[0] - first[0])) * (right - left));
  /** @param {number} value */
  const y = (value) => Math.round(bottom - (scaled(value) / scaled(ceiling)) * (bottom - top));
  const spans = points.slice(1).map(([time, value], i) => ({ from: x(points[i]?.[0] ?? time), time, value }));
  const steps = `M${left} ${y(spans[0]?.value ?? 0)}${spans.map(({ time, value }) => `V${y(value)}H${x(time)}`).join("")}`;
  const summary = `Now ${word(last[1])}, at most ${word(peak)}${logarithmic ? " (log scale)" : ""}`;
  return h("figure", {}, h("figcaption", { class: "note" }, summary),
    svg("svg", { class: "chart", viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": `${name}. ${summary}` },
      [0, logarithmic ? Math.sqrt(ceiling) : ceiling / 2, ceiling].flatMap((value) => [
        svg("path", { class: "rule", d: `M${left} ${y(value)}H${right}` }),
        svg("text", { x: left - 8, y: y(value) + 4, "text-anchor": "end" }, word(value)),
      ]),
      (small ? ["start", "end"] : ["start", "middle", "end"]).map((anchor, i, anchors) => {
        const time = first[0] + ((last[0] - first[0]) * i) / (anchors.length - 1);
        return svg("text", { x: x(time), y: height - 6, "text-anchor": anchor }, clock(time) + (anchor === "end" ? " UTC" : ""));
      }),
      svg("path", { class: "area", d: `${steps}V${bottom}H${left}Z` }),
      svg("path", { class: "curve", d: steps }),
      line > 0 && svg("path", { class: "limit", d: `M${left} ${y(line)}H${right}` }, svg("title", {}, `Limit: ${word(line)}`)),
      spans.map(({ from, time, value }) => svg("rect", { class: "span", x: from, y: top, width: x(time) - from, height: bottom - top },
        svg("title", {}, `${clock(time)}: ${word(value)}`)))));
}
