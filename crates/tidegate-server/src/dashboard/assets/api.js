// Calls the admin listener. Paths are relative, so the page also works under a proxy's prefix.

const TOKEN = "tidegate-token";
const PATIENCE_MS = 5000;

export class ApiError extends Error {
  /** @param {number} status 0 if nothing answered @param {string} message */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

/** @param {string} token */
export const setToken = (token) => sessionStorage.setItem(TOKEN, token);

export const hasToken = () => sessionStorage.getItem(TOKEN) !== null;

/** @param {unknown} error */
export const messageOf = (error) => (error instanceof Error ? error.message : String(error));

/**
 * @template Answer
 * @param {string} method @param {string} path
 * @param {{ query?: Record<string, string>, body?: object }} [request]
 * @returns {Promise<Answer>}
 */
export async function call(method, path, { query, body } = {}) {
  const headers = new Headers(body && { "content-type": "application/json" });
  try {
    if (hasToken()) headers.set("authorization", `Bearer ${sessionStorage.getItem(TOKEN)}`);
  } catch {
    throw new ApiError(401, "a header cannot carry this token");
  }
  const url = query ? `${path}?${new URLSearchParams(query)}` : path;
  const signal = AbortSignal.timeout(PATIENCE_MS);
  const response = await fetch(url, { method, headers, signal, body: body && JSON.stringify(body) }).catch(() => {
    throw new ApiError(0, "This node does not answer");
  });
  const answer = await response.json().catch(() => null);
  if (!response.ok) throw new ApiError(response.status, answer?.message ?? `The answer was ${response.status}`);
  return answer;
}
