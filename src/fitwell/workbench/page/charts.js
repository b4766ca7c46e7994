// The look that the charts share.

import { make } from "./dom.js";

export const INK = "#1f2933";
export const GREY = "#6b7785";
export const PALE = "#e3e8ee";
export const BLUE = "#0072b2";
export const ORANGE = "#e69f00";
export const COLOURS = [BLUE, ORANGE, "#009e73", "#d55e00", "#cc79a7", "#56b4e9", INK]; // Okabe and Ito's
export const LEGEND = {
  orientation: "h",
  x: 1,
  xanchor: "right",
  yanchor: "bottom",
  itemclick: false,
  itemdoubleclick: false,
};
export const DIVERGING = [
  [0, "#2f86bd"],
  [0.5, "#f7f7f5"],
  [1, "#dd7326"],
];

// Plotly reads tags in its texts, and a user's label is no markup.
export const plain = (text) => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");

export const clipped = (text, most = 16) => plain(text.length > most ? `${text.slice(0, most - 1)}…` : text);

export function axis(title, more = {}) {
  const lines = { gridcolor: "#eef1f4", linecolor: "#c2cad3", zeroline: false };
  return {
    title: { text: clipped(title, 40), font: { color: GREY, size: 12 }, standoff: 8 },
    fixedrange: true,
    ...lines,
    ...more,
  };
}

// One line in several pieces, each a list of [x, y].
export function path(parts) {
  const points = parts.flatMap((part) => [...part, [null, null]]);
  return { x: points.map(([x]) => x), y: points.map(([, y]) => y) };
}

export const errorBars = (values, low, high, color) => ({
  array: high.map((end, place) => Math.max(end - values[place], 0)),
  arrayminus: low.map((end, place) => Math.max(values[place] - end, 0)),
  symmetric: false,
  color,
  thickness: 1.2,
  width: 0,
});

// An element that is drawn once it has a size, and again whenever that changes. `clicked` is given a point.
export function chart(name, traces, layout, clicked) {
  const element = make("div", { className: "plot", role: "img", ariaLabel: name });
  const shared = {
    font: { family: getComputedStyle(document.body).fontFamily, size: 11.5, color: INK },
    margin: { l: 56, r: 16, t: 28, b: 44 },
    legend: { ...LEGEND, y: 1 },
    hoverlabel: { bgcolor: "#fff", bordercolor: GREY, font: { color: INK } },
    dragmode: false,
  };
  const observer = new ResizeObserver(
    async ([
      {
        contentRect: { width, height },
      },
    ]) => {
      if (!element.isConnected) {
        observer.disconnect();
        return Plotly.purge(element);
      }
      const isFirst = !element.data;
      await Plotly.react(
        element,
        traces,
        { ...shared, ...layout, width, height },
        { displayModeBar: false, doubleClick: false },
      );
      if (isFirst && clicked) element.on?.("plotly_click", ({ points }) => clicked(points[0]));
    },
  );
  observer.observe(element);
  return element;
}
