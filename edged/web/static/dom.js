// Builders of Preact's virtual nodes. No HTML is parsed, so text cannot inject markup; the CSP enforces that.

import { createElement } from "./vendor/preact.js";

const LEVEL_BAR_COUNT = 48;
const FLOOR_DBFS = -70;
const ICON_PATHS = {
  now: "M4 10v4M8 6v12M12 3v18M16 8v8M20 11v2",
  recent: "M12 7v5l3 2M21 12a9 9 0 1 1-18 0 9 9 0 0 1 18 0",
  people:
    "M13 8a3.5 3.5 0 1 1-7 0 3.5 3.5 0 0 1 7 0M3 20a6.5 6 0 0 1 13 0M16 4.7a3.5 3.5 0 0 1 0 6.6M18.5 15a6 6 0 0 1 2.5 5",
  health: "M3 12h4l2.5-7 5 14 2.5-7h4",
  play: "M8 5.5v13l11-6.5z",
  stop: "M7 7h10v10H7z",
  microphone: "M9 6a3 3 0 0 1 6 0v5a3 3 0 0 1-6 0zM5 11a7 7 0 0 0 14 0M12 18v3",
  muted: "M9 6a3 3 0 0 1 6 0v5a3 3 0 0 1-6 0zM5 11a7 7 0 0 0 14 0M12 18v3M4 3l16 18",
  plus: "M12 5v14M5 12h14",
  check: "M5 12.5l4.5 4.5L19 7.5",
  alert: "M12 6v8M12 18v.01",
  close: "M6 6l12 12M18 6L6 18",
  trash: "M4 7h16M9 7V4h6v3M6 7l1 13h10l1-13",
  move: "M4 12h15M13 6l6 6-6 6",
  upload: "M12 15V4M7 9l5-5 5 5M4 16v4h16v-4",
  download: "M12 4v11M7 10l5 5 5-5M4 16v4h16v-4",
  key: "M11 15a4 4 0 1 1-8 0 4 4 0 0 1 8 0M10 12l9-9M16 6l3 3",
  down: "M6 9l6 6 6-6",
  up: "M12 19V5M6 11l6-6 6 6",
  phone: "M7 3h10v18H7zM11 18h2",
};

/** Hyperscript: `h("p.note", {hidden: true}, "text", child)`. `type` is a tag with classes, or a component. */
export function h(type, ...children) {
  const props = children[0]?.constructor === Object ? children.shift() : {};
  if (typeof type !== "string") return createElement(type, props, ...children);
  const [tag, ...classes] = type.split(".");
  return createElement(tag, { class: classes.filter(Boolean).join(" ") || null, ...props }, ...children);
}

/** Returns the SVG icon `name`, a key of `ICON_PATHS`. */
export const renderIcon = (name) =>
  h(`svg.icon.icon-${name}`, { viewBox: "0 0 24 24", "aria-hidden": true }, h("path", { d: ICON_PATHS[name] }));

/** Returns the initial of `name` on a hue hashed from it, or on gray if `isGray`; without `name`, `placeholder`. */
export function renderAvatar(name, { isGray = false, placeholder = "?" } = {}) {
  const hue = [...(name ?? "")].reduce((hash, char) => (hash * 47 + char.codePointAt(0) * 29) % 360, 140);
  const initial = name ? [...name][0].toUpperCase() : placeholder;
  return h(`span.avatar.${name && !isGray ? "named" : ""}`, { style: { "--hue": hue }, "aria-hidden": true }, initial);
}

/** Returns a progress bar at `fraction`, which is clamped to [0, 1]. */
export function renderProgressBar(fraction, label, variant = "") {
  const percent = Math.round(100 * Math.min(1, Math.max(0, fraction)));
  const attributes = {
    role: "progressbar",
    "aria-label": label,
    "aria-valuenow": percent,
    style: { "--percent": `${percent}%` },
  };
  return h(`div.progress.${variant}`, attributes, h("i"));
}

/** A bar graph of the last LEVEL_BAR_COUNT levels. */
export class LevelMeter {
  #bars = Array(LEVEL_BAR_COUNT).fill({ height: 0, isActive: false });

  /** Appends `levelDbfs`, which is null without audio. The bar is highlighted if `isActive`. */
  addLevel(levelDbfs, isActive) {
    const height = levelDbfs === null ? 0 : Math.max(0, 1 - levelDbfs / FLOOR_DBFS) ** 2;
    this.#bars = [...this.#bars.slice(1), { height, isActive }];
  }

  render(label) {
    const renderBar = ({ height, isActive }) => h(isActive ? "i.active" : "i", { style: { "--level": height } });
    return h("div.levels", { role: "img", "aria-label": label }, this.#bars.map(renderBar));
  }
}

/** `subtitle` has a fixed height, so it can change without moving the view. */
export function renderHeading(title, subtitle, ...actions) {
  const text = h("div.grow", h("h1", { tabIndex: -1 }, title), h("p.subtitle.secondary", subtitle));
  return h("div.heading", text, actions.length > 0 && h("div.actions", actions));
}

export function renderEmptyState(iconName, title, text, ...actions) {
  const badge = h("span.badge", renderIcon(iconName));
  return h("div.card.empty-state", badge, h("h2", title), h("p.secondary", text), h("div.actions", actions));
}

export const renderSpinner = (text) => h("p.loading.secondary", { role: "status" }, h("span.spinner"), text);
