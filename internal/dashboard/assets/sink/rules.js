import { h } from "../lib/dom.js";
import { card, facts } from "../lib/parts.js";
import { Listing } from "../lib/table.js";

const listing = new Listing(8);

addEventListener("hashchange", () => listing.find(""));

/** @param {RuleSet[]} sets */
export function rulesCard(sets) {
  const found = listing.matching(sets, (set) => [set.table, ...set.rules.map((rule) => rule.value)].join(" "));
  const list = listing.paged(found, (page) => h("div", {}, ...page.map(ruleSet)));
  return card("Rules", list, listing.searchBox("Find a table or rule", sets.length));
}

/** @param {RuleSet} set */
function ruleSet({ table, rules }) {
  const list = facts(rules.map((rule) => [rule.name, h("code", {}, rule.value)]));
  const content = rules.length > 0 ? list : h("div.muted", {}, "No rules of its own.");
  return h("div.rule-set", {}, h("h3", {}, table || "The whole sink"), content);
}
