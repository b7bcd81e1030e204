// The toast, which reports the result of the last action.

import { h, renderIcon } from "./dom.js";
import { t } from "./i18n.js";
import { renderPage } from "./state.js";

const DURATION_MS = 9000;
const ERROR_DURATION_MS = 20_000;
let toast = null;

/** Closes the toast if `predicate` is true of it. The caller renders. */
export function closeToast(predicate = () => true) {
  if (toast && predicate(toast)) toast = null;
}

/**
 * Replaces the toast with `lines`. `error` is the exception that they describe, and `renderAction` returns a button.
 * A toast with a button or several lines stays until the user closes it, acts or navigates.
 */
export function showToast(lines, { error = null, renderAction = null } = {}) {
  const shown = (toast = { lines: [lines].flat(), error, renderAction, key: Symbol() });
  shown.close = () => {
    closeToast((current) => current === shown);
    renderPage();
  };
  if (!renderAction && shown.lines.length === 1) setTimeout(shown.close, error ? ERROR_DURATION_MS : DURATION_MS);
  renderPage();
}

export function renderToast() {
  const content =
    toast &&
    h(
      `div.toast.${toast.error ? "error" : ""}`,
      { key: toast.key, role: toast.error ? "alert" : "status" },
      h(
        "div",
        { tabIndex: 0 },
        toast.lines.map((line) => h("p", line)),
      ),
      toast.renderAction?.(),
      h(
        "button.ghost.round",
        { type: "button", "aria-label": t("action.close"), onClick: toast.close },
        renderIcon("close"),
      ),
    );
  return h("aside", { id: "toasts", "aria-live": "polite", "aria-label": t("app.notifications") }, content);
}
