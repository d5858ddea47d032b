// One table's page.

import { linkTo, quoteName, records, request, runSQL } from "./api.js";
import { chart } from "./chart.js";
import { openConsole } from "./console.js";
import { badge, grid, h, note, onPress, panel, problem, update } from "./dom.js";
import { ago, bytes, compact, count, duration, toSecond } from "./format.js";
import { Runner, listing, outcomeView, unreadable } from "./results.js";

/** @import {Result, Screen} from "./api.js" */
/** @typedef {{label: string, sql: string, warning?: string}} Action */
/** @typedef {{timeline: Result, rejects: Result}} Commits */
/**
 * @typedef {Record<"freshness" | "size" | "schema" | "jobs", Result> &
 *   {now: string, isMart: boolean, history: [time: number, lag: number, rate: number][], actions: Action[]}} Details
 */

/** @param {Action} action @returns {Promise<boolean>} */
function agreesTo({ label, sql, warning }) {
  const [no, yes] = [h("button", { autofocus: true }, "Cancel"), h("button", { class: "primary" }, label)];
  const dialog = h("dialog", { class: "panel", "aria-label": label }, h("h2", {}, label), h("p", {}, warning), h("pre", {}, sql), h("div", { class: "toolbar" }, yes, no));
  no.addEventListener("click", () => dialog.close());
  yes.addEventListener("click", () => dialog.close("yes"));
  document.body.append(dialog);
  dialog.showModal();
  return new Promise((resolve) => dialog.addEventListener("close", () => {
    dialog.remove();
    resolve(dialog.returnValue === "yes");
  }));
}

/** @param {Details} details */
function factsView({ freshness, size, now }) {
  const [state = {}, stored = {}] = [records(freshness)[0], records(size)[0]];
  const facts = {
    Lag: duration(state.lag_seconds), Limit: duration(Number(state.freshness_seconds) || null), "Newest row": ago(state.newest_row_at, now),
    "Unread records": count(state.unread_records), Rows: count(stored.row_count), Size: bytes(stored.bytes), Files: count(stored.files), Version: count(stored.version),
  };
  return [
    freshness.error && unreadable(freshness),
    state.reason && h("p", { class: "alert", "data-state": state.state === "fresh" ? "idle" : state.state }, state.reason),
    stored.error && problem(stored.error),
    h("dl", { class: "panel facts" }, Object.entries(facts).map(([name, value]) => h("div", {}, h("dt", {}, name), h("dd", {}, value)))),
  ];
}

/** @param {Details} details @param {Commits | undefined} commits */
function panelsView({ history, freshness, schema, jobs, now }, commits) {
  const limit = Number(records(freshness)[0]?.freshness_seconds);
  return [
    panel("Lag", chart(history.map(([time, lag]) => [time, lag]), { name: "Lag", word: duration, units: [86400, 3600, 60], limit })),
    panel("Changes a second", chart(history.map(([time, , rate]) => [time, rate]), { name: "Changes a second", word: compact, units: [] })),
    panel("Rejects", !commits ? note("Reading…") : listing(commits.rejects, "None open.", (rows) => rows.map((reject) => h("article", { class: "alert", "data-state": "late" },
      h("h3", {}, reject.cause), h("p", { class: "note" }, `${reject.position} · ${ago(reject.rejected_at, now)}`), h("pre", {}, reject.payload))))),
    panel("Jobs", listing(jobs, "None lately.", (rows) => grid(["Kind", "State", "Outcome", "#Started"], rows.map((job) =>
      [job.kind, job.state, job.error || job.detail || job.progress, h("span", { class: "note" }, ago(job.started_at, now))])))),
    panel("Schema", listing(schema, "No columns.", (rows) => grid(["Column", "Type", ""], rows.map((c) =>
      [c.name, h("code", {}, c.type), h("span", { class: "note" }, c.key === "PRI" ? "key" : c.nullable === "NO" && "not null")])))),
    panel("Timeline", !commits ? note("Reading…") : listing(commits.timeline, "No commits.", (rows) => grid(["#Version", "Operation", "Committed (UTC)", "#Age"], rows.map((commit) =>
      [commit.version, commit.operation, toSecond(commit.committed_at), h("span", { class: "note" }, ago(commit.committed_at, now))])))),
  ];
}

/** @param {URLSearchParams} parameters @returns {Screen} */
export function tableScreen(parameters) {
  const [database, name] = [parameters.get("database") ?? "", parameters.get("name") ?? ""];
  const [head, facts, panels] = [h("div", { class: "toolbar spread" }), h("div", { class: "stack" }), h("div", { class: "pairs" })];
  const runner = new Runner();
  const which = new URLSearchParams({ database, name });
  /** @type {Details | undefined} */
  let details;
  /** @type {Commits | undefined} */
  let commits;
  /** @type {string | null | undefined} */
  let commitsVersion;
  let readingCommits = false;

  /** A long log can be slow to read at first, so the rest of the page does not wait for it. @param {string | null | undefined} version */
  async function readCommits(version) {
    if (readingCommits || (commits && !commits.timeline.error && !commits.rejects.error && version === commitsVersion)) return;
    readingCommits = true;
    try {
      commits = await request("GET", `commits?${which}`);
      commitsVersion = version;
      if (details) update(panels, panelsView(details, commits));
    } catch {
      // The next refresh tries again, and reports a server that is lost.
    }
    readingCommits = false;
  }

  /** @param {AbortSignal} signal */
  async function refresh(signal) {
    details = /** @type {Details} */ (await request("GET", `table?${which}`, { signal }));
    void readCommits(records(details.size)[0]?.version);
    const { state, source, pipeline } = records(details.freshness)[0] ?? {};
    update(head,
      h("div", {}, h("div", { class: "toolbar" }, h("h1", { class: "name" }, h("span", {}, `${database}.`), name), state && badge(state)),
        h("p", { class: "note" }, details.isMart ? "A mart" : pipeline && `From ${source} by the pipeline ${pipeline}`)),
      h("div", { class: "toolbar" },
        details.actions.map(({ label }) => h("button", { "data-action": label }, label)),
        h("button", { "data-query": true }, "Query"),
        details.isMart && h("a", { class: "button", href: linkTo("marts/edit", { database, name }) }, "Edit"),
        h("a", { class: "button", href: linkTo("lineage", { database, name }) }, "Lineage")));
    update(facts, factsView(details));
    update(panels, panelsView(details, commits));
  }

  onPress(head, "data-query", () => openConsole(`SELECT * FROM ${quoteName(database)}.${quoteName(name)} LIMIT 100;`));
  onPress(head, "data-action", async (label) => {
    const action = details?.actions.find((offered) => offered.label === label);
    if (!action || runner.busy || (action.warning && !(await agreesTo(action)))) return;
    await runner.run(async (signal) => {
      const outcome = await runSQL({ sql: action.sql, rows: 100 }, signal);
      await refresh(signal);
      return [h("pre", {}, action.sql), ...outcomeView(outcome)];
    });
  });
  return { title: `${database}.${name}`, element: h("div", { class: "stack" }, head, runner.element, facts, panels), refresh };
}
