// The schema registry: subjects, and their versions.

import { useEffect } from "preact/hooks";
import { base, registry, session } from "../api.js";
import { indented } from "../format.js";
import { useLoad } from "../hooks.js";
import { address, go } from "../route.js";
import { Card, Choice, Field, Form, Lines, List, advice, alert, copy, html, link, quiet } from "../ui.js";

/** @typedef {{ id: number, version: number, schema: string, schemaType?: string, references?: { subject: string, version: number }[] }} Version */

const FORMATS = ["AVRO", "PROTOBUF", "JSON"];
const PAUSE_MS = 3000;

/** @param {{ subject?: string, last?: Version, done?: () => void }} props */
function Register({ subject, last, done }) {
  const register = async (/** @type {import("../ui.js").Fields} */ { name = subject ?? "", schemaType, schema }) => {
    await registry("POST", ["subjects", name, "versions"], { schemaType, schema, references: last?.references });
    go(address(["schemas", name]));
    done?.();
  };
  return html`<${Card} title=${subject ? "New version" : "New subject"}><${Form} label="Register" action=${register}>
    ${!subject && html`<${Field} label="Subject" name="name" required placeholder="orders-value" />`}
    <${Choice} label="Format" name="schemaType" options=${FORMATS} chosen=${last?.schemaType} />
    <${Lines} label="Schema" name="schema" required defaultValue=${last && (indented(last.schema) ?? last.schema)} />
  <//><//>`;
}

export function SubjectList() {
  const { data: subjects, error } = useLoad(() => /** @type {Promise<string[]>} */ (registry("GET", ["subjects"])), [], PAUSE_MS);
  const url = `${base()}${session.view === "default" ? "" : `/views/${session.view}`}/registry`;
  const empty = advice("No schemas yet. Register one below, or give your serializers this setting:", `schema.registry.url=${url}`);
  return html`<h1>Schemas</h1>${alert(error)}
    ${subjects && html`<${List} header=${["Subject"]} rows=${subjects.map((name) => [name, link(name, "schemas", name)])} empty=${empty} />`}<${Register} />`;
}

/** @param {{ name: string, rest: string[] }} props */
export function SubjectPage({ name, rest: [wanted = "latest"] }) {
  const path = ["subjects", name, "versions"];
  const load = async () => /** @type {[number[], Version, Version]} */ (await Promise.all([[], [wanted], ["latest"]].map((end) => registry("GET", [...path, ...end]))));
  // The page stays while another version loads, and with it a schema that is being written.
  const { data, error, refresh } = useLoad(load, [], PAUSE_MS);
  useEffect(refresh, [wanted]);
  if (!data) return html`<h1>${name}</h1>${alert(error)}`;
  const [numbers, shown, last] = data;
  const tab = (/** @type {number} */ number) =>
    html`<a key=${number} href=${address(["schemas", name, String(number)])} aria-current=${number === shown.version ? "page" : undefined}>Version ${number}</a>`;
  const remove = () => registry("DELETE", ["subjects", name]).then(() => go(address(["schemas"])));
  return html`<h1>${name}</h1>${alert(error)}<nav>${numbers.toReversed().map(tab)}</nav>
    <${Card}>
      <div class="bar"><h2>${shown.schemaType ?? "AVRO"} ${quiet(`ID ${shown.id}`)}</h2><button onClick=${() => copy(shown.schema)}>Copy</button></div>
      <pre>${indented(shown.schema) ?? shown.schema}</pre>
      ${shown.references?.map(({ subject, version }) => html`<p>Refers to ${link(`${subject}, version ${version}`, "schemas", subject, String(version))}</p>`)}
    <//>
    <${Register} subject=${name} last=${last} done=${refresh} />
    <${Card}><${Form} label="Delete subject" question=${`Delete all versions of ${name}? Their events can still be decoded.`} action=${remove} /><//>`;
}
