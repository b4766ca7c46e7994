// A case's prediction, and how it is made up.

import { counted, figure, make, note, percent } from "./dom.js";

const MIN_SHOWN = 5e-4; // a smaller effect gives a factor of 1.000

const ranked = (model, result) =>
  model.classes.toSorted((a, b) => result[`probability_${b}`] - result[`probability_${a}`]);

function bar(from, width, lowers) {
  const element = make("div", { className: lowers ? "bar down" : "bar" });
  Object.assign(element.style, { marginLeft: `${from}%`, width: `${width}%` });
  return element;
}

function line(label, detail, text, drawn) {
  const head = make("th", { scope: "row" }, label, detail && make("span", { className: "note" }, detail));
  return make("tr", {}, head, make("td", {}, text), make("td", {}, drawn));
}

function againstAverage(model, { result, average: [average], offset }) {
  if (average === undefined) return null;
  const exposure = model.fields.find((field) => field.role === "exposure");
  const unit = exposure ? ` for one unit of ${exposure.name}` : "";
  const said = `The average${unit} is ${model.classes.length ? percent(average) : figure(average)}`;
  const isComparable =
    model.link === "log" && offset !== null && !model.fields.some((field) => field.role === "offset");
  const ratio = isComparable
    ? `, and this case has ${figure(result.prediction / Math.exp(offset) / average, 3)} times that`
    : "";
  return make("p", { className: "note", id: "average" }, `${said}${ratio}.`);
}

export function headline(model, found) {
  const { result, average } = found;
  const big = (text) => make("p", { className: "big", id: "prediction" }, text);
  const said = (text) => make("p", {}, text);
  if (result.prediction === null) return [big("Not scored"), said("The model has no rule for this case.")];
  if (typeof result.prediction === "string") {
    const lines = ranked(model, result).map((name) => {
      const chance = result[`probability_${name}`];
      const usual = average.length ? `${percent(average[model.classes.indexOf(name)], 3)} on average` : "";
      return line(name, usual, percent(chance), bar(0, 100 * chance));
    });
    return [big(result.prediction), said(`The likeliest class of ${model.target}`), make("table", {}, lines)];
  }
  if (model.family !== "binomial") {
    return [big(figure(result.prediction)), said(`Expected ${model.predicted}`), againstAverage(model, found)];
  }
  const event = model.classes.length ? `that ${model.target} is ${model.classes.at(-1)}` : `of ${model.predicted}`;
  const verdict =
    model.cutoff === null
      ? ""
      : `. At the cut-off of ${percent(model.cutoff)}, the predicted class is ${result.predicted_class}.`;
  return [big(percent(result.prediction)), said(`The probability ${event}${verdict}`), againstAverage(model, found)];
}

function totalName(model, first, second) {
  const mean = model.predicted === model.target ? "Prediction" : `Expected ${model.target}`;
  const odds = model.classes.length > 2 ? `Odds of a class above ${model.classes[0]}` : "Odds";
  const names = { log: mean, identity: mean, logit: odds, cloglog: "Cumulative hazard", softmax: `Odds of ${first} against ${second}` };
  return names[model.link] ?? `Total, on the ${model.link.replace("_", " ")} scale`;
}

// Under the log, the logit, the cloglog and the softmax the parts multiply. Under any other link they add, on its scale.
export function explanation(model, found) {
  const [first, second] = model.link === "softmax" ? ranked(model, found.result) : [];
  const of = (effects, name) => effects[model.classes.indexOf(name)];
  const value = (effects) => (model.link === "softmax" ? of(effects, first) - of(effects, second) : effects[0]);
  const multiplies = ["log", "logit", "cloglog", "softmax"].includes(model.link);
  const level = (x) => figure(multiplies ? Math.exp(x) : x);
  const change = (x) => (multiplies ? `× ${level(x)}` : `${x < 0 ? "−" : "+"} ${figure(Math.abs(x))}`);

  const steps = found.steps.map((step) => ({ ...step, name: step.variables.join(" × "), effect: value(step.effects) }));
  steps.sort((a, b) => Math.abs(b.effect) - Math.abs(a.effect));
  const largest = Math.abs(steps[0]?.effect) || 1;
  const matters = ({ effect }) => Math.abs(effect) >= MIN_SHOWN * (multiplies ? 1 : largest);
  const lines = steps.filter(matters).map(({ name, values, line: label, effect }) => {
    const width = (50 * Math.abs(effect)) / largest;
    const detail = label && label !== values ? `${values} → ${label}` : values;
    return line(name, detail, change(effect), bar(effect < 0 ? 50 - width : 50, width, effect < 0));
  });

  const offset = found.offset ?? -Infinity; // the log of an exposure of 0
  const scales = model.fields.filter((field) => field.role).map((field) => `${field.name} (${field.role})`);
  if (offset) lines.push(line(scales.join(" and "), "", change(offset)));
  const sum = steps.reduce((total, { effect }) => total + effect, value(found.base) + offset);
  const total = line(totalName(model, first, second), "", level(sum));
  total.className = "total";

  const baseCase = Object.entries(found.base_case)
    .map(([name, label]) => `${name}: ${label}`)
    .join(" · ");
  const idle = steps.filter((step) => !matters(step)).map(({ name }) => name);
  return [
    make("h3", {}, "How it is made up"),
    make(
      "table",
      { id: "explanation" },
      line(baseCase ? "Base case" : "Base", baseCase, level(value(found.base))),
      lines,
      total,
    ),
    idle.length > 0 &&
      make(
        "details",
        {},
        make("summary", {}, `${counted(idle.length, "factor")} with no effect here`),
        note(idle.join(", ")),
      ),
    note(
      `Start from the base, and ${multiplies ? "multiply by" : "add"} each line. These describe the model: they do not ` +
        "say what would happen if a value were changed in real life.",
    ),
  ];
}
