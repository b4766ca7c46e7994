// A table's lines, whose values can be typed, and the tools that reshape it.

import { figure, make, note, numberIn } from "./dom.js";
import { cellLabels } from "./maps.js";
import { button, capitalised, meter, refuse, row, table as grid } from "./parts.js";
import { markText } from "./scale.js";

const complain = (cause, message) => refuse(cause.getBoundingClientRect(), message);

function valueBox(table, label, line, edit) {
  const text = figure(table.values[line]).replaceAll(",", "");
  if (line === table.base)
    return make("span", { className: "fixed" }, make("span", { className: "chip level" }, "base"), text);
  if (!table.can_set) return make("span", { className: "fixed" }, text);
  const isHeld = table.held.includes(line);
  const input = make("input", {
    defaultValue: text,
    inputMode: "decimal",
    className: isHeld ? "held" : "",
    ariaLabel: `${capitalised(table.measure)} of ${label}`,
    title: isHeld ? "Held at this value" : `95% interval: ${figure(table.low[line])} to ${figure(table.high[line])}`,
    "data-key": `value ${line}`,
    async onchange() {
      const value = numberIn(input.value);
      if (value === null) complain(input, "Type a number, with a point before its decimals.");
      if (value === null || !(await edit(input, { set: { [label]: value } }))) input.value = text;
    },
  });
  return input;
}

// Each level of a group can be split off.
function lineName(table, label, line, edit) {
  const members = table.members.filter(([, own]) => own === line).map(([level]) => level);
  if (members.length < 2 || table.map) return label;
  return members.map((level) =>
    button(level, (cause) => edit(cause, { split: [level] }), {
      className: "member",
      ariaLabel: `Split off ${level}`,
      title: `Split off ${level}`,
      "data-key": `member ${level}`,
    }),
  );
}

function markTools({ name, kind, marks, dates }, isAlone, edit) {
  const input = make("input", {
    defaultValue: marks.map((mark) => markText(mark, dates)).join(", "),
    "data-key": `marks ${name}`,
  });
  const remark = (cause, option) => {
    const words = input.value.split(/[\s,;]+/).filter(Boolean);
    const typed = words.map((word) => (dates ? word : numberIn(word)));
    if (typed.includes(null)) return complain(input, "Type numbers with commas between them, as in 25, 30, 50.");
    return edit(cause, { [option]: isAlone ? typed : { [name]: typed } });
  };
  const [own, other] = kind === "curve" ? ["points", "bands"] : ["bands", "points"];
  const label = `${kind === "curve" ? "Points" : "Edges"}${isAlone ? "" : ` of ${name}`}`;
  input.onkeydown = (event) => event.key === "Enter" && remark(input, own);
  return row(
    make("label", { className: "inline grow", title: "Enter applies them" }, make("span", {}, label), input),
    button(other === "bands" ? "As bands" : "As a curve", (cause) => remark(cause, other), {
      "data-key": `reshape ${name}`,
    }),
  );
}

function shapeTools(table, edit) {
  const direction = (label, word, sign) => {
    const isOn = table.direction === sign;
    return button(label, (cause) => edit(cause, { monotone: isOn ? "none" : word }), {
      ariaPressed: isOn,
      title: `Keep it ${word}`,
    });
  };
  return [
    table.can_set &&
      row(
        make("span", { className: "what" }, "Monotone"),
        direction("Rising", "increasing", 1),
        direction("Falling", "decreasing", -1),
      ),
    row(
      make("span", { className: "what" }, "Shape"),
      button("Smoother", (cause) => edit(cause, { smooth: 0.5 }), { title: "Halve its freedom to bend" }),
      button("Straight", (cause) => edit(cause, { straight: true })),
    ),
  ];
}

function tickTools(labels, ticks, canMerge, edit) {
  const ticked = () => labels.filter((_, line) => ticks[line].checked);
  const merge = (cause) =>
    ticked().length > 1 ? edit(cause, { merge: [ticked()] }) : complain(cause, "Tick two lines or more.");
  const rebase = (cause) =>
    ticked().length === 1 ? edit(cause, { base: ticked()[0] }) : complain(cause, "Tick one line.");
  return row(
    make("span", { className: "what" }, "Ticked"),
    canMerge && button("Merge", merge),
    button("Make base", rebase),
  );
}

function wholeTools(table, edit) {
  const size = Math.floor(Math.log10(Math.max(...table.values.map(Math.abs)) || 1));
  const finest = table.measure === "effect" ? 3 - size : 3;
  const units = [finest, finest - 1, finest - 2].map(
    (digits) => new Option(figure(10 ** -digits), digits, false, digits === finest - 1),
  );
  const unit = make("select", { ariaLabel: "Round to", "data-key": "unit" }, units);
  return [
    row(
      make("span", { className: "what" }, "Round to"),
      unit,
      button("Round", (cause) => edit(cause, { round: +unit.value })),
    ),
    row(
      make("span", { className: "what" }, "Table"),
      button("Freeze", (cause) => edit(cause, { freeze: true }), {
        title: "Hold every line while the other tables are refitted",
      }),
      button("Drop", (cause) => edit(cause, { drop: true }), { className: "danger" }),
    ),
  ];
}

export function linePanel({ name, table }, edit) {
  const { dimensions } = table;
  const isAlone = dimensions.length === 1;
  const isLevels = dimensions[0].kind === "levels";
  const labels = cellLabels(dimensions);
  const most = Math.max(...table.exposure);
  const ticks = labels.map((label, line) =>
    make("input", { type: "checkbox", ariaLabel: `Tick ${label}`, "data-key": `tick ${line}` }),
  );
  const rows = labels.map((label, line) => [
    make(
      "div",
      { className: "line" },
      isAlone && ticks[line],
      make("div", {}, lineName(table, label, line, edit), meter(table.exposure[line] / most)),
    ),
    valueBox(table, label, line, edit),
  ]);
  const notes = dimensions.map((dimension) => dimension.note).filter(Boolean);
  if (!table.can_set) notes.push("With more than two classes, a line has no one value that could be set.");
  return make(
    "section",
    { className: "card lines", ariaLabel: `The lines of ${name}` },
    make(
      "div",
      { className: "scroll", "data-key": `lines ${name}` },
      grid(["Line and exposure", `${capitalised(table.measure)} `], rows),
      isAlone && note(notes.join(" ")),
    ),
    make(
      "div",
      { className: "tools" },
      dimensions.filter(({ kind }) => kind !== "levels").map((dimension) => markTools(dimension, isAlone, edit)),
      isAlone && !isLevels && shapeTools(table, edit),
      isAlone && tickTools(labels, ticks, isLevels, edit),
      wholeTools(table, edit),
    ),
  );
}
