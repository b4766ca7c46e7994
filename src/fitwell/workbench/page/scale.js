// Where things lie across a factor's chart. Each fine band has a width of 1.

const DAY = 86_400_000; // milliseconds

function interpolated(x, from, to) {
  const place = from.findIndex((end) => end > x);
  if (place <= 0) return place ? to.at(-1) : to[0];
  return to[place - 1] + ((to[place] - to[place - 1]) * (x - from[place - 1])) / (from[place] - from[place - 1]);
}

// A break or a point as it is typed, and as an edit takes it.
export const markText = (mark, dates) =>
  dates ? new Date(mark * DAY).toISOString().slice(0, 10) : `${+mark.toPrecision(12)}`;

export const markValue = (mark, dates) => (dates ? markText(mark, dates) : mark);

export function scaleOf({ labels, edges, dates, whole }) {
  const places = edges.map((_, place) => place);
  const shift = (isPoint) => (whole && isPoint ? 0.5 : 0); // a whole number lies between the breaks on either side
  const bandWidth = (place) => {
    const band = Math.max(0, Math.min(Math.floor(place), edges.length - 2));
    return edges[band + 1] - edges[band];
  };
  // A round step of about a fifth of a band.
  const step = (place) => Math.max(10 ** Math.round(Math.log10(bandWidth(place) / 5 || 1)), whole || dates ? 1 : 0);
  return {
    width: labels.length,
    end: edges.length - 1,
    step,
    place: (x, isPoint) => interpolated(x + shift(isPoint), edges, places),
    mark: (place, isPoint) =>
      +(Math.round((interpolated(place, places, edges) - shift(isPoint)) / step(place)) * step(place)).toPrecision(12),
  };
}

// Each line's span, and the place of its handle.
export function spans(dimension, scale, bandLines) {
  const { kind, labels, marks, blank } = dimension;
  const span = (from, to) => ({ from, to, middle: (from + to) / 2 });
  return labels.map((_, line) => {
    if (kind === "levels") {
      const first = bandLines.indexOf(line);
      return first < 0 ? null : span(first + 0.15, bandLines.lastIndexOf(line) + 0.85);
    }
    if (line === blank) return scale.width > scale.end ? span(scale.end + 0.15, scale.width - 0.15) : null;
    if (kind === "curve") return span(scale.place(marks[line], true), scale.place(marks[line], true));
    return span(line ? scale.place(marks[line - 1]) : 0, line < marks.length ? scale.place(marks[line]) : scale.end);
  });
}
