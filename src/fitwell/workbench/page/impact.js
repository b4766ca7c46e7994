// Who moves, and by how much.

import { axis, BLUE, chart, GREY, ORANGE } from "./charts.js";
import { figure, make, note, percent } from "./dom.js";
import { address, card, table, tabs } from "./parts.js";
import { get, server } from "./server.js";

function bandChart(bands) {
  const middle = (bands.length - 1) / 2;
  const trace = {
    type: "bar",
    x: bands.map(({ move }) => move.replace(" ", "<br>")),
    y: bands.map(({ share }) => share),
    text: bands.map(({ share }) => (share ? percent(share, 2) : "")),
    textposition: "outside",
    cliponaxis: false,
    marker: { color: bands.map((_, place) => (place < middle ? BLUE : place > middle ? ORANGE : GREY)) },
    hoverinfo: "text",
    hovertext: bands.map(({ rows }) => `${figure(rows)} rows`),
  };
  const layout = {
    xaxis: axis("", { type: "category", automargin: true }),
    yaxis: axis("Share of the rows", { tickformat: ".0%" }),
  };
  return chart(bands.map(({ move, share }) => `${move}: ${percent(share, 2)}`).join(", "), [trace], layout);
}

function segmentCard(name, segments, most, text) {
  const bar = (move) => {
    const width = (50 * Math.abs(move)) / most;
    const element = make("div", { className: move < 0 ? "bar down" : "bar" });
    Object.assign(element.style, { marginLeft: `${move < 0 ? 50 - width : 50}%`, width: `${width}%` });
    return element;
  };
  return card(
    name,
    table(
      ["Segment", "Rows ", "Move ", ""],
      segments.map(({ segment, rows, move }) => [segment, figure(rows), text(move), bar(move)]),
    ),
  );
}

export async function impactScreen({ against = "" }) {
  const { current, unit, typical, least, most, bands, segments } = await get("impact", { against });
  const { classes } = server.status.draft;
  const size = (move) =>
    unit ? `${Math.abs(move).toFixed(1)}${unit === "%" ? unit : ` ${unit}`}` : figure(Math.abs(move), 3);
  const amount = (move) => (move === null ? "–" : `${move < 0 ? "−" : "+"}${size(move)}`);
  const choices = [
    ["From readable", address("impact"), !against],
    [`From ${current}`, address("impact", { against: "current" }), Boolean(against)],
  ];
  const head = make("div", { className: "head" }, make("h2", {}, "Who moves"), current && tabs("Compare", choices));
  if (!least && !most) return make("section", { className: "card" }, head, note("No prediction has moved."));
  const basis = against
    ? `From ${current} to the draft, with the same total and no limit.`
    : "From the study's readable model to the draft.";
  const which = classes.length
    ? " A row's move is that of the class whose chance moves most, and a segment has their mean size."
    : "";
  const largest = Math.max(...segments.map(({ move }) => Math.abs(move))) || 1;
  return make(
    "div",
    { className: "impact" },
    make(
      "section",
      { className: "card" },
      head,
      make(
        "p",
        {},
        `Half of the training rows move by ${size(typical)} or less. The moves run from ${amount(least)} to ${amount(most)}.`,
      ),
      note(basis + which),
      make("div", { className: "chart" }, bandChart(bands)),
    ),
    [...Map.groupBy(segments, ({ by }) => by)].map(([name, own]) =>
      segmentCard(name, own, largest, classes.length ? size : amount),
    ),
  );
}
