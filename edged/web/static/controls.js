// Buttons and form controls.

import { getTopDialog } from "./dialogs.js";
import { h } from "./dom.js";
import { describeError } from "./messages.js";
import { refreshState } from "./polling.js";
import { renderPage } from "./state.js";
import { closeToast, showToast } from "./toast.js";
import { Component } from "./vendor/preact.js";

const MAX_NAME_LENGTH = 64;

/** Calls `action`, and polls after it if it is asynchronous. An error is shown in the open dialog, or in a toast. */
export async function runAction(action) {
  const dialog = getTopDialog();
  closeToast((toast) => toast.error);
  dialog?.showError(null);
  try {
    const result = action();
    renderPage();
    if (result instanceof Promise) await result.then(refreshState);
  } catch (error) {
    if (dialog?.isOpen) dialog.showError(error);
    else if (error.status !== 401) showToast(describeError(error), { error });
  }
}

class ActionButton extends Component {
  #isBusy = false;

  async #handleClick() {
    if (this.#isBusy) return;
    this.#isBusy = true;
    await runAction(this.props.action);
    this.#isBusy = false;
    this.forceUpdate();
  }

  render({ variant, attributes, children }) {
    return h(
      `button.${variant}`,
      { type: "button", "aria-busy": this.#isBusy, onClick: () => this.#handleClick(), ...attributes },
      children,
    );
  }
}

/** Returns a button that is busy while `runAction(action)` runs. `variant` is CSS classes, separated by dots. */
export function renderButton(label, action, variant = "", { key, ...attributes } = {}) {
  return h(ActionButton, { key, action, variant, attributes }, label);
}

export const renderField = (label, control) => h("label.field", h("span", label), control);

/** Returns the props that bind an input's `property`, "value" or "checked", to `form[name]`. */
export function bindInput(form, name, property = "value") {
  const onInput = ({ target }) => {
    form[name] = target[property];
    renderPage();
  };
  return { [property]: form[name], onInput };
}

export function renderNameInput(attributes) {
  return h("input", { type: "text", required: true, maxLength: MAX_NAME_LENGTH, autocomplete: "off", ...attributes });
}

/** Returns a labeled checkbox, or a radio button if `attributes` say so. */
export function renderCheckbox(label, attributes) {
  return h("label.checkbox", h("input", { type: "checkbox", ...attributes }), h("span", label));
}

/** Drops the second click of a double tap if the first one's control is gone, or is covered by a dialog. */
export function installDoubleTapGuard() {
  let firstControl = null;
  const isReplacedBy = (control) =>
    !firstControl.isConnected || control.closest("dialog") !== firstControl.closest("dialog");
  const handleClick = (event) => {
    const control = event.target.closest("button");
    if (event.detail < 2) firstControl = control;
    else if (control && firstControl && isReplacedBy(control)) {
      event.preventDefault();
      event.stopPropagation();
    }
  };
  addEventListener("click", handleClick, { capture: true });
}
