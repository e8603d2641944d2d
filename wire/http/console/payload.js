// One key, value or cell, whole.

import { useMemo, useState } from "preact/hooks";
import { indented, isGarbled, size } from "./format.js";
import { copy, data, download, html, quiet } from "./ui.js";

/** More would freeze the page. Copying and downloading have no limit. */
const MAX_SHOWN_BYTES = 2 << 20;

/** @param {Uint8Array} bytes */
const toText = (bytes) => new TextDecoder("utf-8", { ignoreBOM: true }).decode(bytes);

/** @type {Record<string, (bytes: Uint8Array) => string>} */
const VIEWS = {
  Formatted: (bytes) => indented(toText(bytes)) ?? toText(bytes),
  Text: toText,
  Hex: (bytes) => Array.from(bytes, (byte, at) => byte.toString(16).padStart(2, "0") + (at % 32 === 31 ? "\n" : " ")).join("").trimEnd(),
  Base64: (bytes) => btoa(Array.from(bytes, (byte) => String.fromCharCode(byte)).join("")),
};

/**
 * `decoded` is the JSON that a registered schema makes of the bytes.
 * @param {{ label: string, file: string, bytes: Uint8Array<ArrayBuffer> | null, decoded?: Uint8Array | null }} props
 */
export function Payload({ label, file, bytes, decoded }) {
  const [view, setView] = useState(() => (isGarbled(toText((decoded ?? bytes ?? new Uint8Array()).subarray(0, MAX_SHOWN_BYTES)).slice(0, -1)) ? "Hex" : "Formatted"));
  const [source, show] = [(view === "Formatted" && decoded) || bytes, VIEWS[view] ?? toText];
  const shown = useMemo(() => source && show(source.subarray(0, MAX_SHOWN_BYTES)), [source, view]);
  if (!bytes?.length || !source) return html`<h3>${label}</h3>${data(bytes && "")}`;
  return html`<div role="group" aria-label=${label}>
    <div class="bar">
      <h3>${label} ${quiet(size(bytes.length))}</h3>
      ${Object.keys(VIEWS).map((name) => html`<button aria-pressed=${name === view} onClick=${() => setView(name)}>${name}</button>`)}
      <button onClick=${() => copy(show(source))}>Copy</button>
      <button onClick=${() => download(new Blob([bytes]), file)}>Download</button>
    </div>
    <pre>${shown}</pre>
    ${source.length > MAX_SHOWN_BYTES && quiet(`These are the first ${size(MAX_SHOWN_BYTES)}. Copy or download it to get the rest.`)}
  </div>`;
}
