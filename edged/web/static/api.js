// The HTTP client. Every URL is relative, so the page works under a path prefix.

import { loadValue, saveValue } from "./storage.js";

/**
 * `status` is the HTTP status, or 0 without a response. `code` is the API's error code; "refused" means that a retry
 * with `force` may succeed. `details` are the daemon's messages, for `formatMessages`.
 */
export class ApiError extends Error {
  constructor(status, { error, code, details } = {}) {
    super(error ?? `HTTP status ${status}`);
    Object.assign(this, { status, code, details });
  }

  /** True if the daemon was not reached. A reverse proxy reports that with a status of its own, and no code. */
  get isOffline() {
    return this.status === 0 || (this.status >= 500 && !this.code);
  }
}

let secret = loadValue("localStorage", "key");

/** Sends `body`, a JSON value or a FormData, to `path`. Resolves to parsed JSON or a Blob, or throws ApiError. */
export async function sendRequest(method, path, { query, body, signal, key = secret } = {}) {
  let response, result;
  try {
    const headers = { "X-Edged-Key": encodeURIComponent(key ?? "none") }; // under ingress, any value is accepted
    body = body instanceof FormData ? body : JSON.stringify(body);
    response = await fetch(query ? `${path}?${new URLSearchParams(query)}` : path, { method, headers, body, signal });
    result = await (response.headers.get("Content-Type")?.includes("json") ? response.json() : response.blob());
  } catch {
    throw new ApiError(0);
  }
  if (response.ok) return result;
  throw new ApiError(response.status, result);
}

/** Calls the page's own route `api/<action>` with the JSON object `body`. */
export const callAction = (action, body = {}, options = {}) =>
  sendRequest("POST", `api/${action}`, { body, ...options });

/** Resolves to whether the daemon accepts `key`. Only then does it replace the saved secret. */
export async function adoptSecret(key, signal = undefined) {
  try {
    await callAction("about", {}, { key, signal });
  } catch (error) {
    if ([401, 403].includes(error.status)) return false;
    throw error;
  }
  saveValue("localStorage", "key", (secret = key));
  return true;
}
