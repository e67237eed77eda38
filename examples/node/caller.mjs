// Asks Tidegate's decision API whether a client may go on. Needs only Node 18 or later.
//
//   node examples/node/caller.mjs api alice

// @ts-check
import { setTimeout as sleep } from "node:timers/promises";

const TIDEGATE = process.env.TIDEGATE_URL ?? "http://127.0.0.1:8081";

/**
 * @typedef {object} Decision
 * @property {boolean} allowed
 * @property {string} [rule]
 * @property {number} [limit]
 * @property {number} [remaining]
 * @property {number} [reset_at]
 * @property {number} [retry_after] Absent when waiting will not help.
 * @property {number} [delay_ms]
 * @property {string} [ticket]
 * @property {string} [error]
 */

/** @typedef {{ status?: number, cost?: number }} Outcome For `charge_when` and `settle`. */

class Refused extends Error {
  /** @param {Decision} decision */
  constructor(decision) {
    super(decision.error);
    this.retryAfter = decision.retry_after;
  }
}

/**
 * @param {string} path
 * @param {object} body
 * @returns {Promise<unknown>}
 */
async function post(path, body) {
  const response = await fetch(TIDEGATE + path, {
    method: "POST",
    headers: { "Content-Type": "application/json" },
    body: JSON.stringify(body),
    signal: AbortSignal.timeout(5000),
  });
  // Refusals have the same body as an admission.
  if ([200, 403, 429, 503].includes(response.status)) return response.json();
  throw new Error(`Tidegate answered ${response.status}: ${await response.text()}`);
}

/**
 * Runs `work` if `rule` admits `client`, and frees any slot afterwards.
 * @param {string} rule
 * @param {string} client
 * @param {(decision: Decision) => Promise<Outcome>} work
 */
async function limited(rule, client, work) {
  const decision = /** @type {Decision} */ (await post("/v1/check", { rule, client }));
  if (!decision.allowed) throw new Refused(decision);
  /** @type {Outcome} */
  let outcome = {};
  try {
    if (decision.delay_ms) await sleep(decision.delay_ms);
    outcome = await work(decision);
  } finally {
    if (decision.ticket) await post("/v1/finish", { ticket: decision.ticket, ...outcome });
  }
}

const [rule = "", client = ""] = process.argv.slice(2);
try {
  await limited(rule, client, async ({ remaining }) => {
    console.log(`allowed, ${remaining} remaining`);
    return { status: 200 };
  });
} catch (error) {
  if (!(error instanceof Refused)) throw error;
  console.error(`refused, retry after ${error.retryAfter} s`);
  process.exitCode = 1;
}
