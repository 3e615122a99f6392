// One request to the daemon, and the error that it can end in.

const REQUEST_TIMEOUT_MS = 60_000;

/** A failed request. `status` is 0 when no answer came. */
export class ApiError extends Error {
  /**
   * @param {number} status
   * @param {string} message
   */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

/**
 * The status of a failed request, or 0 if `error` is not an answer.
 * @param {unknown} error
 */
export function statusOf(error) {
  return error instanceof ApiError ? error.status : 0;
}

/** @param {Response} response */
async function failure(response) {
  const body = await response.json().catch(() => null);
  const message = body?.detail ?? body?.error?.message ?? body?.error;
  return new ApiError(
    response.status,
    typeof message === "string" ? message : `The daemon answered with status ${response.status}.`,
  );
}

/**
 * @param {string} method
 * @param {string | URL} url
 * @param {{token?: string, body?: object, signal?: AbortSignal}} [options] A request with a
 *   `signal` has no time limit.
 * @returns {Promise<Response>} A successful response; anything else throws an ApiError.
 */
export async function send(method, url, { token, body, signal } = {}) {
  const headers = new Headers();
  if (token) headers.set("authorization", `Bearer ${token}`);
  if (body) headers.set("content-type", "application/json");

  const response = await fetch(url, {
    method,
    headers,
    body: body && JSON.stringify(body),
    cache: "no-store",
    signal: signal ?? AbortSignal.timeout(REQUEST_TIMEOUT_MS),
  }).catch(() => {
    throw new ApiError(0, "The daemon did not answer. Check that it is running, then try again.");
  });
  if (response.ok) return response;
  throw await failure(response);
}
