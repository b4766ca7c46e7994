// Each edit, with its cost and its reason.

import { make, note } from "./dom.js";
import { address, button, card, movedText, prose, reasonBox, send, skillChange, table, tableName } from "./parts.js";
import { server } from "./server.js";

function entry({ table: name, part, change, problem, skill_lost: lost, moved }, place) {
  return [
    `${place + 1}`,
    [make("a", { href: address("factors", { part, name }) }, tableName(name)), part && note(part)],
    [change, problem && make("p", { className: "fault" }, prose(`This does not apply. ${problem}`))],
    lost && skillChange(lost),
    lost && movedText(moved),
    reasonBox(place, "reason"),
    button("Remove", (cause) => send(cause, "remove", { place }), {
      ariaLabel: `Remove edit ${place + 1}`,
      "data-key": `remove ${place}`,
    }),
  ];
}

export function historyScreen() {
  const { history, parts } = server.status.draft;
  if (!history.length) return card("History", note("The draft has no edit yet."));
  const scope = parts.length ? " It is the skill of the edit's own part, frequency or severity." : "";
  return make(
    "div",
    { className: "history" },
    card(
      "History",
      table(["No.", "Table", "Change", "Change in skill", "Moved ", "Reason", ""], history.map(entry)),
      note(
        `The change in skill is in points, by cross-validation, with its 95% margin.${scope} "Moved" is the mean size of the change in a prediction.`,
      ),
    ),
  );
}
