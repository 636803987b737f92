import { h } from "../lib/dom.js";
import { clock, count } from "../lib/format.js";
import { aside, card, empty, prose, when } from "../lib/parts.js";

/** @param {SinkDetail} detail */
export function errorsCard({ errors }) {
  if (errors.length === 0) return card("Recent errors", empty("None since this relay started."));
  const items = errors.map((failure) => {
    const repeats = failure.count > 1 && ` · ${count(failure.count)} times since ${clock(failure.first_at)}`;
    return h("li", {}, prose(failure.error), aside(when(failure.last_at), repeats));
  });
  return card("Recent errors", h("ol.feed.short-feed", { tabindex: "0", "aria-label": "Errors, the newest first" }, ...items));
}
