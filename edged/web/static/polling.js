// Keeps `state` up to date with the daemon.

import { ApiError, adoptSecret, callAction, sendRequest } from "./api.js";
import { renderPage, state } from "./state.js";

const FAST_POLL_INTERVAL_MS = 200;
const SLOW_POLL_INTERVAL_MS = 1000;
const POLL_TIMEOUT_MS = 5000;
const RESOURCE_TIMEOUT_MS = 60_000;
const RESOURCE_LOADERS = {
  about: (signal) => callAction("about", {}, { signal }),
  people: (signal) => sendRequest("GET", "v1/speakers", { signal }),
  recent: (signal) => callAction("recent", {}, { signal }),
};

const loadedRevisions = {};
let hooks = null;
let offeredSecret = null;
let pollQueue = Promise.resolve();

/** Makes the next poll that reaches the daemon try `secret`, from a login URL. */
export function offerSecret(secret) {
  offeredSecret = secret;
}

/** Returns the changed resources. They are applied together, because `recent` refers to `people`. */
async function loadResources(now) {
  const resources = {};
  for (const [name, revision] of Object.entries(now.revisions)) {
    const isNeeded = name === "about" || (!now.store_error && (name === "people" || hooks.needsHistory()));
    if (!isNeeded || (state[name] && loadedRevisions[name] === revision)) continue;
    resources[name] = await RESOURCE_LOADERS[name](AbortSignal.timeout(RESOURCE_TIMEOUT_MS));
  }
  for (const name of Object.keys(resources)) loadedRevisions[name] = now.revisions[name];
  return resources;
}

async function pollState() {
  const previousConnection = state.connection;
  try {
    const signal = AbortSignal.timeout(POLL_TIMEOUT_MS);
    if (offeredSecret) await adoptSecret(offeredSecret, signal).then(() => (offeredSecret = null));
    const now = await callAction("now", { levels: hooks.needsLevels() }, { signal });
    await hooks.pollExtra(signal);
    Object.assign(state, await loadResources(now), { now, connection: "ok", error: null });
  } catch (error) {
    if (!(error instanceof ApiError)) throw error;
    state.connection = error.isOffline
      ? "offline"
      : ({ 401: "unauthorized", 403: "forbidden" }[error.status] ?? "failed");
    state.error = error;
  }
  hooks.onPoll(previousConnection);
  renderPage();
}

/** Queues a poll after those in progress. Resolves once the page has rendered its result. */
export function refreshState() {
  pollQueue = pollQueue.then(pollState).catch(reportError);
  return pollQueue;
}

/**
 * Polls while the page is visible. `pageHooks` has `needsLevels()`, `needsHistory()`, the asynchronous
 * `pollExtra(signal)`, and `onPoll(previousConnection)`, which precedes the render.
 */
export async function startPolling(pageHooks) {
  hooks = pageHooks;
  for (;;) {
    if (!document.hidden) await refreshState();
    const intervalMs = state.connection === "ok" && hooks.needsLevels() ? FAST_POLL_INTERVAL_MS : SLOW_POLL_INTERVAL_MS;
    await new Promise((resolve) => setTimeout(resolve, intervalMs));
  }
}
