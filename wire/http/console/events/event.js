// One event: seeing it whole, and sending one.

import { useState } from "preact/hooks";
import { call } from "../api.js";
import { isGarbled, time } from "../format.js";
import { outlastDoublePress, useLoad } from "../hooks.js";
import { Payload } from "../payload.js";
import { Card, Check, Dialog, Field, Form, Grid, Lines, alert, data, html, quiet } from "../ui.js";
import { readEvent } from "./search.js";

/** @param {string | null | undefined} base64 */
const bytesOf = (base64) => (typeof base64 === "string" ? Uint8Array.from(atob(base64), (letter) => letter.charCodeAt(0)) : null);

/** @param {string | null} base64 */
function headerValue(base64) {
  const bytes = bytesOf(base64);
  const text = bytes && new TextDecoder().decode(bytes);
  return text && isGarbled(text) ? html`${data(base64)} ${quiet("Base64")}` : data(text);
}

/** @param {{ topic: string, id: string, close: () => void }} props */
export function EventDialog({ topic, id, close }) {
  const [partition = 0, offset = 0] = id.split(".").map(Number);
  const load = async () => {
    const [raw, decoded] = await Promise.all([false, true].map((decode) => readEvent(topic, partition, offset, decode)));
    if (raw?.offset !== offset || decoded?.offset !== offset) throw new Error("There is no such event. It may have expired.");
    const part = (/** @type {"key" | "value"} */ name) => ({ file: `${topic}-${partition}-${offset}.${name}`, bytes: bytesOf(raw[name]), decoded: bytesOf(decoded[name]) });
    return { ...decoded, key: part("key"), value: part("value") };
  };
  const { data: event, error } = useLoad(load, [], null);
  const headers = event?.headers.map(({ key, value }, at) => [at, data(key), headerValue(value)]);
  return html`<${Dialog} title=${`Partition ${partition}, offset ${offset}`} close=${close}>
    ${alert(error || (event?.error ?? ""))}
    ${event &&
    html`<p>${quiet(`Received ${time(event.timestamp_ms)} UTC`)}</p>
      <${Payload} label="Key" ...${event.key} /><${Payload} label="Value" ...${event.value} />
      <h3>Headers</h3><${Grid} header=${["Name", "Value"]} rows=${headers} />`}
  <//>`;
}

/** @param {string} line */
function parseHeader(line) {
  const at = line.indexOf("=");
  if (at < 0) throw new Error(`Write the header ${line} as name=value.`);
  return { key: line.slice(0, at), value: line.slice(at + 1) };
}

/** @param {{ topic: string, done: () => void }} props */
export function SendEvent({ topic, done }) {
  const [sent, setSent] = useState(0);
  const send = async (/** @type {import("../ui.js").Fields} */ { key, value, headers: lines = "", partition, tombstone, base64 }) => {
    const headers = lines.split("\n").filter((line) => line.trim()).map(parseHeader);
    const event = { key: key || null, value: tombstone ? null : value, headers, partition: partition ? Number(partition) : null };
    await call("POST", ["topics", topic, "events"], { body: { events: [event], encoding: base64 ? "base64" : "text" } }).then(done);
    setSent(sent + 1);
    await outlastDoublePress();
  };
  return html`<${Card} title="Send an event"><${Form} label="Send" aria-label="Send an event" action=${send}>
    <${Lines} label="Value" name="value" /><${Lines} label="Headers" name="headers" rows="1" placeholder="name=value, one on each line" />
    <${Field} label="Key" name="key" placeholder="None" />
    <${Field} label="To partition" name="partition" type="number" min="0" placeholder="By the key" />
    <${Check} label="Null value" name="tombstone" /><${Check} label="Key and values are in Base64" name="base64" />
  <//><div role="status" class="quiet">${sent > 0 && `Sent ${sent} ${sent === 1 ? "event" : "events"}.`}</div><//>`;
}
