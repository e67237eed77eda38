import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { pathToFileURL } from "node:url";
import { card, eventually, open, scratch, shows, startNode, startRedis, tidegate } from "./harness.js";

const rules = [
  { name: "api", key: "header.x-api-key", limit: "5/day" },
  { name: "trial", key: "ip", limit: "2/day", shadow: true },
];
const KEY = "secret-key-123";
const alice = { ip: "192.0.2.1", "header.x-api-key": KEY };
const MARKUP = `<img src=x onerror="document.title='run'">`;

const tile = (page, name) => page.locator(".tile:visible", { has: page.getByText(name, { exact: true }) });

async function lookUp(page, client) {
  await page.getByLabel("Address, key, label or digest").fill(client);
  await page.keyboard.press("Enter");
}

test("traffic goes from an empty state to live figures by rule and by client", async (t) => {
  const node = await startNode(t, { rules });
  const page = await open(t, `${node.url}#traffic?step=5`);
  await shows(card(page, "Requests a second"), "No requests in this time");

  assert.equal(await node.send(alice, 8), 5);
  await shows(tile(page, "Requests"), /^Requests8/);
  await shows(tile(page, "Refused"), /^Refused337.5%/);
  await shows(card(page, "Rules").getByRole("row"), /^api.*5\/day.*8337.5%$/);
  await shows(card(page, "Most refused").getByRole("listitem"), /api3$/);
  await shows(card(page, "Shadow rules would refuse"), /This node.*192\.0\.2\.1trial/);
  assert.ok(await page.locator(".chart rect.refused").count());
  assert.ok(!(await page.content()).includes(KEY), "a key is shown only as its digest");

  await page.getByRole("link", { name: "trial", exact: true }).click();
  await shows(page.getByRole("heading"), "Rule trial");
  await shows(card(page, "Most refused"), "Nobody has been refused");
});

test("support finds a blocked client, unblocks it and raises its limit", async (t) => {
  const node = await startNode(t, { rules });
  await node.admin("PUT", `v1/clients/header.x-api-key/${KEY}`, { label: "Alice", account: "acme" });
  await node.send(alice, 7);
  const page = await open(t, node.url);
  await card(page, "Most refused").getByRole("link", { name: "Alice" }).click();
  await shows(card(page, "Usage"), /Alice blocked.*0 of 5/);
  await shows(card(page, "Recent refusals"), "api2");

  await page.getByRole("button", { name: "Unblock" }).click();
  await shows(card(page, "Usage"), /not blocked.*5 of 5/);

  await page.getByLabel("Limit", { exact: true }).fill("lots");
  await page.getByRole("button", { name: "Save override" }).click();
  await shows(page.locator("#override .notice.bad"), "lots");
  await page.getByLabel("Limit", { exact: true }).fill("20/day");
  await page.getByRole("button", { name: "Save override" }).click();
  await shows(card(page, "Records"), /api: 20\/day.*expires in/);
  assert.equal(await node.send(alice, 25), 20);

  await card(page, "Records").getByRole("row", { name: "expires" }).getByRole("button").click();
  await shows(card(page, "Usage"), "0 of 5");
  await page.getByLabel("Tier").fill("pro");
  await page.getByLabel("Limit", { exact: true }).fill("");
  await page.getByLabel("Expires").selectOption("never");
  await page.getByRole("button", { name: "Save override" }).click();
  await shows(card(page, "Records"), "tier: pro, label: Alice, account: acme");
});

test("a typed key stays out of the address bar, and a ban is shown and lifted", async (t) => {
  const node = await startNode(t, { rules });
  await node.admin("POST", "v1/bans", { attribute: "header.x-api-key", value: KEY, for: "10m", reason: "scraping" });
  const page = await open(t, `${node.url}#clients`);
  await lookUp(page, KEY);
  await shows(card(page, "Usage"), /Banned.*scraping/);
  assert.ok(!page.url().includes(KEY));
  await page.getByRole("button", { name: "Unblock" }).click();
  await shows(page.getByRole("status"), "lifted 1 ban");
  assert.equal(await node.send(alice), 1);
});

test("markup in a label stays text", async (t) => {
  const node = await startNode(t, { rules });
  await node.admin("PUT", `v1/clients/header.x-api-key/${KEY}`, { label: MARKUP });
  await node.send(alice, 6);
  const page = await open(t, node.url);
  await card(page, "Most refused").getByRole("link", { name: MARKUP }).click();
  await shows(card(page, "Usage"), MARKUP);
  await shows(card(page, "Records"), MARKUP);
  assert.equal(await page.locator("main img").count(), 0);
});

test("markup in a log stays text in replay's report", async (t) => {
  const folder = scratch(t);
  writeFileSync(join(folder, "tidegate.yaml"), "rules: [{ name: pages, key: path, limit: 1/minute }]");
  writeFileSync(join(folder, "log"), `${JSON.stringify({ time: 1715508000, path: `/${MARKUP}` })}\n`.repeat(3));
  assert.deepEqual(await tidegate(t, ["replay", "--html", "report.html", "log"], folder).exited, [0, null]);
  const page = await open(t, pathToFileURL(join(folder, "report.html")).href);
  await shows(page.getByRole("cell"), MARKUP);
  assert.equal(await page.locator("img").count(), 0);
  assert.ok((await page.locator("rect.denied").boundingBox()).height > 0);
});

test("the playground drains and refills a real bucket, and compares the algorithms", async (t) => {
  const node = await startNode(t, { rules });
  const page = await open(t, `${node.url}#playground`);
  await shows(page.locator("#bucket"), "10 of 10");
  await eventually("a refusal", async () => {
    await page.getByRole("button", { name: "Send five" }).click();
    return page.locator("#answers").getByText("429").count();
  });
  await shows(page.locator("#bucket"), /^([3-9]|10) of 10/);

  await shows(card(page, "fixed_window"), "20 passat most 20 in 10 s");
  await shows(card(page, "sliding_log"), "10 passat most 10 in 10 s");
  await page.getByLabel("Limit:").fill("4");
  await shows(card(page, "fixed_window"), "8 pass");
  assert.equal(await page.locator("section.lane").count(), 5);
  assert.deepEqual(new Set((await node.admin("GET", "v1/dashboard")).series.allowed), new Set([0]));
});

test("health shows the fleet, and a store and a region link that fail", async (t) => {
  const [eu, us] = [await startRedis(t), await startRedis(t)];
  const config = {
    store: eu.url,
    region: "eu",
    regions: { eu: eu.url, us: us.url },
    rules: [{ ...rules[0], scope: "global" }],
  };
  const node = await startNode(t, config);
  await startNode(t, { ...config, rules });
  const page = await open(t, `${node.url}#health`);
  await shows(card(page, "Nodes").getByRole("row"), /this node.*in step/);
  await shows(card(page, "Nodes").getByRole("row"), "other rules");
  await shows(card(page, "Stores"), /eu.*up$/);
  await shows(card(page, "Region links"), /us.*up$/);

  await Promise.all([eu.stop(), us.stop()]);
  await shows(card(page, "Stores"), /down$/);
  await shows(card(page, "Region links"), /down$/);
  await shows(page.locator("#summary"), "problems");
});

test("a node that stops answering is reported until it is back", async (t) => {
  const node = await startNode(t, { rules: [] });
  const page = await open(t, node.url);
  await shows(card(page, "Rules"), "No rules");
  await node.stop();
  await shows(page.getByRole("alert"), /does not answer.*figures below are from/);
  await node.start();
  await page.locator("#trouble").waitFor({ state: "hidden" });
});

test("a listener's token is asked for", async (t) => {
  const token = "a-token-for-this-test-only";
  const node = await startNode(t, { rules }, { token });
  assert.equal((await fetch(`${node.url}v1/dashboard`)).status, 401);
  const page = await open(t, node.url);
  await page.getByLabel("Admin token").fill("wrong");
  await page.keyboard.press("Enter");
  await shows(page.getByRole("alert"), "not accepted");
  await page.getByLabel("Admin token").fill(token);
  await page.keyboard.press("Enter");
  await shows(card(page, "Rules"), "api");
});

test("the keyboard reaches the views and the chart, and focus survives updates", async (t) => {
  const node = await startNode(t, { rules });
  await node.send(alice, 3);
  const page = await open(t, `${node.url}#playground`);
  await page.keyboard.press("Tab");
  await page.keyboard.press("Enter");
  const chart = page.getByRole("slider", { name: "Requests a second" });
  await chart.waitFor();
  await eventually("the chart to have focus", () =>
    page.keyboard.press("Tab").then(() => page.locator(".chart:focus").count()),
  );
  await page.keyboard.press("ArrowLeft");
  await node.send(alice, 4);
  await shows(tile(page, "Requests"), /^Requests7/);
  await page.keyboard.press("ArrowLeft");
  assert.equal(await chart.getAttribute("aria-valuenow"), "57");
});

test("every view fits a phone, and the theme follows the system until it is switched", async (t) => {
  const node = await startNode(t, { rules });
  await node.send(alice, 8);
  const page = await open(t, node.url, { viewport: { width: 360, height: 740 }, colorScheme: "dark" });
  for (const [view, title] of [
    ["traffic", "Rules"],
    ["clients?client=192.0.2.1", "Usage"],
    ["health", "Nodes"],
    ["playground", "sliding_log"],
  ]) {
    await page.goto(`${node.url}#${view}`);
    await card(page, title).waitFor();
    assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), 360, view);
  }
  const isDark = () => page.evaluate(() => Number(getComputedStyle(document.body).backgroundColor.match(/\d+/)) < 128);
  assert.ok(await isDark());
  await page.getByRole("button", { name: "light and dark" }).click();
  await page.reload();
  assert.ok(!(await isDark()));
});
