// How the server is doing: its disk, its shards, its replica or its cluster, and its running queries.

import { call, get, nullIf, send } from "../api.js";
import { count, size } from "../format.js";
import { useLoad } from "../hooks.js";
import { Card, Form, Grid, alert, data, html, quiet } from "../ui.js";

/** @typedef {{ id: number, user: string | null, state: string, elapsed_ms: number, memory_bytes: number, query: string }} Query */

const PAUSE_MS = 2000;

/** The samples of the whole server and of single shards, by name and by shard. */
async function readMetrics() {
  const page = await (await send("GET", "metrics")).text();
  /** @type {Record<string, Record<string, number> | undefined>} */
  const all = {};
  for (const [, name = "", shard = "", value] of page.matchAll(/^stoa_(\w+)(?:\{shard="(\d+)"\})? (\S+)$/gm)) (all[name] ??= {})[shard] = Number(value);
  return all;
}

/**
 * @param {string} title
 * @param {string} value
 * @param {string} [detail]
 */
const tile = (title, value, detail) => html`<section><h2>${title}</h2><output>${value}</output><div class="quiet">${detail}</div></section>`;

function Figures() {
  const { data: metrics, error } = useLoad(readMetrics, [], PAUSE_MS);
  const readiness = useLoad(async () => (await fetch("ready")).text(), [], PAUSE_MS).data?.trim();
  const of = (/** @type {string} */ name, shard = "") => metrics?.[name]?.[shard] ?? 0;
  if (!metrics?.disk_bytes) return metrics ? html`<p>${quiet("The server's figures belong to the view default.")}</p>` : alert(error);
  const shards = Object.keys(metrics.shard_available ?? {}).map((shard) => [
    shard,
    shard,
    of("shard_available", shard) ? "Serving" : alert("Recovering"),
    `${count(Math.round(of("sealing_lag_seconds", shard)))} s`,
    of("sealing_backlog_segments", shard),
    size(of("replay_window_bytes", shard)),
    of("damaged_files", shard) ? alert(count(of("damaged_files", shard))) : 0,
  ]);
  const replica = of("replica_stopped") ? "Stopped" : `${of("replica_lag_seconds").toFixed(1)} s behind`;
  return html`${alert(error)}<div class="tiles">
      ${tile("State", readiness === "ready" ? "Ready" : "Not ready", readiness === "ready" ? "" : readiness)}
      ${tile("Free on the disk", size(of("disk_free_bytes")), `of ${size(of("disk_bytes"))}`)}
      ${tile("Memory", size(of("resident_memory_bytes")))}
      ${metrics.replica_stopped && tile("Replica", replica)}
    </div>
    <${Card} title="Shards"><${Grid} header=${["Shard", "State", "Sealing lag", "Segments to seal", "Replay window", "Damaged files"]} rows=${shards} /><//>`;
}

function Nodes() {
  /** @type {{ nodes: { number: number, url: string, shards: number[] }[], unserved: number[] } | null | undefined} */
  const cluster = useLoad(() => get("cluster").catch(nullIf(403, 404)), [], PAUSE_MS).data;
  if (!cluster) return null;
  return html`<${Card} title="Nodes">
    ${alert(cluster.unserved.length ? `No node serves the shards ${cluster.unserved.join(", ")}.` : "")}
    <${Grid} header=${["Node", "Address", "Shards"]} rows=${cluster.nodes.map((node) => [node.number, node.number, node.url, node.shards.join(", ")])} />
  <//>`;
}

function Queries() {
  const { data: queries = [], error, refresh } = useLoad(() => /** @type {Promise<Query[]>} */ (get("queries")), []);
  const rows = queries.map(({ id, user, state, elapsed_ms, memory_bytes, query }) => {
    const cancel = html`<${Form} label="Cancel" action=${() => call("DELETE", ["queries", String(id)]).then(refresh)} />`;
    return [id, data(query), user, state, `${Math.round(elapsed_ms / 1000)} s`, size(memory_bytes), cancel];
  });
  return html`<${Card} title="Running queries">${alert(error)}<${Grid} header=${["Statement", "User", "State", "Time", "Memory", ""]} rows=${rows} /><//>`;
}

export const HealthPage = () => html`<h1>Health</h1><${Figures} /><${Nodes} /><${Queries} />`;
