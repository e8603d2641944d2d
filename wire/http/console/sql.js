// The SQL editor.

import { select } from "./api.js";
import { card, data, element, field, form, grid, quiet } from "./elements.js";

const MAX_ROWS = 1000;

/**
 * A query in the address is shown and never run, because any page can link here.
 * @param {AbortSignal} left
 * @param {string} [query]
 */
export function sqlPage(left, query) {
  const value = query ?? sessionStorage.getItem("stoa-query") ?? "SHOW TABLES";
  const [editor, results] = [element("textarea", { name: "query", value, spellcheck: false }), element("div")];
  const run = async () => {
    sessionStorage.setItem("stoa-query", editor.value);
    results.replaceChildren();
    const startedMs = performance.now();
    const { header, rows, more } = await select(editor.value, MAX_ROWS, left);
    const count = `${more ? "The first " : ""}${rows.length} ${rows.length === 1 ? "row" : "rows"}`;
    const summary = quiet(`${count} in ${Math.round(performance.now() - startedMs)} ms`);
    results.replaceChildren(card("", summary, grid(header, rows.map((row) => row.map(data)), "")));
  };
  const controls = form("Run", run, field("Ctrl+Enter runs the statement", editor));
  editor.addEventListener("keydown", (event) => {
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) controls.requestSubmit();
  });
  return [element("h1", {}, "SQL"), card("", controls), results];
}
