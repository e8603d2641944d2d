// A topic's expansion: its columns and errors, or a form that proposes one.

import { Refusal, call, select } from "./api.js";
import { card, dangerous, data, element, field, form, grid, link, message, quiet, redraw } from "./elements.js";

/**
 * @typedef {{ into: string, backfill_remaining: number,
 *   columns: { name: string, type: string, field: string }[] }} Expansion
 */

const SHOWN_ERRORS = 50;

/** @param {string[]} path */
function proposal(path) {
  const into = element("input", { name: "into", required: true, value: `public.${path[1]?.toLowerCase().replace(/\W/g, "_")}` });
  const columns = element("textarea", { name: "columns", required: true, placeholder: "id BIGINT, at TIMESTAMP" });
  const backfill = element("input", { type: "checkbox", checked: true });
  const flatten = element("input", { type: "checkbox" });
  const note = quiet("");
  call("POST", path, { into: into.value, infer: true, dry_run: true }).then(
    (answer) => {
      columns.value ||= answer.proposed_columns;
      note.textContent = "These columns are inferred from the topic's recent events.";
    },
    (error) => (note.textContent = message(error)),
  );
  const create = () => call("POST", path, { into: into.value, columns: columns.value, backfill: backfill.checked, flatten: flatten.checked }).then(redraw);
  const options = [element("label", {}, backfill, "Also the earlier events"), element("label", {}, flatten, "Flatten structs")];
  return [card("Expand this topic's JSON into a table", note, form("Expand", create, field("Columns", columns), field("Table", into), ...options))];
}

/**
 * @param {string} table
 * @param {AbortSignal} left
 */
function errors(table, left) {
  const list = element("div", {}, quiet("Looking…"));
  const query = `SELECT _timestamp, _partition, _offset, _error, text(_value) FROM ${table}
    WHERE _error IS NOT NULL ORDER BY _timestamp DESC LIMIT ${SHOWN_ERRORS}`;
  select(query, SHOWN_ERRORS, left).then(
    ({ rows }) => list.replaceChildren(grid(["Received", "Partition", "Offset", "Error", "Value"], rows.map((row) => row.map(data)), "No event has an error")),
    (error) => list.replaceChildren(element("p", { role: "alert" }, message(error))),
  );
  return card("The newest errors", list);
}

/**
 * @param {import("./topics.js").Topic} topic
 * @param {AbortSignal} left
 */
export async function expansion({ name }, left) {
  const path = ["topics", name, "expansion"];
  /** @type {Expansion | null} */
  const rule = await call("GET", path).catch((error) => (error instanceof Refusal && error.status === 404 ? null : Promise.reject(error)));
  if (!rule) return proposal(path);

  const drop = (/** @type {string} */ column) => dangerous("Drop", `Drop the column ${column} and its values?`, () => call("PATCH", path, { drop_columns: [column] }).then(redraw));
  const rows = rule.columns.map((column) => [data(column.name), data(column.type), data(column.field), drop(column.name)]);
  const added = element("input", { name: "add", required: true, placeholder: "note TEXT" });
  const progress = rule.backfill_remaining ? ` · ${rule.backfill_remaining} earlier events to go` : "";
  return [
    card(
      `Expanded into ${rule.into}${progress}`,
      link("Query it", "sql", `SELECT * FROM ${rule.into} LIMIT 100`),
      grid(["Column", "Type", "JSON field", ""], rows),
      form("Add", () => call("PATCH", path, { add_columns: added.value }).then(redraw), field("New columns", added)),
    ),
    errors(rule.into, left),
    card("", dangerous("Stop expanding", `Stop expanding ${name}? The table keeps its rows.`, () => call("DELETE", path).then(redraw))),
  ];
}
