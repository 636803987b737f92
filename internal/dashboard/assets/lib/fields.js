import { h } from "./dom.js";

/**
 * @param {string} label
 * @param {Element} control
 */
export const field = (label, control) => h("label.field", {}, h("span", {}, label), control);

/** @param {import("./dom.js").Attributes} attributes */
export const textInput = (attributes) => h("input", { autocomplete: "off", autocapitalize: "off", spellcheck: "false", ...attributes });

/**
 * @param {import("./dom.js").Attributes} attributes
 * @param {[value: string, label: string][]} options
 * @param {string} [chosen]
 */
export function select(attributes, options, chosen = "") {
  return h("select", attributes, ...options.map(([value, label]) => h("option", { value, selected: value === chosen }, label)));
}

/**
 * @param {string} id
 * @param {string[]} values
 */
export const suggestions = (id, values) => h("datalist", { id }, ...values.map((value) => h("option", { value })));

/** @param {Event} event */
export const valueOf = (event) => /** @type {HTMLInputElement} */ (event.target).value;

/**
 * @param {FormData} form
 * @param {string} name
 */
export const textOf = (form, name) => String(form.get(name) ?? "").trim();
