// The bars above and below the screen.

import { make, note } from "./dom.js";
import {
  address,
  button,
  capitalised,
  movedText,
  reasonBox,
  send,
  skillChange,
  skillText,
  tableName,
  tabs,
} from "./parts.js";
import { server } from "./server.js";

export function topBar(screens, current) {
  const { draft, job, folder } = server.status;
  const brand = make("h1", { title: folder }, "Fitwell", make("span", {}, folder.split(/[\\/]/).at(-1)));
  if (!draft || job) return [brand];
  const step = (label, disabled, keys) => {
    const action = label.toLowerCase();
    return button(label, (cause) => send(cause, action), { id: action, disabled, title: keys });
  };
  return [
    brand,
    tabs(
      "Screens",
      screens.map((name) => [capitalised(name), address(name), name === current]),
    ),
    make(
      "p",
      { id: "score" },
      "Skill ",
      make("b", {}, skillText(draft.skill)),
      draft.history.length > 0 && skillChange(draft.skill_lost),
    ),
    step("Undo", !draft.history.length, "Ctrl+Z"),
    step("Redo", !draft.can_redo, "Ctrl+Shift+Z"),
    make(
      "span",
      { id: "kept", className: draft.is_saved ? "" : "unsaved" },
      draft.is_saved ? `Run ${draft.run}` : "Draft",
    ),
  ];
}

export function lastEdit() {
  const { history } = server.status.draft;
  const last = history.at(-1);
  if (!last) return [note("Each edit refits the model, and its cost is shown here.")];
  const outcome = last.problem
    ? [make("span", { className: "chip worse" }, "does not apply")]
    : [
        skillChange(last.skill_lost),
        make("span", { className: "note" }, `moves predictions by ${movedText(last.moved)}`),
      ];
  const said = make(
    "span",
    { className: "said", title: last.change },
    make("b", {}, tableName(last.table)),
    ` ${last.change}`,
  );
  return [make("p", { role: "status" }, said, outcome), reasonBox(history.length - 1, "last reason")];
}
