// The lower panel of a factor's chart: the exposure, and the rates that were observed and fitted.

import { clipped, COLOURS, errorBars, INK, ORANGE, PALE, path, plain } from "./charts.js";
import { figure } from "./dom.js";

const THIN = 0.02; // of the largest band's exposure; the noise of a thinner band may not set the scale
const PANEL = { yaxis: "y3", legend: "legend2" };

export function rateRange({ experience, split }) {
  const least = THIN * Math.max(...experience.exposure);
  const telling = ({ fitted, observed, exposure }) => [
    ...fitted,
    ...observed.filter((_, place) => exposure[place] > least),
  ];
  const rates = (split.length ? split : [experience]).flatMap(telling).filter(Number.isFinite);
  const low = Math.min(...rates);
  const high = Math.max(...rates);
  const margin = 0.25 * (high - low) || Math.abs(high) || 1;
  return [low < 0 ? low - margin : Math.max(0, low - margin), high + margin];
}

// A line joins the bands of a number. Levels, and the missing rows, have a dash each.
function fittedTrace({ bands, fitted }, edges, color, shift, reach) {
  const points = bands.map((band, place) => [band + 0.5 + shift, fitted[place]]);
  const joined = points.filter((_, place) => bands[place] < edges.length - 1);
  const dashes = points.slice(joined.length).map(([x, y]) => [
    [x - reach, y],
    [x + reach, y],
  ]);
  return { ...PANEL, ...path([joined, ...dashes]), mode: "lines", hoverinfo: "skip", line: { color, width: 2.2 } };
}

// A rate that is off the scale is an arrowhead at its end.
function observedTrace(part, labels, [least, most], color, shift, title) {
  const { bands, observed, low, high, fitted, exposure } = part;
  const hover = (band, place) => [
    `<b>${plain(title ? `${labels[band]}, ${title}` : labels[band])}</b>`,
    `observed ${figure(observed[place], 3)} (${figure(low[place], 3)} to ${figure(high[place], 3)})`,
    `fitted ${figure(fitted[place], 3)}`,
    `exposure ${figure(exposure[place])}`,
  ];
  return {
    ...PANEL,
    x: bands.map((band) => band + 0.5 + shift),
    y: observed.map((rate) => Math.max(least, Math.min(rate, most))),
    mode: "markers",
    cliponaxis: false,
    marker: {
      color,
      size: 7,
      line: { width: 0 },
      symbol: observed.map((rate) => (rate > most ? "triangle-up" : rate < least ? "triangle-down" : "circle")),
    },
    hoverinfo: "text",
    hovertext: bands.map((band, place) => hover(band, place).join("<br>")),
  };
}

export function experienceTraces({ axis: { labels, edges }, experience, split }, range) {
  const { bands, exposure, low, high } = experience;
  const x = bands.map((band) => band + 0.5);
  const bars = {
    ...PANEL,
    yaxis: "y2",
    type: "bar",
    x,
    y: exposure,
    width: 0.86,
    marker: { color: PALE },
    hoverinfo: "skip",
  };
  if (!split.length) {
    const observed = observedTrace(experience, labels, range, INK, 0);
    const clamped = (ends) => ends.map((end) => Math.max(range[0], Math.min(end, range[1])));
    return [
      { ...bars, name: "Exposure" },
      { ...fittedTrace(experience, edges, ORANGE, 0, 0.35), name: "Fitted" },
      { ...observed, name: "Observed", error_y: errorBars(observed.y, clamped(low), clamped(high), "#1f293355") },
    ];
  }
  const reach = 0.35 / split.length;
  const parts = split.flatMap((part, place) => {
    const shift = edges.length ? 0 : reach * (2 * place + 1) - 0.35; // a shifted curve would seem to differ
    const color = COLOURS[place % COLOURS.length];
    return [
      { ...fittedTrace(part, edges, color, shift, reach), showlegend: false },
      { ...observedTrace(part, labels, range, color, shift, part.name), name: clipped(part.name, 14) },
    ];
  });
  return [{ ...bars, showlegend: false }, ...parts];
}
