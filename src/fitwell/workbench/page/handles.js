// The points and edges of a chart that can be moved, by the pointer or by the arrow keys.

import { figure, make } from "./dom.js";
import { markText, markValue } from "./scale.js";

const MIN_DRAG = 3; // pixels; less is a click
const MIN_RATIO = 0.01;
const ARROWS = { ArrowUp: 1, ArrowRight: 1, ArrowDown: -1, ArrowLeft: -1, PageUp: 10, PageDown: -10 };

// `at` gives the value under the pointer, from its shares of the parent's width and height. `stepped` moves a value by
// some steps, `show` draws one, and `commit` says whether it was accepted. Enter commits, and Escape goes back.
function slider(properties, start, { at, stepped, text, show, commit, remove }) {
  const tip = make("span", {});
  const handle = make("div", { role: "slider", tabIndex: 0, ...properties }, tip);
  let value = start;
  let pressed = null;
  let isSent = false;

  function draw(to) {
    value = to;
    Object.assign(handle, { ariaValueNow: to, ariaValueText: text(to) });
    tip.textContent = text(to);
    show(handle, to, handle.isConnected);
  }

  async function finish() {
    if (value === start || isSent) return;
    isSent = true;
    if (await commit(handle, value)) return;
    isSent = false;
    draw(start);
  }

  handle.onpointerdown = (event) => {
    handle.setPointerCapture(event.pointerId);
    pressed = event;
  };
  handle.onpointermove = (event) => {
    if (!pressed || (value === start && Math.hypot(event.x - pressed.x, event.y - pressed.y) < MIN_DRAG)) return;
    const box = handle.parentElement.getBoundingClientRect();
    draw(at((event.x - box.left) / box.width, (box.bottom - event.y) / box.height));
  };
  handle.onpointerup = () => {
    pressed = null;
    finish();
  };
  handle.onblur = handle.onpointercancel = () => {
    pressed = null;
    if (!isSent && value !== start) draw(start);
  };
  handle.onkeydown = (event) => {
    if (event.key in ARROWS) draw(stepped(value, ARROWS[event.key] * (event.shiftKey ? 10 : 1)));
    else if (event.key === "Enter") finish();
    else if (event.key === "Escape") handle.onpointercancel();
    else if (["Delete", "Backspace"].includes(event.key) && remove) remove(handle);
    else return;
    event.preventDefault();
  };
  handle.ondblclick = () => remove?.(handle);
  draw(start);
  return handle;
}

export function valueHandles(table, spans, scale, [low, high], preview, edit) {
  const { labels } = table.dimensions[0];
  const isRatio = table.measure !== "effect";
  const step = Math.min(isRatio ? 0.01 : Infinity, 10 ** Math.floor(Math.log10((high - low) / 50)));
  const rounded = (value) =>
    Math.max(+(Math.round(value / step) * step).toPrecision(12), isRatio ? MIN_RATIO : -Infinity);
  return spans.flatMap((span, line) => {
    if (!span) return [];
    const put = (handle, value) => {
      const share = Math.max(0, Math.min((value - low) / (high - low), 1));
      Object.assign(handle.style, { left: `${(100 * span.middle) / scale.width}%`, bottom: `${100 * share}%` });
    };
    if (line === table.base) {
      const base = make("div", {
        className: "knob base",
        title: `${labels[line]} is the base line, against which the others are set`,
      });
      put(base, table.values[line]);
      return base;
    }
    const className = table.held.includes(line) ? "knob held" : "knob";
    const properties = {
      className,
      ariaLabel: labels[line],
      ariaOrientation: "vertical",
      ariaValueMin: low,
      ariaValueMax: high,
      "data-key": `point ${line}`,
    };
    return slider(properties, table.values[line], {
      at: (_, up) => rounded(low + up * (high - low)),
      stepped: (value, steps) => rounded(value + steps * step),
      text: figure,
      show(handle, value, isMoved) {
        put(handle, value);
        if (isMoved) preview(table.values.with(line, value));
      },
      commit: (handle, value) => edit(handle, { set: { [labels[line]]: value } }),
    });
  });
}

// A strip with a handle for each break between bands, or for each point of a curve. A click on the strip adds one.
export function markHandles({ kind, marks, dates }, scale, edit) {
  const isPoint = kind === "curve";
  const what = isPoint ? "point" : "edge";
  const remark = (cause, changed) => {
    const sorted = [...new Set(changed)].sort((a, b) => a - b).map((mark) => markValue(mark, dates));
    return edit(cause, { [isPoint ? "points" : "bands"]: sorted });
  };
  const at = (across) => scale.mark(Math.max(0, Math.min(across * scale.width, scale.end)), isPoint);
  const handles = marks.map((mark, place) => {
    const properties = {
      className: "mark",
      ariaLabel: `${what} ${place + 1}`,
      ariaValueMin: at(0),
      ariaValueMax: at(1),
      title: `Drag this ${what}. A double click, or Delete, removes it.`,
      "data-key": `mark ${place}`,
    };
    return slider(properties, mark, {
      at,
      stepped: (value, steps) => +(value + steps * scale.step(scale.place(value, isPoint))).toPrecision(12),
      text: (value) => markText(value, dates),
      show: (handle, value) => (handle.style.left = `${(100 * scale.place(value, isPoint)) / scale.width}%`),
      commit: (handle, value) => remark(handle, marks.with(place, value)),
      remove: (handle) => remark(handle, marks.toSpliced(place, 1)),
    });
  });
  const strip = make("div", { className: "strip", title: `Click to add ${isPoint ? "a point" : "an edge"}` }, handles);
  strip.onclick = (event) => {
    if (event.target === strip) remark(strip, [...marks, at(event.offsetX / strip.clientWidth)]);
  };
  return strip;
}
