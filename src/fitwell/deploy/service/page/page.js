// Names and levels are the user's text. They reach the page only as text nodes, never as markup.

const LONGEST_MENU = 200;
const FORMS = { date: "YYYY-MM-DD", time: "HH:MM, or hours", duration: "Days, or H:MM", boolean: "true or false" };
const byId = (id) => document.getElementById(id);
const figure = (x) => x.toLocaleString("en-US", Math.abs(x) >= 1000 ? { maximumFractionDigits: 0 } :
  { maximumSignificantDigits: 4, notation: x && Math.abs(x) < 1e-5 ? "scientific" : "standard" });
const percent = (p) => `${figure(100 * p)}%`;

let token = "";
let model;
let controls = [];
let edition = 0; // an answer is shown only if the case has not changed since it was asked for

function make(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

function complain(message) {
  Object.assign(byId("trouble"), { textContent: message, hidden: !message });
}

async function ask(path, body) {
  const headers = { "Content-Type": "application/json", ...(token && { Authorization: `Bearer ${token}` }) };
  try {
    const response = await fetch(path, { method: body ? "POST" : "GET", headers, body });
    return { status: response.status, content: await response.json() };
  } catch {
    return { status: 0, content: { message: "The service did not answer. Is it still running?", problems: [] } };
  }
}

// What is not plainly a number goes as it was typed, and the service says what is wrong with it.
function typed(field, text) {
  const word = text.trim().toLowerCase();
  if (!word) return null;
  if (field.kind !== "number") return text;
  if (word === "true" || word === "false") return word === "true";
  return /^[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?$/.test(word) && Number.isFinite(+word) ? +word : text;
}

function control(field, place) {
  const id = `field-${place}`;
  const input = make("input", { id, placeholder: FORMS[field.type ?? field.kind] ?? "" });
  const range = field.range?.map((end) => (field.kind === "date" ? end.slice(0, 10) : `${+end.toPrecision(6)}`));
  const hint = field.role ? `The model's ${field.role}` : range ? `Training saw ${range.join(" to ")}` : "";
  const fault = make("p", { className: "fault", id: `${id}-fault` });
  let parts = [input];
  let read = () => typed(field, input.value);
  let write = (value) => (input.value = value ?? "");
  if (field.levels.length > LONGEST_MENU) {
    input.setAttribute("list", `${id}-levels`);
    parts.push(make("datalist", { id: `${id}-levels` }, ...field.levels.map((level) => new Option(level, level))));
  } else if (field.levels.length) {
    const menu = make("select", { id }, ...["", ...field.levels, "Another value…"].map((level) => new Option(level)));
    Object.assign(input, { id: `${id}-other`, hidden: true, ariaLabel: `Another value of ${field.name}` });
    menu.onchange = () => (input.hidden = menu.selectedIndex <= field.levels.length);
    parts = [menu, input];
    read = () => (input.hidden ? field.levels[menu.selectedIndex - 1] ?? null : typed(field, input.value));
    write = (value) => {
      menu.selectedIndex = field.levels.indexOf(value) + 1;
      input.hidden = true;
    };
  }
  parts[0].setAttribute("aria-describedby", fault.id);
  const mark = (message) => {
    fault.textContent = message;
    parts[0].ariaInvalid = Boolean(message);
  };
  if (field.role) write(model.example[field.name]);
  const label = make("label", { htmlFor: id }, field.name);
  return { field, read, write, mark, box: make("div", {}, label, ...parts, make("p", { className: "note" }, hint), fault) };
}

function line(label, text, from = 0, width = 0, lowers = false) {
  const bar = make("div", { className: lowers ? "bar down" : "bar" });
  Object.assign(bar.style, { marginLeft: `${from}%`, width: `${width}%` });
  return make("tr", {}, make("th", { scope: "row" }, label), make("td", {}, text), make("td", {}, bar));
}

function headline(result) {
  const big = (text) => make("p", { className: "big", id: "prediction" }, text);
  if (result.prediction === null) return [big("Not scored"), make("p", {}, "The model has no rule for this case.")];
  if (model.link === "softmax") {
    const chance = (name) => result[`probability_${name}`];
    const lines = ranked(result).map((name) => line(name, percent(chance(name)), 0, 100 * chance(name)));
    return [big(result.prediction), make("p", {}, `The likeliest class of ${model.target}`), make("table", {}, ...lines)];
  }
  if (model.family !== "binomial") return [big(figure(result.prediction)), make("p", {}, `Expected ${model.predicted}`)];
  const event = model.classes.length ? `that ${model.target} is ${model.classes.at(-1)}` : `of ${model.target}`;
  const verdict = model.cutoff === null ? "" :
    `. At the cut-off of ${percent(model.cutoff)}, the predicted class is ${result.predicted_class}.`;
  return [big(percent(result.prediction)), make("p", {}, `The probability ${event}${verdict}`)];
}

function ranked(result) {
  return [...model.classes].sort((a, b) => result[`probability_${b}`] - result[`probability_${a}`]);
}

// Under the log, the logit and the softmax the parts multiply. Under any other link they add, on its scale.
function explained(result) {
  const { base, contributions, offset, link } = result.explanation;
  const [first, second] = link === "softmax" ? ranked(result) : [];
  const value = (part) => (link === "softmax" ? part[first] - part[second] : part);
  const multiplies = ["log", "logit", "softmax"].includes(link);
  const level = (x) => figure(multiplies ? Math.exp(x) : x);
  const step = (x) => (multiplies ? `× ${level(x)}` : `${x < 0 ? "−" : "+"} ${figure(Math.abs(x))}`);
  const parts = Object.entries(contributions).map(([label, part]) => [label, value(part)]);
  parts.sort((a, b) => Math.abs(b[1]) - Math.abs(a[1]));
  const largest = Math.abs(parts[0]?.[1]) || 1;
  const lines = parts.map(([label, x]) => {
    const width = (50 * Math.abs(x)) / largest;
    return line(label, step(x), x < 0 ? 50 - width : 50, width, x < 0);
  });
  const scales = model.fields.filter((field) => field.role).map((field) => `${field.name} (${field.role})`);
  const shift = offset ?? -Infinity; // the log of an exposure of 0
  if (scales.length) lines.push(line(scales.join(" and "), step(shift)));
  const outcome = { log: "Prediction", identity: "Prediction", logit: "Odds", softmax: `Odds of ${first} against ${second}` };
  const sum = parts.reduce((total, [, x]) => total + x, value(base) + shift);
  if (model.predicted !== model.target) outcome.log = outcome.identity = `Expected ${model.target}`;
  const total = line(outcome[link] ?? `Total, on the ${link.replace("_", " ")} scale`, level(sum));
  total.className = "total";
  const note = `Start from the base, and ${multiplies ? "multiply by" : "add"} each line. ` +
    "These describe the model: they do not say what would happen if a value were changed in real life.";
  return [
    make("h3", {}, "How it is made up"),
    make("table", { id: "explanation" }, line("Base", level(value(base))), ...lines, total),
    make("p", { className: "note" }, note),
  ];
}

function show(...parts) {
  byId("result").replaceChildren(...parts);
  byId("waiting").hidden = parts.length > 0;
  return ++edition;
}

async function predict() {
  const asked = show();
  const row = Object.fromEntries(controls.map(({ field, read }) => [field.name, read()]));
  const { status, content } = await ask("predict?explain=true", JSON.stringify(row));
  if (asked !== edition) return;
  const problems = content.problems ?? [];
  for (const { field, mark } of controls) {
    const message = problems.find((problem) => problem.field === field.name)?.message ?? "";
    mark(message.replace(`Row 1: \`${field.name}\``, "This").replace(", without quotes", ""));
  }
  complain(status === 200 || problems.length ? "" : content.message);
  document.querySelector("[aria-invalid=true]")?.focus();
  if (status !== 200) return;
  const flags = content.flags ? [make("p", { className: "flags" }, make("b", {}, "Take care. "), content.flags)] : [];
  show(...headline(content), ...flags, ...(content.explanation ? explained(content) : []));
}

async function start() {
  const { status, content } = await ask("model");
  byId("unlock").hidden = status !== 401;
  if (status !== 200) return complain(status !== 401 ? content.message : token && "That token is wrong.");
  complain("");
  model = content;
  document.title = byId("title").textContent = `Predict ${model.predicted}`;
  byId("about").textContent = model.name;
  controls = model.fields.map(control);
  byId("fields").replaceChildren(...controls.map(({ box }) => box));
  byId("work").hidden = false;
}

byId("unlock").onsubmit = (event) => {
  event.preventDefault();
  token = byId("token").value.trim().replace(/[^!-~]/g, "?"); // a header holds only ASCII
  start();
};
byId("case").onsubmit = (event) => {
  event.preventDefault();
  predict();
};
byId("case").oninput = () => show();
byId("example").onclick = () => {
  for (const { field, write } of controls) write(model.example[field.name]);
  predict();
};
start();
