// Consumer groups and their lag.

import { call } from "./api.js";
import { address, card, dangerous, data, element, grid, link, repeat } from "./elements.js";

/**
 * @typedef {{ name: string, protocol: string, state: string, member_count: number, lag: number }} Summary
 * @typedef {Summary & { members: { id: string, client_id: string, host: string }[],
 *   offsets: { topic: string, partition: number, committed: number, end: number, lag: number }[] }} Group
 */

/** @param {AbortSignal} left */
export function groupList(left) {
  const list = card("");
  const alert = repeat(left, async () => {
    /** @type {Summary[]} */
    const groups = await call("GET", ["groups"]);
    const rows = groups.map((group) => [link(group.name, "groups", group.name), group.state, group.protocol, group.member_count, group.lag]);
    list.replaceChildren(grid(["Group", "State", "Protocol", "Members", "Lag"], rows, "No groups"));
  });
  return [element("h1", {}, "Groups"), alert, list];
}

/**
 * @param {AbortSignal} left
 * @param {string} name
 */
export function groupPage(left, name) {
  const content = element("div");
  const alert = repeat(left, async () => {
    /** @type {Group} */
    const group = await call("GET", ["groups", name]);
    const offsets = group.offsets.map((each) => [link(each.topic, "topics", each.topic), each.partition, each.committed, each.end, each.lag]);
    const members = group.members.map((member) => [member.id, member.client_id, member.host].map(data));
    content.replaceChildren(
      card(`${group.state}, lag ${group.lag.toLocaleString("en")}`, grid(["Topic", "Partition", "Committed", "End", "Lag"], offsets)),
      card("Members", grid(["ID", "Client", "Host"], members)),
    );
  });
  const remove = async () => {
    await call("DELETE", ["groups", name]);
    location.hash = address("groups");
  };
  return [element("h1", {}, name), alert, content, card("", dangerous("Delete group", `Delete ${name} and its offsets?`, remove))];
}
