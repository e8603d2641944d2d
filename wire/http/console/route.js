// The address after the #, which keeps the place: #/section/name/tab?option=value. Any view but the default is an option.

import { remember, session } from "./api.js";

/** @typedef {Record<string, string | number | null | undefined>} Query */

/**
 * Options without a value are left out.
 * @param {string[]} parts
 * @param {Query} [query]
 */
export function address(parts, query = {}) {
  /** @type {Query} */
  const all = { ...query, view: session.view === "default" ? null : session.view };
  const given = Object.entries(all).flatMap(([name, value]) => (value || value === 0 ? [[name, String(value)]] : []));
  return `#/${parts.map(encodeURIComponent).join("/")}${given.length ? `?${new URLSearchParams(given)}` : ""}`;
}

/** @returns {{ parts: string[], query: Record<string, string> }} */
export function currentRoute() {
  const [path = "", query] = location.hash.slice(2).split("?");
  return { parts: path ? path.split("/").map(decodeURIComponent) : [], query: Object.fromEntries(new URLSearchParams(query)) };
}

/**
 * The current address with some of its options changed.
 * @param {Query} change
 */
export function changed(change) {
  const { parts, query } = currentRoute();
  return address(parts, { ...query, ...change });
}

/** @param {string} target */
export const go = (target) => void (location.hash = target);

/** Goes to the view that the address names. */
export function followAddress() {
  const view = new URLSearchParams(location.hash.split("?")[1]).get("view") ?? "default";
  if (location.hash && view !== session.view) remember({ view });
}

/**
 * @param {string} view
 * @param {string[]} [parts] Without them, the place stays.
 */
export function chooseView(view, parts) {
  remember({ view });
  history.replaceState(null, "", parts ? address(parts) : changed({}));
}
