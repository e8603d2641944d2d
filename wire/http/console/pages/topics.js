// The list of topics, and one topic's page.

import { useMemo } from "preact/hooks";
import { bootstrap, call, command, get } from "../api.js";
import { Events } from "../events/page.js";
import { count, size } from "../format.js";
import { useLoad } from "../hooks.js";
import { Rate } from "../rate.js";
import { address, go } from "../route.js";
import { Card, Field, Form, Grid, List, Tabs, advice, alert, data, html, link } from "../ui.js";
import { Expansion } from "./expansion.js";
import { Settings } from "./settings.js";

/**
 * @typedef {{ name: string, partitions: number, expanded_into: string | null, stored_bytes: number }
 *   & Record<"written_events" | "written_bytes" | "fetched_bytes", number>} Summary
 * @typedef {{ partition: number, shard: number, start: number, end: number }} Partition
 * @typedef {import("./settings.js").Configured & { name: string, offsets: Partition[], damage: string[] }} Topic
 * @typedef {import("../ui.js").Fields} Fields
 */

/**
 * The topics with their rates, and tiles of their sums.
 * @param {string} [only]
 */
function useThroughput(only) {
  const { written, bytesIn, bytesOut, each } = useMemo(
    () => ({ written: new Rate(), bytesIn: new Rate(), bytesOut: new Rate(), each: /** @type {Map<string, Rate>} */ (new Map()) }),
    [],
  );
  const loaded = useLoad(async () => {
    const topics = /** @type {Summary[]} */ (await get("topics")).filter((topic) => !only || topic.name === only);
    const sum = (/** @type {(topic: Summary) => number} */ part) => topics.reduce((total, topic) => total + part(topic), 0);
    written.observe(sum((topic) => topic.written_events));
    bytesIn.observe(sum((topic) => topic.written_bytes));
    bytesOut.observe(sum((topic) => topic.fetched_bytes));
    return topics.map((topic) => {
      const rate = (each.get(topic.name) ?? new Rate()).observe(topic.written_events);
      each.set(topic.name, rate);
      return { ...topic, rate };
    });
  }, []);
  const tiles = html`<div class="tiles">
    ${written.tile("Events written a second", count)}${bytesIn.tile("Written a second", size)}${bytesOut.tile("Consumed a second", size)}
  </div>`;
  return { ...loaded, tiles };
}

export function TopicList() {
  const { data: topics, error, tiles } = useThroughput();
  const kafka = useLoad(bootstrap, [], null).data;
  const rows = topics?.map(({ name, partitions, stored_bytes, rate, expanded_into }) => {
    const table = expanded_into && link(expanded_into, "topics", name, "expansion");
    return [name, link(name, "topics", name), partitions, size(stored_bytes), rate.now, rate.draw(), table];
  });
  const create = async (/** @type {Fields} */ { name = "", partitions }) => {
    await call("POST", ["topics"], { body: { name, partitions: Number(partitions) } });
    go(address(["topics", name]));
  };
  const empty = advice(`No topics yet. Create one below, and point a Kafka client at ${kafka ?? "…"}. Or fill this server with live examples:`, command("demo"));
  return html`<h1>Topics</h1>${alert(error)}${tiles}
    ${rows && html`<${List} header=${["Topic", "Partitions", "Stored", "Events a second", "Last minute", "Expanded into"]} rows=${rows} empty=${empty} />`}
    <${Card} title="New topic"><${Form} label="Create" action=${create}>
      <${Field} label="Name" name="name" required /><${Field} label="Partitions" name="partitions" type="number" defaultValue="4" required />
    <//><//>`;
}

/** @param {{ topic: Topic }} props */
function Partitions({ topic }) {
  const rows = topic.offsets.map(({ partition, shard, start, end }) => {
    return [partition, html`<a href=${address(["topics", topic.name, "events"], { partition })}>${partition}</a>`, shard, start, end];
  });
  const grow = (/** @type {Fields} */ { partitions }) => call("POST", ["topics", topic.name, "grow"], { body: { partitions: Number(partitions) } });
  return html`<${Card}><${Grid} header=${["Partition", "Shard", "First offset", "Next offset"]} rows=${rows} /><//>
    <${Card}><${Form} label="Add partitions" action=${grow} question="Keys will go to other partitions than before, and this cannot be undone. Go on?">
      <${Field} label="Partitions in all" name="partitions" type="number" min=${rows.length + 1} required />
    <//><//>`;
}

/** @param {{ topic: Topic }} props */
function TopicSettings({ topic }) {
  const remove = () => call("DELETE", ["topics", topic.name]).then(() => go(address(["topics"])));
  return html`<${Settings} of=${topic} path=${["topics", topic.name]} />
    <${Card}><${Form} label="Delete topic" question=${`Delete ${topic.name} and all its events?`} action=${remove} /><//>`;
}

/** @type {Record<string, Function>} */
const TABS = { events: Events, expansion: Expansion, partitions: Partitions, settings: TopicSettings };

/** @param {{ name: string, rest: string[], query: Record<string, string> }} props */
export function TopicPage({ name, rest: [tab = "events"], query }) {
  const { data: topic, error } = useLoad(() => /** @type {Promise<Topic>} */ (get("topics", name)), []);
  const { tiles } = useThroughput(name);
  return html`<h1>${name}</h1>${alert(error)}
    <div>${topic?.damage.map((text) => html`<${Card} title="Damage">${data(text)}<//>`)}</div>${tiles}
    <${Tabs} names=${["Events", "Expansion", "Partitions", "Settings"]} current=${tab} under=${["topics", name]} />
    ${topic && html`<${Object.hasOwn(TABS, tab) ? TABS[tab] : Events} topic=${topic} query=${query} />`}`;
}
