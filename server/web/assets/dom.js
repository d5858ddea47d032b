// Builds and updates elements. A string only ever becomes text, never markup.

/** @typedef {Node | string | false | null | undefined} Child */
/** @typedef {Record<string, string | number | boolean | null | undefined>} Attributes */

/**
 * @template {Element} E
 * @param {E} element
 * @param {Attributes} attributes
 * @param {(Child | Child[])[]} children
 */
function filled(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (value !== false && value != null) element.setAttribute(name, value === true ? "" : String(value));
  }
  for (const child of children.flat()) {
    if (child) element.append(child);
  }
  return element;
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Attributes} [attributes]
 * @param {(Child | Child[])[]} children
 */
export function h(tag, attributes = {}, ...children) {
  return filled(document.createElement(tag), attributes, children);
}

/**
 * @param {keyof SVGElementTagNameMap} tag
 * @param {Attributes} attributes
 * @param {(Child | Child[])[]} children
 */
export function svg(tag, attributes, ...children) {
  return filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

/**
 * Makes a container show these children. It keeps the elements that it can, so that focus, selection and
 * scrolling outlive a refresh. Listeners therefore belong on the container.
 * @param {Element} container
 * @param {(Child | Child[])[]} children
 */
export function update(container, ...children) {
  const link = container.contains(document.activeElement) && document.activeElement?.getAttribute("href");
  matchChildren(container, h("div", {}, ...children));
  if (link && document.activeElement?.getAttribute("href") !== link) {
    [...container.querySelectorAll("a")].find((a) => a.getAttribute("href") === link)?.focus({ preventScroll: true });
  }
}

/** @param {Node} shown @param {Node} wanted */
function matchChildren(shown, wanted) {
  const old = [...shown.childNodes];
  const fresh = [...wanted.childNodes];
  old.slice(fresh.length).forEach((node) => node.remove());
  fresh.forEach((node, i) => {
    const twin = old[i];
    if (!twin) {
      shown.appendChild(node);
    } else if (twin.nodeName !== node.nodeName || !(twin instanceof Element && node instanceof Element)) {
      if (!twin.isEqualNode(node)) twin.replaceWith(node);
    } else {
      twin.getAttributeNames().filter((name) => !node.hasAttribute(name)).forEach((name) => twin.removeAttribute(name));
      for (const { name, value } of node.attributes) {
        if (twin.getAttribute(name) !== value) twin.setAttribute(name, value);
      }
      matchChildren(twin, node);
    }
  });
}

/**
 * Calls a function when something in a container that has an attribute is activated, with its value.
 * @param {HTMLElement} container @param {string} attribute @param {(value: string) => void} act
 */
export function onPress(container, attribute, act) {
  container.addEventListener("click", ({ target }) => {
    const value = target instanceof Element ? target.closest(`[${attribute}]`)?.getAttribute(attribute) : null;
    if (value != null) act(value);
  });
}

/** @param {string} title @param {(Child | Child[])[]} children */
export function panel(title, ...children) {
  return h("section", { class: "panel", "aria-label": title }, h("h2", {}, title), ...children);
}

/** @param {string} label @param {HTMLElement} control */
export function field(label, control) {
  return h("label", { class: "field" }, h("span", {}, label), control);
}

/** @param {string} text */
export const note = (text) => h("p", { class: "note" }, text);

/** @param {unknown} error */
export const problem = (error) => h("p", { class: "problem", role: "alert" }, error instanceof Error ? error.message : String(error));

/** @param {string | null | undefined} state */
export const badge = (state) => h("span", { class: "badge", "data-state": state }, state);

/**
 * @param {string[]} headings Those that start with # head columns of numbers.
 * @param {Child[][]} rows
 */
export function grid(headings, rows) {
  return columnGrid(headings.map((name) => ({ name: name.replace(/^#/, ""), numeric: name.startsWith("#") })), rows);
}

/** @param {{name: string, numeric: boolean}[]} columns @param {Child[][]} rows */
export function columnGrid(columns, rows) {
  return h("div", { class: "scroll" }, h("table", {},
    h("thead", {}, h("tr", {}, columns.map((c) => h("th", { scope: "col", class: c.numeric && "number" }, c.name)))),
    h("tbody", {}, rows.map((row) => h("tr", {}, row.map((cell, i) => h("td", { class: columns[i]?.numeric && "number" }, cell)))))));
}
