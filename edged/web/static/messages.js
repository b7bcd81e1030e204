// Translates the daemon's messages and errors. A message is `{text, code, arguments}`; see edged/messages.py.

import { ApiError } from "./api.js";
import { hasText, t } from "./i18n.js";

/** An error whose `message` is already in the user's language. */
export class PageError extends Error {}

/** Returns whether the catalog has a text for `message`. */
export const isTranslated = (message) => hasText(`message.${message.code}`);

/**
 * Returns `message` as a sentence; without a translation, in English.
 *
 * Its argument `label` names the recording that it is about. `formatLabel` returns the page's name for that, which
 * then precedes the sentence, or null to leave it out.
 */
export function formatMessage(message, formatLabel = (label) => label) {
  if (!isTranslated(message))
    return `${message.text.replace(/^[a-z](?=[a-z]*[,:]? )/, (letter) => letter.toUpperCase())}.`;
  const formatArgument = ([name, value]) => {
    if (value?.code) return [name, formatMessage(value, formatLabel)];
    return [name, ["label", "first", "whole"].includes(name) ? formatLabel(value) : value];
  };
  const values = Object.fromEntries(Object.entries(message.arguments).map(formatArgument));
  if (values.first === null || values.whole === null) return null; // a compound label whose base is left out
  const text = t(`message.${message.code}`, values);
  return values.label ? t("label.prefix", { label: values.label, text }) : text;
}

/** Returns the distinct sentences of `messages`. */
export const formatMessages = (messages, formatLabel) => [
  ...new Set(messages.map((message) => formatMessage(message, formatLabel))),
];

/** Returns the sentences that describe `error`. Its `formatLabel`, if it has one, is passed to `formatMessage`. */
export function describeError(error) {
  if (error instanceof PageError) return [error.message];
  if (!(error instanceof ApiError)) {
    reportError(error);
    return [t("error.page_failed")];
  }
  if (error.isOffline) return [t("error.offline")];
  const details = error.details ?? [{ text: error.message }];
  if (!details.some(isTranslated) && hasText(`status.${error.status}`)) return [t(`status.${error.status}`)];
  return formatMessages(details, error.formatLabel);
}
