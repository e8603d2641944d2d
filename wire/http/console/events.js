// Browsing and tailing a topic's events.

import { call } from "./api.js";
import { card, data, element, field, form, grid, repeat } from "./elements.js";

/**
 * @typedef {import("./topics.js").Topic} Topic
 * @typedef {{ partition: number, offset: number, timestamp_ms: number, key: string | null, value: string | null,
 *   headers: { key: string, value: string | null }[] }} StoredEvent
 */

const SHOWN_EVENTS = 100;

/** @param {StoredEvent[]} shown */
function table(shown) {
  const rows = shown.map((event) => [
    element("time", {}, new Date(event.timestamp_ms).toISOString()),
    event.partition,
    event.offset,
    data(event.key),
    data(event.value),
    data(event.headers.map(({ key, value }) => `${key}: ${value}`).join("\n")),
  ]);
  return grid(["Received", "Partition", "Offset", "Key", "Value", "Headers"], rows, "No events");
}

/**
 * @param {Topic} topic
 * @param {AbortSignal} left
 */
export function events({ name }, left) {
  const partition = element("input", { name: "partition", type: "number", min: "0", placeholder: "All" });
  const offset = element("input", { name: "offset", type: "number", min: "0", placeholder: "The newest" });
  const [tail, list] = [element("input", { name: "tail", type: "checkbox" }), element("div")];

  // A busy topic outruns any page, so each look starts from the ends again.
  const load = async () => {
    /** @type {Topic} */
    const { offsets } = await call("GET", ["topics", name]);
    const chosen = offsets.filter((each) => each.end > each.start && (!partition.value || each.partition === partition.valueAsNumber));
    const [browsing, share] = [offset.value && !tail.checked, Math.ceil(SHOWN_EVENTS / chosen.length)];
    const from = Object.fromEntries(chosen.map((each) => [each.partition, browsing ? offset.valueAsNumber : each.end - share]));
    /** @type {StoredEvent[]} */
    const found = (await call("POST", ["topics", name, "read"], { from }, left)).events;
    if (!browsing) found.sort((one, other) => other.timestamp_ms - one.timestamp_ms || other.offset - one.offset);
    list.replaceChildren(table(found.slice(0, SHOWN_EVENTS)));
  };
  const alert = repeat(left, async () => (tail.checked || !list.hasChildNodes()) && load());
  const controls = form("Show", load, field("Partition", partition), field("From offset", offset), element("label", {}, tail, "Tail"));
  return [card("", controls, alert, list)];
}
