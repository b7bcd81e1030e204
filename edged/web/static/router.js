// Hash routing. While a dialog is open, the history has one more entry, so that Back closes it and stays in the view.

import { getTopDialog } from "./dialogs.js";
import { renderPage } from "./state.js";

let onRoute = null;
let routedHash = null;
let isOnDialogEntry = false;

function applyHash() {
  onRoute(location.hash.slice(1));
  routedHash = location.hash;
}

/** Call it after each render. The entry outlasts its dialog, because `history.back` would race with the next one. */
export function updateDialogEntry() {
  if (getTopDialog() && !history.state?.isDialog) history.pushState({ isDialog: true }, "");
  isOnDialogEntry = Boolean(history.state?.isDialog);
}

/** Handles a click on a link to a view. */
export function followLink(event) {
  if (event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  const { hash } = event.currentTarget;
  history[isOnDialogEntry || hash === location.hash ? "replaceState" : "pushState"](null, "", hash);
  applyHash();
}

function handlePopState() {
  if (location.hash !== routedHash) return applyHash();
  if (isOnDialogEntry && getTopDialog()) getTopDialog().cancel();
  else if (isOnDialogEntry) history.back(); // the entry of a closed dialog must not cost the user a press of Back
  renderPage();
}

/** Calls `handleRoute` with the URL's fragment, now and at each navigation. */
export function startRouter(handleRoute) {
  onRoute = handleRoute;
  addEventListener("popstate", handlePopState);
  applyHash();
}
