// Creating an expansion, with a preview of its rows, and rebuilding one.

import { useEffect, useState } from "preact/hooks";
import { call } from "../api.js";
import { useLoad } from "../hooks.js";
import { Rows } from "../sql/rows.js";
import { Card, Check, Choice, Field, Form, Lines, alert, fieldsOf, html, notes, quiet } from "../ui.js";

/** @typedef {import("../ui.js").Fields} Fields */

/** The pause in typing after which the preview is made again. */
const TYPING_MS = 400;
const [INFERRED, GIVEN, REGISTRY, SAME] = ["Inferred from the events", "As written below", "From the schema registry", "As they are"];

/** By their names in the API. */
export const SWITCHES = {
  evolve: "New fields become columns",
  explode: "A row for each element of an array",
  strict: "Refuse events that do not fit",
  connect: "Unwrap Kafka Connect's envelope",
  unframed: "Events lack a schema's ID",
  upsert: "Keep the latest row of each key",
  debezium: "Follow Debezium's changes",
  backfill: "Also the earlier events",
  flatten: "Flatten structs",
  copy_source: "Copy each event into its row",
};
const REBUILT = /** @type {const} */ (["evolve", "explode", "strict", "connect", "unframed"]);

/**
 * What both requests share.
 * @param {Fields} fields
 * @param {readonly string[]} switches
 */
const reading = ({ source, columns, subject, message, ...rest }, switches) => ({
  ...Object.fromEntries(switches.map((name) => [name, name in rest])),
  ...{ [INFERRED]: { infer: true }, [GIVEN]: { columns }, [REGISTRY]: { registry: true } }[source ?? ""],
  subject: subject || undefined,
  message: message || undefined,
});

/** @param {Fields} fields */
function creation(fields) {
  // What is not ticked is left to the server, for which Debezium implies new columns.
  const ticked = Object.keys(SWITCHES).filter((name) => name in fields);
  return { ...reading(fields, ticked), into: fields.into, delimiter: (fields.flatten && fields.delimiter) || undefined };
}

/**
 * A name that SQL takes without quotes.
 * @param {string} topic
 */
const tableFor = (topic) => `public.${topic.toLowerCase().replace(/\W/g, "_").replace(/^(?=\d)/, "topic_")}`;

const schemaFields = () => html`<${Field} label="Subject" name="subject" placeholder="TOPIC-value" /><${Field} label="Protobuf message" name="message" />`;

/** @param {{ topic: string, done: () => void }} props */
export function NewExpansion({ topic, done }) {
  const path = ["topics", topic, "expansion"];
  const [fields, setFields] = useState(/** @type {Fields} */ ({ source: INFERRED, into: tableFor(topic), backfill: "on" }));
  const [settled, setSettled] = useState(fields);
  useEffect(() => {
    const timer = setTimeout(() => setSettled(fields), TYPING_MS);
    return () => clearTimeout(timer);
  }, [fields]);
  const body = { ...creation(settled), dry_run: true, preview: true };
  const { data: trial, error } = useLoad((signal) => call("POST", path, { body, signal }), [body], null);
  const onInput = (/** @type {{ target: HTMLInputElement, currentTarget: HTMLFormElement }} */ { target, currentTarget: form }) => {
    if (target.name === "columns") /** @type {HTMLSelectElement} */ (form.elements.namedItem("source")).value = GIVEN;
    setFields(fieldsOf(form));
  };
  const columns = fields.source === GIVEN ? fields.columns : (trial?.proposed_columns ?? "");
  const switches = Object.entries(SWITCHES).map(([name, label]) => html`<${Check} name=${name} label=${label} defaultChecked=${name === "backfill"} />`);
  return html`<${Card} title="Expand this topic into a table">
      <${Form} label="Expand" onInput=${onInput} action=${(/** @type {Fields} */ now) => call("POST", path, { body: creation(now) }).then(done)}>
        <${Field} label="Table" name="into" required defaultValue=${tableFor(topic)} />
        <${Choice} label="Columns are" name="source" options=${[INFERRED, GIVEN, REGISTRY]} />
        <${Lines} label="Columns" name="columns" value=${columns} placeholder="id BIGINT, at TIMESTAMP UNIT seconds, city TEXT PATH 'address.city'" />
        <div class="switches">${switches}</div>
        ${schemaFields()}<${Field} label="Between flattened names" name="delimiter" placeholder="__" />
      <//>
    <//>
    <${Card} title="Preview, from the newest events of up to 256 KiB">
      ${alert(error)}${trial ? html`${notes(trial.notes)}<${Rows} result=${trial.preview} />` : !error && quiet("Looking…")}
    <//>`;
}

/** @param {{ topic: string, rule: Record<string, unknown>, done: () => void }} props */
export function Rebuild({ topic, rule, done }) {
  const begin = (/** @type {Fields} */ fields) => {
    const body = reading({ ...fields, ...(fields.columns && { source: GIVEN }) }, REBUILT);
    return call("POST", ["topics", topic, "expansion", "rebuild"], { body }).then(done);
  };
  return html`<details><summary>Rebuild the table from the topic's events</summary>
    <${Form} label="Rebuild" action=${begin}>
      <${Choice} label="Columns will be" name="source" options=${[SAME, INFERRED, REGISTRY]} />
      <${Lines} label="Or these" name="columns" placeholder="id BIGINT, note TEXT" />
      <div class="switches">${REBUILT.map((name) => html`<${Check} name=${name} label=${SWITCHES[name]} defaultChecked=${rule[name]} />`)}</div>
      ${schemaFields()}
    <//>
  </details>`;
}
