// Live traffic: in all, by rule and by client.

import { meter, sparkline, trafficChart } from "./charts.js";
import { byId, html, render } from "./dom.js";
import { compact, counted, number, percent } from "./format.js";
import { card, code, empty, link, muted, scope, stateBadge, table, tile } from "./parts.js";

/** @typedef {import("./types.js").Overview} Overview */

const RANGES = /** @type {const} */ ([
  [1, "1 min"],
  [5, "5 min"],
]);
const view = byId("traffic-view");
/** @type {Overview | undefined} */
let shown;
/** The step of the chart that is read out. @type {number | undefined} */
let cursor;

/** @param {number[]} counts */
const sum = (counts) => counts.reduce((total, count) => total + count, 0);

/** @param {Overview} overview */
export function showTraffic(overview) {
  shown = overview;
  const { rule, series, top } = overview;
  const isIdle = sum(series.allowed) + sum(series.refused) === 0;
  render(
    view,
    heading(overview),
    tiles(overview),
    card(
      "Requests a second",
      "This node",
      isIdle
        ? empty(
            `No ${rule ? "matching " : ""}requests in this time`,
            "Send one through the gateway or to ",
            code("/v1/check"),
            " and it appears here within a second. Or try the ",
            html("a", { href: "#playground" }, "playground"),
            ".",
          )
        : trafficChart(overview, cursor),
    ),
    card("Rules", "This node", rules(overview)),
    html(
      "div",
      { class: "columns" },
      ranking("Heaviest clients", top.requests, "allowed", "Clients appear here once a rule has counted them."),
      ranking("Most refused", top.refused, "refused", "Nobody has been refused."),
      ranking(
        "Shadow rules would refuse",
        top.shadow_refused,
        "shadow_refused",
        "Add ",
        code("shadow: true"),
        " to a rule to see whom it would hit before it does.",
      ),
    ),
  );
}

/** @param {Overview} overview */
function heading({ rule, step }) {
  const range = (/** @type {typeof RANGES[number]} */ [seconds, label]) =>
    html(
      "a",
      { href: link("traffic", { rule: rule ?? "", step: String(seconds) }), "aria-current": seconds === step },
      label,
    );
  return html(
    "div",
    { class: "heading" },
    html("h1", {}, rule ? `Rule ${rule} ` : "Traffic ", scope("This node")),
    html("span", { hidden: !rule }, html("a", { href: link("traffic", { step: String(step) }) }, "Show all rules")),
    html("nav", { class: "segments", "aria-label": "Time range" }, RANGES.map(range)),
  );
}

/** @param {Overview} overview */
function tiles({ series, step, recorded }) {
  const [allowed, refused] = [sum(series.allowed), sum(series.refused)];
  const [all, shadow] = [allowed + refused, sum(series.shadow_refused)];
  const seconds = Math.max(1, Math.min(recorded, series.allowed.length * step));
  return html(
    "dl",
    { class: "tiles" },
    tile("Requests", number(all), `${compact(all / seconds)} a second`),
    tile("Allowed", number(allowed), `${percent(allowed, all)} of requests`, "allowed"),
    tile("Refused", number(refused), `${percent(refused, all)} of requests`, "refused"),
    tile("Would be refused", number(shadow), "by shadow rules", "shadow_refused"),
  );
}

/** @param {Overview} overview */
function rules({ rules, rule_count, rule: chosen, step }) {
  if (rules.length === 0)
    return empty("No rules", "Everything is allowed. ", code("tidegate init"), " writes a starter file.");
  const rows = rules.map(({ name, limit, terms, state, series }) => {
    const refused = sum(series.refused) + sum(series.shadow_refused);
    const requests = sum(series.allowed) + sum(series.refused);
    return [
      [
        html("a", { href: link("traffic", { rule: name, step: String(step) }), "aria-current": name === chosen }, name),
        " ",
        stateBadge(state),
        muted(html("span", { class: "plain" }, limit), html("span", { class: "optional" }, ` · ${terms}`)),
      ],
      sparkline(series),
      number(requests),
      [state === "shadow" && html("span", { class: "muted" }, "would be "), number(refused)],
      percent(refused, requests),
    ];
  });
  return [
    table(
      [
        ["Rule"],
        ["Trend", "optional trend"],
        ["Requests", "number"],
        ["Refused", "number"],
        ["Share", "number optional"],
      ],
      rows,
    ),
    rule_count > rules.length && muted(`The ${rules.length} busiest of ${counted(rule_count, "rule")}.`),
  ];
}

/**
 * @param {string} title @param {import("./types.js").TopClient[]} clients @param {string} series
 * @param {import("./dom.js").Child[]} advice
 */
function ranking(title, clients, series, ...advice) {
  const most = clients[0]?.count ?? 1;
  const items = clients.map(({ id, label, address, rule, count }) =>
    html(
      "li",
      {},
      html("a", { href: link("clients", { client: address ?? id }), title: address ?? id }, label ?? address ?? id),
      html("span", { class: "muted" }, rule),
      html("b", {}, number(count)),
      meter(count / most, series),
    ),
  );
  return card(
    title,
    "This node · 5 min",
    items.length > 0 ? html("ol", { class: "ranking" }, items) : empty("Nobody", advice),
  );
}

/** @param {number | undefined} step */
function moveCursor(step) {
  if (!shown) return;
  const next = step === undefined ? undefined : Math.max(0, Math.min(step, shown.series.allowed.length - 1));
  if (next === cursor) return;
  cursor = next;
  showTraffic(shown);
}

/** @param {Event} event */
const chartOf = ({ target }) => (target instanceof Element ? target.closest(".chart") : null);

view.addEventListener("pointermove", (event) => {
  const box = chartOf(event)?.getBoundingClientRect();
  moveCursor(box && shown && Math.floor(((event.clientX - box.left) / box.width) * shown.series.allowed.length));
});
view.addEventListener("focusout", () => moveCursor(undefined));
view.addEventListener("keydown", (event) => {
  if (!shown || !chartOf(event)) return;
  const from = cursor ?? shown.series.allowed.length - 1;
  const to = { ArrowLeft: from - 1, ArrowRight: from + 1, Home: 0, End: Infinity }[event.key];
  if (to === undefined) return;
  event.preventDefault();
  moveCursor(to);
});
