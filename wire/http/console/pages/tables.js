// Ordinary tables and SQL views.

import { command, get, nullIf } from "../api.js";
import { size } from "../format.js";
import { useLoad } from "../hooks.js";
import { TOPICS, listTables, select, tableName } from "../sql/query.js";
import { Rows } from "../sql/rows.js";
import { Card, Grid, List, advice, alert, data, html, link, quiet } from "../ui.js";
import { Settings } from "./settings.js";

const SHOWN_ROWS = 20;
const PAUSE_MS = 5000;

export function TableList() {
  const { data: tables, error } = useLoad(listTables, [], PAUSE_MS);
  const rows = tables
    ?.filter((table) => table.schema !== TOPICS)
    .map(({ schema, name, sql, columns }) => [sql, link(sql, "tables", schema, name), columns.length, link("Query", "sql", `SELECT * FROM ${sql} LIMIT 100`)]);
  const empty = advice("No tables yet. Expand a topic on its page, run CREATE TABLE, or load a file:", command("table load public.sales sales.csv"));
  return html`<h1>Tables</h1>${alert(error)}${rows && html`<${List} header=${["Table", "Columns", ""]} rows=${rows} empty=${empty} />`}`;
}

/** @param {{ name: string, rest: string[] }} props */
export function TablePage({ name: schema, rest: [name = ""] }) {
  const [sql, path] = [tableName(schema, name), ["tables", schema, name]];
  const columns = useLoad(async (signal) => (await listTables(signal)).find((table) => table.sql === sql)?.columns ?? [], [sql], null);
  // A SQL view has no details.
  const details = useLoad(() => get(...path).catch(nullIf(404, 400)), [sql]);
  const sample = useLoad((signal) => select(`SELECT * FROM ${sql} LIMIT ${SHOWN_ROWS}`, signal), [sql], null);
  const rows = columns.data?.map((column) => [column.name, data(column.name), data(column.type)]) ?? [];
  const stored = details.data && quiet(`· ${size(details.data.sealed_bytes)} in Parquet, and ${size(details.data.unsealed_bytes)} in the log`);
  return html`<h1>${sql}</h1>${alert(columns.error || details.error)}
    <p>${link("Query it", "sql", `SELECT * FROM ${sql} LIMIT 100`)} ${stored}</p>
    <div>${details.data?.damage.map((/** @type {string} */ text) => html`<${Card} title="Damage">${data(text)}<//>`)}</div>
    <${Card} title="Some rows">${alert(sample.error)}${sample.data && html`<${Rows} result=${sample.data} />`}<//>
    <${Card} title="Columns"><${Grid} header=${["Column", "Type"]} rows=${rows} /><//>
    ${details.data && html`<${Settings} key=${sql} of=${details.data} path=${path} />`}`;
}
