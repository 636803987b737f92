import { h } from "./dom.js";
import { bytes, compact } from "./format.js";
import { empty } from "./parts.js";

/** @typedef {{t: number, value: number}} Point */

/** Points further apart than this have no line between them: nothing was streaming. */
const longestStep = 12_000;

/**
 * Works out the changes a second between each sample and the one before.
 * @param {Sample[]} samples
 * @returns {Point[]}
 */
export function ratesOf(samples) {
  return samples.flatMap((sample, i) => {
    const before = samples[i - 1];
    if (!before || sample.t - before.t > longestStep) return [];
    return [{ t: sample.t, value: (1000 * (sample.changes_total - before.changes_total)) / (sample.t - before.t) }];
  });
}

/** @param {Point[]} rates */
export function rateChart(rates) {
  /** @param {number} peak */
  function roundUp(peak) {
    const step = 2 * 10 ** Math.floor(Math.log10(Math.max(peak, 2) / 2));
    return Math.max(1, Math.ceil(peak / step)) * step;
  }
  return chart("Throughput", rates, roundUp, (value) => `${compact(value)}/s`);
}

/**
 * @param {Sample[]} samples
 * @param {(sample: Sample) => number} lagOf
 */
export function lagChart(samples, lagOf) {
  const points = samples.map((sample) => ({ t: sample.t, value: lagOf(sample) }));
  return chart("Lag", points, (peak) => 2 ** Math.ceil(Math.log2(Math.max(peak, 1 << 20))), bytes);
}

/**
 * @param {string} name
 * @param {Point[]} points
 * @param {(peak: number) => number} ceiling gives the top of the scale
 * @param {(value: number) => string} format
 */
function chart(name, points, ceiling, format) {
  const first = points[0];
  const last = points.at(-1);
  if (!first || !last || first === last) return empty("No samples yet. One is taken every five seconds while a relay streams.");
  const peak = Math.max(...points.map((point) => point.value));
  const top = ceiling(peak);
  const start = Math.min(first.t, last.t - 60_000);
  /** @param {number} t */
  const x = (t) => ((100 * (t - start)) / (last.t - start)).toFixed(2);
  /** @param {number} value */
  const y = (value) => (100 - (100 * value) / top).toFixed(2);

  const runs = unbrokenRuns(points);
  const lines = runs.map((run) => "M" + run.map((point) => `${x(point.t)},${y(point.value)}`).join("L"));
  const areas = runs.map((run, i) => `${lines[i]}V100H${x(run[0]?.t ?? start)}Z`);
  const times = [start, (start + last.t) / 2, last.t].map((t) => new Date(t).toLocaleTimeString("en-GB"));

  return h("div.plot", { role: "img", "aria-label": `${name}: now ${format(last.value)}, at most ${format(peak)} since ${times[0]}` },
    h("div.y-axis", {}, ...[top, top / 2, 0].map((value) => h("span", {}, format(value)))),
    h("svg", { viewBox: "0 0 100 100", preserveAspectRatio: "none" },
      h("path.grid", { d: "M0,0H100M0,50H100M0,100H100" }),
      h("path.area", { d: areas.join("") }),
      h("path.line", { d: lines.join("") })),
    h("div.x-axis", {}, ...times.map((text) => h("span", {}, text))));
}

/** @param {Point[]} points */
function unbrokenRuns(points) {
  /** @type {Point[][]} */
  const runs = [];
  let previous = -Infinity;
  for (const point of points) {
    if (point.t - previous > longestStep) runs.push([]);
    runs.at(-1)?.push(point);
    previous = point.t;
  }
  return runs;
}
