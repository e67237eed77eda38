// Builds and updates elements. Strings always become text nodes, so no value can turn into markup.

/** @typedef {Node | string | false | null | undefined} Child */
/** @typedef {Record<string, string | number | boolean | undefined>} Attributes */

/** @param {Element} element @param {Attributes} attributes @param {(Child | Child[])[]} children */
function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (value !== undefined && value !== false) element.setAttribute(name, String(value));
  }
  element.append(...present(children));
  return element;
}

/** @param {(Child | Child[])[]} children */
const present = (children) => children.flat().flatMap((child) => (child ? [child] : []));

/** @param {string} tag @param {Attributes} attributes @param {(Child | Child[])[]} children */
export const html = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);

/** @param {string} tag @param {Attributes} attributes @param {(Child | Child[])[]} children */
export const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

/** @param {string} id */
export const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/** @param {string} id */
export const formById = (id) => /** @type {HTMLFormElement} */ (byId(id));

/** @param {HTMLFormElement} form @param {string} name */
export const field = (form, name) => /** @type {HTMLInputElement} */ (form.elements.namedItem(name));

/**
 * Gives `parent` these children by changing only what differs, so that focus and selection survive.
 * @param {Element} parent @param {(Child | Child[])[]} children
 */
export function render(parent, ...children) {
  const wanted = present(children).map((child) => (typeof child === "string" ? new Text(child) : child));
  while (parent.childNodes.length > wanted.length) parent.lastChild?.remove();
  wanted.forEach((next, index) => {
    const shown = parent.childNodes[index];
    if (!shown) parent.append(next);
    else if (shown.isEqualNode(next)) return;
    else if (shown instanceof Element && next instanceof Element && shown.tagName === next.tagName) morph(shown, next);
    else shown.replaceWith(next);
  });
}

/** @param {Element} shown @param {Element} next */
function morph(shown, next) {
  for (const name of shown.getAttributeNames()) {
    if (!next.hasAttribute(name)) shown.removeAttribute(name);
  }
  for (const { name, value } of next.attributes) {
    if (shown.getAttribute(name) !== value) shown.setAttribute(name, value);
  }
  render(shown, [...next.childNodes]);
}
