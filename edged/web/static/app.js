// Entry point: the page's frame around the current view.

import { installDoubleTapGuard } from "./controls.js";
import { clearDialogErrors, closeAllDialogs, getTopDialog, renderDialogs } from "./dialogs.js";
import { h, renderEmptyState, renderIcon, renderSpinner } from "./dom.js";
import { isGuideListening, pollGuide } from "./guide.js";
import { healthView, renderHealthLink } from "./health.js";
import { language, t } from "./i18n.js";
import { describeError } from "./messages.js";
import { nowView } from "./now.js";
import { peopleView } from "./people.js";
import { stopDeletedClip, stopPlayback } from "./player.js";
import { offerSecret, refreshState, startPolling } from "./polling.js";
import { recentView } from "./recent.js";
import { followLink, startRouter, updateDialogEntry } from "./router.js";
import { parseLoginUrl, renderForbidden, renderSignIn } from "./signin.js";
import { renderPage, setRenderer, state } from "./state.js";
import { closeToast, renderToast } from "./toast.js";
import { Fragment, render } from "./vendor/preact.js";

// A view has `render()`. It may have `needsStore`, and the hooks `onEnter()`, `onPoll()` and `afterRender()`.
const VIEWS = { now: nowView, recent: recentView, people: peopleView, health: healthView };
let viewName = null;

const isSignedOut = () => ["unauthorized", "forbidden"].includes(state.connection);

function applyRoute(fragment) {
  const secret = parseLoginUrl(fragment);
  if (secret) {
    offerSecret(secret);
    history.replaceState(null, "", "#now"); // removes the secret from the address bar
  }
  const isFirstRoute = viewName === null;
  viewName = Object.hasOwn(VIEWS, fragment) ? fragment : "now";
  document.title = `${t(`tab.${viewName}`)} · edged`;
  state.layoutRevision += 1;
  stopPlayback();
  closeToast();
  VIEWS[viewName].onEnter?.();
  renderPage();
  if (isFirstRoute) return;
  scrollTo(0, 0);
  if (!getTopDialog()) document.querySelector("h1")?.focus({ preventScroll: true });
  refreshState();
}

function handlePoll(previousConnection) {
  if (isSignedOut() && state.now) {
    stopPlayback();
    closeToast();
    closeAllDialogs();
    Object.assign(state, { now: null, about: null, people: null, recent: null });
  }
  if (state.connection !== "ok") return;
  if (previousConnection !== "ok") {
    closeToast((toast) => toast.error);
    clearDialogErrors(({ error }) => error.isOffline);
  }
  stopDeletedClip();
  VIEWS[viewName].onPoll?.();
}

function renderView() {
  const view = VIEWS[viewName];
  if (state.connection === "unauthorized") return renderSignIn();
  if (state.connection === "forbidden") return renderForbidden();
  if (state.connection === "failed")
    return renderEmptyState("alert", t("app.failed"), describeError(state.error).join(" "));
  if (!state.now) return renderSpinner(t("app.connecting"));
  if (view.needsStore && state.now.store_error)
    return renderEmptyState("alert", t("app.store_broken"), renderHealthLink());
  return h(Fragment, { key: viewName }, view.render());
}

/** It is in the header, where it moves nothing. */
function renderStatus() {
  if (state.connection === "offline") return h("span.pill.warning", t("app.offline"));
  return state.now?.learning && [h("span.spinner"), t("app.learning")];
}

function renderFrame() {
  const renderTab = (name) =>
    h(
      "a",
      { href: `#${name}`, "aria-current": name === viewName ? "page" : null, onClick: followLink },
      renderIcon(name),
      t(`tab.${name}`),
    );
  const toolbar = h(
    "div.toolbar",
    h("span.brand", h("img", { src: "static/icon.svg", alt: "", width: 28, height: 28 }), "edged"),
    h(
      "nav",
      { "aria-label": t("app.sections"), hidden: !state.now || isSignedOut() },
      Object.keys(VIEWS).map(renderTab),
    ),
    h("span", { id: "status", role: "status" }, renderStatus()),
  );
  const footer = language !== "en" && h("footer.secondary.small", t("app.translation"));
  const main = h(state.connection === "offline" ? "main.stale" : "main", renderView());
  return h(Fragment, h("header", toolbar), main, footer, renderToast(), renderDialogs());
}

document.documentElement.lang = language;
installDoubleTapGuard();
setRenderer(() => {
  render(renderFrame(), document.querySelector("#app"));
  VIEWS[viewName].afterRender?.();
  updateDialogEntry();
});
startRouter(applyRoute);
startPolling({
  needsLevels: () => viewName === "now" || isGuideListening(),
  needsHistory: () => viewName === "recent",
  pollExtra: pollGuide,
  onPoll: handlePoll,
});
