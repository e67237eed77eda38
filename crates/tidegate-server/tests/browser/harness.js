// Starts the binary in TIDEGATE_BIN and a headless Chromium, and stops both when the tests end.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { createServer } from "node:net";
import { tmpdir } from "node:os";
import { delimiter, join } from "node:path";
import { after } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { chromium } from "playwright-core";

const PATIENCE_MS = 30_000;

function program(name) {
  const path = process.env.PATH.split(delimiter)
    .map((folder) => join(folder, name))
    .find(existsSync);
  return path ?? assert.fail(`${name} is not installed: run scripts/install-tools`);
}

const binary = process.env.TIDEGATE_BIN ?? assert.fail("set TIDEGATE_BIN to the tidegate binary");
const browser = await chromium.launch({ executablePath: process.env.CHROMIUM ?? program("chromium") });
after(() => browser.close());

async function freePorts(count) {
  const servers = Array.from({ length: count }, () => createServer().listen(0, "127.0.0.1"));
  await Promise.all(servers.map((server) => once(server, "listening")));
  const ports = servers.map((server) => server.address().port);
  await Promise.all(servers.map((server) => once(server.close(), "close")));
  return ports;
}

export async function eventually(what, condition) {
  for (const deadline = Date.now() + PATIENCE_MS; !(await condition()); await sleep(50)) {
    assert.ok(Date.now() < deadline, `gave up waiting for ${what}`);
  }
}

export function scratch(t) {
  const folder = mkdtempSync(join(tmpdir(), "tidegate-"));
  t.after(() => rmSync(folder, { recursive: true, force: true, maxRetries: 5 }));
  return folder;
}

/** Runs a program until the test ends or `stop` is called. */
function run(t, command, args, cwd) {
  const child = spawn(command, args, { cwd, stdio: ["ignore", "pipe", "pipe"] });
  const exited = once(child, "exit");
  let output = "";
  for (const stream of [child.stdout, child.stderr]) stream.on("data", (chunk) => (output += chunk));
  const stop = () => (child.kill("SIGKILL"), exited);
  t.after(stop);
  const until = (what, condition) =>
    eventually(what, () =>
      child.exitCode === null ? condition(output) : assert.fail(`${command} exited:\n${output}`),
    );
  return { stop, until, exited };
}

export const tidegate = (t, args, cwd) => run(t, binary, args, cwd);

export async function startRedis(t) {
  const [port] = await freePorts(1);
  const redis = run(t, program("redis-server"), ["--bind", "127.0.0.1", "--port", port, "--save", ""], scratch(t));
  await redis.until("Redis", (output) => output.includes("Ready to accept"));
  return { url: `redis://127.0.0.1:${port}`, stop: redis.stop };
}

/** Starts a node with `config`, which is written as JSON. */
export async function startNode(t, config, { token } = {}) {
  const folder = scratch(t);
  const [check, admin] = (await freePorts(2)).map((port) => `127.0.0.1:${port}`);
  writeFileSync(
    join(folder, "tidegate.yaml"),
    JSON.stringify({ listen: { check, admin: { address: admin, token } }, ...config }),
  );
  const node = {
    url: `http://${admin}/`,
    async start() {
      const { stop, until } = tidegate(t, ["serve", "--config", "tidegate.yaml"], folder);
      node.stop = stop;
      await until("the node", () =>
        fetch(`${node.url}readyz`).then(
          ({ ok }) => ok,
          () => false,
        ),
      );
    },
    /** Asks `count` times about a request with these attributes, and returns how many were allowed. */
    async send(attributes, count = 1) {
      const body = JSON.stringify({ checks: Array(count).fill({ attributes }) });
      const answer = await fetch(`http://${check}/v1/check/batch`, {
        method: "POST",
        headers: { "content-type": "application/json" },
        body,
      });
      return (await answer.json()).results.filter(({ allowed }) => allowed).length;
    },
    async admin(method, path, body) {
      const answer = await fetch(node.url + path, { method, body: body && JSON.stringify(body) });
      assert.ok(answer.ok, `${method} ${path}: ${answer.status}`);
      return answer.json().catch(() => null);
    },
  };
  await node.start();
  return node;
}

/** Opens a page. The test fails if it throws, breaks its security policy or asks another origin for anything. */
export async function open(t, url, options = {}) {
  const page = await browser.newPage(options);
  page.setDefaultTimeout(PATIENCE_MS);
  const faults = [];
  page.on("pageerror", (error) => faults.push(error.message));
  page.on("console", (message) => message.text().includes("Content Security Policy") && faults.push(message.text()));
  page.on("request", (request) => new URL(request.url()).origin !== new URL(url).origin && faults.push(request.url()));
  t.after(() => page.close().then(() => assert.deepEqual(faults, [])));
  await page.goto(url);
  return page;
}

/** The card with this title. */
export const card = (page, name) => page.getByRole("region", { name, exact: true });

/** Waits until what `locator` finds has this text. */
export const shows = (locator, text) => locator.filter({ hasText: text }).first().waitFor();
