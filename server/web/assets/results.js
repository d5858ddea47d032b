// Runs statements, and shows what they return.

import { records } from "./api.js";
import { columnGrid, h, note, problem, update } from "./dom.js";
import { duration, plural } from "./format.js";

/** @import {Outcome, Result, Row} from "./api.js" */
/** @import {Child} from "./dom.js" */

const cellCharactersMax = 10_000;
const deniedCodes = [1044, 1142];

/** @param {string | null} cell */
function cellView(cell) {
  if (cell === null) return h("span", { class: "null" }, "NULL");
  const hidden = cell.length - cellCharactersMax;
  return hidden > 0 ? h("span", {}, cell.slice(0, cellCharactersMax), h("span", { class: "null" }, `… ${plural(hidden, "more character")}`)) : cell;
}

/** @param {Result} result */
export function resultView(result) {
  if (result.error) return problem(`Error ${result.code}: ${result.error}`);
  const took = `in ${duration(result.seconds)}`;
  if (!result.columns.length) return note(result.affected ? `${plural(result.affected, "row")} changed ${took}` : `Done ${took}`);
  const rows = plural(result.rows.length, "row");
  return h("div", { class: "result" }, note(result.truncated ? `The first ${rows} ${took}. There are more.` : `${rows} ${took}`),
    columnGrid(result.columns, result.rows.map((row) => row.map(cellView))));
}

/** @param {Outcome} outcome */
export function outcomeView({ results, leftOpen }) {
  return [...results.map(resultView), leftOpen && problem("The transaction ended with this run. Any writes in it are already committed, and ROLLBACK cannot undo them.")];
}

/** Words the failure to read a system table. @param {Result} result */
export function unreadable(result) {
  const remedy = deniedCodes.includes(result.code ?? 0) ? ". An administrator can allow it with GRANT SELECT ON tarn.* TO your account." : "";
  return problem(`${result.error}${remedy}`);
}

/** @param {Result} result @param {string} whenEmpty @param {(rows: Row[]) => Child | Child[]} view @returns {Child[]} */
export function listing(result, whenEmpty, view) {
  if (result.error) return [unreadable(result)];
  return result.rows.length ? [view(records(result)), result.truncated && note(`Only ${result.rows.length} are shown.`)].flat() : [note(whenEmpty)];
}

/** Runs one piece of work at a time, with its clock, its Cancel button and then its outcome. */
export class Runner {
  element = h("div", { class: "runner", role: "status" });
  /** @type {AbortController | undefined} */
  #running;

  get busy() {
    return this.#running !== undefined;
  }

  cancel() {
    this.#running?.abort();
  }

  /** @param {(signal: AbortSignal) => Promise<Child[]>} work */
  async run(work) {
    if (this.busy) return;
    const { signal } = (this.#running = new AbortController());
    const began = Date.now();
    const elapsed = h("span", {}, "Running…");
    const cancel = h("button", { type: "button" }, "Cancel");
    cancel.addEventListener("click", () => this.cancel());
    this.element.replaceChildren(h("p", { class: "toolbar note" }, h("span", { "aria-live": "off" }, elapsed), cancel));
    const ticking = setInterval(() => update(elapsed, `Running for ${duration(Math.round((Date.now() - began) / 1000))}…`), 1000);
    const outcome = await work(signal).catch((error) => [signal.aborted ? note("Cancelled. What had finished by then stands.") : problem(error)]);
    clearInterval(ticking);
    this.#running = undefined;
    this.element.replaceChildren(h("div", {}, outcome));
  }
}

/**
 * Makes a form act when it is submitted or gets Ctrl+Enter, and cancel on Escape.
 * @param {HTMLFormElement} form @param {Runner} runner @param {(signal: AbortSignal) => Promise<Child[]>} work
 */
export function runOnSubmit(form, runner, work) {
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    void runner.run(work);
  });
  form.addEventListener("keydown", (event) => {
    if (event.key === "Escape") runner.cancel();
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) {
      event.preventDefault();
      form.requestSubmit();
    }
  });
}
