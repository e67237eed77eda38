// The form that writes a client's record.

import { call } from "./api.js";
import { field, formById, html, render } from "./dom.js";

/** @typedef {import("./types.js").Usage} Usage */

export const overrideForm = formById("override");

/** @param {string} attribute @param {string} id */
export const recordPath = (attribute, id) => `v1/clients/${encodeURIComponent(attribute)}/${id}`;

/** A record names its client by one attribute, so only rules with such a key are offered. @param {Usage} usage */
export function offerOverride({ rules }) {
  const offered = rules.filter(({ key }) => key.length === 1);
  const isOneClient = offered.every(({ id }) => id === offered[0]?.id);
  const option = (/** @type {import("./types.js").RuleUsage} */ { rule, id, label, address }) =>
    html("option", { value: `${id} ${rule}` }, isOneClient ? rule : `${rule}, for ${label ?? address ?? id}`);
  render(field(overrideForm, "rule"), offered.map(option));
  if (overrideForm.hidden) {
    overrideForm.reset();
    const likeliest =
      offered.find(({ blocked }) => blocked) ?? offered.find(({ limit, remaining }) => limit !== remaining);
    if (likeliest) field(overrideForm, "rule").value = `${likeliest.id} ${likeliest.rule}`;
  }
  overrideForm.hidden = offered.length === 0;
}

/** @param {Usage} usage What is known of the client just now. */
export async function saveOverride({ rules, records }) {
  const [chosen, limit, tier, label, expires_in] = ["rule", "limit", "tier", "label", "expires_in"].map((name) =>
    field(overrideForm, name).value.trim(),
  );
  const row = rules.find(({ id, rule }) => `${id} ${rule}` === chosen);
  const attribute = row?.address ? "ip" : row?.key[0];
  if (!row || !attribute) throw new Error("That rule no longer counts this client. Look it up again.");
  if (!limit && !tier && !label) throw new Error("Give a limit, a tier or a label.");
  // A record is replaced whole, so what it holds already is sent again.
  const held = records.find(({ id, expires_at }) => id === row.id && Boolean(expires_at) === Boolean(expires_in));
  const body = {
    limits: { ...held?.limits, ...(limit && { [row.rule]: limit }) },
    tier: tier || held?.tier,
    label: label || held?.label,
    account: held?.account,
    anchor_day: held?.anchor_day,
    home: held?.home,
    expires_in: expires_in || undefined,
  };
  await call("PUT", recordPath(attribute, row.id), { query: { by: "id" }, body });
  return "Saved. Every node has it within a second.";
}
