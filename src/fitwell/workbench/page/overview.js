// The verdict, the scores, the lift, and what is still to be decided.

import { axis, BLUE, chart, clipped, errorBars, GREY, INK, ORANGE } from "./charts.js";
import { counted, figure, make, note } from "./dom.js";
import { button, capitalised, card, prose, row, send, skillChange, skillText } from "./parts.js";
import { get, server } from "./server.js";

const tile = (title, value, ...more) =>
  make("section", { className: "card tile" }, make("h2", {}, title), make("p", { className: "big" }, value), more);

function editsNote({ history, skill_lost: lost }) {
  const skipped = history.filter(({ problem }) => problem).length;
  if (skipped)
    return make("a", { className: "fault", href: "#history" }, `${skipped} of them cannot be made to this model`);
  return history.length ? skillChange(lost) : make("a", { className: "note", href: "#factors" }, "Look at the factors");
}

function skillChart({ skills, current }) {
  const names = { draft: "Draft", readable: "readable", best: "best", current };
  const labels = Object.keys(skills).map((name) => names[name]);
  const [x, low, high] = ["value", "low", "high"].map((end) => Object.values(skills).map((skill) => skill[end]));
  const y = labels.map((_, place) => place);
  const trace = {
    x,
    y,
    mode: "markers+text",
    text: x.map(skillText),
    textposition: "top center",
    marker: { size: 11, color: y.map((place) => (place ? GREY : BLUE)) },
    error_x: errorBars(x, low, high, GREY),
    hoverinfo: "skip",
  };
  const layout = {
    margin: { l: 20, r: 20, t: 4, b: 44 },
    xaxis: axis("Share of the baseline's loss removed", { tickformat: ".1~%", rangemode: "tozero" }),
    yaxis: axis("", {
      tickvals: y,
      ticktext: labels.map((label) => `${clipped(label)} `),
      range: [y.length - 0.5, -0.7],
      showgrid: false,
      automargin: true,
    }),
  };
  return chart(labels.map((label, place) => `${label}: ${skillText(x[place])}`).join(", "), [trace], layout);
}

function liftChart({ lift }, { rate }) {
  const x = lift.map((_, band) => band + 1);
  const [y, low, high] = ["value", "low", "high"].map((end) => lift.map(({ actual }) => actual[end]));
  const hovertemplate = "%{y:.4~r}";
  const traces = [
    {
      x,
      y: lift.map(({ predicted }) => predicted),
      name: "Predicted",
      mode: "lines",
      line: { color: ORANGE, width: 2.2 },
      hovertemplate,
    },
    {
      x,
      y,
      name: "Observed",
      mode: "markers",
      marker: { color: INK, size: 7 },
      error_y: errorBars(y, low, high, "#1f293366"),
      hovertemplate,
    },
  ];
  const layout = {
    xaxis: axis("Bands, from the lowest prediction", { dtick: 1, showgrid: false }),
    yaxis: axis(rate, { automargin: true }),
  };
  return chart(
    `Lift: the observed mean goes from ${figure(y[0] ?? null, 3)} to ${figure(y.at(-1) ?? null, 3)}`,
    traces,
    layout,
  );
}

function answer({ name, value }) {
  const flag = `--${name.replaceAll("_", "-")}`;
  const input = value === null && make("input", { ariaLabel: `The value of ${flag}` });
  const study = (cause) => send(cause, "answer", { option: name, value: value ?? input.value });
  return [input, button(`Study again with ${flag} ${value ?? ""}`.trim(), study)];
}

const finding = ({ message, remedy, options, severity }) =>
  make(
    "li",
    { className: severity },
    make("p", {}, prose(message)),
    remedy && note(prose(remedy)),
    options.length > 0 && row(options.map(answer)),
  );

export async function overviewScreen() {
  const found = await get("overview");
  const { draft } = server.status;
  const [tables, lines] = found.size;
  const { low, high } = found.skills.draft;
  const edits = draft.history.length;
  return make(
    "div",
    { className: "overview" },
    make(
      "section",
      { className: `card verdict ${found.verdict}` },
      make("p", {}, make("b", {}, `${capitalised(found.verdict)}. `), prose(found.reason)),
      note(prose(`${found.modelled} This verdict is on \`${draft.chosen}\` of run ${draft.run}.`)),
    ),
    tile("Skill of the draft", skillText(draft.skill), note(`95% interval ${skillText(low)} to ${skillText(high)}`)),
    tile("Edits", `${edits}`, editsNote(draft)),
    tile("Balance", found.balance?.toFixed(3) ?? "–", note("Predicted total over the actual")),
    tile(
      "Size",
      counted(tables, "table"),
      note(`${counted(lines, "line")}${edits ? `, from ${found.size_before}` : ""}`),
    ),
    make(
      "section",
      { className: "card half" },
      make("h2", {}, "Skill in cross-validation"),
      make("div", { className: "chart" }, skillChart(found)),
    ),
    make(
      "section",
      { className: "card half" },
      make("h2", {}, "Lift across the folds, with the lines held"),
      make("div", { className: "chart" }, liftChart(found, draft)),
    ),
    card(
      "For you to decide",
      found.decisions.length
        ? make("ul", {}, found.decisions.map(finding))
        : note("Nothing is waiting for a decision."),
      make(
        "details",
        {},
        make("summary", {}, `${counted(found.notes.length, "other note")} on the data and the models`),
        make("ul", {}, found.notes.map(finding)),
      ),
    ),
  );
}
