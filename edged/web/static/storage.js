// Web storage for this path. Where the browser blocks it, nothing is saved.

const getKey = (name) => `edged-${name}:${location.pathname}`;

/** Returns the value of `name` in `area`, which is "localStorage" or "sessionStorage", or null. */
export function loadValue(area, name) {
  try {
    return window[area].getItem(getKey(name));
  } catch {
    return null;
  }
}

/** Saves `value` as `name` in `area`, or deletes it if `value` is null. */
export function saveValue(area, name, value) {
  try {
    if (value === null) window[area].removeItem(getKey(name));
    else window[area].setItem(getKey(name), value);
  } catch {
    // The value lasts until the page is reloaded.
  }
}
