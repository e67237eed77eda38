// Why is this client blocked? Its usage, bans and records, with reset and override.

import { ApiError, call, messageOf } from "./api.js";
import { meter } from "./charts.js";
import { byId, field, formById, html, render } from "./dom.js";
import { counted, number, relative } from "./format.js";
import { offerOverride, recordPath } from "./override.js";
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
  render(byId("client-notice"));
  render(
    result,
    client
      ? muted("Looking…")
      : empty(
          "Why is a client blocked?",
          "Find its usage under every rule, its bans and its records. Keys are shown only as digests.",
        ),
  );
  await offerOverride(undefined);
  await refreshClient().catch((error) => render(result, notice("bad", messageOf(error))));
}

export async function refreshClient() {
  const asked = client;
  if (!asked) return;
  try {
    /** @type {Usage} */
    const usage = await call("GET", "v1/usage", { query: { client: asked } });
    if (asked !== client) return;
    render(result, usageCard(usage), html("div", { class: "columns" }, denialsCard(usage), recordsCard(usage)));
    await offerOverride(usage);
  } catch (error) {
    const isAboutClient = error instanceof ApiError && error.status !== 0 && error.status !== 401;
    if (!isAboutClient) throw error;
    render(result, notice("bad", error.message));
  }
}

/** @param {string} label @param {import("./dom.js").Attributes} attributes */
const button = (label, attributes) => html("button", { type: "button", ...attributes }, label);

/** @param {Usage} usage */
function usageCard({ blocked, rules, bans }) {
  const [who] = rules;
  const name =
    rules.find(({ label }) => label)?.label ?? rules.find(({ address }) => address)?.address ?? "This client";
  const rows = rules.map(({ rule, kind, state, limit, remaining, reset_at, blocked }) => {
    const isKnown = limit !== null && remaining !== null;
    return [
      [html("b", {}, rule), " ", stateBadge(state), blocked && badge("bad", "refusing")],
      isKnown && meter(remaining / Math.max(limit, remaining, 1), "allowed"),
      isKnown ? `${number(remaining)} of ${number(limit)}` : "unlimited or unknown",
      isKnown && reset_at && remaining < limit && kind !== "concurrent" ? relative(reset_at) : "–",
      button("Reset", { "data-reset": rule, "aria-label": `Reset ${rule}` }),
    ];
  });
  const title = html("span", {}, `${name} `, blocked ? badge("bad", "blocked") : badge("good", "not blocked"));
  return html(
    "section",
    { class: "card", "aria-label": "Usage" },
    html("h2", {}, title, scope("Fleet")),
    bans.map(({ until, rule, reason }) =>
      notice("bad", `Banned${rule ? ` by ${rule}` : ""}; the ban ends ${relative(until)}. ${reason ?? ""}`),
    ),
    who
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
    html(
      "p",
      { class: "fields" },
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

result.addEventListener("click", async ({ target }) => {
  if (!(target instanceof HTMLButtonElement)) return;
  try {
    const outcome = await perform(target.dataset);
    await refreshClient();
    render(byId("client-notice"), outcome && notice("good", outcome));
  } catch (error) {
    render(byId("client-notice"), notice("bad", messageOf(error)));
  }
});

search.addEventListener("submit", (event) => {
  event.preventDefault();
  history.replaceState(null, "", "#clients");
  void lookUp(field(search, "client").value.trim());
});
