// The pieces that the views are made of.

import { html } from "./dom.js";

/** @typedef {import("./dom.js").Child} Child */
/** @typedef {"good" | "warn" | "bad" | "shadow" | "off"} Tone */

/** Says whose figures these are. @param {string} text */
export const scope = (text) => html("span", { class: "scope" }, text);

/** @param {string} title @param {string} whose @param {(Child | Child[])[]} content */
export const card = (title, whose, ...content) =>
  html("section", { class: "card", "aria-label": title }, html("h2", {}, title, " ", scope(whose)), ...content);

/** @param {Tone} tone @param {string} text */
export const badge = (tone, text) => html("span", { class: `badge ${tone}` }, text);

/** What stands in backticks is set as code. @param {Tone} tone @param {string} text */
export const notice = (tone, text) =>
  html(
    "p",
    { class: `notice ${tone}` },
    text.split(/`([^`]+)`/).map((part, index) => (index % 2 ? code(part) : part)),
  );

/** @param {(Child | Child[])[]} content */
export const muted = (...content) => html("p", { class: "muted" }, ...content);

/** @param {string} title @param {(Child | Child[])[]} advice */
export const empty = (title, ...advice) => html("div", { class: "empty" }, html("b", {}, title), muted(...advice));

/** @param {string} text */
export const code = (text) => html("code", {}, text);

/** @param {string} label @param {string} figure @param {string} detail @param {string} [series] */
export const tile = (label, figure, detail, series) =>
  html(
    "div",
    { class: "card tile" },
    html("dt", {}, series && html("i", { class: `key ${series}` }), label),
    html("dd", { class: "figure" }, figure),
    html("dd", { class: "muted" }, detail),
  );

/**
 * @param {[heading: string, classes?: string][]} columns
 * @param {(Child | Child[])[][]} rows
 */
export function table(columns, rows) {
  const headings = columns.map(([heading, classes]) => html("th", { class: classes, scope: "col" }, heading));
  const body = rows.map((cells) =>
    html(
      "tr",
      {},
      cells.map((cell, at) => html("td", { class: columns[at]?.[1] }, cell)),
    ),
  );
  return html("table", {}, html("thead", {}, html("tr", {}, headings)), html("tbody", {}, body));
}

/** The address of a view. @param {string} view @param {Record<string, string>} parameters */
export function link(view, parameters) {
  const query = new URLSearchParams(Object.entries(parameters).filter(([, value]) => value)).toString();
  return `#${view}${query && `?${query}`}`;
}

/** Marks a rule that does not refuse. @param {import("./types.js").RuleState} state */
export const stateBadge = (state) => state !== "enabled" && badge(state === "shadow" ? "shadow" : "off", state);
