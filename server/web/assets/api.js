// Talks to the server.

/**
 * @typedef {object} Result
 * @property {{name: string, numeric: boolean}[]} columns
 * @property {(string | null)[][]} rows
 * @property {boolean} truncated
 * @property {number} affected
 * @property {number} seconds
 * @property {string} [error]
 * @property {number} [code]
 */
/** @typedef {Record<string, string | null>} Row */
/** @typedef {{sql: string, rows: number, database?: string, single?: boolean}} Script */
/** @typedef {{results: Result[], database: string, leftOpen: boolean}} Outcome */

/**
 * One page of the site. It is drawn anew each time refresh is called, until the signal says that it has been left.
 * @typedef {{title: string, element: HTMLElement, refresh?: (signal: AbortSignal) => Promise<void>}} Screen
 */

const proofKey = "proof";

/** The server answered, and said no. */
export class Refusal extends Error {
  /** @param {number} status @param {string} message */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

/**
 * @template T
 * @param {string} method @param {string} path @param {{body?: object, signal?: AbortSignal}} [options]
 * @returns {Promise<T>}
 */
export async function request(method, path, { body, signal } = {}) {
  const headers = { "Content-Type": "application/json", "Tarn-Proof": localStorage.getItem(proofKey) ?? "" };
  const response = await fetch(`page/${path}`, { method, headers, signal, body: body && JSON.stringify(body) });
  const answer = await response.json();
  if (!response.ok) throw new Refusal(response.status, answer.error);
  return answer;
}

/** @param {string} user @param {string} password */
export async function logIn(user, password) {
  /** @type {{proof: string}} */
  const { proof } = await request("POST", "session", { body: { user, password } });
  localStorage.setItem(proofKey, proof);
}

export const hasLoggedIn = () => localStorage.getItem(proofKey) !== null;

export const forgetLogin = () => localStorage.removeItem(proofKey);

/** @param {Script} script @param {AbortSignal} signal @returns {Promise<Outcome>} */
export const runSQL = (script, signal) => request("POST", "sql", { body: script, signal });

/** @param {Result} result @returns {Row[]} */
export function records({ columns, rows }) {
  return rows.map((row) => Object.fromEntries(columns.map(({ name }, i) => [name, row[i] ?? null])));
}

/** @param {string} name */
export const quoteName = (name) => "`" + name.replaceAll("`", "``") + "`";

/** @param {string} page @param {Record<string, string | null | undefined>} parameters */
export function linkTo(page, parameters) {
  const given = Object.entries(parameters).flatMap(([name, value]) => (value ? [[name, value]] : []));
  return `#/${page}${given.length ? "?" : ""}${new URLSearchParams(given)}`;
}
