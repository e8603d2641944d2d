// Finds a page of a topic's events through SQL.
//
// Events are in order of the broker's time, then of partition, then of offset. That keeps each partition's own order, and
// one event's place is enough to go on from in either direction.

import { call } from "../api.js";
import { TOPICS, literal, select, tableName } from "../sql/query.js";

/**
 * @typedef {[ms: number, partition: number, offset: number]} Place
 * @typedef {{ id: string, place: Place, key: string | null, value: string | null }} Listed
 * @typedef {{ topic: string, partition?: string, by?: string, find?: string }} Search
 */

/** A list shows this much of a key or a value. */
export const SHOWN_LETTERS = 300;
/** Each is tried until one has enough events, so that a page of a long topic reads little of it. */
const WINDOWS_S = [2, 120, 7200, 432_000, null];
/** An expression has a limited length. */
const RANGES_IN_A_QUERY = 200;

/** @param {string} column */
const shown = (column) => `coalesce(${column}_json(${column}, headers), text(${column}))`;

/** @type {Record<string, (text: string) => string>} */
export const MATCHES = {
  "Value contains": (text) => `strpos(${shown("value")}, ${literal(text)}) > 0`,
  "Key is": (text) => `text(key) = ${literal(text)}`,
  "Key contains": (text) => `strpos(${shown("key")}, ${literal(text)}) > 0`,
  "Header, as NAME or NAME=VALUE": (text) => {
    const [name = "", ...value] = text.split("=");
    return `header(headers, ${literal(name)}) ${value.length ? `= ${literal(value.join("="))}` : "IS NOT NULL"}`;
  },
};

/** @param {number} ms */
const instant = (ms) => `TIMESTAMPTZ '${new Date(ms).toISOString()}'`;

/**
 * All that comes from the address is a number or a literal here, because any page can link to one.
 * @param {Search} search
 */
function source({ topic, partition, by = "", find }) {
  const match = (Object.hasOwn(MATCHES, by) && MATCHES[by]) || MATCHES["Value contains"];
  const conditions = [partition && `_partition = ${Math.trunc(Number(partition)) || 0}`, find && match?.(find)].filter(Boolean);
  return `${tableName(TOPICS, topic)} WHERE ${conditions.join(" AND ") || "true"}`;
}

/** @param {Search} search */
export const asSql = (search) =>
  `SELECT timestamp_broker, _partition, _offset, key, ${shown("value")} AS value\nFROM ${source(search)}\nORDER BY timestamp_broker DESC LIMIT 100`;

/** @param {string | undefined} text */
export const parsePlace = (text) => (text && /^\d+\.\d+\.\d+$/.test(text) ? /** @type {Place} */ (text.split(".").map(Number)) : null);

/**
 * @param {Search} search
 * @param {string} condition
 * @param {string} order
 * @param {number} limit
 * @param {AbortSignal} [signal]
 */
async function ordered(search, condition, order, limit, signal) {
  const query = `SELECT CAST(timestamp_broker AS BIGINT), _partition, _offset FROM ${source(search)} AND ${condition}
    ORDER BY timestamp_broker ${order}, _partition ${order}, _offset ${order} LIMIT ${limit}`;
  return (await select(query, signal)).rows.map((row) => /** @type {Place} */ (row.map(Number)));
}

/**
 * The nearest events before or after a place, newest first. Without a place, the newest of all.
 * @param {Search} search
 * @param {Place | null} from
 * @param {"<" | ">"} side
 * @param {number} limit
 * @param {AbortSignal} [signal]
 * @returns {Promise<Place[]>}
 */
export async function places(search, from, side, limit, signal) {
  const [time, order] = [from ? instant(from[0]) : "now()", side === "<" ? "DESC" : "ASC"];
  const beyond = from
    ? `timestamp_broker ${side}= ${time} AND (timestamp_broker <> ${time} OR _partition ${side} ${from[1]} OR _partition = ${from[1]} AND _offset ${side} ${from[2]})`
    : "true";
  /** @type {Place[]} */
  let found = [];
  for (const seconds of WINDOWS_S) {
    const near = seconds === null ? "true" : `timestamp_broker ${side === "<" ? `>= ${time} -` : `<= ${time} +`} INTERVAL '${seconds} seconds'`;
    found = await ordered(search, `${beyond} AND ${near}`, order, limit, signal);
    if (found.length === limit) break;
  }
  return side === "<" ? found : found.toReversed();
}

/**
 * The newest events between two sets of ends, newest first.
 * @param {Search} search
 * @param {Record<number, number>} from
 * @param {Record<number, number>} to
 * @param {number} limit
 * @param {AbortSignal} signal
 */
export async function placesBetween(search, from, to, limit, signal) {
  const ranges = Object.entries(to).flatMap(([partition, end]) => {
    const start = from[Number(partition)] ?? 0;
    return start < end ? [`_partition = ${partition} AND _offset BETWEEN ${start} AND ${end - 1}`] : [];
  });
  /** @type {Place[]} */
  const found = [];
  while (ranges.length) found.push(...(await ordered(search, `(${ranges.splice(0, RANGES_IN_A_QUERY).join(" OR ")})`, "DESC", limit, signal)));
  return found.toSorted((one, other) => other[0] - one[0] || other[1] - one[1] || other[2] - one[2]).slice(0, limit);
}

/**
 * The beginnings of these events, but for any that have just expired.
 * @param {string} topic
 * @param {Place[]} wanted Newest first.
 * @param {AbortSignal} [signal]
 * @returns {Promise<Listed[]>}
 */
export async function describe(topic, wanted, signal) {
  const [newest, oldest] = [wanted[0], wanted.at(-1)];
  if (!newest || !oldest) return [];
  const partitions = [...new Set(wanted.map((place) => place[1]))];
  const offsets = (/** @type {number} */ partition) => wanted.filter((place) => place[1] === partition).map((place) => place[2]);
  const cut = (/** @type {string} */ column) => `substr(${shown(column)}, 1, ${SHOWN_LETTERS + 1})`;
  const query = `SELECT _partition, _offset, ${cut("key")}, ${cut("value")} FROM ${tableName(TOPICS, topic)}
    WHERE timestamp_broker BETWEEN ${instant(oldest[0])} AND ${instant(newest[0])}
    AND (${partitions.map((partition) => `_partition = ${partition} AND _offset IN (${offsets(partition)})`).join(" OR ")})`;
  const found = new Map((await select(query, signal)).rows.map(([partition, offset, key = null, value = null]) => [`${partition}.${offset}`, { key, value }]));
  return wanted.flatMap((place) => {
    const [id, event] = [`${place[1]}.${place[2]}`, found.get(`${place[1]}.${place[2]}`)];
    return event ? [{ id, place, ...event }] : [];
  });
}

/**
 * The first event from an offset on.
 * @param {string} topic
 * @param {number} partition
 * @param {number} offset
 * @param {boolean} decode
 * @returns {Promise<{ offset: number, timestamp_ms: number, key: string | null, value: string | null, headers: { key: string, value: string | null }[], error?: string } | undefined>}
 */
export async function readEvent(topic, partition, offset, decode) {
  for (let from = { [partition]: offset }; ; ) {
    const page = await call("POST", ["topics", topic, "read"], { body: { from, limit: 1, encoding: "base64", decode } });
    if (page.events.length || page.at_end) return page.events[0];
    from = page.next;
  }
}
