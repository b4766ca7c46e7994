// Saving the draft as a run, the files of a run, and the one step that opens the sealed rows.

import { counted, figure, make, note } from "./dom.js";
import { button, card, prose, reasonBox, refuse, row, send, skillText, tableName } from "./parts.js";
import { ask, server } from "./server.js";

const FILES = {
  "workbook.xlsx": ["Workbook", "The rating tables, with a calculator"],
  "tables.zip": ["Tables", "CSV files for a rating engine, with test quotes"],
  "document.docx": ["Document", "A description of the chosen model, for a filing"],
  "query.sql": ["SQL", "One query that scores a table"],
  "edits.toml": ["Edits", "The draft's edits, which `fitwell revise` replays"],
};

function saving({ run, is_saved: isSaved, history }) {
  if (isSaved)
    return card(
      "Save",
      make(
        "p",
        {},
        history.length
          ? `The draft is saved as run ${run}.`
          : `The draft has no edit, so it is the readable model of run ${run}.`,
      ),
    );
  const reasons = history.map(({ table, change }, place) =>
    make("label", { className: "reason" }, `${tableName(table)}: ${change}`, reasonBox(place, "reason")),
  );
  return card(
    "Save",
    make(
      "p",
      {},
      prose(
        `Saving adds run ${run + 1}, with a new report, and with the draft and its ${counted(history.length, "edit")} as the model \`revised\`.`,
      ),
    ),
    note(
      "Earlier runs stay as they are. Until then the draft is kept in the study's folder, so nothing is lost if you leave.",
    ),
    make("h3", {}, "Each edit needs a reason"),
    reasons,
    row(button(`Save as run ${run + 1}`, (cause) => send(cause, "save"), { className: "primary" })),
  );
}

// Fetched first, so that a model which cannot be written in this form says why.
async function download(cause, name) {
  cause.ariaBusy = true;
  const { status, content } = await ask(`download/${name}`);
  cause.ariaBusy = false;
  if (status !== 200) return refuse(cause.getBoundingClientRect(), content.message);
  const link = make("a", { href: URL.createObjectURL(content), download: name });
  link.click();
  URL.revokeObjectURL(link.href);
}

function files({ run, is_saved: isSaved, history }, downloads) {
  const file = (name) =>
    make(
      "li",
      {},
      button(FILES[name][0], (cause) => download(cause, name)),
      note(prose(FILES[name][1])),
    );
  const report = make(
    "li",
    {},
    make("a", { className: "button", href: "report", target: "_blank" }, "Report"),
    note("Opens in a new tab"),
  );
  return card(
    `Files of run ${run}`,
    !isSaved && make("p", { className: "flags" }, "Only the file of edits has the changes that are not yet saved."),
    make("ul", { className: "files" }, report, downloads.map(file), history.length > 0 && file("edits.toml")),
  );
}

function sealed({ run, chosen, sealed: rows, looks, tested, is_saved: isSaved }) {
  if (!rows) return card("The sealed rows", note(looks));
  if (tested) {
    const interval = `95% interval ${skillText(tested.low)} to ${skillText(tested.high)}`;
    return card(
      "The sealed rows",
      make("p", { className: "big" }, skillText(tested.value)),
      make("p", {}, prose(`The skill of \`${chosen}\` of run ${run} on ${figure(rows)} sealed rows (${interval}).`)),
      note(prose(looks)),
    );
  }
  const open = button("Open the sealed rows", (cause) => send(cause, "finalize"), {
    className: "danger",
    disabled: true,
  });
  const settled = make("input", {
    type: "checkbox",
    disabled: !isSaved,
    onchange: () => (open.disabled = !settled.checked),
  });
  return card(
    "The sealed rows",
    make(
      "p",
      {},
      `${figure(rows)} rows were sealed before anything was learned. They give one honest test of the final model.`,
    ),
    make(
      "p",
      {},
      "The look is recorded for good. If you change the model afterwards, every later report says that its test may flatter it.",
    ),
    note(prose(isSaved ? looks : "Save the draft first, so that it is the model that is tested.")),
    make("label", { className: "inline" }, settled, `The model of run ${run} is settled`),
    row(open),
  );
}

export function saveScreen() {
  const { draft, downloads } = server.status;
  return make("div", { className: "save" }, saving(draft), files(draft, downloads), sealed(draft));
}
