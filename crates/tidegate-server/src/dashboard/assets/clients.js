// Why is this client blocked? Its usage, bans and records, with reset and override.

import { call, messageOf } from "./api.js";
import { meter } from "./charts.js";
import { byId, field, formById, html, render } from "./dom.js";
import { clock, counted, number, relative } from "./format.js";
import { offerOverride, overrideForm, recordPath, saveOverride } from "./override.js";
import { badge, card, code, empty, muted, notice, scope, stateBadge, table } from "./parts.js";

/** @typedef {import("./types.js").Usage} Usage */

const search = formById("search");
const result = byId("client");
/** What was typed may be a secret, so it stays out of the address bar and the history. */
let client = "";

/** @param {string | null} linked An address or a digest from a link. */
export function showClient(linked) {
  if (linked) field(search, "client").value = linked;
  void lookUp(linked ?? client);
}

/** @param {string} wanted */
async function lookUp(wanted) {
  client = wanted;
  overrideForm.hidden = true;
  for (const id of ["client-notice", "override-notice"]) render(byId(id));
  const advice = "Find its usage under every rule, its bans and its records. Keys are shown only as digests.";
  render(result, client ? muted("Looking…") : empty("Why is a client blocked?", advice));
  if (client) await refresh();
}

/** @returns {Promise<Usage>} */
const fetchUsage = () => call("GET", "v1/usage", { query: { client } });

/** Only on request, since a look-up reads every label and asks the store about every rule. */
async function refresh() {
  const asked = client;
  try {
    const usage = await fetchUsage();
    if (asked !== client) return;
    render(result, usageCard(usage), html("div", { class: "columns" }, denialsCard(usage), recordsCard(usage)));
    offerOverride(usage);
  } catch (error) {
    if (asked === client) render(result, notice("bad", messageOf(error)));
  }
}

/** @param {string} label @param {import("./dom.js").Attributes} attributes */
const button = (label, attributes) => html("button", { type: "button", ...attributes }, label);

/** @param {Usage} usage */
function usageCard({ blocked, on_block_list, rules, bans, unchecked = [] }) {
  const name =
    rules.find(({ label }) => label)?.label ?? rules.find(({ address }) => address)?.address ?? "This client";
  const rows = rules.map(({ rule, kind, key, state, limit, remaining, reset_at, blocked, store_down }) => {
    const isKnown = limit !== null && remaining !== null;
    return [
      [
        html("b", {}, rule),
        " ",
        stateBadge(state),
        key.length === 0 && badge("off", "shared by everybody"),
        blocked && badge("bad", "refusing"),
      ],
      isKnown && meter(remaining / Math.max(limit, remaining, 1), "allowed"),
      isKnown ? `${number(remaining)} of ${number(limit)}` : store_down ? badge("bad", "store down") : "unlimited",
      isKnown && reset_at && remaining < limit && kind !== "concurrent" ? relative(reset_at) : "–",
      key.length > 0 && button("Reset", { "data-reset": rule, "aria-label": `Reset ${rule}` }),
    ];
  });
  const title = html("span", {}, `${name} `, blocked ? badge("bad", "blocked") : badge("good", "not blocked"));
  return html(
    "section",
    { class: "card", "aria-label": "Usage" },
    html("h2", {}, title, scope(`Fleet · at ${clock(Date.now() / 1000)}`)),
    on_block_list && notice("bad", "Its address is on the file's block list."),
    bans.map(({ until, rule, reason }) =>
      notice("bad", `Banned${rule ? ` by ${rule}` : ""}; the ban ends ${relative(until)}. ${reason ?? ""}`),
    ),
    rules.length > 0
      ? table(
          [
            ["Rule"],
            ["", "optional trend"],
            ["Remaining", "number"],
            ["Whole again", "number optional"],
            ["", "number"],
          ],
          rows,
        )
      : empty("No rule counts such a client", "Check the spelling, or look it up by its address."),
    unchecked.map(({ rule, key }) =>
      html("p", { class: "muted" }, `Not checked: ${rule}, which counts by ${key.join(" and ")} together.`),
    ),
    html(
      "p",
      { class: "actions" },
      button("Unblock", { class: "primary", "data-reset": "" }),
      html("span", { class: "muted" }, "Lifts its bans and resets its rate limits. Quotas are reset one by one."),
    ),
  );
}

/** @param {Usage} usage */
function denialsCard({ denials }) {
  const rows = denials.map(({ rule, count, last_at }) => [rule, number(count), relative(last_at)]);
  const content =
    rows.length > 0
      ? table([["Rule"], ["Refused", "number"], ["Last", "number"]], rows)
      : empty("None", "This node has not refused it lately.");
  return card("Recent refusals", "This node · 15 min", content);
}

/** @param {Usage} usage */
function recordsCard({ records }) {
  const rows = records.map((record) => {
    const { attribute, id, expires_at, limits = {}, ...fields } = record;
    const settings = [...Object.entries(limits), ...Object.entries(fields)].map(([name, value]) => `${name}: ${value}`);
    const remove = { "data-remove": recordPath(attribute, id), "data-temporary": Boolean(expires_at) };
    return [
      [settings.join(", "), muted(code(attribute), expires_at ? ` · expires ${relative(expires_at)}` : " · lasting")],
      button("Remove", remove),
    ];
  });
  return card(
    "Records",
    "Fleet",
    rows.length > 0
      ? table([["Settings"], ["", "number"]], rows)
      : empty("None", "It has the limits of its tier, or the rules' own."),
  );
}

/** Does what a button says, and tells what came of it. @param {DOMStringMap} action */
async function perform({ reset: rule, remove, temporary }) {
  if (remove) {
    if (!temporary && !confirm("Remove this client's lasting record, and any temporary one, from every node?"))
      return undefined;
    await call("DELETE", remove, { query: { by: "id", ...(temporary && { temporary }) } });
    return "The record is removed.";
  }
  /** @type {{ reset: string[], bans_lifted: number }} */
  const { reset, bans_lifted } = await call("DELETE", "v1/usage", { query: { client, ...(rule && { rule }) } });
  return `Reset ${reset.join(", ") || "no rule"}${bans_lifted ? ` and lifted ${counted(bans_lifted, "ban")}` : ""}.`;
}

/** Shows the client as `change` leaves it, and what came of that. @param {string} id @param {Promise<string | undefined>} change */
async function report(id, change) {
  const outcome = await change.then(
    (text) => text && notice("good", text),
    (error) => notice("bad", messageOf(error)),
  );
  await refresh();
  render(byId(id), outcome);
}

result.addEventListener("click", ({ target }) => {
  if (target instanceof HTMLButtonElement) void report("client-notice", perform(target.dataset));
});

overrideForm.addEventListener("submit", (event) => {
  event.preventDefault();
  void report("override-notice", fetchUsage().then(saveOverride));
});

search.addEventListener("submit", (event) => {
  event.preventDefault();
  history.replaceState(null, "", "#clients");
  void lookUp(field(search, "client").value.trim());
});
