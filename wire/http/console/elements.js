// The parts that pages are made of. Every string becomes a text node, so no data is ever markup.

/** @typedef {Node | string | number} Child */

/** A longer text is cut, or one large event would freeze the page. */
const MAX_SHOWN_LETTERS = 4000;
const REFRESH_MS = 1000;

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Partial<HTMLElementTagNameMap[Tag]>} properties
 * @param {...Child} children
 * @returns {HTMLElementTagNameMap[Tag]}
 */
export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.map((child) => (typeof child === "number" ? child.toLocaleString("en") : child)));
  return made;
}

/** @param {...string} parts */
export const address = (...parts) => `#/${parts.map(encodeURIComponent).join("/")}`;

/**
 * @param {string} text
 * @param {...string} parts
 */
export const link = (text, ...parts) => element("a", { href: address(...parts) }, text);

/** @param {string} text */
export const quiet = (text) => element("span", { className: "quiet" }, text);

/**
 * @param {string} title
 * @param {...Child} children
 */
export const card = (title, ...children) => element("section", {}, ...(title ? [element("h2", {}, title)] : []), ...children);

/** @param {string | null} text */
export function data(text) {
  if (text === null) return quiet("null");
  const rest = text.length > MAX_SHOWN_LETTERS ? [quiet(` … ${text.length - MAX_SHOWN_LETTERS} more`)] : [];
  return element("code", {}, text.slice(0, MAX_SHOWN_LETTERS), ...rest);
}

/** @param {number} bytes */
export function size(bytes) {
  const power = Math.min(4, Math.floor(Math.log2(Math.max(bytes, 1)) / 10));
  return `${(bytes / 1024 ** power).toFixed(power ? 1 : 0)} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

/**
 * @param {string[]} header
 * @param {Child[][]} rows
 * @param {string} whenEmpty
 */
export function grid(header, rows, whenEmpty = "None") {
  const head = element("thead", {}, element("tr", {}, ...header.map((name) => element("th", {}, name))));
  const body = element("tbody");
  for (const row of rows) body.append(element("tr", {}, ...row.map((cell) => element("td", {}, cell))));
  const note = rows.length ? [] : [element("p", { className: "quiet" }, whenEmpty)];
  return element("div", { className: "grid" }, element("table", {}, head, body), ...note);
}

/**
 * @param {[string, string][]} entries Each has a label and an address.
 * @param {string} current
 */
export function tabs(entries, current) {
  const tab = (/** @type {[string, string]} */ [label, href]) => element("a", { href, ariaCurrent: href === current ? "page" : null }, label);
  return element("nav", {}, ...entries.map(tab));
}

/**
 * @param {string} label
 * @param {HTMLElement} control
 */
export const field = (label, control) => element("label", {}, label, control);

/** @param {unknown} error */
export const message = (error) => (error instanceof Error ? error.message : String(error));

/**
 * A form that shows why its action failed.
 * @param {string} label
 * @param {() => Promise<unknown>} action
 * @param {...Child} controls
 */
export function form(label, action, ...controls) {
  const [button, alert] = [element("button", { type: "submit" }, label), element("p", { role: "alert" })];
  const made = element("form", {}, ...controls, button, alert);
  made.addEventListener("submit", async (event) => {
    event.preventDefault();
    [button.disabled, alert.textContent] = [true, ""];
    await action().catch((error) => (alert.textContent = message(error)));
    button.disabled = false;
  });
  return made;
}

/**
 * @param {string} label
 * @param {string} question
 * @param {() => Promise<unknown>} action
 */
export function dangerous(label, question, action) {
  const made = form(label, async () => confirm(question) && action());
  made.querySelector("button")?.classList.add("danger");
  return made;
}

/**
 * Runs `update` again and again until the page is left. Returns where its failure is shown.
 * @param {AbortSignal} left
 * @param {() => Promise<unknown>} update
 */
export function repeat(left, update) {
  const alert = element("p", { role: "alert" });
  const turn = async () => {
    if (left.aborted) return;
    alert.textContent = await update().then(() => "", message);
    setTimeout(turn, REFRESH_MS);
  };
  void turn();
  return alert;
}

/** Draws the current page afresh. */
export const redraw = () => dispatchEvent(new Event("hashchange"));
