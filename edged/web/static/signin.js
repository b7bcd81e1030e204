// The screens that replace every view until the daemon accepts this browser.

import { adoptSecret } from "./api.js";
import { renderButton, renderField } from "./controls.js";
import { h, renderEmptyState } from "./dom.js";
import { renderText, t } from "./i18n.js";
import { PageError } from "./messages.js";

/** Returns the secret in a login URL or its fragment, or undefined. */
export const parseLoginUrl = (text) => text.match(/key=([\w-]+)/)?.[1];

export function renderSignIn() {
  const signIn = async () => {
    const text = document.querySelector(".signin input").value.trim();
    if (!(await adoptSecret(parseLoginUrl(text) ?? text))) throw new PageError(t("signin.rejected"));
  };
  const onSubmit = (event) => {
    event.preventDefault();
    event.target.querySelector("button").click();
  };
  const field = renderField(t("signin.field"), h("input", { type: "password", autocomplete: "off" }));
  const form = h("form.signin", { onSubmit }, field, renderButton(t("signin.title"), signIn, "primary"));
  return renderEmptyState("key", t("signin.title"), renderText("signin.text"), form);
}

export const renderForbidden = () => renderEmptyState("key", t("signin.forbidden_title"), t("signin.forbidden_text"));
