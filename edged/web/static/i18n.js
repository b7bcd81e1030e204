// The text catalog of the browser's language. locales/en.json defines the keys, and every other catalog has them all.
//
// A value is a template with `{name}` placeholders, or an object with one for each plural category of `count`.
// Backticks in a template mark code.

import { h } from "./vendor/preact.js";

const LANGUAGES = ["en", "de", "es", "fr"];
const getLanguage = (tag) => tag.split("-")[0].toLowerCase();

/** The BCP 47 tag for numbers and dates: the browser's most preferred one that has a catalog. */
export const locale = navigator.languages.find((tag) => LANGUAGES.includes(getLanguage(tag))) ?? "en";
export const language = getLanguage(locale);

const catalog = await (await fetch(`static/locales/${language}.json`)).json();
const pluralRules = new Intl.PluralRules(locale);
const numberFormat = new Intl.NumberFormat(locale, { maximumFractionDigits: 1 });

export const hasText = (key) => Object.hasOwn(catalog, key);

function getTemplate(key, { count }) {
  if (!hasText(key)) throw new Error(`the catalog ${language} has no key ${key}`);
  const value = catalog[key];
  return typeof value === "string" ? value : (value[pluralRules.select(count)] ?? value.other);
}

function fillTemplate(template, values) {
  const formatValue = (value) => (typeof value === "number" ? numberFormat.format(value) : value);
  return template.replace(/\{(\w+)\}/g, (_, name) => formatValue(values[name]));
}

/** Returns the text of `key`, with `values` in its placeholders. Numbers get at most one decimal. */
export const t = (key, values = {}) => fillTemplate(getTemplate(key, values), values);

/** Like `t`, but returns strings and `code` elements. Backticks in `values` stay text. */
export function renderText(key, values = {}) {
  const spans = getTemplate(key, values)
    .split("`")
    .map((span) => fillTemplate(span, values));
  return spans.map((span, index) => (index % 2 ? h("code", null, span) : span));
}
