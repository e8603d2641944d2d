// The SQL page: a tree of tables, the editor, the history and the result. The tab keeps the statement and the history.

import { useEffect, useRef, useState } from "preact/hooks";
import { Offline } from "../api.js";
import { count } from "../format.js";
import { message, outlastDoublePress, useAction, useLoad } from "../hooks.js";
import { address } from "../route.js";
import { Card, alert, copy, download, html, quiet } from "../ui.js";
import { Chart, isTimeSeries } from "./chart.js";
import { createEditor } from "./editor.js";
import { execute, identifier, listTables, onlyReads, select } from "./query.js";
import { Rows } from "./rows.js";

/**
 * @typedef {import("./query.js").Table} Table
 * @typedef {import("./query.js").Result & { query: string, ms: number }} Answer
 */

const MAX_HISTORY = 50;
/** A tab's storage is small. */
const MAX_KEPT_LETTERS = 20_000;
const MAX_TREE_TABLES = 300;

/** @returns {string[]} */
const readHistory = () => JSON.parse(sessionStorage.getItem("stoa-history") ?? "[]");

/** @param {string} query */
function addToHistory(query) {
  if (!query.trim() || query.length > MAX_KEPT_LETTERS) return;
  sessionStorage.setItem("stoa-history", JSON.stringify([...new Set([query, ...readHistory()])].slice(0, MAX_HISTORY)));
}

/**
 * With tabs between the cells, for a spreadsheet. Text that begins like a formula gets a quote before it.
 * @param {Answer} answer
 */
function forPasting({ columns, rows }) {
  const cell = (/** @type {string | null} */ text, /** @type {boolean} */ isNumber) => {
    const safe = (text ?? "").replace(/^(?=\s*[=+\-@]|[\t\r])/, isNumber ? "" : "'");
    return /["\t\r\n]/.test(safe) ? `"${safe.replaceAll('"', '""')}"` : safe;
  };
  const lines = rows.map((row) => row.map((text, at) => cell(text, columns[at]?.kind === "number")));
  return [columns.map((column) => cell(column.name, false)), ...lines].map((line) => line.join("\t")).join("\n");
}

/** @param {{ tables: Table[], insert: (text: string) => void }} props */
function Tree({ tables, insert }) {
  const [filter, setFilter] = useState("");
  const shown = tables.filter((table) => table.sql.toLowerCase().includes(filter.toLowerCase())).slice(0, MAX_TREE_TABLES);
  const branch = (/** @type {Table} */ { name, sql, columns }) => html`<details key=${sql}>
    <summary>${name}</summary><button onClick=${() => insert(sql)}>${quiet("Insert its name")}</button>
    ${columns.map((column) => html`<button onClick=${() => insert(identifier(column.name))} title=${column.type}>${column.name} ${quiet(column.type)}</button>`)}
  </details>`;
  const schemas = [...new Set(shown.map((table) => table.schema))];
  return html`<section class="tree">
    <input type="search" placeholder="Find a table" aria-label="Find a table" onInput=${(/** @type {{ currentTarget: HTMLInputElement }} */ event) => setFilter(event.currentTarget.value)} />
    <div>${schemas.map((schema) => html`<details key=${schema} open><summary><b>${schema}</b></summary>${shown.filter((table) => table.schema === schema).map(branch)}</details>`)}</div>
    ${!tables.length && html`<p class="quiet">Topics and tables appear here.</p>`}
  </section>`;
}

/** @param {{ answer: Answer, save: (format: string, file: string) => void }} props */
function Outcome({ answer, save }) {
  const [hasChart, setChart] = useState(false);
  const rows = `${answer.hasMore ? "The first " : ""}${count(answer.rows.length)} ${answer.rows.length === 1 ? "row" : "rows"}`;
  if (!answer.columns.length) return html`<${Card}>Done in ${answer.ms} ms<//>`;
  return html`<${Card}>
    <div class="bar">
      <h3>${quiet(`${rows} in ${answer.ms} ms`)}</h3>
      ${isTimeSeries(answer) && html`<button aria-pressed=${hasChart} onClick=${() => setChart(!hasChart)}>Chart</button>`}
      <button onClick=${() => copy(forPasting(answer))}>Copy</button>
      ${onlyReads(answer.query) &&
      html`<button title="Runs it again, and saves every row" onClick=${() => save("spreadsheet", "result.csv")}>Download CSV</button>
        <button title="Runs it again, and saves every row" onClick=${() => save("parquet", "result.parquet")}>Download Parquet</button>`}
    </div>
    ${hasChart && isTimeSeries(answer) && html`<${Chart} result=${answer} />`}<${Rows} result=${answer} />
  <//>`;
}

/**
 * A statement in the address is shown and never run, because any page can link here.
 * @param {{ name?: string }} props
 */
export function SqlPage({ name: linked }) {
  const { data: tables = [], refresh } = useLoad(listTables, [], 30_000);
  const [answer, setAnswer] = useState(/** @type {Answer | null} */ (null));
  const { isBusy, error, run } = useAction();
  const place = useRef(/** @type {HTMLElement | null} */ (null));
  const live = useRef({ tables, isChanging: false, running: new AbortController(), editor: /** @type {CodeMirror.Editor | null} */ (null) }).current;
  live.tables = tables;

  const cancellable = (/** @type {string} */ query, /** @type {(signal: AbortSignal) => Promise<unknown>} */ work) =>
    run(() => {
      const { signal } = (live.running = new AbortController());
      live.isChanging = !onlyReads(query);
      const doubt = live.isChanging ? " The change may have been made all the same." : "";
      const explain = (/** @type {unknown} */ failure) => (signal.aborted ? `Cancelled.${doubt}` : message(failure) + (failure instanceof Offline ? doubt : ""));
      return work(signal).catch((failure) => Promise.reject(explain(failure)));
    });
  const runStatement = () => {
    const [query, beganMs] = [live.editor?.getSelection() || (live.editor?.getValue() ?? ""), performance.now()];
    void cancellable(query, async (signal) => {
      addToHistory(query);
      setAnswer(null);
      setAnswer({ ...(await select(query, signal)), query, ms: Math.round(performance.now() - beganMs) });
      if (!live.isChanging) return;
      refresh();
      await outlastDoublePress();
    });
  };
  const save = (/** @type {string} */ format, /** @type {string} */ file, query = answer?.query ?? "") =>
    cancellable(query, async (signal) => download(await (await execute(query, format, signal)).blob(), file));
  const replace = (/** @type {string} */ query) => {
    addToHistory(live.editor?.getValue() ?? "");
    live.editor?.setValue(query);
  };
  const insert = (/** @type {string} */ text) => {
    live.editor?.replaceSelection(text);
    live.editor?.focus();
  };

  useEffect(() => {
    const changed = (/** @type {string} */ text) => sessionStorage.setItem("stoa-query", text.slice(0, 50 * MAX_KEPT_LETTERS));
    const value = sessionStorage.getItem("stoa-query") ?? "";
    if (place.current) live.editor = createEditor(place.current, { value, tables: () => live.tables, run: runStatement, changed });
    // A change goes on when the page is left, and the Health page can cancel it.
    return () => void (live.isChanging || live.running.abort());
  }, []);
  useEffect(() => {
    if (!linked) return;
    replace(linked);
    // Or a reload would put it in the place of what has been written since.
    history.replaceState(null, "", address(["sql"]));
    dispatchEvent(new Event("hashchange"));
  }, [linked]);

  return html`<h1>SQL</h1><div class="workbench">
    <div>
      <${Card}>
        <div ref=${place} />
        <div class="bar">
          <button class="primary" aria-busy=${isBusy} onClick=${runStatement}>Run</button>
          ${isBusy
            ? html`<button onClick=${() => live.running.abort()}>Cancel</button><span role="status">Running…</span>`
            : quiet("Ctrl+Enter runs the statement, or the selection. Ctrl+Space completes.")}
        </div>
        ${alert(error)}
        <details class="history"><summary>History</summary>${readHistory().map((query) => html`<button onClick=${() => replace(query)}>${query}</button>`)}</details>
      <//>
      ${answer && html`<${Outcome} answer=${answer} save=${save} />`}
    </div>
    <${Tree} tables=${tables} insert=${insert} />
  </div>`;
}
