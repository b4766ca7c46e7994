// The control of one field of a case.

import { make, note, numberIn } from "./dom.js";

const MAX_MENU = 200; // levels; more are easier to type than to find
const FORMS = { date: "YYYY-MM-DD", time: "HH:MM, or hours", duration: "Days, or H:MM", boolean: "true or false" };

// What is not plainly a number goes as it was typed, and the service says what is wrong with it.
function typed(field, text) {
  const word = text.trim().toLowerCase();
  if (!word) return null;
  if (field.kind !== "number") return text;
  if (word === "true" || word === "false") return word === "true";
  return numberIn(word) ?? text;
}

function textBox(field, id) {
  const input = make("input", { id, placeholder: FORMS[field.type ?? field.kind] ?? "" });
  const parts = [input];
  if (field.levels.length) {
    input.setAttribute("list", `${id}-levels`);
    parts.push(
      make(
        "datalist",
        { id: `${id}-levels` },
        field.levels.map((level) => new Option(level, level)),
      ),
    );
  }
  return { parts, read: () => typed(field, input.value), write: (value) => (input.value = value ?? "") };
}

function menu(field, id) {
  const select = make(
    "select",
    { id },
    ["", ...field.levels, "Another value…"].map((level) => new Option(level)),
  );
  const other = make("input", { hidden: true, ariaLabel: `Another value of ${field.name}` });
  select.oninput = () => (other.hidden = select.selectedIndex <= field.levels.length);
  return {
    parts: [select, other],
    read: () => (other.hidden ? (field.levels[select.selectedIndex - 1] ?? null) : typed(field, other.value)),
    write(value) {
      const isOther = value !== null && !field.levels.includes(value);
      select.selectedIndex = isOther ? field.levels.length + 1 : field.levels.indexOf(value) + 1;
      other.hidden = !isOther;
      other.value = isOther ? value : "";
    },
  };
}

function hint(field) {
  if (field.role) return `The model's ${field.role}`;
  const range = field.range?.map((end) => (field.kind === "date" ? end.slice(0, 10) : `${+end.toPrecision(6)}`));
  return range ? `Training saw ${range.join(" to ")}` : "";
}

export function control(field, place) {
  const id = `field-${place}`;
  const hasMenu = field.levels.length > 0 && field.levels.length <= MAX_MENU;
  const { parts, read, write } = (hasMenu ? menu : textBox)(field, id);
  const fault = make("p", { className: "fault", id: `${id}-fault` });
  const doubt = make("p", { className: "doubt", id: `${id}-doubt` });
  parts[0].setAttribute("aria-describedby", `${fault.id} ${doubt.id}`);

  function mark(faultText = "", doubtText = "") {
    fault.textContent = faultText;
    doubt.textContent = doubtText;
    parts[0].ariaInvalid = Boolean(faultText);
  }

  const box = make("div", {}, make("label", { htmlFor: id }, field.name), parts, note(hint(field)), fault, doubt);
  return { field, read, write, mark, box };
}
