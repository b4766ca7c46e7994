// Elements and figures. Names and levels are the user's text: they reach a page only as text nodes, never as markup.

export const byId = (id) => document.getElementById(id);

// Children that are false, null or empty are left out, so that a part can be conditional.
export function make(tag, properties, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(properties)) {
    if (name.includes("-")) element.setAttribute(name, value);
    else element[name] = value;
  }
  element.append(...children.flat(Infinity).filter(Boolean));
  return element;
}

export const note = (...parts) => make("p", { className: "note" }, ...parts);

export function figure(x, digits = 4) {
  if (x === null) return "–";
  if (Math.abs(x) >= 1000) return x.toLocaleString("en-US", { maximumFractionDigits: 0 });
  const notation = x && Math.abs(x) < 1e-5 ? "scientific" : "standard";
  return x.toLocaleString("en-US", { maximumSignificantDigits: digits, notation });
}

export const percent = (share, digits = 4) => (share === null ? "–" : `${figure(100 * share, digits)}%`);

export const counted = (count, noun) => `${count.toLocaleString("en-US")} ${noun}${count === 1 ? "" : "s"}`;

// Null unless the text is plainly a finite number.
export function numberIn(text) {
  const word = text.trim();
  return /^[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?$/i.test(word) && Number.isFinite(+word) ? +word : null;
}
