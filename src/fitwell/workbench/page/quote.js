// One case, rated step by step by the draft.

import { caseView } from "./case.js";
import { figure, make, percent } from "./dom.js";
import { ask, get, server } from "./server.js";

function before(model, { result, before: old }) {
  if (!server.status.draft.history.length || old.prediction === null || result.prediction === null) return null;
  const isClass = typeof result.prediction === "string";
  const was = isClass
    ? `${percent(old[`probability_${result.prediction}`])} for ${result.prediction}`
    : (model.family === "binomial" ? percent : figure)(old.prediction);
  return make("p", { id: "before" }, `Before the edits it was ${was}.`);
}

export async function quoteScreen() {
  const model = await get("form");
  return caseView(
    model,
    (row) => ask("quote", row),
    (found) => before(model, found),
  );
}
