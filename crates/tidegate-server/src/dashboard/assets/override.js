// The form that writes a client's record.

import { call, messageOf } from "./api.js";
import { byId, field, formById, html, render } from "./dom.js";
import { notice } from "./parts.js";

/** @typedef {import("./types.js").Usage} Usage */

const form = formById("override");
/** @type {Usage | undefined} */
let usage;
/** By rule, the attribute that is its whole key: a record names its client by one. @type {Map<string, string>} */
let attributes = new Map();

/** @param {string} attribute @param {string} id */
export const recordPath = (attribute, id) => `v1/clients/${encodeURIComponent(attribute)}/${id}`;

/** Offers the form for this client, or clears it. @param {Usage | undefined} found */
export async function offerOverride(found) {
  if (found && !usage) {
    /** @type {import("./types.js").Rules} */
    const { rules } = await call("GET", "v1/rules");
    attributes = new Map(
      rules.filter(({ key }) => key !== "everybody" && !key.includes("[")).map(({ name, key }) => [name, key]),
    );
  }
  usage = found;
  const rules = found?.rules.filter(({ rule }) => attributes.has(rule)) ?? [];
  const likeliest = rules.find(({ blocked }) => blocked) ?? rules.find(({ limit, remaining }) => limit !== remaining);
  render(
    field(form, "rule"),
    rules.map(({ rule }) => html("option", { value: rule }, rule)),
  );
  if (form.hidden) {
    form.reset();
    render(byId("override-notice"));
    if (likeliest) field(form, "rule").value = likeliest.rule;
  }
  form.hidden = rules.length === 0;
}

async function save() {
  const [rule = "", limit, tier, label, expires_in] = ["rule", "limit", "tier", "label", "expires_in"].map((name) =>
    field(form, name).value.trim(),
  );
  const who = usage?.rules.find((row) => row.rule === rule);
  const attribute = who?.address ? "ip" : attributes.get(rule);
  if (!who || !attribute) throw new Error("Choose a rule.");
  if (!limit && !tier && !label) throw new Error("Give a limit, a tier or a label.");
  // A record is replaced whole, so what it holds already is sent again.
  const held = usage?.records.find(
    (record) => record.id === who.id && Boolean(record.expires_at) === Boolean(expires_in),
  );
  const body = {
    limits: { ...held?.limits, ...(limit && { [rule]: limit }) },
    tier: tier || held?.tier,
    label: label || held?.label,
    account: held?.account,
    anchor_day: held?.anchor_day,
    home: held?.home,
    expires_in: expires_in || undefined,
  };
  await call("PUT", recordPath(attribute, who.id), { query: { by: "id" }, body });
}

form.addEventListener("submit", async (event) => {
  event.preventDefault();
  const saved = () => notice("good", "Saved. Every node has it within a second.");
  render(byId("override-notice"), await save().then(saved, (error) => notice("bad", messageOf(error))));
});
