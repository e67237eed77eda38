// The state of this node, of its stores and links, and of the other nodes.

import { call } from "./api.js";
import { byId, html, render } from "./dom.js";
import { counted, number, span } from "./format.js";
import { badge, card, code, empty, muted, notice, table, tile } from "./parts.js";

/** @typedef {import("./types.js").Health} Health */

/** @param {Health} health */
export const healthSummary = ({ problems }) =>
  html(
    "a",
    { href: "#health" },
    problems.length > 0 ? badge("bad", counted(problems.length, "problem")) : badge("good", "Healthy"),
  );

/** @param {Health} health */
export async function showHealth(health) {
  /** @type {import("./types.js").Rules} */
  const rules = await call("GET", "v1/rules");
  const { node, version, region, stores, region_links, upstreams, problems } = health;
  const embedded = empty(
    "The embedded store",
    "This node counts alone, in its own memory. Set ",
    code("store"),
    " to share counts with a fleet.",
  );
  render(
    byId("health-view"),
    html(
      "div",
      { class: "heading" },
      html("h1", {}, "Health"),
      muted(`Node ${node}${region ? ` in ${region}` : ""} · Tidegate ${version}`),
    ),
    problems.map((problem) => notice("bad", problem)),
    html(
      "dl",
      { class: "tiles" },
      tile("Counters in memory", number(health.keys), "on this node"),
      tile("Decided without the store", number(health.degraded), "on this node, since it started"),
      tile("Client records", number(health.records), "in the fleet"),
      tile("Bans", number(health.bans), "in the fleet"),
    ),
    card("Stores", "As this node sees them", stores.length > 0 ? storeTable("Store", stores) : embedded),
    region_links.length > 0 && card("Region links", "As this node sees them", storeTable("Region", region_links)),
    card("Nodes", "Fleet", nodeTable(rules, node)),
    upstreams.length > 0 &&
      card(
        "Upstreams",
        "As this node sees them",
        table(
          [["Upstream"], ["State", "number"]],
          upstreams.map(({ address, is_up }) => [code(address), state(is_up)]),
        ),
      ),
  );
}

/** @param {boolean} isUp */
const state = (isUp) => (isUp ? badge("good", "up") : badge("bad", "down"));

/** @param {string} noun @param {import("./types.js").Store[]} stores */
function storeTable(noun, stores) {
  const time = (/** @type {number | null} */ ms) => (ms === null ? "–" : span(ms / 1000));
  const rows = stores.map(({ name, is_up, shards, round_trip_ms, failures, backlog, lag_ms }) => [
    [html("b", {}, name), ...shards.map(({ address, error }) => muted(code(address), error && ` ${error}`))],
    time(round_trip_ms),
    number(failures),
    number(backlog),
    time(lag_ms),
    state(is_up),
  ]);
  return table(
    [
      [noun],
      ["Mean round trip", "number optional"],
      ["Failed calls", "number optional"],
      ["Waiting to sync", "number optional"],
      ["Lag", "number"],
      ["State", "number"],
    ],
    rows,
  );
}

/** @param {import("./types.js").Rules} rules @param {string} self */
function nodeTable({ nodes, digest: ours }, self) {
  const regionsOf = (/** @type {typeof nodes[number] | undefined} */ node) => String(node?.regions ?? "");
  const ourRegions = regionsOf(nodes.find(({ node }) => node === self));
  const rows = nodes.map((status) => {
    const { node, region, version, digest, error } = status;
    const difference = digest !== ours ? "other rules" : regionsOf(status) !== ourRegions ? "other regions" : undefined;
    return [
      [code(node), " ", node === self && badge("off", "this node"), error && muted(error)],
      region ?? "–",
      [code(digest), version ? ` version ${version}` : ""],
      error ? badge("bad", "rules refused") : difference ? badge("warn", difference) : badge("good", "in step"),
    ];
  });
  return table([["Node"], ["Region", "optional"], ["Rules", "optional"], ["State", "number"]], rows);
}
