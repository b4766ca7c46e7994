// The chart of one variable: its table above, and what was observed and fitted below.

import { axis, BLUE, chart, clipped, GREY, LEGEND, path } from "./charts.js";
import { make } from "./dom.js";
import { experienceTraces, rateRange } from "./experience.js";
import { markHandles, valueHandles } from "./handles.js";
import { capitalised } from "./parts.js";
import { markText, scaleOf, spans } from "./scale.js";

// The margins are fixed, so that the handles can be placed by shares of the plot.
const MARGIN = { l: 58, r: 54, t: 28, b: 62, autoexpand: false };
const UPPER = 0.53; // the share of the height that is under the table's panel
const LOWER = 0.4; // and that of the lower panel
const MAX_TICKS = 12;
const MAX_LABEL = 11; // letters, which fit the lower margin at a slant
const MAX_LETTERS = 75; // of labels that fit side by side without a slant

// The pieces of a table's line, each a list of [place, value].
function pieces(dimension, scale, bandLines, values, isRatio) {
  const all = spans(dimension, scale, bandLines).map(
    (span, line) =>
      span && [
        [span.from, values[line]],
        [span.to, values[line]],
      ],
  );
  if (dimension.kind === "levels") return all.filter(Boolean);
  const joined = all.filter((_, line) => line !== dimension.blank).flat();
  const blank = all[dimension.blank];
  return [dimension.kind === "curve" ? curve(dimension.marks, scale, values, isRatio) : joined, blank].filter(Boolean);
}

// Straight between its points on the scale of the link, and level beyond them.
function curve(marks, scale, values, isRatio) {
  const between = (low, high, share) => (isRatio ? low * (high / low) ** share : low + (high - low) * share);
  const inner = marks
    .slice(1)
    .flatMap((mark, line) =>
      Array.from({ length: 25 }, (_, step) => [
        scale.place(marks[line] + ((mark - marks[line]) * step) / 24, true),
        between(values[line], values[line + 1], step / 24),
      ]),
    );
  return [[0, values[0]], ...inner, [scale.end, values[marks.length - 1]]];
}

// Wide enough for the values, and for as much of their intervals as leaves the values half of it.
function valueRange(table, original, neutral) {
  const values = [neutral, ...table.values, ...(original?.values ?? [])].filter(Number.isFinite);
  const [least, most] = [Math.min(...values), Math.max(...values)];
  const spread = Math.max(most - least, 0.2 * neutral) || 1;
  const low = Math.max(Math.min(least, ...table.low.filter(Number.isFinite)), least - spread / 2);
  const high = Math.min(Math.max(most, ...table.high.filter(Number.isFinite)), most + spread / 2);
  return [low - 0.15 * spread, high + 0.15 * spread];
}

function tableTraces({ table, original, band_lines: bandLines }, scale) {
  const [dimension] = table.dimensions;
  const isRatio = table.measure !== "effect";
  const drawn = (values) => pieces(dimension, scale, bandLines, values, isRatio);
  const lows = drawn(table.low);
  const interval = drawn(table.high).map((part, place) => [...part, ...lows[place].toReversed()]);
  const line = { mode: "lines", hoverinfo: "skip" };
  const traces = [
    { ...line, ...path(drawn(table.values)), name: "Draft", line: { color: BLUE, width: 2.5 }, zorder: 2 },
    { ...line, ...path(interval), name: "95% interval", fill: "toself", fillcolor: "#0072b222", line: { width: 0 } },
  ];
  if (original) {
    const before =
      dimension.kind === "levels"
        ? original.values.map((value, band) => [
            [band + 0.15, value],
            [band + 0.85, value],
          ])
        : pieces(original.dimension, scale, null, original.values, isRatio);
    traces.push({
      ...line,
      ...path(before),
      name: "Original",
      line: { color: GREY, width: 1.5, dash: "dot" },
      zorder: 1,
    });
  }
  return { traces, moved: (values) => path(drawn(values)) };
}

// A number's ticks are at every so many edges of its bands, and at round ones if the bands are of equal width.
function ticks({ labels, edges, dates, whole }, scale) {
  if (!edges.length) {
    const ticktext = labels.map((label) => clipped(label, MAX_LABEL));
    return {
      tickvals: labels.map((_, band) => band + 0.5),
      ticktext,
      tickangle:
        labels.length * Math.max(...labels.map(({ length }) => Math.min(length, MAX_LABEL))) > MAX_LETTERS ? 35 : 0,
    };
  }
  const every = [1, 2, 5, 10].find((count) => scale.end / count <= (dates ? MAX_TICKS / 2 : MAX_TICKS)) ?? 10;
  const marks = edges.slice(whole && every === 1 ? 0 : 1, -1);
  const first =
    Math.max(
      0,
      marks.findIndex((mark) => Math.round(mark / (edges[2] - edges[1])) % every === 0),
    ) % every;
  const hasMissing = scale.width > scale.end;
  const tick = (mark) => [scale.place(mark, true), markText(mark, dates)];
  // The last band may hold a long tail, so the greatest value is shown.
  const last = hasMissing ? [scale.end + 0.5, "missing"] : tick(+(edges.at(-1) - (whole ? 1 : 0)).toPrecision(6));
  const shown = [
    ...marks
      .filter((_, place) => place % every === first)
      .map(tick)
      .filter(([place]) => place < last[0] - 0.7 * every),
    last,
  ];
  return {
    tickvals: shown.map(([place]) => place),
    ticktext: shown.map(([, text]) => text),
    ticks: "outside",
    tickangle: 0,
  };
}

export function oneWay(factor, edit) {
  const { table, name } = factor;
  const scale = scaleOf(factor.axis);
  const rates = rateRange(factor);
  const experience = experienceTraces(factor, rates);
  const top = table ? LOWER : 1;
  const layout = {
    margin: MARGIN,
    xaxis: axis("", {
      range: [0, scale.width],
      anchor: "y2",
      showgrid: false,
      showline: true,
      ...ticks(factor.axis, scale),
    }),
    yaxis2: axis(factor.exposure ?? "Rows", {
      domain: [0, top],
      side: "right",
      showgrid: false,
      nticks: 4,
      tickformat: "~s",
      range: [0, 1.8 * Math.max(...factor.experience.exposure)],
    }),
    yaxis3: axis(factor.rate, { overlaying: "y2", range: rates, showgrid: false, nticks: 6, tickmode: "auto" }),
    legend2: { ...LEGEND, y: top },
  };
  if (!table) return make("div", { className: "chart" }, chart(`Observed and fitted by ${name}`, experience, layout));

  const neutral = table.measure === "effect" ? 0 : 1;
  const range = valueRange(table, factor.original, neutral);
  const { traces, moved } = tableTraces(factor, scale);
  layout.yaxis = axis(capitalised(table.measure), { domain: [UPPER, 1], range, nticks: 7 });
  layout.shapes = [
    {
      type: "line",
      xref: "paper",
      x0: 0,
      x1: 1,
      y0: neutral,
      y1: neutral,
      layer: "below",
      line: { color: "#aab3bd", width: 1 },
    },
  ];
  const plot = chart(
    `The ${table.measure} of ${name}, above what was observed and fitted. The table beside it has the figures.`,
    [...traces, ...experience],
    layout,
  );
  const preview = (values) => Plotly.restyle(plot, { y: [moved(values).y] }, [0]);

  const panel = make("div", { className: "handles" });
  panel.style.height = `${100 * (1 - UPPER)}%`;
  const [dimension] = table.dimensions;
  if (dimension.kind !== "levels") panel.append(markHandles(dimension, scale, edit));
  if (table.can_set)
    panel.append(...valueHandles(table, spans(dimension, scale, factor.band_lines), scale, range, preview, edit));
  const overlay = make("div", { className: "overlay" }, panel);
  overlay.style.inset = `${MARGIN.t}px ${MARGIN.r}px ${MARGIN.b}px ${MARGIN.l}px`;
  return make("div", { className: "chart" }, plot, overlay);
}
