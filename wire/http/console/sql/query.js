// Running statements, and writing names and text into them.

import { send } from "../api.js";

/**
 * @typedef {{ name: string, kind: "number" | "time" | "text" | "other" }} Column
 * @typedef {{ columns: Column[], rows: (string | null)[][], hasMore?: boolean }} Result
 * @typedef {{ schema: string, name: string, sql: string, columns: { name: string, type: string }[] }} Table
 */

export const TOPICS = "kafka_topics";
const MAX_ROWS = 1000;
const MAX_LETTERS = 32 << 20;
/** They cannot stand for a column without quotes. */
const RESERVED = /^(all|and|as|case|cast|current_\w+|distinct|end|except|false|from|group|having|in|interval|into|limit|not|null|offset|on|or|order|select|table|true|union|user|when|where|with)$/;

/** @param {string} text */
export const literal = (text) => `'${text.replaceAll("'", "''")}'`;

/** @param {string} name */
export const identifier = (name) => (/^[a-z_][a-z\d_]*$/.test(name) && !RESERVED.test(name) ? name : `"${name.replaceAll('"', '""')}"`);

/**
 * @param {string} schema
 * @param {string} name
 */
export const tableName = (schema, name) => `${identifier(schema)}.${identifier(name)}`;

/**
 * @param {string} query
 * @param {string} format
 * @param {AbortSignal} [signal] It cancels the statement.
 */
export const execute = (query, format, signal) => send("POST", "api/v1/sql", { body: { query, format }, signal });

/**
 * @param {string} query
 * @param {AbortSignal} [signal]
 * @param {number} [maxRows] The query is stopped after these.
 * @returns {Promise<Result>}
 */
export async function select(query, signal, maxRows = MAX_ROWS) {
  const reader = /** @type {ReadableStream} */ ((await execute(query, "cells", signal)).body).pipeThrough(new TextDecoderStream()).getReader();
  /** @type {string[]} */
  const lines = [];
  let [rest, letters, isWhole] = ["", 0, false];
  while (lines.length <= maxRows + 1 && (letters < MAX_LETTERS || lines.length < 2)) {
    const { done, value } = await reader.read().catch((error) => Promise.reject(signal?.aborted ? error : new Error("The query failed part of the way through. The server's log says why.")));
    if ((isWhole = done)) break;
    const [first, ...others] = value.split("\n");
    const pieces = [rest + first, ...others];
    [rest, letters] = [pieces.pop() ?? "", letters + value.length];
    for (const line of pieces) lines.push(line);
  }
  await reader.cancel();
  const [columns = [], ...rows] = lines.slice(0, maxRows + 1).map((line) => JSON.parse(line));
  return { columns, rows, hasMore: !isWhole };
}

/**
 * Whether running it again changes nothing.
 * @param {string} query
 */
export function onlyReads(query) {
  const words = query.replace(/'[^']*'|"[^"]*"|--.*|\/\*[^]*?\*\//g, " ");
  return /^[\s(]*(select|with|values|from|table|show|describe|explain)\b/i.test(words) && !/\b(into|insert|update|delete|create)\b/i.test(words);
}

/** @type {Record<string, string>} */
const TYPES = { Utf8: "VARCHAR", Binary: "BYTEA", Int8: "TINYINT", Int16: "SMALLINT", Int32: "INT", Int64: "BIGINT", Float32: "REAL", Float64: "DOUBLE" };

/**
 * `information_schema` has Arrow's names. Of a nested type, this gives only the kind.
 * @param {string} arrow
 */
function sqlType(arrow) {
  const [, unsigned, kind = "", details = ""] = /^(U(?=Int))?(\w*)(.*)/s.exec(arrow) ?? [];
  const name = TYPES[kind.replace(/View$/, "")] ?? kind.replace(/\d+$/, "").toUpperCase();
  return name + (name === "DECIMAL" ? details : "") + (unsigned ? " UNSIGNED" : "");
}

/**
 * Every table, topic and SQL view that the user may see.
 * @param {AbortSignal} signal
 * @returns {Promise<Table[]>}
 */
export async function listTables(signal) {
  const query = `SELECT table_schema, table_name, column_name, data_type FROM information_schema.columns
    WHERE table_schema NOT IN ('information_schema', 'pg_catalog') ORDER BY 1, 2, ordinal_position`;
  /** @type {Map<string, Table>} */
  const tables = new Map();
  for (const [schema = "", name = "", column = "", type = ""] of /** @type {string[][]} */ ((await select(query, signal, Infinity)).rows)) {
    const sql = tableName(schema, name);
    if (!tables.has(sql)) tables.set(sql, { schema, name, sql, columns: [] });
    tables.get(sql)?.columns.push({ name: column, type: sqlType(type) });
  }
  return [...tables.values()];
}
