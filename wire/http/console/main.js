// The frame around the pages, the login, and which page an address stands for.

import { render } from "preact";
import { useEffect, useErrorBoundary, useState } from "preact/hooks";
import { Offline, Refusal, call, get, logIn, remember, session } from "./api.js";
import { message, useLoad } from "./hooks.js";
import { AccessPage } from "./pages/access.js";
import { GroupList, GroupPage } from "./pages/groups.js";
import { HealthPage } from "./pages/health.js";
import { MirrorList, MirrorPage } from "./pages/mirrors.js";
import { SubjectList, SubjectPage } from "./pages/schemas.js";
import { TableList, TablePage } from "./pages/tables.js";
import { TopicList, TopicPage } from "./pages/topics.js";
import { address, chooseView, currentRoute, followAddress, go } from "./route.js";
import { SqlPage } from "./sql/page.js";
import { Field, Form, Tabs, alert, html, link, quiet } from "./ui.js";

/**
 * For each section: its first page, and that of one of its items.
 * @type {Record<string, [Function, Function?]>}
 */
const SECTIONS = {
  Topics: [TopicList, TopicPage],
  Tables: [TableList, TablePage],
  SQL: [SqlPage],
  Groups: [GroupList, GroupPage],
  Schemas: [SubjectList, SubjectPage],
  Mirrors: [MirrorList, MirrorPage],
  Access: [AccessPage],
  Health: [HealthPage],
};

const brand = () => html`<strong><img src="console/icon.svg" alt="" />Stoa</strong>`;
const section = () => location.hash.split(/[/?]/)[1] || "topics";

/** @param {{ done: () => void }} props */
function Login({ done }) {
  const enter = async (/** @type {import("./ui.js").Fields} */ { view = "", user = "", password = "" }) => {
    chooseView(view);
    await logIn(user, password);
    if (section() === "login") go(address(["topics"]));
    done();
  };
  return html`<header>${brand()}</header><main><section class="login"><${Form} label="Log in" action=${enter}>
    <${Field} label="View" name="view" required defaultValue=${session.view} />
    <${Field} label="User" name="user" required autocomplete="username" />
    <${Field} label="Password" name="password" required type="password" autocomplete="current-password" />
  <//></section></main>`;
}

function Header() {
  const [isOffline, setOffline] = useState(false);
  const load = async () => {
    /** @type {{ name: string }[]} */
    const all = await get("views").catch((error) => {
      setOffline(error instanceof Offline);
      // The view has been deleted.
      if (error instanceof Refusal && error.status === 404) chooseView("default", [section()]);
      throw error;
    });
    setOffline(false);
    return all.map((view) => view.name);
  };
  const views = useLoad(load, [session.view], 2000).data ?? [session.view];
  const choose = (/** @type {{ currentTarget: HTMLSelectElement }} */ event) => chooseView(event.currentTarget.value, [section()]);
  const logOut = async () => {
    // The tab forgets the token even if the server cannot be told.
    await call("POST", ["logout"]).catch(() => {});
    history.replaceState(null, "", address([section()]));
    remember({ user: null, token: null });
  };
  return html`<header>
      ${brand()}<${Tabs} names=${Object.keys(SECTIONS)} current=${section()} under=${[]} />
      <div class="account">
        <select aria-label="View" onChange=${choose}>${views.map((name) => html`<option key=${name} selected=${name === session.view}>${name}</option>`)}</select>
        ${session.user ? html`${quiet(session.user)}<button onClick=${logOut}>Log out</button>` : link("Log in", "login")}
      </div>
    </header>
    <div class="offline" role="status" hidden=${!isOffline}>The server does not answer. Trying again…</div>`;
}

function Page() {
  const { parts, query } = currentRoute();
  const [, name, ...rest] = parts;
  const [title, [first, item]] = Object.entries(SECTIONS).find(([each]) => each.toLowerCase() === section()) ?? ["Topics", [TopicList]];
  document.title = `${(item && name) || title} · Stoa`;
  return html`<${(name && item) || first} key=${item && name} name=${name} rest=${rest} query=${query} />`;
}

/** An address that makes no sense must not leave an empty window. */
function Main() {
  const [error, reset] = useErrorBoundary();
  useEffect(() => reset(), [location.hash]);
  return html`<main>${error ? alert(message(error)) : html`<${Page} />`}</main>`;
}

function App() {
  const [, setTurn] = useState(0);
  const [needsLogin, setNeedsLogin] = useState(false);
  useState(() => {
    for (const name of ["hashchange", "stoa-session"]) addEventListener(name, () => setTurn((turn) => turn + 1));
    addEventListener("stoa-login", () => {
      setNeedsLogin(true);
      // The user stays, so that their SQL is still there if they log in again.
      remember({ token: null });
    });
  });
  if (needsLogin || section() === "login") return html`<${Login} done=${() => setNeedsLogin(false)} />`;
  return html`<${Header} /><${Main} key=${JSON.stringify([session.view, session.user])} />`;
}

addEventListener("hashchange", followAddress);
followAddress();
render(html`<${App} />`, document.body);
