// Logs in, shows the page that the address names, and keeps it current.

import { Refusal, forgetLogin, hasLoggedIn, logIn, request } from "./api.js";
import { consoleScreen } from "./console.js";
import { field, h, note, problem, update } from "./dom.js";
import { clock } from "./format.js";
import { lineageScreen } from "./lineage.js";
import { martEditorScreen, martsScreen } from "./marts.js";
import { overviewScreen } from "./overview.js";
import { tableScreen } from "./table.js";

/** @import {Screen} from "./api.js" */

const refreshMilliseconds = 3000;
// A server that takes the connection and never answers is lost too.
const answerMilliseconds = 15_000;

/** @type {Map<string, (parameters: URLSearchParams) => Screen>} */
const screens = new Map([
  ["table", tableScreen], ["lineage", lineageScreen], ["marts", martsScreen], ["marts/edit", martEditorScreen], ["sql", consoleScreen],
]);

/** @param {string} id */
const part = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

let visit = new AbortController();
let lastHeard = 0;

/** @param {string} title @param {HTMLElement} element @returns {AbortSignal} aborted when the next is shown */
function show(title, element) {
  visit.abort();
  visit = new AbortController();
  document.title = `${title} · tarn`;
  showLost(false);
  part("screen").replaceChildren(element);
  /** @type {HTMLElement} */ (element.querySelector("[autofocus]") ?? part("screen")).focus();
  scrollTo(0, 0);
  return visit.signal;
}

/** @param {boolean} lost */
function showLost(lost) {
  document.body.classList.toggle("lost", lost);
  part("lost").hidden = !lost;
  const since = lastHeard ? ` What is shown is from ${clock(lastHeard)} UTC.` : "";
  update(part("lost"), lost && `No answer from the server.${since} Trying again…`);
  if (lost) document.title = "No answer · tarn";
}

function route() {
  if (!hasLoggedIn()) return showLogin("");
  const [path = "", parameters] = location.hash.slice("#/".length).split(/\?(.*)/);
  const screen = (screens.get(path) ?? overviewScreen)(new URLSearchParams(parameters));
  const section = `#/${screens.has(path) && path !== "table" ? path.split("/")[0] : ""}`;
  for (const link of document.querySelectorAll("nav a")) link.ariaCurrent = link.getAttribute("href") === section ? "page" : null;
  part("top").hidden = false;
  void keepCurrent(screen, show(screen.title, screen.element));
}

/** @param {Screen} screen @param {AbortSignal} left */
async function keepCurrent(screen, left) {
  for (let first = true; !left.aborted; first = false) {
    try {
      if (first || !document.hidden) await refresh(screen, AbortSignal.any([left, AbortSignal.timeout(answerMilliseconds)]));
    } catch (error) {
      if (left.aborted) return;
      if (error instanceof Refusal && error.status === 401) return showLogin("Your session has ended.");
      if (error instanceof Refusal && error.status < 500) return void show("Not shown", problem(error));
      showLost(true);
    }
    await new Promise((wake) => setTimeout(wake, refreshMilliseconds));
  }
}

/** @param {Screen} screen @param {AbortSignal} signal */
async function refresh(screen, signal) {
  /** @type {{user: string}} */
  const { user } = await request("GET", "session", { signal });
  await screen.refresh?.(signal);
  lastHeard = Date.now();
  document.title = `${screen.title} · tarn`;
  showLost(false);
  update(part("user"), user);
  update(part("updated"), `Live · ${clock(lastHeard)} UTC`);
}

/** @param {string} why */
function showLogin(why) {
  const user = h("input", { name: "user", autocomplete: "username", autocapitalize: "none", required: true, autofocus: true });
  const password = h("input", { name: "password", type: "password", autocomplete: "current-password", required: true });
  const message = h("div", {}, note(why || "Log in with a SQL account."));
  const form = h("form", { class: "panel login" },
    h("h1", { class: "brand" }, h("img", { src: "assets/icon.svg", alt: "" }), "tarn"), message,
    field("User", user), field("Password", password), h("button", { class: "primary" }, "Log in"));
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    // A reload leaves nothing of an earlier account in memory.
    logIn(user.value, password.value).then(() => location.reload(), (error) => {
      update(message, problem(error));
      password.select();
    });
  });
  part("top").hidden = true;
  show("Log in", form);
}

part("logout").addEventListener("click", () => {
  void request("DELETE", "session").finally(() => {
    forgetLogin();
    location.reload();
  });
});
addEventListener("keydown", (event) => {
  const search = document.querySelector("input[type=search]");
  if (event.key === "/" && search instanceof HTMLElement && !document.activeElement?.matches("input, textarea, select")) {
    event.preventDefault();
    search.focus();
  }
});
addEventListener("hashchange", route);
route();
