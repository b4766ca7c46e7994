// A form for one case, beside its explained prediction.

import { control } from "./controls.js";
import { make, note } from "./dom.js";
import { explanation, headline } from "./explanation.js";

// The tab keeps the case through a reload, and forgets it when it is closed.
const KEPT = "fitwell-case";

// `ask(row)` gives the `status` and `content` of the answer to a case. `more(content)` may add to the headline.
export function caseView(model, ask, more = () => null) {
  const controls = model.fields.map(control);
  const entries = () => controls.map(({ field, read }) => [field.name, read()]);
  const result = make("div", { id: "result" });
  const empty = note("Fill in the case, and press Predict.");
  const status = make("p", { id: "status", role: "status" });
  let edition = 0; // an answer is shown only if the case has not changed since it was asked for

  function say(text, className = "note") {
    Object.assign(status, { textContent: text, className });
  }

  function forget() {
    result.replaceChildren(empty);
    say("");
    sessionStorage.setItem(KEPT, JSON.stringify(entries()));
    return ++edition;
  }

  async function predict() {
    const asked = forget();
    say("Predicting…");
    const { status, content } = await ask(Object.fromEntries(entries()));
    if (asked !== edition) return;
    const faults = new Map(content.problems?.map(({ field, message }) => [field, message]));
    const notes = new Map(Object.entries(content.notes ?? {}));
    for (const { field, mark } of controls) {
      const fault = faults.get(field.name)?.replace(`Row 1: \`${field.name}\``, "This").replace(", without quotes", "");
      mark(fault, notes.get(field.name)?.replaceAll("`", ""));
    }
    if (status !== 200) {
      say(faults.size ? "Correct the marked fields." : content.message, "fault");
      return form.querySelector("[aria-invalid=true]")?.focus();
    }
    say("");
    const care =
      notes.size > 0 &&
      make(
        "p",
        { className: "flags" },
        make("b", {}, "Take care. "),
        `See the notes on ${[...notes.keys()].join(", ")}.`,
      );
    const steps = content.result.prediction === null ? [] : explanation(model, content);
    result.replaceChildren(make("div", {}, headline(model, content), more(content), care, steps));
    result.querySelector(".big").scrollIntoView({ block: "nearest" });
  }

  function fill(values) {
    for (const { field, read, write } of controls) {
      if (read() === null && values.has(field.name)) write(values.get(field.name));
    }
  }

  const example = new Map(Object.entries(model.example));
  const scales = new Map(model.fields.filter(({ role }) => role).map(({ name }) => [name, example.get(name)]));

  function fillExample() {
    fill(example);
    predict();
  }

  function clear() {
    for (const { write, mark } of controls) {
      write(null);
      mark();
    }
    fill(scales);
    forget();
  }

  function submit(event) {
    event.preventDefault();
    predict();
  }

  const form = make(
    "form",
    { autocomplete: "off", noValidate: true, oninput: forget, onsubmit: submit },
    make("h2", {}, "The case"),
    make(
      "div",
      { className: "fields" },
      controls.map(({ box }) => box),
    ),
    note("A blank field is a missing value. The example fills in only the blanks."),
    make(
      "div",
      { className: "buttons" },
      make("button", { className: "primary" }, "Predict"),
      make("button", { type: "button", onclick: fillExample }, "Fill in an example"),
      make("button", { type: "button", onclick: clear }, "Clear"),
      status,
    ),
  );
  fill(new Map(JSON.parse(sessionStorage.getItem(KEPT))));
  fill(scales);
  result.append(empty);
  if (controls.some(({ field, read }) => !field.role && read() !== null)) predict();
  return make(
    "div",
    { className: "case" },
    form,
    make("section", { ariaLive: "polite" }, make("h2", {}, "The prediction"), result),
  );
}
