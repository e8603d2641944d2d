// A topic's expansion: its columns, its progress and its errors.

import { call, get, nullIf } from "../api.js";
import { count } from "../format.js";
import { useLoad } from "../hooks.js";
import { select } from "../sql/query.js";
import { Rows } from "../sql/rows.js";
import { Card, Field, Form, Grid, alert, data, html, link, quiet } from "../ui.js";
import { NewExpansion, Rebuild, SWITCHES } from "./expansion_forms.js";

/**
 * @typedef {{ into: string, backfill_remaining: number, errors: number | null, version: number,
 *   rebuild: { events_remaining: number, rows_remaining: number } | null,
 *   columns: { name: string, type: string, field: string, unit?: string, not_null?: boolean }[] } & Record<string, unknown>} Rule
 */

const SHOWN_ERRORS = 50;

/** @param {{ rule: Rule }} props */
function Errors({ rule: { into, errors, version } }) {
  const query = `SELECT _timestamp, _partition, _offset, _error, _value FROM ${into} WHERE _error IS NOT NULL ORDER BY _timestamp DESC LIMIT ${SHOWN_ERRORS}`;
  const found = useLoad(async (signal) => (errors ? select(query, signal) : null), [into, version, Boolean(errors)], 5000);
  if (errors === null) return null;
  return html`<${Card} title=${errors ? `Errors: ${count(errors)}, the newest first` : "Errors"}>
    ${alert(found.error)}${errors ? found.data && html`<${Rows} result=${found.data} />` : quiet("No event has an error.")}
  <//>`;
}

/** @param {{ topic: { name: string } }} props */
export function Expansion({ topic: { name } }) {
  const path = ["topics", name, "expansion"];
  const { data: rule, error, refresh } = useLoad(() => /** @type {Promise<Rule | null>} */ (get(...path).catch(nullIf(404))), []);
  if (rule === undefined) return alert(error);
  if (rule === null) return html`<${NewExpansion} topic=${name} done=${refresh} />`;

  const change = (/** @type {unknown} */ body) => call("PATCH", path, { body }).then(refresh);
  const rows = rule.columns.map((column) => [
    column.name,
    data(column.name),
    data([column.type, column.unit && `UNIT ${column.unit}`, column.not_null && "NOT NULL"].filter(Boolean).join(" ")),
    data(column.field),
    html`<${Form} label="Drop" question=${`Drop the column ${column.name} and its values?`} action=${() => change({ drop_columns: [column.name] })} />`,
  ]);
  const options = ["registry", ...Object.keys(SWITCHES)].filter((option) => rule[option] === true);
  const rebuild =
    rule.rebuild &&
    html`<p role="status">Rebuilding: ${count(rule.rebuild.events_remaining + rule.rebuild.rows_remaining)} to go.</p>
      <${Form} label="Give up the rebuild" action=${() => call("DELETE", [...path, "rebuild"]).then(refresh)} />`;
  return html`${alert(error)}
    <${Card} title=${`Expanded into ${rule.into}`}>
      <p>${link("Query it", "sql", `SELECT * FROM ${rule.into} LIMIT 100`)} ${options.length > 0 && quiet(`· ${options.join(", ")}`)}</p>
      ${rule.backfill_remaining > 0 && html`<p role="status">Backfilling: ${count(rule.backfill_remaining)} earlier events to go.</p>`}
      <${Grid} header=${["Column", "Type", "Field", ""]} rows=${rows} empty="No columns yet." />
      <${Form} label="Add" action=${(/** @type {import("../ui.js").Fields} */ { columns }) => change({ add_columns: columns })}>
        <${Field} label="New columns" name="columns" required placeholder="note TEXT" />
      <//>
    <//>
    <${Errors} rule=${rule} />
    <${Card}>${rebuild || html`<${Rebuild} key=${rule.version} topic=${name} rule=${rule} done=${refresh} />`}<//>
    <${Card}><${Form} label="Stop expanding" question=${`Stop expanding ${name}? The table keeps its rows.`} action=${() => call("DELETE", path).then(refresh)} /><//>`;
}
