// Mirrors of other Kafka clusters.

import { useState } from "preact/hooks";
import { call, command, get } from "../api.js";
import { count } from "../format.js";
import { useLoad } from "../hooks.js";
import { address, go } from "../route.js";
import { Card, Check, Field, Form, Grid, List, OwnPassword, advice, alert, html, link, notes } from "../ui.js";

/**
 * @typedef {{ name: string, state: string, lag: number, copied: number }} Progress
 * @typedef {Progress & { from: string, topics: Progress[], problems: { topic: string | null, message: string }[], notes: string[] }} Mirror
 * @typedef {import("../ui.js").Fields} Fields
 */

/** Each look at a mirror asks its source. */
const PAUSE_MS = 2000;

/** @param {Progress} progress */
const bar = ({ lag, copied }) => html`<progress value=${lag ? copied / (copied + lag) : 1} />`;

export function MirrorList() {
  const { data: mirrors, error } = useLoad(() => /** @type {Promise<Mirror[]>} */ (get("mirrors")), [], PAUSE_MS);
  const rows = mirrors?.map((mirror) => [mirror.name, link(mirror.name, "mirrors", mirror.name), mirror.from, mirror.state, mirror.lag, bar(mirror)]);
  const create = async (/** @type {Fields} */ { name = "", from, topics, registry, own }) => {
    await call("POST", ["mirrors"], { body: { name, from, topics: topics || null, registry: registry || null }, password: own });
    go(address(["mirrors", name]));
  };
  const empty = advice(
    "No mirrors. A mirror copies topics from a Kafka cluster, with their offsets. Create one below, or for a source with TLS or SASL run:",
    command("mirror create NAME --from HOST:PORT -F client.properties"),
  );
  return html`<h1>Mirrors</h1>${alert(error)}
    ${rows &&
    html`<${List} header=${["Mirror", "From", "State", "Lag", "Progress"]} rows=${rows} empty=${empty} />
      <${Card} title="New mirror"><${Form} label="Create" action=${create}>
        <${Field} label="Name" name="name" required /><${Field} label="From" name="from" required placeholder="kafka:9092" />
        <${Field} label="Topics that match" name="topics" placeholder="All" /><${Field} label="Schema registry" name="registry" placeholder="None" /><${OwnPassword} />
      <//><//>`}`;
}

/** @param {{ name: string }} props */
export function MirrorPage({ name }) {
  const { data: mirror, error, refresh } = useLoad(() => /** @type {Promise<Mirror>} */ (get("mirrors", name)), [], PAUSE_MS);
  const [told, setTold] = useState(/** @type {string[]} */ ([]));
  if (!mirror) return html`<h1>${name}</h1>${alert(error)}`;
  const rows = mirror.topics.map((topic) => [topic.name, link(topic.name, "topics", topic.name), topic.state, topic.copied, topic.lag, bar(topic)]);
  const promote = async (/** @type {Fields} */ { force }) => {
    setTold((await call("POST", ["mirrors", name, "promote"], { body: { force: Boolean(force) } })).notes);
    refresh();
  };
  const remove = () => call("DELETE", ["mirrors", name]).then(() => go(address(["mirrors"])));
  return html`<h1>${name}</h1>${alert(error)}
    <${Card} title=${`From ${mirror.from}: ${mirror.state}, lag ${count(mirror.lag)}`}>
      <div>${mirror.problems.map(({ topic, message }) => alert(topic ? `${topic}: ${message}` : message))}</div>${notes([...mirror.notes, ...told])}
      <${Grid} header=${["Topic", "State", "Copied", "Lag", "Progress"]} rows=${rows} empty="No topic matches yet." />
    <//>
    <${Card}>
      ${mirror.state !== "promoted" &&
      html`<${Form} label="Promote" question="Stop copying for good, and open the topics to producers?" action=${promote}>
        <${Check} name="force" label="Even if events would be left behind" />
      <//>`}
      <${Form} label="Delete mirror" question=${`Delete ${name}? Its topics stay as they are.`} action=${remove} />
    <//>`;
}
