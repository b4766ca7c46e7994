// One factor: its chart, its lines and its tools. Or else the tables that could be added.

import { counted, make, note } from "./dom.js";
import { factorList } from "./factor_list.js";
import { linePanel } from "./lines.js";
import { heatMap, zoneMap } from "./maps.js";
import { oneWay } from "./one_way.js";
import { address, button, capitalised, menu, meter, row, send, table, tableName, tabs } from "./parts.js";
import { get, server } from "./server.js";

const editor = (name, part) => (cause, changes) =>
  send(cause, "edit", { edit: { table: name, part: part || null, ...changes } });

const partOf = (query) => query.part || server.status.draft.parts[0] || "";

async function add(cause, name, query) {
  if (!(await editor(name, partOf(query))(cause, { add: true }))) return;
  location.hash = address("factors", { part: query.part, name: server.status.draft.history.at(-1).table });
}

async function additionsPanel(query) {
  const { additions, variables } = await get("additions", { part: partOf(query) });
  const most = Math.max(...additions.map(({ gain }) => gain));
  const rows = additions.map(({ table: name, gain }) => [
    tableName(name),
    `+${(100 * Math.max(gain, 0)).toFixed(2)}`,
    meter(Math.max(gain, 0) / most, "blue"),
    button("Add", (cause) => add(cause, name, query), { ariaLabel: `Add ${name}`, "data-key": `add ${name}` }),
  ]);
  const sides = ["First variable", "Second variable"].map((label, place) =>
    make(
      "select",
      { ariaLabel: label },
      variables.map((name, own) => new Option(name, name, false, own === place)),
    ),
  );
  const cross = (cause) => add(cause, sides.map(({ value }) => value).join(":"), query);
  return make(
    "section",
    { className: "card wide scroll additions" },
    make("h2", {}, "Add a table"),
    row(sides[0], "×", sides[1], button("Add this interaction", cross)),
    note(
      "The gain is an estimate from the training rows, and so is hopeful. Add a table to see its cross-validated worth.",
    ),
    table(["Table", "Expected gain in skill ", "", ""], rows),
  );
}

function summary({ table: own }) {
  if (!own) return "Not in the model";
  const [{ kind }, other] = own.dimensions;
  const noun = other ? "cell" : own.map ? "zone" : { levels: "line", bands: "band", curve: "point" }[kind];
  const held =
    own.held.length === own.values.length ? "frozen" : own.held.length ? `${own.held.length} set by hand` : "";
  return [counted(own.values.length, noun), held].filter(Boolean).join(", ");
}

function factorPanels(factor, query) {
  const { name, table: own } = factor;
  if (factor.is_absent)
    return make(
      "p",
      { className: "card wide" },
      name ? `The model has no table ${tableName(name)}.` : "The model has no factor.",
    );
  const edit = editor(name, partOf(query));
  const here = (changes) => address("factors", { ...query, name, ...changes });
  const go = (option) => (value) => (location.hash = here({ [option]: value }));
  const isInteraction = own?.dimensions.length > 1;
  const views = isInteraction ? [capitalised(own.measure), "Misfit"] : own?.map ? ["Map", "Zones"] : [];
  const isSecond = query.view === "2";
  const isMap = own?.map && !isSecond;
  const { classes } = server.status.draft;
  const head = make(
    "div",
    { className: "head" },
    make("div", {}, make("h2", {}, tableName(name)), note(summary(factor))),
    views.length > 0 &&
      tabs(
        "View",
        views.map((text, place) => [text, here({ view: place ? "2" : "" }), isSecond === Boolean(place)]),
      ),
    classes.length > 0 &&
      menu(
        "Class",
        classes.map((one) => [one, one]),
        factor.outcome,
        go("outcome"),
      ),
    !isInteraction &&
      !isMap &&
      menu("Split by", [["", "nothing"], ...factor.splitters.map((one) => [one, one])], query.by ?? "", go("by")),
    !own && button("Add to the model", (cause) => edit(cause, { add: true }), { className: "primary" }),
  );
  const drawn = isInteraction ? heatMap(factor, isSecond) : isMap ? zoneMap(factor) : oneWay(factor, edit);
  return [
    make("section", { className: own ? "card stage" : "card stage wide" }, head, drawn),
    own && linePanel(factor, edit),
  ];
}

export async function factorScreen(query) {
  const screen = (name, panels) => make("div", { className: "factors" }, factorList({ ...query, name }), panels);
  if (query.add) return screen("", await additionsPanel(query));
  const factor = await get("factor", query);
  // An edit can change which table is the most important, and the screen must stay on this one.
  if (!query.name && location.hash.startsWith("#factors"))
    history.replaceState(null, "", address("factors", { ...query, name: factor.name }));
  return screen(factor.name, factorPanels(factor, query));
}
