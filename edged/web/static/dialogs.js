// The stack of modal dialogs.

import { h } from "./dom.js";
import { t } from "./i18n.js";
import { describeError } from "./messages.js";
import { refreshState } from "./polling.js";
import { renderPage, state } from "./state.js";
import { Component, createRef } from "./vendor/preact.js";

const dialogs = [];
let dialogCount = 0;

export const getTopDialog = () => dialogs.at(-1);

class Dialog {
  id = `dialog-${++dialogCount}`;
  error = null; // {error, lines}
  isBusy = false;
  #closing = Promise.withResolvers();
  closed = this.#closing.promise;

  constructor(describe) {
    this.describe = () => describe(this);
  }

  get isOpen() {
    return dialogs.includes(this);
  }

  /** False while a request runs: closing the dialog would not stop it. */
  get canCancel() {
    return !this.isBusy && !this.describe().isLocked;
  }

  close() {
    if (!this.isOpen) return;
    dialogs.splice(dialogs.indexOf(this), 1);
    state.layoutRevision += 1;
    this.#closing.resolve();
    renderPage();
  }

  /** Handles the Cancel button, Escape and the browser's Back. */
  cancel() {
    if (!this.canCancel) return;
    const { cancel } = this.describe();
    if (cancel) this.submit(cancel);
    else this.close();
  }

  showError(error) {
    this.error = error && { error, lines: describeError(error) };
    renderPage();
  }

  /** Runs `action` with the dialog busy, then closes it unless `action` resolves to false or throws. */
  async submit(action) {
    if (this.isBusy) return;
    this.isBusy = true;
    this.showError(null);
    try {
      if ((await action()) !== false && this.isOpen) await refreshState().then(() => this.close());
    } catch (error) {
      this.showError(error);
    }
    this.isBusy = false;
    renderPage();
  }
}

/**
 * Opens a modal form, and returns its `Dialog`. `describe(dialog)` is called for each render, and returns:
 *
 * - `title`, the scrolling `content`, and `status`, which stays in view under it;
 * - `submitLabel`, `submit`, `variant` and `isSubmitDisabled`, for the main button, if there is one;
 * - `extraButton`, which goes above the others;
 * - `cancel` and `cancelLabel`, if cancelling takes more than closing, and `isLocked` while it is impossible.
 */
export function openDialog(describe) {
  const dialog = new Dialog(describe);
  dialogs.push(dialog);
  renderPage();
  return dialog;
}

export function closeAllDialogs() {
  for (const dialog of dialogs.toReversed()) dialog.close();
}

/** Clears each dialog's error that `predicate` is true of. The caller renders. */
export function clearDialogErrors(predicate) {
  for (const dialog of dialogs) if (dialog.error && predicate(dialog.error)) dialog.error = null;
}

/** Asks whether to run `submit`, which is destructive. `paragraphs` say what it does. */
export function openConfirmation(title, paragraphs, submitLabel, submit) {
  const content = () => paragraphs.filter(Boolean).map((paragraph) => h("p", paragraph));
  return openDialog(() => ({ title, content: content(), submitLabel, variant: "danger", submit }));
}

/** Like `openConfirmation`, but resolves to true if the user presses `submitLabel`. */
export async function askConfirmation(title, paragraphs, submitLabel) {
  let isConfirmed = false;
  const dialog = openConfirmation(title, paragraphs, submitLabel, () => {
    isConfirmed = true;
    dialog.close();
  });
  await dialog.closed;
  return isConfirmed;
}

/**
 * Calls `request(force)` with false. If enrollment validation rejects it, asks the user and retries with true.
 * Resolves to the response, or to null if the user cancels. `formatLabel` is as for `formatMessage`.
 */
export async function sendWithForcePrompt(request, submitLabel, formatLabel) {
  const send = (force) => request(force).catch((error) => Promise.reject(Object.assign(error, { formatLabel })));
  try {
    return await send(false);
  } catch (error) {
    if (error.code !== "refused") throw error;
    return (await askConfirmation(t("force.title"), [...describeError(error), t("force.warning")], submitLabel))
      ? send(true)
      : null;
  }
}

class DialogView extends Component {
  #ref = createRef();

  componentDidMount() {
    this.#ref.current.showModal();
    // A button never gets the focus, because a key that is still pressed would activate it.
    const firstControl = this.#ref.current.querySelector("input, select, button");
    if (firstControl.type !== "text") return;
    firstControl.focus();
    firstControl.select();
  }

  componentWillUnmount() {
    this.#ref.current?.close(); // returns the focus to the control that opened it
  }

  render({ dialog }) {
    const {
      title,
      content,
      status,
      submitLabel,
      submit,
      variant = "primary",
      isSubmitDisabled,
      extraButton,
      cancelLabel,
    } = dialog.describe();
    const onSubmit = (event) => {
      event.preventDefault();
      if (submitLabel && !isSubmitDisabled) dialog.submit(submit);
    };
    const onCancel = (event) => {
      if (event.target !== event.currentTarget) return; // a file input's chooser was dismissed
      event.preventDefault();
      dialog.cancel();
    };
    const onClose = ({ target }) => dialog.isOpen && target.showModal(); // a second Escape cannot be prevented
    // Cancel is always on the left and the main button on the right, so a double tap on one never hits the other.
    const actions = h(
      "div.dialog-actions",
      h(
        "button",
        { type: "button", disabled: !dialog.canCancel, onClick: () => dialog.cancel() },
        cancelLabel ?? t("action.cancel"),
      ),
      submitLabel &&
        h(
          `button.${variant}`,
          { key: submitLabel, type: "submit", disabled: Boolean(isSubmitDisabled), "aria-busy": dialog.isBusy },
          submitLabel,
        ),
    );
    return h(
      "dialog",
      { ref: this.#ref, "aria-labelledby": dialog.id, onCancel, onClose },
      h(
        "form",
        { onSubmit, onInput: () => dialog.error && dialog.showError(null) },
        h("h2", { id: dialog.id, tabIndex: -1 }, title),
        h("div.dialog-body", { tabIndex: 0 }, content),
        status && h("div.stack.compact", status),
        dialog.error &&
          h(
            "div.form-error",
            { role: "alert", tabIndex: 0 },
            dialog.error.lines.map((line) => h("p", line)),
          ),
        extraButton,
        actions,
      ),
    );
  }
}

export const renderDialogs = () => dialogs.map((dialog) => h(DialogView, { key: dialog.id, dialog }));
