// Everything on the page is made here, from text nodes, so data can never be markup.

/** @typedef {Record<string, string | boolean | undefined | ((event: Event) => void)>} Attributes */

const svgTags = ["svg", "path", "title"];

/**
 * Handlers are kept beside their elements, so that an update can replace them.
 * @type {WeakMap<Node, Record<string, (event: Event) => void>>}
 */
const handlers = new WeakMap();

/** @param {Event} event */
function dispatch(event) {
  handlers.get(/** @type {Node} */ (event.currentTarget))?.[event.type]?.(event);
}

/**
 * @param {Node} element
 * @param {Record<string, (event: Event) => void>} byType
 */
function setHandlers(element, byType) {
  handlers.set(element, byType);
  for (const type of Object.keys(byType)) element.addEventListener(type, dispatch);
}

/**
 * @param {string} selector a tag with any classes, such as "div.card"
 * @param {Attributes} [attributes] a function handles the event of that name
 * @param {Child[]} children
 */
export function h(selector, attributes = {}, ...children) {
  const [tag = "div", ...classes] = selector.split(".");
  const element = svgTags.includes(tag) ? document.createElementNS("http://www.w3.org/2000/svg", tag) : document.createElement(tag);
  if (classes.length > 0) element.classList.add(...classes);
  /** @type {Record<string, (event: Event) => void>} */
  const byType = {};
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") byType[name] = value;
    else if (typeof value === "string") element.setAttribute(name, value);
    else if (value) element.setAttribute(name, "");
  }
  setHandlers(element, byType);
  element.append(...children.map(toNode));
  return element;
}

/**
 * A child that is left out keeps its place as empty text, so that its siblings stay the same elements when it appears.
 * @param {Child} child
 */
function toNode(child) {
  return child instanceof Node ? child : new Text(child || "");
}

/**
 * Updates a parent's content in place, so that a refresh keeps focus and selection.
 * An element with a data-key stays the same element when others come and go before it.
 * @param {Node} parent
 * @param {Child[]} children
 */
export function render(parent, children) {
  const fresh = children.map(toNode);
  const before = [...parent.childNodes];
  const keyed = new Map(before.map((node) => [keyOf(node), node]));
  const unkeyed = before.filter((node) => !keyOf(node));

  const after = fresh.map((node) => {
    const key = keyOf(node);
    const old = key ? keyed.get(key) : unkeyed.shift();
    keyed.delete(key);
    if (old?.nodeName !== node.nodeName) return node;
    update(old, node);
    return old;
  });

  const kept = new Set(after);
  for (const node of before) {
    if (!kept.has(node)) node.remove();
  }
  after.forEach((node, i) => {
    const here = parent.childNodes[i] ?? null;
    if (node !== here) parent.insertBefore(node, here);
  });
}

/** @param {Node} node */
function keyOf(node) {
  return node instanceof Element ? node.getAttribute("data-key") : null;
}

/**
 * @param {Node} old
 * @param {Node} fresh
 */
function update(old, fresh) {
  if (!(old instanceof Element && fresh instanceof Element)) {
    if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
    return;
  }
  // It is for the user to say whether details are open.
  if (old instanceof HTMLDetailsElement) fresh.toggleAttribute("open", old.open);
  copyAttributes(old, fresh);
  setHandlers(old, handlers.get(fresh) ?? {});
  const value = isField(fresh) ? fresh.value : "";
  render(old, [...fresh.childNodes]);
  if (isField(old) && old.value !== value) old.value = value;
}

/**
 * @param {Element} old
 * @param {Element} fresh
 */
function copyAttributes(old, fresh) {
  for (const name of old.getAttributeNames()) {
    if (!fresh.hasAttribute(name)) old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
}

/** @param {Element} element */
function isField(element) {
  return element instanceof HTMLInputElement || element instanceof HTMLSelectElement || element instanceof HTMLTextAreaElement;
}

/** @param {string} id */
export function byId(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}
