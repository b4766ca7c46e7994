// What the screens are built from.

import { byId, make } from "./dom.js";
import { command, server } from "./server.js";

const MIN_CHANGE = 5e-5; // of skill; less would be shown as 0.00 points

// Fitwell's messages mark names with backticks.
export const prose = (text) => text.split("`").map((piece, place) => (place % 2 ? make("code", {}, piece) : piece));

export const tableName = (name) => name.replaceAll(":", " × ");

export const capitalised = (text) => text.charAt(0).toUpperCase() + text.slice(1);

export const address = (screen, query = {}) =>
  `#${screen}?${new URLSearchParams(Object.entries(query).filter(([, value]) => value))}`;

export const card = (title, ...children) => make("section", { className: "card" }, make("h2", {}, title), children);

export const row = (...children) => make("div", { className: "row" }, children);

// The `data-key` of a control finds it again when its screen is redrawn.
export function button(label, act, properties = {}) {
  return make(
    "button",
    { type: "button", "data-key": label, onclick: (event) => act(event.currentTarget), ...properties },
    label,
  );
}

export function menu(label, choices, chosen, pick) {
  const options = choices.map(([value, text]) => new Option(text, value, value === chosen, value === chosen));
  const select = make("select", { "data-key": label, onchange: () => pick(select.value) }, options);
  return make("label", { className: "inline" }, make("span", {}, label), select);
}

// Each choice is a label, an address, and whether it is the current one.
export function tabs(label, choices) {
  const link = ([text, href, isCurrent]) =>
    make("a", { href, "data-key": `${label} ${text}`, ariaCurrent: isCurrent ? "page" : null }, text);
  return make("nav", { className: "tabs", ariaLabel: label }, choices.map(link));
}

// A heading that ends in a space is that of a column of numbers.
export function table(headings, rows) {
  const kind = (place) => ({ className: headings[place].endsWith(" ") ? "n" : "" });
  const head = make(
    "tr",
    {},
    headings.map((text, place) => make("th", { scope: "col", ...kind(place) }, text.trim())),
  );
  const body = rows.map((cells) =>
    make(
      "tr",
      {},
      cells.map((cell, place) => make("td", kind(place), cell)),
    ),
  );
  return make("table", {}, make("thead", {}, head), make("tbody", {}, body));
}

export function meter(share, className = "") {
  const bar = make("span", { className });
  bar.style.width = `${100 * Math.min(share || 0, 1)}%`;
  return make("span", { className: "meter" }, bar);
}

// A change of skill, in percentage points, with what its 95% interval says.
export function skillChange(lost) {
  if (Math.max(-lost.low, lost.high) < MIN_CHANGE) return make("span", { className: "chip level" }, "same skill");
  const [tone, word] =
    lost.low > 0 ? ["worse", "worse"] : lost.high < 0 ? ["better", "better"] : ["level", "within noise"];
  const margin = (100 * (lost.high - lost.value)).toFixed(2);
  const points = `${lost.value > 0 ? "−" : "+"}${Math.abs(100 * lost.value).toFixed(2)}`;
  return make(
    "span",
    { className: `chip ${tone}`, title: "The change in cross-validated skill, in points, with its 95% margin" },
    `${points} ± ${margin} ${word}`,
  );
}

export const movedText = (share) => `${(100 * share).toFixed(1)}%`;

export const skillText = (skill) => `${(100 * skill).toFixed(2)}%`;

// A refusal stands beside what caused it until the user goes on.
export function refuse(box, message) {
  const refusal = byId("refusal");
  refusal.replaceChildren(...prose(message));
  refusal.hidden = false;
  const { width, height } = refusal.getBoundingClientRect();
  refusal.style.left = `${Math.max(8, Math.min(box.left, innerWidth - width - 8))}px`;
  refusal.style.top = `${box.bottom + height + 14 < innerHeight ? box.bottom + 6 : box.top - height - 6}px`;
}

// True if the command was obeyed.
export async function send(cause, action, fields) {
  const box = cause.getBoundingClientRect();
  const message = await command(action, fields);
  if (message) refuse(box, message);
  return !message;
}

export function reasonBox(place, key) {
  const { reason } = server.status.draft.history[place];
  const input = make("input", {
    defaultValue: reason,
    placeholder: "Why? This goes on the record.",
    ariaLabel: `Reason for edit ${place + 1}`,
    className: reason ? "" : "wanted",
    maxLength: 2000,
    "data-key": `${key} ${place}`,
    onchange: () => input.isConnected && send(input, "reason", { place, reason: input.value }),
  });
  return input;
}
