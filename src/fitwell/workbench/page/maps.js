// Tables that are drawn in colour: an interaction as a heat map, and a place as a map of its zones.

import { axis, chart, clipped, DIVERGING, plain } from "./charts.js";
import { figure, make } from "./dom.js";
import { capitalised } from "./parts.js";

const MAX_WRITTEN = 12; // columns whose cells have room for a figure

// Colours run evenly from the neutral value, on the scale of the link.
function colours(values, isRatio, title) {
  const z = values.map((value) => (value === null ? null : isRatio ? Math.log(Math.max(value, 0.2)) : value));
  const most = Math.max(...z.map(Math.abs)) || 1;
  const tickvals = [-most, -most / 2, 0, most / 2, most];
  const ticktext = tickvals.map((tick) => figure(isRatio ? Math.exp(tick) : tick, 3));
  return {
    z,
    most,
    colorbar: { tickvals, ticktext, thickness: 12, outlinewidth: 0, title: { text: title, side: "right" } },
  };
}

export const cellLabels = (dimensions) =>
  dimensions
    .reduce((cells, { labels }) => cells.flatMap((cell) => labels.map((label) => [...cell, label])), [[]])
    .map((cell) => cell.join("; "));

// A click on a cell leads to its value in the table.
const goToLine = (line) => document.querySelector(`[data-key="value ${line}"]`)?.select();

// The last variable runs across, and all the others down.
export function heatMap({ name, table }, showsMisfit) {
  const { dimensions, observed, fitted, exposure } = table;
  const across = dimensions.at(-1).labels;
  const down = cellLabels(dimensions.slice(0, -1));
  const isRatio = table.measure !== "effect";
  const gaps = observed.map((rate, cell) =>
    rate === null ? null : isRatio ? rate / fitted[cell] : rate - fitted[cell],
  );
  const values = showsMisfit ? gaps : table.values;
  const title = showsMisfit ? `Observed ${isRatio ? "÷" : "−"} fitted` : capitalised(table.measure);
  const { z, most, colorbar } = colours(values, isRatio, title);
  const grid = (cells) => down.map((_, line) => cells.slice(line * across.length, (line + 1) * across.length));
  const hovers = cellLabels(dimensions).map(
    (label, cell) =>
      `<b>${plain(label)}</b><br>${table.measure} ${figure(table.values[cell])}<br>observed ${figure(observed[cell], 3)}` +
      `<br>fitted ${figure(fitted[cell], 3)}<br>exposure ${figure(exposure[cell])}`,
  );
  const trace = {
    type: "heatmap",
    z: grid(z),
    zmin: -most,
    zmax: most,
    colorscale: DIVERGING,
    colorbar,
    xgap: 2,
    ygap: 2,
    text: grid(values.map((value) => figure(value, 3))),
    texttemplate: across.length <= MAX_WRITTEN ? "%{text}" : "",
    textfont: { size: 11.5, color: "#1f2933" },
    hoverinfo: "text",
    hovertext: grid(hovers),
  };
  const side = (text, labels) =>
    axis(text, {
      tickvals: labels.map((_, line) => line),
      ticktext: labels.map((label) => clipped(label, 22)),
      ticks: "",
      showgrid: false,
      automargin: true,
    });
  const layout = {
    xaxis: side(dimensions.at(-1).name, across),
    yaxis: side(
      dimensions
        .slice(0, -1)
        .map((one) => one.name)
        .join("; "),
      down,
    ),
  };
  return make(
    "div",
    { className: "chart" },
    chart(`${title} by ${name}`, [trace], layout, ({ x, y }) => goToLine(y * across.length + x)),
  );
}

export function zoneMap({ name, table }) {
  const { longitude, latitude, line } = table.map;
  const { labels } = table.dimensions[0];
  const title = capitalised(table.measure);
  const { z, most, colorbar } = colours(table.values, table.measure !== "effect", title);
  const trace = {
    x: longitude,
    y: latitude,
    mode: "markers",
    marker: {
      size: 9,
      color: line.map((zone) => z[zone]),
      cmin: -most,
      cmax: most,
      colorscale: DIVERGING,
      colorbar,
      line: { color: "#8994a1", width: 0.5 },
    },
    hoverinfo: "text",
    hovertext: line.map((zone) => `<b>${plain(labels[zone])}</b><br>${table.measure} ${figure(table.values[zone])}`),
  };
  // A degree of longitude shortens towards the poles.
  const scaleratio = 1 / Math.cos(((latitude.find(Number.isFinite) ?? 0) * Math.PI) / 180);
  const layout = { xaxis: axis("Longitude"), yaxis: axis("Latitude", { scaleanchor: "x", scaleratio }) };
  return make(
    "div",
    { className: "chart" },
    chart(`The zones of ${name}`, [trace], layout, ({ pointIndex }) => goToLine(line[pointIndex])),
  );
}
