// The list of factors. It is fetched apart from the chart, so that the chart need not wait for it.

import { make, note } from "./dom.js";
import { address, button, capitalised, meter, tableName, tabs } from "./parts.js";
import { redraw } from "./redraw.js";
import { get, server } from "./server.js";

const ORDERS = {
  Importance: (a, b) => (b.importance ?? 0) - (a.importance ?? 0) || (b.z ?? 0) - (a.z ?? 0),
  Misfit: (a, b) => (b.z ?? 0) - (a.z ?? 0),
};

let order = "Importance";
let latest = { key: "", part: "", factors: [] };

function entry({ factor, importance, z, differs }, most, query) {
  const href = address("factors", { part: query.part, outcome: query.outcome, name: factor });
  const title = "The largest gap between observed and fitted, in standard errors";
  const misfit =
    z !== undefined &&
    (differs || order === "Misfit") &&
    make(
      "span",
      { className: differs ? "chip worse" : "chip level", title },
      `${differs ? "misfit " : ""}${z.toFixed(1)}`,
    );
  const properties = { href, ariaCurrent: factor === query.name ? "page" : null, "data-key": `factor ${factor}` };
  return make(
    "a",
    properties,
    make("span", {}, tableName(factor)),
    misfit,
    importance !== undefined && meter(importance / most, "blue"),
  );
}

export function factorList(query) {
  const { parts, run, history } = server.status.draft;
  const part = query.part || parts[0] || "";
  const list = make("nav", { className: "scroll", ariaLabel: "Factors", "data-key": "factors" });
  const sorter = make("div", { className: "tabs" });

  function draw() {
    const factors = latest.part === part ? latest.factors.toSorted(ORDERS[order]) : [];
    const most = Math.max(...factors.map(({ importance }) => importance ?? 0));
    const group = (title, own) =>
      own.length ? [make("h3", {}, title), ...own.map((one) => entry(one, most, query))] : [];
    const isUsed = ({ importance }) => importance !== undefined;
    redraw(
      list,
      group("In the model", factors.filter(isUsed)),
      group(
        "Not in the model",
        factors.filter((one) => !isUsed(one)),
      ),
    );
    const sort = (name) =>
      button(name, () => ((order = name), draw()), {
        ariaPressed: name === order,
        ariaLabel: `Sort by ${name.toLowerCase()}`,
      });
    redraw(sorter, Object.keys(ORDERS).map(sort));
  }

  const key = JSON.stringify([part, run, history.map(({ table, change }) => [table, change])]);
  if (key !== latest.key) {
    list.ariaBusy = true;
    get("factors", { part }).then(
      ({ factors }) => {
        if (!list.isConnected) return;
        latest = { key, part, factors };
        list.ariaBusy = false;
        draw();
      },
      (error) => list.replaceChildren(note(error.message)),
    );
  }
  draw();
  return make(
    "aside",
    { className: "card list" },
    parts.length > 0 &&
      tabs(
        "Part",
        parts.map((name) => [capitalised(name), address("factors", { part: name }), name === part]),
      ),
    sorter,
    list,
    make(
      "a",
      { className: "button", href: address("factors", { part: query.part, add: "1" }), "data-key": "add" },
      "Add a table…",
    ),
  );
}
