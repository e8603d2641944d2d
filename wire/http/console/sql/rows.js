// The rows of a result. A long cell is cut, and opens whole.

import { useMemo, useState } from "preact/hooks";
import { Payload } from "../payload.js";
import { Dialog, Grid, data, html } from "../ui.js";

const SHOWN_LETTERS = 300;

/** @param {{ result: import("./query.js").Result }} props */
export function Rows({ result }) {
  const [opened, setOpened] = useState(/** @type {{ name: string, text: string } | null} */ (null));
  const grid = useMemo(() => {
    const cell = (/** @type {string | null} */ text, /** @type {number} */ at) => {
      if (!text || text.length <= SHOWN_LETTERS) return data(text);
      return html`${data(`${text.slice(0, SHOWN_LETTERS)}…`)}<button onClick=${() => setOpened({ name: result.columns[at]?.name ?? "", text })}>Show all</button>`;
    };
    return html`<${Grid} header=${result.columns.map((column) => column.name)} rows=${result.rows.map((row, at) => [at, ...row.map(cell)])} empty="No rows." />`;
  }, [result]);
  return html`<div class="result">${grid}</div>
    ${opened &&
    html`<${Dialog} title=${opened.name} close=${() => setOpened(null)}><${Payload} label="Value" file="cell.txt" bytes=${new TextEncoder().encode(opened.text)} /><//>`}`;
}
