// The REST API. The token lives in this tab only, and is sent in a header, never as a cookie.

/** @typedef {{ view: string, user: string | null, home?: string, token: string | null }} Session `home` is the view that has the user. */
/** @typedef {{ body?: unknown, signal?: AbortSignal, password?: string }} Options */

/** @type {Session} */
export const session = JSON.parse(sessionStorage.getItem("stoa") ?? '{"view":"default","user":null,"token":null}');

/**
 * What the tab has kept for one user, such as their SQL, goes when the user does.
 * @param {Partial<Session>} change
 */
export function remember(change) {
  if (change.user !== undefined && (change.user !== session.user || change.home !== session.home)) sessionStorage.clear();
  sessionStorage.setItem("stoa", JSON.stringify(Object.assign(session, change)));
  dispatchEvent(new Event("stoa-session"));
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

export class Offline extends Error {}

/**
 * @param {string} user
 * @param {string} password
 */
const basic = (user, password) => `Basic ${btoa(String.fromCharCode(...new TextEncoder().encode(`${user}:${password}`)))}`;

/** @param {string[]} parts */
const joined = (parts) => parts.map(encodeURIComponent).join("/");

/**
 * With a `password`, it logs in with that in place of the token.
 * @param {string} method
 * @param {string} path
 * @param {Options & { user?: string }} options
 * @returns {Promise<Response>}
 */
export async function send(method, path, { body, signal, password, user = session.user ?? "" } = {}) {
  const headers = new Headers({ "content-type": "application/json" });
  const login = password ? basic(user, password) : session.token && `Bearer ${session.token}`;
  if (login) headers.set("authorization", login);
  const url = `${path}?view=${encodeURIComponent(session.view)}`;
  const response = await fetch(url, { method, headers, signal, body: JSON.stringify(body) }).catch((error) => {
    throw signal?.aborted ? error : new Offline("The server does not answer.");
  });
  if (response.ok) return response;
  if (response.status === 401 && !password) dispatchEvent(new Event("stoa-login"));
  const answer = await response.json().catch(() => ({ error: response.statusText }));
  throw new Refusal(response.status, answer.error ?? answer.message);
}

/**
 * @param {string} method
 * @param {string[]} path Each part is escaped.
 * @param {Options} [options]
 * @returns {Promise<any>} The answer, as the OpenAPI description gives it.
 */
export const call = async (method, path, options) => (await send(method, `api/v1/${joined(path)}`, options)).json();

/** @param {...string} path */
export const get = (...path) => call("GET", path);

/**
 * @param {string} method
 * @param {string[]} path
 * @param {unknown} [body]
 * @returns {Promise<any>}
 */
export const registry = async (method, path, body) => (await send(method, joined(["views", session.view, "registry", ...path]), { body })).json();

/**
 * For `catch`: turns a refusal with one of these statuses into null.
 * @param {...number} statuses
 */
export const nullIf =
  (...statuses) =>
  (/** @type {unknown} */ error) =>
    error instanceof Refusal && statuses.includes(error.status) ? null : Promise.reject(error);

/**
 * @param {string} user
 * @param {string} password
 */
export async function logIn(user, password) {
  remember({ ...(await (await send("POST", "api/v1/login", { user, password })).json()), home: session.view });
}

/** Where a Kafka client finds this view. */
export async function bootstrap() {
  /** @type {{ name: string, addresses: string[] }[]} */
  const views = await get("views");
  return views.find((view) => view.name === session.view)?.addresses[0]?.split(",")[0] ?? "HOST:PORT";
}

/** The URL of this server. */
export const base = () => new URL(".", location.href).href.replace(/\/$/, "");

/**
 * A `stoa` command that reaches this server and this view.
 * @param {string} rest
 */
export function command(rest) {
  const flags = [`--url ${base()}`, session.view !== "default" && `--view ${shellWord(session.view)}`, session.user && `--user ${shellWord(session.user)}`];
  return `stoa ${rest} ${flags.filter(Boolean).join(" ")}`;
}

/** @param {string} text */
const shellWord = (text) => (/^[\w.@-]+$/.test(text) ? text : `'${text.replaceAll("'", "'\\''")}'`);
