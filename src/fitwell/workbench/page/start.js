// A table without a study: the roles of its columns. And the progress of any long job.

import { counted, figure, make, note, percent } from "./dom.js";
import { button, card, menu, prose, refuse, send, table } from "./parts.js";
import { get, server } from "./server.js";

// The study's option for each role, its label, and whether several columns can have it.
const ROLES = [
  ["", "Predictor", true],
  ["target", "Target: what to predict"],
  ["exposure", "Exposure, such as years insured"],
  ["weights", "Weights"],
  ["offset", "Offset"],
  ["group", "Group: keep its rows together"],
  ["time", "Time: test on later rows"],
  ["claims", "Count of the claims in the target"],
  ["current", "Today's premium, to compare with"],
  ["categorical", "Predictor whose numbers are codes", true],
  ["control", "Control: allow for it, but do not rate", true],
  ["protected", "Protected: keep out, and check by", true],
  ["drop", "Leave out", true],
];
const isShared = (role) => ROLES.find(([own]) => own === role)[2];

// They outlast the screen, so that a study that fails can be corrected.
const roles = new Map();
const settings = { family: "", goal: "auto", effort: "normal" };

function choices() {
  const chosen = { ...settings, family: settings.family || null };
  for (const [name, role] of roles) {
    if (role) chosen[role] = isShared(role) ? [...(chosen[role] ?? []), name] : name;
  }
  return chosen;
}

export async function startScreen() {
  const { rows, sampled, columns, findings, families } = await get("columns");
  const selects = new Map();

  function assign(name, role) {
    for (const [other, own] of roles) {
      if (own === role && !isShared(role)) roles.delete(other);
    }
    roles.set(name, role);
    mark();
  }

  function mark() {
    for (const [name, select] of selects) select.value = select.dataset.role = roles.get(name) ?? "";
  }

  const lines = columns.map(({ name, kind, missing, distinct, examples }) => {
    const select = make(
      "select",
      { ariaLabel: `Role of ${name}`, onchange: () => assign(name, select.value) },
      ROLES.map(([role, label]) => new Option(label, role)),
    );
    selects.set(name, select);
    const values = make("span", { className: "note examples" }, examples.join(" · "));
    return [make("b", {}, name), kind, values, figure(distinct), missing ? percent(missing, 2) : "–", select];
  });
  mark();
  const setting = (label, option, values) =>
    menu(label, values, settings[option], (value) => (settings[option] = value));
  const run = (cause) =>
    choices().target
      ? send(cause, "study", { choices: choices() })
      : refuse(cause.getBoundingClientRect(), "Give one column the role of target.");
  return make(
    "div",
    { className: "start" },
    card(
      `${server.status.data}: ${counted(rows, "row")} of ${counted(columns.length, "column")}`,
      findings.map(({ message }) => note(prose(message))),
      table(["Column", "Kind", "Examples", "Distinct ", "Missing ", "Role"], lines),
      sampled < rows && note(`The counts are of ${figure(sampled)} rows drawn at random.`),
    ),
    card(
      "Study it",
      make(
        "p",
        {},
        "Choose the target. Fitwell audits the table, seals test rows, compares models, and opens the readable one here.",
      ),
      setting("Family", "family", [
        ["", "From the target"],
        ...families.map((name) => [name, name.replaceAll("_", " ")]),
      ]),
      setting("Goal", "goal", [
        ["auto", "Let the gap decide"],
        ["explain", "A readable model"],
        ["predict", "The most accurate"],
      ]),
      setting("Effort", "effort", [
        ["quick", "Quick"],
        ["normal", "Normal"],
        ["thorough", "Thorough"],
      ]),
      button("Run the study", run, { className: "primary" }),
      note(prose(`It is written to \`${server.status.folder}\`.`)),
    ),
  );
}

export function jobScreen() {
  const { title, steps } = server.status.job;
  return make(
    "section",
    { className: "card job" },
    make("h2", {}, `${title}…`),
    make("progress", { ariaLabel: title }),
    make(
      "ol",
      {},
      steps.slice(-8, -1).map((step) => make("li", {}, prose(step))),
    ),
    make("p", { role: "status" }, prose(steps.at(-1) ?? "Starting")),
    note("This goes on if you close the tab."),
  );
}
