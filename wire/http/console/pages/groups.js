// Consumer groups, their lag, and resetting their offsets.

import { bootstrap, call, get } from "../api.js";
import { count, requireTime } from "../format.js";
import { useLoad } from "../hooks.js";
import { address, go } from "../route.js";
import { Card, Choice, Field, Form, Grid, List, advice, alert, data, html, link, quiet } from "../ui.js";

/**
 * @typedef {{ name: string, protocol: string, state: string, member_count: number, lag: number }} Summary
 * @typedef {Summary & { members: { id: string, client_id: string, host: string }[],
 *   offsets: { topic: string, partition: number, committed: number, end: number, lag: number }[] }} Group
 */

/** @param {string} text */
function wholeNumber(text) {
  if (!/^\s*\d+\s*$/.test(text)) throw new Error(`"${text}" is not a whole number.`);
  return Number(text);
}

/** @type {Record<string, (value: string) => unknown>} */
const TARGETS = {
  "The earliest": () => "earliest",
  "The latest": () => "latest",
  "An offset": (value) => ({ offset: wholeNumber(value) }),
  "A time": (value) => ({ timestamp_ms: requireTime(value) }),
};

export function GroupList() {
  const { data: groups, error } = useLoad(() => /** @type {Promise<Summary[]>} */ (get("groups")), []);
  const kafka = useLoad(bootstrap, [], null).data ?? "…";
  const rows = groups?.map((group) => [group.name, link(group.name, "groups", group.name), group.state, group.protocol, group.member_count, group.lag]);
  const empty = advice("No groups yet. One appears when a consumer joins it:", `kcat -b ${kafka} -G my-group TOPIC`);
  return html`<h1>Groups</h1>${alert(error)}${rows && html`<${List} header=${["Group", "State", "Protocol", "Members", "Lag"]} rows=${rows} empty=${empty} />`}`;
}

/** @param {{ group: Group, done: () => void }} props */
function Reset({ group, done }) {
  const reset = async (/** @type {import("../ui.js").Fields} */ { topic, partitions, to = "", value = "" }) => {
    if (value && to.startsWith("The")) throw new Error(`Choose "An offset" or "A time", or leave that field empty.`);
    const body = { topic, partitions: partitions ? partitions.split(",").map(wholeNumber) : undefined, to: TARGETS[to]?.(value) };
    await call("POST", ["groups", group.name, "reset"], { body }).then(done);
  };
  return html`<${Card} title="Reset offsets">
    ${group.member_count > 0 && html`<p>${quiet("Stop the group's members first.")}</p>`}
    <${Form} label="Reset" question=${`Move the offsets of ${group.name}? Its consumers will repeat or skip events.`} action=${reset}>
      <${Choice} label="Topic" name="topic" required options=${[...new Set(group.offsets.map((each) => each.topic))]} />
      <${Field} label="Partitions" name="partitions" placeholder="All, or 0, 2" />
      <${Choice} label="To" name="to" options=${Object.keys(TARGETS)} />
      <${Field} label="Offset, or time in UTC" name="value" placeholder="2026-01-31 14:30" />
    <//>
  <//>`;
}

/** @param {{ name: string }} props */
export function GroupPage({ name }) {
  const { data: group, error, refresh } = useLoad(() => /** @type {Promise<Group>} */ (get("groups", name)), []);
  if (!group) return html`<h1>${name}</h1>${alert(error)}`;
  const offsets = group.offsets.map(({ topic, partition, committed, end, lag }) => {
    return [`${topic} ${partition}`, link(topic, "topics", topic), partition, committed < 0 ? quiet("none") : committed, end, lag];
  });
  const members = group.members.map((member) => [member.id, ...[member.id, member.client_id, member.host].map(data)]);
  const remove = () => call("DELETE", ["groups", name]).then(() => go(address(["groups"])));
  return html`<h1>${name}</h1>${alert(error)}
    <${Card} title=${`${group.state}, lag ${count(group.lag)}`}><${Grid} header=${["Topic", "Partition", "Committed", "End", "Lag"]} rows=${offsets} /><//>
    <${Card} title="Members"><${Grid} header=${["ID", "Client", "Host"]} rows=${members} /><//>
    <${Reset} group=${group} done=${refresh} />
    <${Card}><${Form} label="Delete group" question=${`Delete ${name} and its offsets?`} action=${remove} /><//>`;
}
