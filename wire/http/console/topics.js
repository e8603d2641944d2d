// The list of topics, and one topic's page.

import { call } from "./api.js";
import { Rate } from "./chart.js";
import { address, card, dangerous, data, element, field, form, grid, link, quiet, redraw, repeat, size, tabs } from "./elements.js";
import { events } from "./events.js";
import { expansion } from "./expansion.js";

/**
 * @typedef {{ name: string, partitions: number, expanded_into: string | null, stored_bytes: number }
 *   & Record<"written_events" | "written_bytes" | "fetched_bytes", number>} Summary
 * @typedef {{ partition: number, shard: number, start: number, end: number }} Partition
 * @typedef {{ name: string, offsets: Partition[], settings: Record<string, string | null>,
 *   changed_settings: string[], damage: string[] }} Topic
 */

/** More would make the page slow. */
const MAX_ROWS = 500;

function throughput() {
  const [written, bytesIn, bytesOut] = [new Rate(), new Rate(), new Rate()];
  const tiles = element("div", { className: "charts" });
  const update = (/** @type {Summary[]} */ topics) => {
    const sum = (/** @type {(topic: Summary) => number} */ part) => topics.reduce((total, topic) => total + part(topic), 0);
    tiles.replaceChildren(
      written.observe(sum((topic) => topic.written_events)).tile("Events written a second", Number),
      bytesIn.observe(sum((topic) => topic.written_bytes)).tile("Written a second", size),
      bytesOut.observe(sum((topic) => topic.fetched_bytes)).tile("Consumed a second", size),
    );
  };
  return { tiles, update };
}

/** @param {AbortSignal} left */
export function topicList(left) {
  const [total, list, filter] = [throughput(), element("div"), element("input", { type: "search", placeholder: "Filter", ariaLabel: "Filter" })];
  /** @type {Map<string, Rate>} */
  const rates = new Map();
  const row = (/** @type {Summary} */ topic) => {
    const rate = (rates.get(topic.name) ?? new Rate()).observe(topic.written_events);
    rates.set(topic.name, rate);
    const table = topic.expanded_into ? link(topic.expanded_into, "topics", topic.name, "expansion") : "";
    return [link(topic.name, "topics", topic.name), topic.partitions, size(topic.stored_bytes), rate.now, rate.draw(), table];
  };
  const alert = repeat(left, async () => {
    /** @type {Summary[]} */
    const topics = await call("GET", ["topics"]);
    total.update(topics);
    const shown = topics.filter((topic) => topic.name.includes(filter.value));
    const header = ["Topic", "Partitions", "Stored", "Events a second", "Last minute", "Expanded into"];
    list.replaceChildren(grid(header, shown.slice(0, MAX_ROWS).map(row), "No topics"));
    if (shown.length > MAX_ROWS) list.append(quiet(`The first ${MAX_ROWS} of ${shown.length}. Filter to see others.`));
  });
  const name = element("input", { name: "name", required: true });
  const partitions = element("input", { name: "partitions", type: "number", value: "4", required: true });
  const create = async () => {
    await call("POST", ["topics"], { name: name.value, partitions: partitions.valueAsNumber });
    location.hash = address("topics", name.value);
  };
  const creation = form("Create", create, field("Name", name), field("Partitions", partitions));
  return [element("h1", {}, "Topics"), alert, total.tiles, card("", filter, list), card("New topic", creation)];
}

/** @param {Topic} topic */
function settings(topic) {
  const inputs = Object.entries(topic.settings).map(([name, value]) => {
    const shown = topic.changed_settings.includes(name) ? { defaultValue: value ?? "" } : { placeholder: value ?? "" };
    return element("input", { name, ariaLabel: name, ...shown });
  });
  const save = async () => {
    const changed = inputs.filter((input) => input.value !== input.defaultValue);
    await call("PATCH", ["topics", topic.name], { settings: Object.fromEntries(changed.map((input) => [input.name, input.value || null])) });
    redraw();
  };
  const remove = async () => {
    await call("DELETE", ["topics", topic.name]);
    location.hash = address("topics");
  };
  const rows = inputs.map((input) => [input.name, input]);
  return [
    card("", form("Save", save, grid(["Setting", "Value (empty for the default)"], rows))),
    card("", dangerous("Delete topic", `Delete ${topic.name} and all its events?`, remove)),
  ];
}

/** @param {Topic} topic */
function partitionList(topic) {
  const rows = topic.offsets.map(({ partition, shard, start, end }) => [partition, shard, start, end]);
  return [card("", grid(["Partition", "Shard", "First offset", "Next offset"], rows))];
}

/**
 * @param {AbortSignal} left
 * @param {string} name
 * @param {string} tab
 */
export async function topicPage(left, name, tab = "events") {
  /** @type {Topic} */
  const topic = await call("GET", ["topics", name]);
  const own = throughput();
  const alert = repeat(left, async () => {
    own.update((await call("GET", ["topics"])).filter((/** @type {Summary} */ other) => other.name === name));
  });
  /** @type {Record<string, (topic: Topic, left: AbortSignal) => Node[] | Promise<Node[]>>} */
  const pages = { events, expansion, partitions: partitionList, settings };
  const entries = Object.keys(pages).map((page) => /** @type {[string, string]} */ ([page.replace(/./, (first) => first.toUpperCase()), address("topics", name, page)]));
  const damage = topic.damage.map((text) => card("Damage", data(text)));
  const content = await (pages[tab] ?? events)(topic, left);
  return [element("h1", {}, name), alert, ...damage, own.tiles, tabs(entries, address("topics", name, tab)), ...content];
}
