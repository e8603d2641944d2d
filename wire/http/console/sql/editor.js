// The editor, which completes the names of tables and columns, and SQL's words.

import { TOPICS, identifier } from "./query.js";

/** @typedef {import("./query.js").Table} Table */

const MAX_SUGGESTIONS = 50;
const WORDS = `SELECT FROM WHERE GROUP ORDER BY HAVING LIMIT DISTINCT JOIN LEFT USING UNION WITH CASE WHEN THEN ELSE BETWEEN LIKE INTERVAL INSERT INTO VALUES UPDATE DELETE
  CREATE TABLE DESCRIBE EXPLAIN count( sum( avg( min( max( now() date_trunc( date_bin( coalesce( text( header( json_get( value_json( unnest(`.split(/\s+/);

/**
 * Columns are those of the tables that the statement names.
 * @param {CodeMirror.Editor} editor
 * @param {Table[]} tables
 */
function suggest(editor, tables) {
  const [cursor, text] = [editor.getCursor(), editor.getValue().toLowerCase()];
  const typed = /[\w."-]*$/.exec(editor.getLine(cursor.line).slice(0, cursor.ch))?.[0] ?? "";
  const plain = (/** @type {string} */ name) => name.toLowerCase().replaceAll('"', "");
  const named = tables.filter((table) => plain(text).includes(plain(table.schema === "public" ? table.name : table.sql)));
  const columns = named.flatMap((table) => table.columns.map((column) => identifier(column.name)));
  const starting = (/** @type {string[]} */ names, /** @type {string} */ start) => names.filter((name) => plain(name).startsWith(plain(start)));
  const ordered = tables.toSorted((one, other) => Number(one.schema === TOPICS) - Number(other.schema === TOPICS));
  const whole = ordered.filter((table) => starting([table.sql, table.name], typed).length).map((table) => table.sql);
  // After a dot that is not a schema's, a column follows an alias.
  const part = whole.length ? typed : typed.slice(typed.lastIndexOf(".") + 1);
  const list = [...new Set([...starting(columns, part), ...whole, ...(part === typed ? starting(WORDS, typed) : [])])];
  const isComplete = list.some((name) => plain(name) === plain(part));
  return { list: isComplete ? [] : list.slice(0, MAX_SUGGESTIONS), from: CodeMirror.Pos(cursor.line, cursor.ch - part.length), to: cursor };
}

/**
 * @param {HTMLElement} place
 * @param {{ value: string, tables: () => Table[], run: () => void, changed: (text: string) => void }} options
 */
export function createEditor(place, { value, tables, run, changed }) {
  const complete = () => editor.showHint({ hint: () => suggest(editor, tables()), completeSingle: false });
  /** @type {CodeMirror.Editor} */
  const editor = CodeMirror(place, {
    value,
    mode: "text/x-pgsql",
    lineWrapping: true,
    autofocus: true,
    screenReaderLabel: "Statement",
    // Tab leaves the editor, as it does any other field.
    extraKeys: { "Ctrl-Enter": run, "Cmd-Enter": run, "Ctrl-Space": complete, Tab: false, "Shift-Tab": false },
  });
  editor.on("keydown", (_, event) => void (event.repeat && event.key === "Enter" && (event.ctrlKey || event.metaKey) && event.preventDefault()));
  editor.on("change", () => changed(editor.getValue()));
  editor.on("inputRead", (_, change) => {
    const token = editor.getTokenAt(editor.getCursor());
    if (change.origin === "+input" && /^[a-z_.]/i.test(token.string) && /^[\w.]$/.test(change.text.join("")) && !editor.state.completionActive) complete();
  });
  return editor;
}
