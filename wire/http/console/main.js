// The frame around the pages, the login, and which page an address stands for.

import { Refusal, call, logIn, remember, session } from "./api.js";
import { address, element, field, form, link, message, quiet, redraw, tabs } from "./elements.js";
import { groupList, groupPage } from "./groups.js";
import { sqlPage } from "./sql.js";
import { topicList, topicPage } from "./topics.js";

const header = /** @type {HTMLElement} */ (document.querySelector("header"));
const main = /** @type {HTMLElement} */ (document.querySelector("main"));
const brand = element("strong", {}, element("img", { src: "console/icon.svg", alt: "" }), "Stoa");
let current = new AbortController();

/** Stops what the last page was doing. */
function leave() {
  current.abort();
  current = new AbortController();
  return current.signal;
}

function loginPage() {
  const view = element("input", { name: "view", required: true, value: session.view });
  const user = element("input", { name: "user", required: true, autocomplete: "username" });
  const password = element("input", { name: "password", required: true, type: "password", autocomplete: "current-password" });
  const enter = async () => {
    remember({ view: view.value });
    await logIn(user.value, password.value);
    if (location.hash === address("login")) location.hash = address("topics");
    else redraw();
  };
  const controls = form("Log in", enter, field("View", view), field("User", user), field("Password", password));
  return [element("section", { className: "login" }, controls)];
}

/** @param {string} section */
async function drawHeader(section) {
  /** @type {{ name: string }[]} */
  const views = await call("GET", ["views"]);
  const choice = element("select", { ariaLabel: "View" }, ...views.map(({ name }) => element("option", { selected: name === session.view }, name)));
  choice.addEventListener("change", () => {
    remember({ view: choice.value });
    history.pushState(null, "", address(section));
    redraw();
  });
  const logOut = async () => {
    // The tab forgets the token even if the server cannot be told.
    await call("POST", ["logout"]).catch(() => {});
    remember({ user: null, token: null });
    redraw();
  };
  const account = session.user ? [quiet(session.user), element("button", { onclick: logOut }, "Log out")] : [link("Log in", "login")];
  const sections = tabs([["Topics", address("topics")], ["Groups", address("groups")], ["SQL", address("sql")]], address(section));
  header.replaceChildren(brand, sections, element("div", { className: "account" }, field("", choice), ...account));
}

/** @param {AbortSignal} left */
async function page(left) {
  const [, section = "topics", name, tab] = location.hash.split("/").map(decodeURIComponent);
  if (section === "login") return loginPage();
  await drawHeader(section).catch((error) => {
    // The view has been deleted.
    if (!(error instanceof Refusal && error.status === 404 && session.view !== "default")) throw error;
    remember({ view: "default" });
    return drawHeader(section);
  });
  if (section === "sql") return sqlPage(left, name);
  if (section === "groups") return name ? groupPage(left, name) : groupList(left);
  return name ? topicPage(left, name, tab) : topicList(left);
}

addEventListener("hashchange", async () => {
  const left = leave();
  const content = await page(left).catch((error) => [element("p", { role: "alert" }, message(error))]);
  if (!left.aborted) main.replaceChildren(...content);
});
addEventListener("stoa-login", () => {
  leave();
  remember({ user: null, token: null });
  header.replaceChildren(brand);
  main.replaceChildren(...loginPage());
});
redraw();
