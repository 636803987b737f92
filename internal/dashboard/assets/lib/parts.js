// The plain pieces that pages are made of.
import { h } from "./dom.js";
import { ago } from "./format.js";

/**
 * @param {string} title
 * @param {Child | Child[]} content
 * @param {Child[]} actions
 */
export function card(title, content, ...actions) {
  const head = h("div.card-head", {}, h("h2", {}, title), h("div.actions", {}, ...actions));
  return h("section.card", { "aria-label": title, tabindex: "-1" }, head, ...[content].flat());
}

/**
 * @param {string} label
 * @param {Child} figure
 * @param {Child[]} note
 */
export function tile(label, figure, ...note) {
  return h("div.card.tile", {}, h("div.muted", {}, label), h("div.figure", {}, figure), h("div.muted", {}, ...note));
}

/**
 * @param {Tone} tone
 * @param {string} headline
 * @param {Child[]} lines
 * @param {Child} [action]
 */
export function notice(tone, headline, lines, action) {
  return h(`div.notice.${tone}`, {}, h("div", {}, h("strong", {}, headline), ...lines), action);
}

/** @param {string} text */
export const empty = (text) => h("div.empty", {}, prose(text));

/** @param {Child[]} content */
export const aside = (...content) => h("div.aside", {}, ...content);

/** @param {Look} look */
export const badge = ({ tone, label }) => h(`span.badge.${tone}`, {}, label);

/** @param {string} time */
export const when = (time) => h("time", { datetime: time, title: new Date(time).toLocaleString() }, ago(time));

/**
 * Sets as code what a message of the relay's has in backquotes.
 * @param {string} text
 */
export function prose(text) {
  return h("span", {}, ...text.split(/`([^`]+)`/).map((part, i) => (i % 2 === 1 ? h("code", {}, part) : part)));
}

/**
 * Cuts a message short, and keeps the whole of it as a tooltip.
 * @param {string} text
 */
export function excerpt(text) {
  const longest = 200;
  return text.length > longest ? h("span", { title: text }, `${text.slice(0, longest)}…`) : prose(text);
}

/**
 * Lists named values, and leaves out those that are not set.
 * @param {[name: string, value: Child][]} entries
 */
export function facts(entries) {
  const set = entries.filter(([, value]) => value);
  return h("dl", {}, ...set.flatMap(([name, value]) => [h("dt", {}, name), h("dd", {}, value)]));
}

/**
 * @param {number} done
 * @param {number} whole
 * @param {string} label
 */
export function progressBar(done, whole, label) {
  return h("progress", { max: String(whole), value: String(done), "aria-label": label });
}
