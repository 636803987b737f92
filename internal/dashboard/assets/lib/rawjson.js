// Rows are handled as text, because parsing them would round large numbers.
import { h } from "./dom.js";

const tokens = /"[^"\\]*(?:\\.[^"\\]*)*"?|\{\}|\[\]|[{}[\],:]/g;

/**
 * Parses JSON, except for the values of some keys, which become strings of their JSON.
 * @param {string} text
 * @param {string[]} keys
 */
export function parseKeeping(text, keys) {
  let rewritten = "";
  let copiedUpTo = 0;
  let previous = "";
  let valueStart = 0;
  let depth = 0;
  for (const { 0: token, index } of text.matchAll(tokens)) {
    if (!valueStart) {
      if (token === ":" && keys.includes(previous.slice(1, -1))) valueStart = index + 1;
      previous = token;
    } else if (depth === 0 && (token === "," || token === "}")) {
      rewritten += text.slice(copiedUpTo, valueStart) + JSON.stringify(text.slice(valueStart, index));
      copiedUpTo = index;
      valueStart = 0;
    } else {
      depth += nesting(token);
    }
  }
  return JSON.parse(rewritten + text.slice(copiedUpTo));
}

/** @param {string} token */
function nesting(token) {
  if (token === "{" || token === "[") return 1;
  return token === "}" || token === "]" ? -1 : 0;
}

/** @param {RawJSON} text */
function indent(text) {
  let depth = 0;
  return text.replace(tokens, (token) => {
    const step = nesting(token);
    depth += step;
    const newLine = "\n" + "  ".repeat(Math.min(depth, 20));
    if (step < 0) return newLine + token;
    if (step > 0 || token === ",") return token + newLine;
    return token === ":" ? ": " : token;
  });
}

/**
 * @param {RawJSON} text
 * @param {string} label
 */
export function jsonBlock(text, label) {
  const longest = 200_000;
  const rest = text.length > longest && "\n… The rest is too long to show.";
  return h("pre", { tabindex: "0", role: "group", "aria-label": label }, indent(text.slice(0, longest)), rest);
}
