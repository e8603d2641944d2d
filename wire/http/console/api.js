// The REST API. The token lives in this tab only, and is sent in a header, never as a cookie.

/** @typedef {{ view: string, user: string | null, token: string | null }} Session */

/** @type {Session} */
export const session = JSON.parse(sessionStorage.getItem("stoa") ?? '{"view":"default","user":null,"token":null}');

/** @param {Partial<Session>} change */
export function remember(change) {
  sessionStorage.setItem("stoa", JSON.stringify(Object.assign(session, change)));
}

export class Refusal extends Error {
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
 * @param {string} method
 * @param {string[]} path Each part is escaped.
 * @param {{ body?: unknown, signal?: AbortSignal, authorization?: string }} options
 * @returns {Promise<Response>}
 */
async function send(method, path, { body, signal, authorization }) {
  const headers = new Headers({ "content-type": "application/json" });
  const login = authorization ?? (session.token && `Bearer ${session.token}`);
  if (login) headers.set("authorization", login);
  const url = `api/v1/${path.map(encodeURIComponent).join("/")}?view=${encodeURIComponent(session.view)}`;
  const response = await fetch(url, { method, headers, signal, body: JSON.stringify(body) });
  if (response.ok) return response;
  if (response.status === 401 && !authorization) dispatchEvent(new Event("stoa-login"));
  const answer = await response.json().catch(() => ({ error: response.statusText }));
  throw new Refusal(response.status, answer.error);
}

/**
 * @param {string} method
 * @param {string[]} path
 * @param {unknown} [body]
 * @param {AbortSignal} [signal]
 * @returns {Promise<any>} The answer, as the OpenAPI description gives it.
 */
export async function call(method, path, body, signal) {
  return (await send(method, path, { body, signal })).json();
}

/**
 * @param {string} user
 * @param {string} password
 */
export async function logIn(user, password) {
  const pair = btoa(String.fromCharCode(...new TextEncoder().encode(`${user}:${password}`)));
  remember(await (await send("POST", ["login"], { authorization: `Basic ${pair}` })).json());
}

/**
 * The result as CSV, which keeps every digit and the order of the columns.
 * @param {string} query
 * @param {number} maxRows The query is stopped after these.
 * @param {AbortSignal} [signal]
 * @returns {Promise<{ header: string[], rows: string[][], more: boolean }>}
 */
export async function select(query, maxRows, signal) {
  const response = await send("POST", ["sql"], { body: { query, format: "csv" }, signal });
  const reader = /** @type {ReadableStream} */ (response.body).pipeThrough(new TextDecoderStream()).getReader();
  /** @type {string[][]} */
  const rows = [];
  /** @type {string[]} */
  const row = [];
  let [cell, quoted, previous] = ["", false, ""];
  while (rows.length <= maxRows + 1) {
    const { done, value } = await reader.read();
    if (done) break;
    for (const letter of value) {
      if (letter === '"') {
        quoted = !quoted;
        if (quoted && previous === '"') cell += letter;
      } else if (quoted || (letter !== "," && letter !== "\n")) {
        cell += letter;
      } else {
        row.push(cell);
        cell = "";
        if (letter === "\n") rows.push(row.splice(0));
      }
      previous = letter;
    }
  }
  await reader.cancel();
  return { header: rows[0] ?? [], rows: rows.slice(1, maxRows + 1), more: rows.length > maxRows + 1 };
}
