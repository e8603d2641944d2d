// The settings of a topic or a table. Each is saved by itself, so that an error stands at its field.

import { useState } from "preact/hooks";
import { call } from "../api.js";
import { Card, Form, html, quiet } from "../ui.js";

/** @typedef {{ settings: Record<string, string | null>, changed_settings: string[], settings_without_effect: string[] }} Configured */

/** @param {{ name: string, of: Configured, path: string[] }} props */
function Setting({ name, of, path }) {
  const [isSaved, setSaved] = useState(false);
  const given = (/** @type {Configured} */ all) => (all.changed_settings.includes(name) ? (all.settings[name] ?? "") : "");
  const save = async (/** @type {import("../ui.js").Fields} */ { value }, /** @type {HTMLFormElement} */ form) => {
    const saved = await call("PATCH", path, { body: { settings: { [name]: value || null } } });
    /** @type {HTMLInputElement} */ (form.elements.namedItem("value")).value = given(saved);
    setSaved(true);
  };
  return html`<${Form} label="Save" action=${save} class="setting" aria-label=${`Change ${name}`} onInput=${() => setSaved(false)}>
    <label>${name}<input name="value" defaultValue=${given(of)} placeholder=${given(of) ? "The default" : (of.settings[name] ?? "")} /></label>
    <span class="quiet">${isSaved && "Saved"}</span>
  <//>`;
}

/** @param {{ of: Configured, path: string[] }} props */
export function Settings({ of, path }) {
  const names = Object.keys(of.settings);
  const forms = (/** @type {boolean} */ hasEffect) =>
    names.filter((name) => of.settings_without_effect.includes(name) !== hasEffect).map((name) => html`<${Setting} key=${name} name=${name} of=${of} path=${path} />`);
  return html`<${Card} title="Settings">
    <p>${quiet(names.length ? "An empty field has the default. Write a duration like 7d, and a size like 512MiB." : "You may not see them.")}</p>
    <div>${forms(true)}</div>
    <details hidden=${!of.settings_without_effect.length}><summary>Kafka's other settings, which have no effect here</summary>${forms(false)}</details>
  <//>`;
}
