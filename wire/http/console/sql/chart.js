// A result as a time series: its first column of times across, and a line for each column of numbers.

import { useEffect, useRef } from "preact/hooks";
import uPlot from "uplot";
import { parseTime } from "../format.js";
import { alert, html } from "../ui.js";

/** @typedef {import("./query.js").Result} Result */

const COLOURS = ["#2a9bb0", "#e08a1e", "#8a63d2", "#3fa45b", "#d9534f", "#c05fa8", "#8c7a5b", "#5b7fd6"];
const HEIGHT = 300;
const DAY = "\n{YYYY}-{MM}-{DD}";
/** For ticks so many seconds apart: the label, and what is added when the year or the day changes. */
const TICKS = [
  [86400, "{MM}-{DD}", "\n{YYYY}", null, null, null, null, null, 1],
  [60, "{HH}:{mm}", DAY, null, DAY, null, null, null, 1],
  [1, "{HH}:{mm}:{ss}", DAY, null, DAY, null, null, null, 1],
  [0.001, ":{ss}.{fff}", DAY, null, DAY, null, null, null, 1],
];

/** @param {Result} result */
export const isTimeSeries = ({ columns, rows }) => rows.length > 0 && ["time", "number"].every((kind) => columns.some((column) => column.kind === kind));

/**
 * Columns of text split the lines, as in `GROUP BY minute, city`. Returns why there is no chart, if there is none.
 * @param {Result} result
 */
function lines({ columns, rows }) {
  const of = (/** @type {string} */ kind) => columns.flatMap((column, at) => (column.kind === kind ? [at] : []));
  const [[clock = 0], numbers, labels] = [of("time"), of("number"), of("text")];
  /** @type {Map<string, Map<number, number | null>>} */
  const all = new Map();
  for (const row of rows) {
    const seconds = parseTime(row[clock] ?? "") / 1000;
    for (const at of Number.isNaN(seconds) ? [] : numbers) {
      const name = [...labels.map((label) => row[label] ?? "NULL"), ...(numbers.length > 1 || !labels.length ? [columns[at]?.name] : [])].join(" ");
      const [points, value] = [all.get(name) ?? new Map(), Number(row[at] ?? NaN)];
      if (points.has(seconds)) return "Several rows have the same time. Group by it.";
      all.set(name, points.set(seconds, Number.isFinite(value) ? value : null));
    }
  }
  return all.size > COLOURS.length ? `That would be ${all.size} lines. A chart has up to ${COLOURS.length}.` : all;
}

/** @param {{ result: Result }} props */
export function Chart({ result }) {
  const [place, all] = [useRef(/** @type {HTMLElement | null} */ (null)), lines(result)];
  useEffect(() => {
    const element = place.current;
    if (!element || typeof all === "string") return undefined;
    const times = [...new Set([...all.values()].flatMap((points) => [...points.keys()]))].toSorted((one, other) => one - other);
    const axis = { stroke: getComputedStyle(element).color, grid: { stroke: "#8883", width: 1 }, ticks: { show: false } };
    const chart = new uPlot(
      {
        width: element.clientWidth,
        height: HEIGHT,
        tzDate: (seconds) => uPlot.tzDate(new Date(seconds * 1000), "Etc/UTC"),
        axes: [{ ...axis, values: TICKS }, { ...axis, size: 70 }],
        series: [{ label: "UTC", value: "{YYYY}-{MM}-{DD} {HH}:{mm}:{ss}" }, ...[...all.keys()].map((label, at) => ({ label, stroke: COLOURS[at], width: 2, spanGaps: true }))],
      },
      [times, ...[...all.values()].map((points) => times.map((seconds) => points.get(seconds) ?? null))],
      element,
    );
    const resize = () => chart.setSize({ width: element.clientWidth, height: HEIGHT });
    addEventListener("resize", resize);
    return () => {
      removeEventListener("resize", resize);
      chart.destroy();
    };
  }, [result]);
  return typeof all === "string" ? alert(all) : html`<div class="chart" ref=${place} />`;
}
