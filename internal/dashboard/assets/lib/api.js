/** An error whose message is fit to show. Its status is 0 if the page itself has refused. */
export class Refusal extends Error {
  /**
   * @param {string} message
   * @param {number} [status]
   */
  constructor(message, status = 0) {
    super(message);
    this.status = status;
  }
}

/**
 * Paths are relative, so that the page works under a proxy's prefix.
 * @param {string} path
 * @param {object} [body] makes it a POST
 * @param {AbortSignal} [signal]
 */
export async function send(path, body, signal = AbortSignal.timeout(body ? 60_000 : 8_000)) {
  const token = sessionStorage.getItem("token");
  const response = await fetch(path, {
    method: body ? "POST" : "GET",
    body: body ? JSON.stringify(body) : null,
    headers: token ? { Authorization: `Bearer ${token}` } : {},
    signal,
  });
  if (response.ok) return response;
  const answer = await response.json().catch(() => ({}));
  throw new Refusal(answer.error ?? `The relay answered ${response.status}.`, response.status);
}

/**
 * @param {string} path
 * @param {object} [body]
 */
export async function json(path, body) {
  const response = await send(path, body);
  return response.json();
}

/**
 * Adds a query to a path or a hash. It leaves out the empty values.
 * @param {string} path
 * @param {Record<string, string>} values
 */
export function withQuery(path, values) {
  const query = new URLSearchParams(Object.entries(values).filter(([, value]) => value)).toString();
  return query ? `${path}?${query}` : path;
}

/** @param {unknown} error */
export function needsToken(error) {
  return error instanceof Refusal && error.status === 401;
}

/** @param {unknown} error */
export function messageOf(error) {
  return error instanceof Refusal ? error.message : "The relay did not answer.";
}
