// The first screen: is anything behind?

import { linkTo, records, request } from "./api.js";
import { chart } from "./chart.js";
import { badge, grid, h, note, onPress, panel, svg, update } from "./dom.js";
import { ago, compact, count, duration, plural } from "./format.js";
import { listing, unreadable } from "./results.js";

/** @import {Result, Row, Screen} from "./api.js" */

// Worst first.
const states = ["failed", "stuck", "late", "paused", "fresh", "idle"];
const behindStates = states.slice(0, 3);
const tablesAtOnce = 50;
const databasesShown = 10;
const ratesKept = 200;
const absenceMilliseconds = 30_000;

/** The rate of all tables together, at each of the latest refreshes. @type {[time: number, value: number][]} */
let rates = [];

/** @param {Row} table */
const rank = (table) => states.indexOf(table.state ?? "");

/** @param {Row} table */
const fullName = (table) => `${table.table_schema}.${table.table_name}`;

/** Tables that are well stay in the order of their names, so that the list holds still. @param {Row} a @param {Row} b */
function worstFirst(a, b) {
  const byLag = behindStates.includes(a.state ?? "") ? Number(b.lag_seconds) - Number(a.lag_seconds) : 0;
  return rank(a) - rank(b) || Math.round(byLag) || Number(!a.reason) - Number(!b.reason) || (fullName(a) < fullName(b) ? -1 : 1);
}

/** @param {Row[]} tables @param {string[]} wanted */
const countIn = (tables, ...wanted) => tables.filter((table) => wanted.includes(table.state ?? "")).length;

/** @param {Row[]} tables worst first */
function verdictOn(tables) {
  const behind = countIn(tables, ...behindStates);
  if (!tables.length) return { state: "idle", text: "No tables to show" };
  if (!behind) return { state: "fresh", text: "Nothing is behind" };
  return { state: tables[0]?.state, text: `${plural(behind, "table")} ${behind === 1 ? "is" : "are"} behind` };
}

/** @param {Row[]} tables @param {Result} alerts */
function summaryOf(tables, alerts) {
  const paused = countIn(tables, "paused");
  const open = alerts.rows.length && `${alerts.truncated ? "over " : ""}${plural(alerts.rows.length, "open alert")}`;
  return [plural(tables.length, "table"), paused && `${count(paused)} paused`, open].filter(Boolean).join(" · ");
}

/** @param {Row[]} tables */
function stateBar(tables) {
  // A single table in trouble stays visible among thousands.
  const widths = states.map((state) => countIn(tables, state)).map((n) => n && Math.max(n / tables.length, 0.025));
  const total = widths.reduce((sum, width) => sum + width);
  let x = 0;
  return svg("svg", { class: "bar", viewBox: `0 0 ${total} 1`, preserveAspectRatio: "none", "aria-hidden": "true" },
    widths.map((width, i) => svg("rect", { x: (x += width) - width, width, height: 1, "data-state": states[i] })));
}

/** @param {Row[]} tables worst first */
function databasesView(tables) {
  const databases = [...Map.groupBy(tables, (table) => table.table_schema)];
  return [
    ...databases.slice(0, databasesShown).map(([name, its]) => {
      const behind = countIn(its, ...behindStates);
      return h("button", { class: "database", "data-search": `${name}.` }, h("span", {}, name),
        h("span", { class: "note" }, behind ? `${count(behind)} of ${count(its.length)} behind` : plural(its.length, "table")), stateBar(its));
    }),
    databases.length > databasesShown && note(`and ${count(databases.length - databasesShown)} more`),
  ];
}

/** @param {Result} alerts @param {string} now */
function alertsView(alerts, now) {
  return listing(alerts, "None open.", (rows) => rows.map((alert) =>
    h("article", { class: "alert", "data-state": alert.severity === "error" ? "failed" : "late" },
      h("h3", {}, alert.summary), h("p", { class: "detail", title: alert.detail }, alert.detail),
      note(`Began ${ago(alert.started_at, now)}${alert.delivery_error ? `. Not delivered to ${alert.delivery_error}` : ""}`))));
}

/** @param {Row[]} tables @param {string} now */
function tablesView(tables, now) {
  return grid(["State", "Table", "#Lag", "#Limit", "#Changes/s", "#Newest row"], tables.map((table) => [
    badge(table.state),
    h("div", {}, h("a", { class: "name", href: linkTo("table", { database: table.table_schema, name: table.table_name }) },
      h("span", {}, `${table.table_schema}.`), table.table_name),
      table.reason && h("p", { class: "detail", title: table.reason }, table.reason)),
    h("span", { class: behindStates.includes(table.state ?? "") && "stated", "data-state": table.state }, duration(table.lag_seconds)),
    h("span", { class: "note" }, duration(Number(table.freshness_seconds) || null)),
    compact(table.changes_per_second),
    h("span", { class: "note" }, ago(table.newest_row_at, now)),
  ]));
}

/** @param {URLSearchParams} parameters @returns {Screen} */
export function overviewScreen(parameters) {
  const search = h("input", { type: "search", "aria-label": "Search tables", placeholder: "Search names, pipelines and reasons  ( / )", value: parameters.get("q") });
  const [head, list, side] = [h("div", { class: "stack" }), h("div", { id: "tables" }), h("div", { class: "stack" })];
  const body = h("div", { class: "split", hidden: true },
    h("section", { class: "panel", "aria-label": "Tables" }, h("div", { class: "toolbar spread" }, h("h2", {}, "Tables, worst first"), search), list), side);
  const element = h("div", { class: "stack" }, head, body);
  let onlyState = parameters.get("state");
  let shown = tablesAtOnce;
  /** @type {{now: string, tables: Row[], alerts: Result} | undefined} */
  let latest;

  function draw() {
    if (!latest) return;
    const { now, tables, alerts } = latest;
    const verdict = verdictOn(tables);
    screen.title = verdict.text;
    update(head,
      h("div", { class: "verdict", "data-state": verdict.state }, h("h1", { "aria-live": "polite" }, verdict.text), note(summaryOf(tables, alerts))),
      h("div", { class: "tiles" }, states.map((state) => {
        const n = countIn(tables, state);
        return h("button", { class: n ? "tile" : "tile none", "data-state": state, "data-only": state, "aria-pressed": String(state === onlyState) },
          h("strong", {}, count(n)), badge(state));
      })));
    const words = search.value.toLowerCase().split(/\s+/);
    const found = tables.filter((table) => {
      const text = `${fullName(table)} ${table.pipeline ?? ""} ${table.reason ?? ""}`.toLowerCase();
      return (!onlyState || table.state === onlyState) && words.every((word) => text.includes(word));
    });
    update(list, found.length ? tablesView(found.slice(0, shown), now) : note(tables.length ? "No table matches." : "Tables that your account may read will appear here."),
      found.length > shown && h("p", { class: "toolbar note" }, h("button", { "data-more": true }, "Show more"), `${count(shown)} of ${count(found.length)}`));
    update(side, panel("Alerts", alertsView(alerts, now)),
      panel("Changes a second", chart(rates, { name: "Changes a second", word: compact, units: [], small: true })),
      tables.length > 0 && panel("Databases", databasesView(tables)));
  }

  function filter() {
    shown = tablesAtOnce;
    history.replaceState(null, "", linkTo("", { q: search.value, state: onlyState }));
    draw();
  }

  search.addEventListener("input", filter);
  search.addEventListener("keydown", (event) => event.key === "Enter" && list.querySelector("a")?.click());
  onPress(element, "data-only", (state) => {
    onlyState = state === onlyState ? null : state;
    filter();
  });
  onPress(element, "data-search", (text) => {
    search.value = search.value === text ? "" : text;
    filter();
  });
  onPress(element, "data-more", () => {
    shown += 4 * tablesAtOnce;
    draw();
  });

  /** @type {Screen} */
  const screen = {
    title: "Freshness", element,
    async refresh(signal) {
      /** @type {{now: string, tables: Result, alerts: Result}} */
      const { now, tables, alerts } = await request("GET", "overview", { signal });
      body.hidden = Boolean(tables.error);
      if (tables.error) {
        screen.title = "Freshness unknown";
        return update(head, unreadable(tables));
      }
      latest = { now, alerts, tables: records(tables).sort(worstFirst) };
      // The plot starts again after an absence, of which it knows nothing.
      rates = Date.parse(now) - (rates.at(-1)?.[0] ?? 0) > absenceMilliseconds ? [] : rates.slice(-ratesKept);
      rates.push([Date.parse(now), latest.tables.reduce((sum, table) => sum + Number(table.changes_per_second), 0)]);
      draw();
    },
  };
  return screen;
}
