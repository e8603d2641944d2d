// Browsing, searching and tailing a topic's events. The address has the search and the place.

import { useRef, useState } from "preact/hooks";
import { bootstrap, command } from "../api.js";
import { isGarbled, requireTime, time } from "../format.js";
import { useLoad } from "../hooks.js";
import { changed, go } from "../route.js";
import { Card, Check, Choice, Field, Form, advice, alert, data, html, link, quiet } from "../ui.js";
import { EventDialog, SendEvent } from "./event.js";
import { MATCHES, SHOWN_LETTERS, asSql, describe, parsePlace, places, placesBetween, readEvent } from "./search.js";

/**
 * @typedef {import("./search.js").Search} Search
 * @typedef {import("./search.js").Listed & { isAfterGap?: boolean }} Row
 * @typedef {{ name: string, offsets: { partition: number, start: number, stable_end: number, end: number }[] }} Topic
 * @typedef {import("../ui.js").Fields} Fields
 */

const PAGE = 50;
/** A tail takes this many at a time, and keeps five times as many. */
const TAIL = 100;
const NEWEST = { before: null, after: null, tail: null };

/** @param {string | null} text */
function beginning(text) {
  if (text && isGarbled(text)) return html`<i class="quiet">binary</i>`;
  return data(text && text.length > SHOWN_LETTERS ? `${text.slice(0, SHOWN_LETTERS)}…` : text);
}

/** @param {{ rows: Row[] }} props */
function Table({ rows }) {
  const row = (/** @type {Row} */ { id, place, key, value, isAfterGap }) => [
    html`<tr key=${id}>
      <td><a href=${changed({ event: id })}><time>${time(place[0])}</time></a></td><td>${place[1]}</td><td>${place[2]}</td>
      <td>${beginning(key)}</td><td class="fills">${beginning(value)}</td>
    </tr>`,
    isAfterGap &&
      html`<tr key=${`gap ${id}`} class="gap"><td colspan="5">Events were skipped here. <a href=${changed({ ...NEWEST, before: place.join(".") })}>Show them</a></td></tr>`,
  ];
  return html`<div class="grid events"><table>
    <thead><tr>${["Received (UTC)", "Partition", "Offset", "Key", "Value"].map((name) => html`<th>${name}</th>`)}</tr></thead>
    <tbody>${rows.flatMap(row).filter(Boolean)}</tbody>
  </table></div>`;
}

/** @param {{ search: Search, before?: string, after?: string, hasEvents: boolean }} props */
function Pages({ search, before, after, hasEvents }) {
  const load = async (/** @type {AbortSignal} */ signal) => {
    const from = parsePlace(before);
    const newer = after ? await places(search, parsePlace(after), ">", PAGE + 1, signal) : [];
    if (newer.length > PAGE) return { rows: await describe(search.topic, newer.slice(1), signal), hasNewer: true, hasOlder: true };
    const older = await places(search, from, "<", PAGE + 1, signal);
    return { rows: await describe(search.topic, older.slice(0, PAGE), signal), hasNewer: Boolean(from), hasOlder: older.length > PAGE };
  };
  const { data: page, error, refresh } = useLoad(load, [search, before, after, hasEvents], null);
  if (!page) return error ? alert(error) : quiet("Looking…");
  const step = (/** @type {string} */ label, /** @type {unknown} */ isPossible, /** @type {import("../route.js").Query} */ place) =>
    html`<button disabled=${!isPossible} onClick=${() => go(changed({ ...NEWEST, ...place }))}>${label}</button>`;
  return html`<div class="bar">
      <button onClick=${() => (before || after ? go(changed(NEWEST)) : refresh())}>Newest</button>
      ${step("Newer", page.hasNewer, { after: page.rows[0]?.place.join(".") ?? before })}
      ${step("Older", page.hasOlder, { before: page.rows.at(-1)?.place.join(".") })}
    </div>
    ${alert(error)}${page.rows.length ? html`<${Table} rows=${page.rows} />` : hasEvents && quiet("No event matches.")}`;
}

/**
 * It follows offsets and not times, because a transaction's events, or a mirror's, appear with times that have passed.
 * @param {{ search: Search, ends: Record<number, number> }} props
 */
function Tail({ search, ends }) {
  const seen = useRef({ ends: /** @type {Record<number, number> | null} */ (null), rows: /** @type {Row[]} */ ([]) });
  const list = useRef(/** @type {HTMLElement | null} */ (null));
  const isInUse = () => Boolean(list.current?.querySelector("a:hover") || (getSelection()?.type === "Range" && list.current?.contains(getSelection()?.anchorNode ?? null)));
  const load = async (/** @type {AbortSignal} */ signal) => {
    const { ends: before, rows } = seen.current;
    if (isInUse()) return { rows, isPaused: true };
    const fresh = before
      ? await placesBetween(search, before, ends, TAIL + 1, signal)
      : (await places(search, null, "<", PAGE, signal)).filter(([, partition, offset]) => offset < (ends[partition] ?? 0));
    const shown = await describe(search.topic, fresh.slice(0, TAIL), signal);
    const added = shown.map((row, at) => ({ ...row, isAfterGap: fresh.length > TAIL && at === shown.length - 1 }));
    if (!isInUse()) seen.current = { ends, rows: [...added, ...rows].slice(0, 5 * TAIL) };
    return { rows: seen.current.rows, isPaused: isInUse() };
  };
  const { data: tail, error } = useLoad(load, []);
  return html`<p role="status">${quiet(tail?.isPaused ? "Paused while you point at a link or select text." : "Waiting for events…")}</p>${alert(error)}
    <div ref=${list}>${tail && tail.rows.length > 0 && html`<${Table} rows=${tail.rows} />`}</div>`;
}

/**
 * Makes the event at an offset or a time the first of the page.
 * @param {Search} search
 * @param {number} partitions
 * @param {string} target
 */
async function jump(search, partitions, target) {
  let found;
  if (/^\d+$/.test(target)) {
    if (!search.partition && partitions > 1) throw new Error("Each partition has its own offsets. Choose one.");
    const partition = Number(search.partition ?? 0);
    const event = await readEvent(search.topic, partition, Number(target), false);
    found = event && [event.timestamp_ms, partition, event.offset];
  } else {
    [found] = await places(search, [requireTime(target), 0, -1], ">", 1);
  }
  if (!found) throw new Error("No event comes at or after that.");
  return [found[0], found[1], (found[2] ?? 0) + 1].join(".");
}

/** @param {{ topic: Topic, query: Record<string, string | undefined> }} props */
export function Events({ topic, query: { partition, by, find, before, after, tail, event } }) {
  const search = { topic: topic.name, partition, by, find };
  const kafka = useLoad(bootstrap, [], null).data ?? "…";
  const [turn, setTurn] = useState(0);
  const hasEvents = topic.offsets.some(({ start, end }) => end > start);
  const show = async (/** @type {Fields} */ fields) => {
    const wanted = { partition: fields.partition || undefined, by: fields.find && fields.by, find: fields.find };
    const target = fields.target?.trim();
    go(changed({ ...wanted, ...NEWEST, ...(target ? { before: await jump({ topic: topic.name, ...wanted }, topic.offsets.length, target) } : { tail }) }));
    setTurn(turn + 1);
  };
  const empty = advice("No events yet. Send one below, or from a terminal:", `echo '{"id": 1}' | kcat -P -b ${kafka} -t ${topic.name}`, `echo '{"id": 1}' | ${command(`produce ${topic.name}`)}`);
  return html`<${Card}>
      <${Form} label="Show" action=${show} key=${JSON.stringify([search, before, after, tail])}>
        <${Field} label="Partition" name="partition" type="number" min="0" max=${topic.offsets.length - 1} placeholder="All" defaultValue=${partition} />
        <${Choice} label="Where" name="by" options=${Object.keys(MATCHES)} chosen=${by} /><${Field} label="Text" name="find" type="search" defaultValue=${find} />
        <${Field} label="Jump to an offset or a time" name="target" placeholder="2026-01-31 14:30" />
      <//>
      <div class="bar">
        <${Check} label="Tail" checked=${Boolean(tail)} onChange=${() => go(changed({ ...NEWEST, tail: tail ? null : 1 }))} />${link("Open in SQL", "sql", asSql(search))}
      </div>
      ${tail
        ? html`<${Tail} key=${`tail ${JSON.stringify(search)}`} search=${search} ends=${Object.fromEntries(topic.offsets.map((own) => [own.partition, own.stable_end]))} />`
        : html`<${Pages} search=${search} key=${turn} before=${before} after=${after} hasEvents=${hasEvents} />`}
      ${!hasEvents && html`<div class="quiet">${empty}</div>`}
    <//>
    <${SendEvent} topic=${topic.name} done=${() => go(changed({ ...NEWEST, tail: 1 }))} />
    ${event && html`<${EventDialog} key=${event} topic=${topic.name} id=${event} close=${() => go(changed({ event: null }))} />`}`;
}
