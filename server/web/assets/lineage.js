// Draws what feeds what.

import { linkTo, records, request } from "./api.js";
import { h, note, svg, update } from "./dom.js";
import { count } from "./format.js";
import { unreadable } from "./results.js";

/** @import {Result, Row, Screen} from "./api.js" */
/**
 * @typedef {object} Vertex
 * @property {string} kind
 * @property {string} database for a topic or a source, its connection
 * @property {string} name
 * @property {string} state
 * @property {Vertex[]} inputs
 * @property {Vertex[]} readers
 */

const verticesMax = 150;
const matchesMax = 60;
const [boxWidth, boxHeight, columnWidth, rowHeight, labelCharacters] = [196, 46, 268, 62, 22];

/** @param {string | null | undefined} kind */
const isOutside = (kind) => kind === "topic" || kind === "source";

/** @param {Row[]} edges @param {Row[]} freshness */
function graphOf(edges, freshness) {
  const states = new Map(freshness.map((table) => [JSON.stringify([false, table.table_schema, table.table_name]), table.state]));
  /** @type {Map<string, Vertex>} */
  const vertices = new Map();
  /** @param {Row} edge @param {"from" | "to"} end */
  function vertexAt(edge, end) {
    const [kind = "", database = "", name = ""] = ["kind", "schema", "name"].map((part) => edge[`${end}_${part}`] ?? "");
    const key = JSON.stringify([isOutside(kind), database, name]);
    const vertex = vertices.get(key) ?? { kind, database, name, state: states.get(key) ?? "", inputs: [], readers: [] };
    vertices.set(key, vertex);
    return vertex;
  }
  for (const edge of edges) {
    const [from, to] = [vertexAt(edge, "from"), vertexAt(edge, "to")];
    from.readers.push(to);
    to.inputs.push(from);
  }
  return [...vertices.values()];
}

/** Returns a vertex, all that feeds it and all that it feeds, nearest first. @param {Vertex} centre */
function lineOf(centre) {
  return [...new Set(/** @type {const} */ (["inputs", "readers"]).flatMap((way) => {
    const reached = new Set([centre]);
    for (const vertex of reached) vertex[way].forEach((next) => reached.add(next));
    return [...reached];
  }))];
}

/** Puts each vertex to the right of its inputs, and as level with them as there is room for. @param {Vertex[]} vertices */
function layOut(vertices) {
  const drawn = new Set(vertices);
  /** @type {Map<Vertex, number>} */
  const depths = new Map();
  /** @param {Vertex} vertex @returns {number} */
  function depthOf(vertex) {
    if (!depths.has(vertex)) {
      depths.set(vertex, 0); // ends the walk, should the edges hold a loop
      depths.set(vertex, Math.max(-1, ...vertex.inputs.filter((input) => drawn.has(input)).map(depthOf)) + 1);
    }
    return depths.get(vertex) ?? 0;
  }
  /** @type {Map<Vertex, {x: number, y: number}>} */
  const places = new Map();
  /** Rows that an edge crosses on its way to a later column, by column. @type {Set<string>} */
  const crossed = new Set();
  for (const [depth, column] of [...Map.groupBy(vertices, depthOf)].sort(([a], [b]) => a - b)) {
    const wishes = column.map((vertex) => {
      const levels = vertex.inputs.flatMap((input) => places.get(input)?.y ?? []);
      return { vertex, row: Math.round(levels.reduce((sum, y) => sum + y, 0) / Math.max(levels.length, 1) / rowHeight) };
    });
    let free = 0;
    for (const { vertex, row } of wishes.sort((a, b) => a.row - b.row || a.vertex.name.localeCompare(b.vertex.name))) {
      for (free = Math.max(free, row); crossed.has(`${depth} ${free}`);) free++;
      const farthest = Math.max(depth, ...vertex.readers.filter((reader) => drawn.has(reader)).map(depthOf));
      for (let between = depth + 1; between < farthest; between++) crossed.add(`${between} ${free}`);
      places.set(vertex, { x: depth * columnWidth, y: free++ * rowHeight });
    }
  }
  return places;
}

/** @param {string} text @param {number} length */
const clipped = (text, length) => (text.length > length ? `${text.slice(0, length - 1)}…` : text);

/** @param {Vertex} vertex */
const linkToLine = ({ database, name }) => linkTo("lineage", { database, name });

/** @param {Vertex[]} vertices @param {Vertex | undefined} centre */
function drawing(vertices, centre) {
  const places = layOut(vertices);
  const width = Math.max(...[...places.values()].map(({ x }) => x)) + boxWidth + 8;
  const height = Math.max(...[...places.values()].map(({ y }) => y)) + boxHeight + 8;
  const edges = [...places].flatMap(([vertex, to]) => vertex.inputs.map((input) => {
    const from = places.get(input);
    if (!from) return null;
    // An edge keeps to its input's row, which is left clear for it, until the last gap.
    const [start, turn, y] = [from.y + boxHeight / 2, to.x - columnWidth + boxWidth, to.y + boxHeight / 2];
    const bend = (turn + to.x) / 2;
    return svg("path", { class: "edge", d: `M${from.x + boxWidth} ${start}H${turn}C${bend} ${start} ${bend} ${y} ${to.x - 7} ${y}h6m-5 -4l5 4l-5 4` });
  }));
  const boxes = [...places].map(([vertex, { x, y }]) => {
    const { kind, database, name, state } = vertex;
    const href = vertex === centre && state ? linkTo("table", { database, name }) : linkToLine(vertex);
    return svg("a", { href, class: vertex === centre ? "vertex centre" : "vertex", "data-state": kind === "missing" ? "failed" : state, "data-kind": kind },
      svg("title", {}, `${kind} ${database}.${name}${state && `, ${state}`}`),
      svg("rect", { x, y, width: boxWidth, height: boxHeight, rx: isOutside(kind) ? boxHeight / 2 : 7 }),
      svg("text", { x: x + 16, y: y + 20 }, clipped(name, labelCharacters)),
      svg("text", { x: x + 16, y: y + 36, class: "kind" }, `${kind} in ${clipped(database, 13)}`, state && svg("tspan", {}, ` · ${state}`)));
  });
  return h("div", { class: "scroll" }, svg("svg", { class: "graph", width, height, viewBox: `-4 -4 ${width} ${height}` }, edges, boxes));
}

/** @param {Vertex[]} vertices */
function choices(vertices) {
  if (!vertices.length) return [note("Nothing matches.")];
  return [
    note(vertices.length > matchesMax ? `The first ${matchesMax} of ${count(vertices.length)}. Search, and pick one to draw.` : "Pick one to draw."),
    h("ul", { class: "choices" }, vertices.slice(0, matchesMax).map((vertex) => h("li", {},
      h("a", { class: "name", href: linkToLine(vertex) }, h("span", {}, `${vertex.database}.`), vertex.name), h("span", { class: "note" }, ` ${vertex.kind}`)))),
  ];
}

/** @param {URLSearchParams} parameters @returns {Screen} */
export function lineageScreen(parameters) {
  const [database, name] = [parameters.get("database"), parameters.get("name")];
  const search = h("input", { type: "search", "aria-label": "Search the lineage", placeholder: "Find a topic, table, view or mart  ( / )" });
  const body = h("section", { class: "panel" });
  /** @type {Vertex[]} */
  let vertices = [];

  function view() {
    const wanted = search.value.trim().toLowerCase();
    const centre = vertices.find((vertex) => vertex.database === database && vertex.name === name);
    if (wanted) return choices(vertices.filter((vertex) => `${vertex.database}.${vertex.name}`.toLowerCase().includes(wanted)));
    if (centre) {
      const line = lineOf(centre);
      const cut = line.length > verticesMax ? `Only ${verticesMax} of ${count(line.length)} are drawn. ` : "";
      return [drawing(line.slice(0, verticesMax), centre), note(cut + (centre.state && "Pick the marked one again for its page."))];
    }
    if (name || !vertices.length) return [note("No pipeline, view or mart that your account may see is linked to this.")];
    if (vertices.length > verticesMax) return choices(vertices.toSorted((a, b) => Number(b.kind === "mart") - Number(a.kind === "mart")));
    return [drawing(vertices, undefined), note("Pick one to see only what feeds it and what it feeds.")];
  }

  search.addEventListener("input", () => update(body, view()));
  search.addEventListener("keydown", (event) => event.key === "Enter" && body.querySelector("li")?.querySelector("a")?.click());
  const title = name ? `Lineage of ${database}.${name}` : "Lineage";
  return {
    title,
    element: h("div", { class: "stack" }, h("div", { class: "toolbar spread" }, h("h1", {}, title), search), body),
    async refresh(signal) {
      /** @type {{edges: Result, states: Result}} */
      const { edges, states } = await request("GET", "lineage", { signal });
      vertices = graphOf(records(edges), records(states));
      update(body, edges.error ? unreadable(edges) : view());
    },
  };
}
