// A live bucket, and the five algorithms on one burst. Every answer comes from the node's engine.

import { call, messageOf } from "./api.js";
import { at, curve } from "./charts.js";
import { byId, field, formById, html, render, svg } from "./dom.js";
import { muted, notice } from "./parts.js";

/** @typedef {import("./types.js").Burst} Burst */

const LOOK_EVERY_MS = 200;
const LEVELS_SHOWN = 100;
const ANSWERS_SHOWN = 12;
/** @type {Record<string, string>} */
const TRAITS = {
  token_bucket: "A full bucket at once, then the steady rate.",
  leaky_bucket: "Holds requests and lets them out evenly.",
  fixed_window: "Starts afresh at the boundary.",
  sliding_window: "Fades the last window out.",
  sliding_log: "Remembers each request. Exact.",
};

const view = byId("playground-view");
const form = formById("burst");
/** Each tab has a bucket of its own. */
const client = String(Math.random());
/** @type {boolean[]} */
let answers = [];
/** The tokens left at each look of the last 20 seconds. @type {number[]} */
let levels = [];
let comparisons = 0;

export function showPlayground() {
  void compare();
}

/** @param {number} cost @returns {Promise<import("./types.js").Bucket>} */
async function take(cost) {
  /** @type {import("./types.js").Bucket} */
  const bucket = await call("POST", "v1/playground/bucket", { body: { client, cost } });
  const { limit, remaining } = bucket;
  const tokens = Array.from({ length: limit }, (_, index) =>
    html("i", { class: limit - index <= remaining ? "full" : undefined }),
  );
  const gauge = { role: "meter", "aria-label": "Tokens", "aria-valuenow": remaining, "aria-valuemax": limit };
  render(
    byId("bucket"),
    html("div", { class: "bucket", ...gauge }, tokens),
    html("p", {}, html("b", {}, String(remaining)), ` of ${limit} left`),
  );
  return bucket;
}

/** @param {number} count */
async function send(count) {
  for (let sent = 0; sent < count; sent++) {
    const { allowed, remaining, retry_after } = await take(1);
    answers = [...answers, allowed].slice(-ANSWERS_SHOWN);
    render(
      byId("answers"),
      answers.map((ok) => html("span", { class: `badge ${ok ? "good" : "bad"}` }, ok ? "200" : "429")),
    );
    render(
      byId("last-answer"),
      allowed ? `200 OK · X-RateLimit-Remaining: ${remaining}` : `429 Too Many Requests · Retry-After: ${retry_after}`,
    );
  }
}

/** @param {import("./types.js").Bucket} bucket */
function plot({ limit, remaining }) {
  levels = [...(levels.length > 0 ? levels.slice(1) : Array(LEVELS_SHOWN - 1).fill(remaining)), remaining];
  render(byId("levels"), curve(levels, limit, "allowed"));
}

async function keepLooking() {
  // The page's own polling reports a node that does not answer.
  if (!view.hidden && !document.hidden) await take(0).then(plot, () => {});
  setTimeout(keepLooking, LOOK_EVERY_MS);
}

async function compare() {
  const query = Object.fromEntries(["limit", "requests", "seconds"].map((name) => [name, field(form, name).value]));
  for (const [name, value] of Object.entries(query)) render(byId(`${name}-shown`), value);
  const asked = ++comparisons;
  const content = await call("GET", "v1/playground/burst", { query }).then(lanes, (error) =>
    notice("bad", messageOf(error)),
  );
  if (asked === comparisons) render(byId("lanes"), content);
}

/** @param {Burst} burst */
function lanes({ window_ms, algorithms }) {
  const times = algorithms.flatMap(({ requests }) => requests.map(({ at_ms, delay_ms }) => at_ms + delay_ms));
  const [from, to] = [Math.min(...times) - 600, Math.max(...times) + 600];
  const x = (/** @type {number} */ ms) => at((ms - from) / (to - from));
  const boundaries = [0, window_ms].filter((ms) => ms < to);
  const seconds = Array.from({ length: 31 }, (_, index) => (index - 10) * 2000).filter(
    (ms) => ms > from + 400 && ms < to - 900,
  );
  const key = (/** @type {string} */ series, /** @type {string} */ label) =>
    html("span", {}, html("i", { class: `key dot ${series}` }), label);

  const lane = (/** @type {Burst["algorithms"][number]} */ { algorithm, requests, most_in_a_window }) => {
    const passed = requests.filter(({ allowed }) => allowed).length;
    const marks = requests.flatMap(({ at_ms, delay_ms, allowed }) => [
      delay_ms > 0 && svg("line", { class: "wait", x1: x(at_ms), y1: 44, x2: x(at_ms + delay_ms), y2: 16 }),
      svg("circle", {
        class: !allowed ? "refused" : delay_ms > 0 ? "delayed" : "allowed",
        cx: x(at_ms + delay_ms),
        cy: allowed ? 16 : 44,
        r: 4.5,
      }),
    ]);
    return html(
      "section",
      { class: "lane", "aria-label": algorithm },
      html("div", {}, html("code", {}, algorithm), muted(TRAITS[algorithm])),
      svg(
        "svg",
        { "aria-hidden": true },
        boundaries.map((ms) => svg("line", { class: "boundary", x1: x(ms), x2: x(ms), y2: "100%" })),
        marks,
      ),
      html(
        "div",
        { class: "number" },
        html("b", {}, `${passed} pass`),
        muted(`at most ${most_in_a_window} in ${window_ms / 1000} s`),
      ),
    );
  };
  const label = (/** @type {number} */ ms) => (ms === 0 ? "0" : `${ms > 0 ? "+" : "−"}${Math.abs(ms) / 1000} s`);
  const axis = svg(
    "svg",
    { "aria-hidden": true },
    seconds.map((ms) => svg("text", { x: x(ms), y: 14, "text-anchor": "middle" }, label(ms))),
  );
  return [
    html(
      "p",
      { class: "legend" },
      key("allowed", "Passes"),
      key("delayed", "Passes after a wait"),
      key("refused", "Refused"),
      html("span", {}, html("i", { class: "key edge" }), "Window boundary"),
    ),
    ...algorithms.map(lane),
    html("div", { class: "lane axis" }, html("div"), axis),
  ];
}

form.addEventListener("input", compare);
for (const button of view.querySelectorAll("button")) {
  button.addEventListener("click", () =>
    send(Number(button.dataset.send)).catch((error) => render(byId("last-answer"), messageOf(error))),
  );
}
void keepLooking();
