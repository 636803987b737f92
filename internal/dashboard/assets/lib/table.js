import { button } from "./actions.js";
import { h } from "./dom.js";
import { textInput, valueOf } from "./fields.js";
import { count } from "./format.js";
import { empty } from "./parts.js";
import { redraw } from "./updates.js";

/**
 * @template Row
 * @typedef {[heading: string, style: "name" | "text" | "short" | "number" | "buttons", cell: (row: Row) => Child]} Column
 */

/**
 * @template Row
 * @param {Row[]} rows
 * @param {(row: Row) => string} key
 * @param {Column<Row>[]} columns
 */
export function table(rows, key, columns) {
  const headings = columns.map(([name, style]) => h(`th.${style}`, { scope: "col" }, h("span", {}, name)));
  const body = rows.map((row) => {
    const cells = columns.map(([name, style, cell]) => h(`td.${style}`, { "data-label": name }, cell(row)));
    return h("tr", { "data-key": key(row) }, ...cells);
  });
  return h("table", {}, h("thead", {}, h("tr", {}, ...headings)), h("tbody", {}, ...body));
}

/**
 * Says which rows are shown, and turns the page. It is left out if all of them are.
 * @param {{skipped: number, shown: number, total: number}} range
 * @param {{back?: () => void, forward?: () => void}} turns
 */
export function pager({ skipped, shown, total }, { back, forward }) {
  if (!back && !forward) return undefined;
  return h("div.pager", {},
    h("span.muted", {}, `${count(skipped + 1)}–${count(skipped + shown)} of ${count(total)}`),
    button("Previous", { disabled: !back, repeatable: true }, () => back?.()),
    button("Next", { disabled: !forward, repeatable: true }, () => forward?.()));
}

/** Remembers a long list's search and page from one refresh to the next. */
export class Listing {
  search = "";
  #page = 0;
  #pageSize;

  /** @param {number} pageSize */
  constructor(pageSize) {
    this.#pageSize = pageSize;
  }

  /** @param {string} search */
  find(search) {
    this.search = search;
    this.#page = 0;
  }

  /**
   * A list that fits on one page needs no search.
   * @param {string} label
   * @param {number} rows
   */
  searchBox(label, rows) {
    if (rows <= this.#pageSize && !this.search) return undefined;
    /** @param {Event} event */
    const input = (event) => {
      this.find(valueOf(event));
      redraw();
    };
    return textInput({ type: "search", placeholder: label, "aria-label": label, value: this.search, input });
  }

  /**
   * Keeps the rows whose text has every word of the search.
   * @template Row
   * @param {Row[]} rows
   * @param {(row: Row) => string} textOf
   */
  matching(rows, textOf) {
    const words = this.search.toLowerCase().split(/\s+/);
    return rows.filter((row) => words.every((word) => textOf(row).toLowerCase().includes(word)));
  }

  /**
   * @template Row
   * @param {Row[]} rows
   * @param {(page: Row[]) => Child} draw
   */
  paged(rows, draw) {
    if (rows.length === 0) return empty("Nothing matches that search.");
    const lastPage = Math.ceil(rows.length / this.#pageSize) - 1;
    this.#page = Math.min(this.#page, lastPage);
    const skipped = this.#page * this.#pageSize;
    const shown = rows.slice(skipped, skipped + this.#pageSize);
    const turns = {
      back: this.#page > 0 ? () => this.#turn(-1) : undefined,
      forward: this.#page < lastPage ? () => this.#turn(1) : undefined,
    };
    return h("div", {}, draw(shown), pager({ skipped, shown: shown.length, total: rows.length }, turns));
  }

  /** @param {number} pages */
  #turn(pages) {
    this.#page += pages;
    redraw();
  }
}
