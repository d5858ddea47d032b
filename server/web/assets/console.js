// The SQL console.

import { runSQL } from "./api.js";
import { field, h } from "./dom.js";
import { count } from "./format.js";
import { Runner, outcomeView, runOnSubmit } from "./results.js";

/** @import {Screen} from "./api.js" */

const sql = h("textarea", { "aria-label": "SQL", rows: 9, spellcheck: "false", autofocus: true, placeholder: "SELECT * FROM tarn.tables" });
const database = h("input", { name: "database", spellcheck: "false" });
const rows = h("select", { name: "rows" }, [100, 1000, 10_000].map((limit) => h("option", { value: limit }, count(limit))));
const runner = new Runner();
const form = h("form", { class: "panel" }, sql, h("div", { class: "toolbar" },
  h("button", { class: "primary" }, "Run"), field("Database", database), field("Row limit", rows),
  h("span", { class: "note" }, "Ctrl+Enter runs the selection, or everything. Esc cancels.")));

runOnSubmit(form, runner, async (signal) => {
  const text = sql.value.slice(sql.selectionStart, sql.selectionEnd) || sql.value;
  const outcome = await runSQL({ sql: text, database: database.value.trim(), rows: Number(rows.value) }, signal);
  database.value = outcome.database;
  return outcomeView(outcome);
});

/** Puts a statement in the console. No address can, so no link from elsewhere plants one. @param {string} text */
export function openConsole(text) {
  sql.value = sql.value.trim() ? `${sql.value.trimEnd()}\n\n${text}` : text;
  sql.setSelectionRange(sql.value.length - text.length, sql.value.length);
  location.hash = "#/sql";
}

/** The text and the last result stay while other pages are visited. @returns {Screen} */
export function consoleScreen() {
  return { title: "SQL", element: h("div", { class: "stack" }, h("h1", {}, "SQL"), form, runner.element) };
}
