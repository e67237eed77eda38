// Charts in SVG. Positions are percentages, so they fit any width without being measured.

import { html, svg } from "./dom.js";
import { clock, compact } from "./format.js";

/** @typedef {import("./types.js").Series} Series */

const SERIES = /** @type {const} */ ([
  ["allowed", "Allowed"],
  ["refused", "Refused"],
  ["shadow_refused", "Shadow rules would refuse"],
]);

/** @param {number} share */
export const at = (share) => `${(share * 100).toFixed(2)}%`;

/** The lowest round number at or above `value`. @param {number} value */
function roundUp(value) {
  const power = 10 ** Math.floor(Math.log10(value));
  return power * ([1, 2, 3, 4, 5, 6, 8].find((step) => step * power >= value) ?? 10);
}

/** @param {Series} series */
const peakOf = (series) => Math.max(...series.allowed.map((allowed, step) => allowed + (series.refused[step] ?? 0)));

/**
 * Under one rule, what it would refuse is a part of what it allows. Across rules they overlap, so it is no part of a bar.
 * @param {Series} series @param {number} top @param {boolean} isOneRule
 */
function bars(series, top, isOneRule) {
  const width = 1 / series.allowed.length;
  return series.allowed.map((allowed, step) => {
    const shadow_refused = isOneRule ? (series.shadow_refused[step] ?? 0) : 0;
    const heights = { allowed: allowed - shadow_refused, shadow_refused, refused: series.refused[step] ?? 0 };
    let y = 1;
    const parts = SERIES.filter(([name]) => heights[name] > 0).map(([name]) => {
      const height = heights[name] / top;
      y -= height;
      return svg("rect", {
        class: name,
        x: at((step + 0.11) * width),
        width: at(0.78 * width),
        y: at(y),
        height: at(height),
      });
    });
    return svg("g", {}, parts);
  });
}

/** @param {Series} series */
export const sparkline = (series) =>
  svg("svg", { class: "spark", "aria-hidden": true }, bars(series, peakOf(series), true));

/** A line through the middle of each step. @param {number[]} values @param {number} top @param {string} series */
export function curve(values, top, series) {
  const points = values.map((value, step) => `${step + 0.5},${top - value}`).join(" ");
  const lines = ["halo", series].map((name) => svg("polyline", { class: name, points }));
  return svg(
    "svg",
    { class: "curve", viewBox: `0 0 ${values.length} ${top}`, preserveAspectRatio: "none", "aria-hidden": true },
    lines,
  );
}

/** A horizontal bar. @param {number} share @param {string} series */
export const meter = (share, series) =>
  svg(
    "svg",
    { class: "meter", "aria-hidden": true },
    svg("rect", { class: series, width: at(share), height: "100%", rx: 2 }),
  );

/**
 * Stacked bars of requests a second, with a legend that reads out the step under the cursor.
 * @param {import("./types.js").Overview} overview @param {number | undefined} cursor
 */
export function trafficChart({ series, step, until, rule }, cursor) {
  const steps = series.allowed.length;
  const top = roundUp(Math.max(peakOf(series) / step, Math.max(...series.shadow_refused) / step, 2));
  const shown = cursor ?? steps - 1;
  const timeOf = (/** @type {number} */ index) => clock(until - (steps - index) * step);
  const figures = SERIES.map(([name, label]) => ({
    name,
    label,
    rate: `${compact((series[name][shown] ?? 0) / step)}/s`,
  }));
  const lines = [0, 0.5, 1].flatMap((share) => [
    svg("line", { class: "grid", x1: 0, x2: "100%", y1: at(1 - share), y2: at(1 - share) }),
    svg("text", { x: -8, y: at(1 - share), dy: 4, "text-anchor": "end" }, compact(top * share)),
  ]);
  const times = ["start", "middle", "end"].map((anchor, half) =>
    svg("text", { x: at(half / 2), y: "100%", dy: 18, "text-anchor": anchor }, timeOf((half * steps) / 2)),
  );
  return [
    html(
      "p",
      { class: "legend" },
      figures.map(({ name, label, rate }) =>
        html("span", {}, html("i", { class: `key ${name}` }), `${label} `, html("b", {}, rate)),
      ),
      html("span", { class: "muted" }, `at ${timeOf(shown)}`),
    ),
    svg(
      "svg",
      {
        class: "chart",
        tabindex: 0,
        role: "slider",
        "aria-label": "Requests a second, over time",
        "aria-valuemin": 0,
        "aria-valuemax": steps - 1,
        "aria-valuenow": shown,
        "aria-valuetext": `${timeOf(shown)}: ${figures.map(({ label, rate }) => `${label} ${rate}`).join(", ")}`,
      },
      lines,
      times,
      bars(series, top * step, rule !== null),
      rule === null &&
        series.shadow_refused.some(Boolean) &&
        curve(series.shadow_refused, top * step, "shadow_refused"),
      cursor !== undefined &&
        svg("rect", { class: "cursor", x: at(cursor / steps), width: at(1 / steps), height: "100%" }),
    ),
  ];
}
