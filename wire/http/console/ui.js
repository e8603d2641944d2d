// The parts that pages are made of. Every value in a template becomes a text node, so no data is ever markup.

import htm from "htm";
import { h } from "preact";
import { useEffect, useRef, useState } from "preact/hooks";
import { session } from "./api.js";
import { count } from "./format.js";
import { useAction } from "./hooks.js";
import { address } from "./route.js";

/** @typedef {import("preact").ComponentChildren} Content */
/** @typedef {Record<string, string>} Fields The values of a form's controls, by name. A box that is not ticked has none. */

/** @type {(strings: TemplateStringsArray, ...values: unknown[]) => Content} */
export const html = /** @type {any} */ (htm).bind(h);

/** More would make a page slow. */
const MAX_ROWS = 500;

/**
 * @param {Content} text
 * @param {...string} parts
 */
export const link = (text, ...parts) => html`<a href=${address(parts)}>${text}</a>`;

/** @param {Content} text */
export const quiet = (text) => html`<span class="quiet">${text}</span>`;

/** @param {string} error */
export const alert = (error) => (error ? html`<p role="alert">${error}</p>` : null);

/** @param {string[]} lines */
export const notes = (lines) => html`<div>${lines.map((line) => html`<p class="quiet">${line}</p>`)}</div>`;

/**
 * A value that may be null or empty.
 * @param {string | null} text
 */
export const data = (text) => (text ? html`<code>${text}</code>` : html`<i class="quiet">${text === null ? "NULL" : "empty"}</i>`);

/** @param {{ title?: Content, children: Content }} props */
export const Card = ({ title, children }) => html`<section>${title && html`<h2>${title}</h2>`}${children}</section>`;

/**
 * Each row begins with its key, which keeps its elements in place while others come and go.
 * @param {{ header: Content[], rows: [string | number, ...Content[]][], empty?: Content }} props
 */
export function Grid({ header, rows, empty = "None" }) {
  if (!rows.length) return html`<div class="quiet">${empty}</div>`;
  const cell = (/** @type {Content} */ value) => html`<td>${typeof value === "number" ? count(value) : value}</td>`;
  return html`<div class="grid"><table>
    <thead><tr>${header.map((name) => html`<th>${name}</th>`)}</tr></thead>
    <tbody>${rows.map(([key, ...cells]) => html`<tr key=${key}>${cells.map(cell)}</tr>`)}</tbody>
  </table></div>`;
}

/**
 * A grid with a filter on the rows' keys.
 * @param {Parameters<typeof Grid>[0]} props
 */
export function List({ header, rows, empty }) {
  const [filter, setFilter] = useState("");
  const matching = rows.filter(([key]) => String(key).toLowerCase().includes(filter.toLowerCase()));
  const onInput = (/** @type {{ currentTarget: HTMLInputElement }} */ event) => setFilter(event.currentTarget.value);
  return html`<${Card}>
    <input type="search" placeholder="Filter" aria-label="Filter" hidden=${!rows.length} onInput=${onInput} />
    <${Grid} header=${header} rows=${matching.slice(0, MAX_ROWS)} empty=${rows.length ? "Nothing matches." : empty} />
    ${matching.length > MAX_ROWS && quiet(`The first ${MAX_ROWS} of ${count(matching.length)}. Filter to see others.`)}
  <//>`;
}

/**
 * What to do next, on a page that has nothing to show.
 * @param {string} text
 * @param {...string} commands
 */
export const advice = (text, ...commands) => html`<p>${text}</p><pre>${commands.join("\n")}</pre>`;

/** @param {{ names: string[], current: string, under: string[] }} props */
export function Tabs({ names, current, under }) {
  const tab = (/** @type {string} */ name) =>
    html`<a href=${address([...under, name.toLowerCase()])} aria-current=${name.toLowerCase() === current ? "page" : undefined}>${name}</a>`;
  return html`<nav>${names.map(tab)}</nav>`;
}

/** @param {{ label: string } & Record<string, unknown>} props */
export const Field = ({ label, ...rest }) => html`<label>${label}<input ...${rest} /></label>`;

/** @param {{ label: string } & Record<string, unknown>} props */
export const Lines = ({ label, ...rest }) => html`<label class="wide">${label}<textarea spellcheck=${false} ...${rest} /></label>`;

/** @param {{ label: string } & Record<string, unknown>} props */
export const Check = ({ label, ...rest }) => html`<label class="check"><input type="checkbox" ...${rest} />${label}</label>`;

/** @param {{ label: string, options: string[], chosen?: string } & Record<string, unknown>} props */
export function Choice({ label, options, chosen, ...rest }) {
  return html`<label>${label}<select aria-label=${label} ...${rest}>
    ${options.map((option) => html`<option key=${option} defaultSelected=${option === chosen}>${option}</option>`)}
  </select></label>`;
}

/** For what a token is not enough. */
export const OwnPassword = () =>
  session.token && html`<${Field} label="Your own password" name="own" type="password" autocomplete="current-password" required />`;

/** @param {HTMLFormElement} form */
export const fieldsOf = (form) => /** @type {Fields} */ (Object.fromEntries(/** @type {any} */ (new FormData(form))));

/**
 * It shows why its action failed. With a `question` it is dangerous, and asks that first.
 * @param {{ label: string, action: (fields: Fields, form: HTMLFormElement) => unknown, question?: string, children?: Content } & Record<string, unknown>} props
 */
export function Form({ label, action, question, children, ...rest }) {
  const { isBusy, error, run } = useAction();
  const own = useRef(/** @type {HTMLFormElement | null} */ (null));
  useEffect(() => void (error && own.current?.lastElementChild?.scrollIntoView({ block: "nearest" })), [error]);
  const submit = (/** @type {SubmitEvent & { currentTarget: HTMLFormElement }} */ event) => {
    const form = event.currentTarget;
    event.preventDefault();
    void run(() => (!question || confirm(question)) && action(fieldsOf(form), form));
  };
  return html`<form ref=${own} onSubmit=${submit} ...${rest}>
    ${children}<button class=${question ? "danger" : "primary"} aria-busy=${isBusy}>${label}</button>${alert(error)}
  </form>`;
}

/** @param {{ title: string, close: () => void, children: Content }} props */
export function Dialog({ title, close, children }) {
  const own = useRef(/** @type {HTMLDialogElement | null} */ (null));
  useEffect(() => own.current?.showModal(), []);
  return html`<dialog ref=${own} onClose=${close} aria-label=${title}>
    <div class="bar"><h2>${title}</h2><button onClick=${() => own.current?.close()}>Close</button></div>${children}
  </dialog>`;
}

/**
 * `navigator.clipboard` does not exist on a page without TLS, unless that is on localhost.
 * @param {string} text
 */
export function copy(text) {
  const fill = (/** @type {ClipboardEvent} */ event) => {
    event.clipboardData?.setData("text/plain", text);
    event.preventDefault();
  };
  document.addEventListener("copy", fill, { once: true });
  document.execCommand("copy");
}

/**
 * @param {Blob} content
 * @param {string} name
 */
export function download(content, name) {
  const href = URL.createObjectURL(content);
  Object.assign(document.createElement("a"), { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
