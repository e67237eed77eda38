// Chooses the view, keeps it up to date, and says when it cannot.

import { ApiError, call, hasToken, messageOf, setToken } from "./api.js";
import { showClient } from "./clients.js";
import { byId, field, formById, render } from "./dom.js";
import { clock } from "./format.js";
import { healthSummary, showHealth } from "./health.js";
import { notice } from "./parts.js";
import { showPlayground } from "./playground.js";
import { showTraffic } from "./traffic.js";

const VIEWS = ["traffic", "clients", "health", "playground"];
const REFRESH_EVERY_MS = 1000;
const THEME = "tidegate-theme";

const signIn = formById("sign-in");
let isPaused = false;
/** Counts refreshes, so that a slow answer cannot overwrite a newer one. */
let refreshes = 0;
/** @type {number | undefined} */
let lastHeard;

function route() {
  const [name = "", query] = location.hash.slice(1).split("?");
  return { view: VIEWS.includes(name) ? name : "traffic", parameters: new URLSearchParams(query) };
}

function showView() {
  const { view, parameters } = route();
  for (const name of VIEWS) byId(`${name}-view`).hidden = name !== view || !signIn.hidden;
  for (const tab of document.querySelectorAll("header nav a")) {
    tab.ariaCurrent = tab.getAttribute("href") === `#${view}` ? "page" : null;
    if (tab.ariaCurrent) document.title = `${tab.textContent} · Tidegate`;
  }
  if (!signIn.hidden) return;
  if (view === "clients") showClient(parameters.get("client"));
  if (view === "playground") showPlayground();
}

async function refresh() {
  const { view, parameters } = route();
  const asked = ++refreshes;
  try {
    /** @type {import("./types.js").Overview} */
    const overview = await call("GET", "v1/dashboard", {
      query: view === "traffic" ? Object.fromEntries(parameters) : {},
    });
    if (asked !== refreshes) return;
    lastHeard = Date.now() / 1000;
    setSignedIn(true);
    render(byId("summary"), healthSummary(overview.health));
    if (view === "traffic") showTraffic(overview);

    if (view === "health") await showHealth(overview.health);
    showTrouble(undefined);
  } catch (error) {
    if (asked !== refreshes) return;
    const needsToken = error instanceof ApiError && error.status === 401;
    if (needsToken) setSignedIn(false);
    showTrouble(needsToken ? undefined : messageOf(error));
  }
}

/** @param {string | undefined} message */
function showTrouble(message) {
  const age = lastHeard ? ` The figures below are from ${clock(lastHeard)}.` : "";
  render(byId("trouble"), message && notice("bad", `${message}. Trying again each second.${age}`));
  document.body.classList.toggle("stale", message !== undefined);
}

/** @param {boolean} isSignedIn */
function setSignedIn(isSignedIn) {
  render(byId("sign-in-result"), !isSignedIn && hasToken() && notice("bad", "That token was not accepted."));
  if (signIn.hidden === isSignedIn) return;
  signIn.hidden = isSignedIn;
  showView();
  if (!isSignedIn) field(signIn, "token").focus();
}

async function keepRefreshing() {
  if (!isPaused && !document.hidden && signIn.hidden) await refresh();
  setTimeout(keepRefreshing, REFRESH_EVERY_MS);
}

signIn.addEventListener("submit", (event) => {
  event.preventDefault();
  setToken(field(signIn, "token").value.trim());
  signIn.reset();
  void refresh();
});

byId("pause").addEventListener("click", () => {
  isPaused = !isPaused;
  render(byId("pause"), isPaused ? "Resume" : "Pause");
});

const { dataset } = document.documentElement;
dataset.theme = localStorage.getItem(THEME) ?? "";
byId("theme").addEventListener("click", () => {
  const isDark = dataset.theme ? dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  localStorage.setItem(THEME, (dataset.theme = isDark ? "light" : "dark"));
});

addEventListener("hashchange", () => {
  showView();
  void refresh();
});
showView();
void keepRefreshing();
