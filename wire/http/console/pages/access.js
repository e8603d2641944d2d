// Users and ACLs. What would outlast a token asks for the password again.

import { call, get, session } from "../api.js";
import { useLoad } from "../hooks.js";
import { Card, Check, Choice, Field, Form, Grid, List, OwnPassword, alert, data, html } from "../ui.js";

/**
 * @typedef {{ name: string, admin: boolean, access_keys: string[] }} User
 * @typedef {{ user: string, resource: string, name: string, prefixed: boolean, host: string, operation: string, deny: boolean }} Rule
 * @typedef {import("../ui.js").Fields} Fields
 */

const RESOURCES = ["topic", "group", "table", "subject", "transactional-id", "cluster"];
const OPERATIONS = ["read", "write", "create", "delete", "alter", "describe", "describe-configs", "alter-configs", "all"];
const PAUSE_MS = 3000;

function Users() {
  const { data: users, error, refresh } = useLoad(() => /** @type {Promise<User[]>} */ (get("users")), [], PAUSE_MS);
  if (!users) return alert(error);
  const rows = users.map(({ name, admin, access_keys }) => {
    const remove = () => call("DELETE", ["users", name]).then(refresh);
    return [name, data(name), admin ? "Admin" : "", access_keys.length, html`<${Form} label="Delete" question=${`Delete ${name}, with their keys and ACLs?`} action=${remove} />`];
  });
  const create = async (/** @type {Fields} */ { name, password, admin, own }, /** @type {HTMLFormElement} */ form) => {
    await call("POST", ["users"], { body: { name, password, admin: Boolean(admin) }, password: own }).then(refresh);
    form.reset();
  };
  const change = async (/** @type {Fields} */ { name = "", password, own }, /** @type {HTMLFormElement} */ form) => {
    await call("PATCH", ["users", name], { body: { password }, password: own });
    form.reset();
  };
  const password = html`<${Field} label="New password" name="password" type="password" autocomplete="new-password" required />`;
  return html`<${Card} title="Users">
    ${alert(error)}<${Grid} header=${["User", "Role", "S3 keys", ""]} rows=${rows} empty="No users that you may see. To begin, create an admin, and start the server with --require-auth." />
    <${Form} label="Create user" aria-label="New user" action=${create}>
      <${Field} label="Name" name="name" required />${password}<${Check} label="Admin" name="admin" /><${OwnPassword} />
    <//>
    <details hidden=${!users.length}><summary>Change a password</summary><${Form} label="Change password" action=${change}>
      <${Choice} label="Whose" name="name" options=${users.map((user) => user.name)} chosen=${session.user} />${password}<${OwnPassword} />
    <//></details>
  <//>`;
}

function Rules() {
  const { data: rules, error, refresh } = useLoad(() => /** @type {Promise<Rule[]>} */ (get("acls")), [], PAUSE_MS);
  const rows = rules?.map((rule) => {
    const remove = (/** @type {Fields} */ { own }) => call("POST", ["acls", "remove"], { body: [rule], password: own }).then(refresh);
    const removal = html`<${Form} label="Remove" question="Remove this ACL?" action=${remove}>${rule.deny && html`<${OwnPassword} />`}<//>`;
    const what = html`${rule.resource}${rule.prefixed && "s that begin with"}`;
    return [Object.values(rule).join(" "), data(rule.user), rule.deny ? "may not" : "may", rule.operation, what, data(rule.name), rule.host, removal];
  });
  const add = (/** @type {Fields} */ { user, operation, resource, name, prefixed, deny, own }) => {
    const rule = { user, operation, resource, name: name || (resource === "cluster" ? "kafka-cluster" : ""), prefixed: Boolean(prefixed), deny: Boolean(deny) };
    return call("POST", ["acls"], { body: [rule], password: own }).then(refresh);
  };
  return html`${alert(error)}${rows &&
  html`<${List} header=${["User", "", "Operation", "On", "Name", "From", ""]} rows=${rows} empty="No ACLs yet. With --require-auth, only admins may do anything." />
    <${Card} title="New ACL"><${Form} label="Add ACL" aria-label="New ACL" action=${add}>
      <${Field} label="User" name="user" required /><${Choice} label="Operation" name="operation" options=${OPERATIONS} />
      <${Choice} label="On" name="resource" options=${RESOURCES} /><${Field} label="Name" name="name" placeholder="* for all" />
      <${Check} label="As a prefix" name="prefixed" /><${Check} label="Deny" name="deny" /><${OwnPassword} />
    <//><//>`}`;
}

export const AccessPage = () => html`<h1>Access</h1><${Users} /><${Rules} />`;
