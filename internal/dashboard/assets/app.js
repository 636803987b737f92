// Polls the relay, and draws the page that the address names.
import { showDisconnected, showSignedOut, showStats, showTabs } from "./frame/header.js";
import { currentRoute } from "./frame/routes.js";
import { askForToken, hideSignIn } from "./frame/signin.js";
import "./frame/theme.js";
import { json, messageOf, needsToken } from "./lib/api.js";
import { byId, render } from "./lib/dom.js";
import { keepingFocus } from "./lib/focus.js";
import { card, empty } from "./lib/parts.js";
import { setUpdater } from "./lib/updates.js";

const pollInterval = 2000;

let timer = 0;
let latestPoll = 0;
let polling = Promise.resolve();
let routeKey = "";
/** @type {View | undefined} */
let view;

function redraw() {
  keepingFocus(() => render(byId("page"), view?.() ?? []));
}

/** Resolves once the page shows what the relay has said since this call. */
async function reload() {
  polling = poll();
  let awaited;
  while (awaited !== polling) {
    awaited = polling;
    await awaited;
  }
}

async function poll() {
  latestPoll++;
  const mine = latestPoll;
  clearTimeout(timer);
  try {
    /** @type {Stats} */
    const stats = await json("api/stats");
    const loaded = await load(stats);
    if (mine !== latestPoll) return;
    view = loaded;
    hideSignIn();
    showStats(stats);
    redraw();
  } catch (error) {
    if (mine !== latestPoll) return;
    if (needsToken(error)) return signOut();
    showDisconnected();
    if (!view) drawPlaceholder("This page cannot be loaded while the relay does not answer.");
  }
  timer = setTimeout(reloadIfVisible, pollInterval);
}

function reloadIfVisible() {
  if (!document.hidden) void reload();
}

/**
 * @param {Stats} stats
 * @returns {Promise<View>}
 */
async function load(stats) {
  const route = currentRoute();
  try {
    return await route.page(stats, route.params);
  } catch (error) {
    return () => [card(route.title, empty(messageOf(error)))];
  }
}

/** @param {string} text */
function drawPlaceholder(text) {
  render(byId("page"), [card(currentRoute().title, empty(text))]);
}

function signOut() {
  view = undefined;
  redraw();
  showSignedOut();
  askForToken();
}

function navigate() {
  const route = currentRoute();
  if (route.key !== routeKey) {
    const page = byId("page");
    if (page.contains(document.activeElement)) page.focus();
    routeKey = route.key;
    view = undefined;
    page.replaceChildren();
    scrollTo(0, 0);
    showTabs();
    drawPlaceholder("Loading…");
  }
  void reload();
}

setUpdater({ redraw, reload });
addEventListener("hashchange", navigate);
document.addEventListener("visibilitychange", reloadIfVisible);
navigate();
