"""Finding the lines that show a linear model's terms, by trying values of their variable."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from fitwell.core.arrays import Floats, Mask
from fitwell.core.privacy import MIN_CELL
from fitwell.design.band_labels import band_labels, whole_range
from fitwell.design.nodes import Call, Column, Constant, Curve, Cut, Lookup, Node, call, evaluate
from fitwell.design.preparation import MISSING, OTHER
from fitwell.design.rounding import round_breaks, round_range, value_text
from fitwell.design.terms import Term, Variable
from fitwell.design.underlying import swapped, underlying, within, written
from fitwell.fitted.dimensions import Dimension, fill_note, level_name, level_note
from fitwell.table.value_counts import ValueCounts

_NEARLY = 1e-9  # the relative difference that is put down to rounding
_UNSEEN = "\0unseen"  # stands for a new level; real labels hold no NUL


class Probed(NamedTuple):
    """A dimension, and a value of its underlying variable for each line."""

    dimension: Dimension
    values: pl.Series


@dataclass(frozen=True, eq=False)
class TableVariable:
    """What the training rows say of a table's variable. `column` stands for it in the terms, and `value_counts` is None
    for text.
    """

    node: Node
    column: str
    value_counts: ValueCounts | None
    dates: bool

    def probe(self, terms: Sequence[Term], detailed: bool) -> Probed:
        """The fewest lines that show these terms. If `detailed`, a straight stretch gets points along the way."""
        mine = Column(self.column)
        variables = [v for term in terms for v in term.variables if any(underlying(n) == mine for n in v.nodes)]
        parts = [part for variable in variables for node in variable.nodes for part in within(node)]
        lookups = [part for part in parts if isinstance(part, Lookup) and not isinstance(part.argument, Cut)]
        if self.value_counts is None or (lookups and len(lookups) == len(variables)):
            return self._levels(variables, lookups)
        marks = {value for part in parts if isinstance(part, Cut | Curve) for value in part.breaks}
        marks |= {*_kinks(parts), *(float(key) for part in lookups for key in part.keys)}
        return self._numbers(variables, np.array(sorted(marks), float), _fills(parts), detailed)

    def values(self, frame: pl.DataFrame) -> pl.Series:
        """The underlying variable in some rows, as the plain column that stands for it."""
        if self.value_counts is None:
            assert isinstance(self.node, Column)
            return frame[self.node.name].cast(pl.String).alias(self.column)
        return pl.Series(self.column, evaluate(self.node, frame))

    def line(self, dimension: Dimension, value: pl.Series) -> int:
        """The line that holds a value of the underlying variable, or on a curve the nearest to it."""
        plain = replace(dimension, value=swapped(dimension.value, self.node, Column(self.column)))
        return int(plain.nearest(value.to_frame())[0])

    def _profiles(self, variables: Sequence[Variable], values: Any) -> Floats:
        """A row for each value, with all that the variables make of it."""
        frame = pl.DataFrame([pl.Series(self.column, values, pl.String if self.value_counts is None else pl.Float64)])
        nodes = (node for v in variables for node in v.nodes if underlying(node) == Column(self.column))
        return np.column_stack([evaluate(node, frame) for node in nodes])

    def _levels(self, variables: Sequence[Variable], lookups: Sequence[Lookup]) -> Probed:
        keys: list[Any] = list(dict.fromkeys(key for lookup in lookups for key in lookup.keys))
        values = [*keys, _UNSEEN if self.value_counts is None else np.inf, None]
        groups: dict[bytes, list[int]] = {}
        for i, profile in enumerate(self._profiles(variables, values)):
            if not np.isnan(profile).any():
                groups.setdefault((profile + 0.0).tobytes(), []).append(i)
        line = {i: float(place) for place, members in enumerate(groups.values()) for i in members}
        names = [*map(level_name, keys), OTHER, MISSING]
        members = [[names[i] for i in [i for i in g if i < len(keys)] or g] for g in groups.values()]
        labels = tuple(map(("; " if any("," in name for name in names) else ", ").join, members))
        known = [i for i in line if i < len(keys)]
        other = line.get(len(keys))
        missing = line.get(len(keys) + 1)
        code = Lookup(
            self.node, tuple(keys[i] for i in sorted(known)), tuple(line[i] for i in sorted(known)), other, missing
        )
        note = level_note([names[0] for names in members], other, missing)
        probes = pl.Series(
            self.column, [values[g[0]] for g in groups.values()], pl.String if self.value_counts is None else pl.Float64
        )
        return Probed(Dimension(written(self.node), "levels", labels, code, note=note), probes)

    def _numbers(self, variables: Sequence[Variable], marks: Floats, fills: list[float], detailed: bool) -> Probed:
        assert self.value_counts is not None
        seen = self.value_counts.values if len(self.value_counts.values) else np.zeros(1)
        low, high = round_range(float(seen[0]), float(seen[-1]), self.dates)
        span = max(high, *marks, low) - min(low, *marks, high) or 1.0
        edges = np.unique([min(low, *marks, high) - span, *marks, max(high, *marks, low) + span])
        start, middle, end = (
            self._profiles(variables, x) for x in (edges[:-1], (edges[:-1] + edges[1:]) / 2, _under(edges[1:]))
        )
        if np.array_equal(start, middle) and np.array_equal(middle, end):
            marks = marks[(start[1:] != start[:-1]).any(axis=1)]
            inner = np.r_[_under(marks[:1]), marks] if len(marks) else seen[:1]
            breaks = tuple(marks.tolist())
            bands = band_labels(breaks, self.dates, whole_range(seen))
            dimension = Dimension("", "bands", bands, Cut(self.node, breaks))
            return self._with_blanks(dimension, variables, inner, fills)
        flat = np.array_equal(start[[0, -1]], middle[[0, -1]])
        bent = not np.allclose(start + end, 2 * middle, rtol=_NEARLY, atol=_NEARLY * np.abs(middle).max())
        marks = marks if flat else np.unique([low, *marks, high if high > low else low + 1])
        if detailed or bent:
            marks = self._filled(marks, 16 if bent else 6)
        jumps = ~np.isclose(
            self._profiles(variables, _under(marks)),
            self._profiles(variables, marks),
            _NEARLY,
            _NEARLY * np.abs(middle).max(axis=0),
        ).all(axis=1)
        points = np.repeat(marks, 1 + jumps)
        under = np.r_[points[:-1] == points[1:], False]
        labels = [
            f"{'just under ' if is_under else ''}{value_text(x, self.dates)}"
            for x, is_under in zip(points, under, strict=True)
        ]
        absent = tuple(np.flatnonzero(under | ~self._occurs(points)).tolist())
        dimension = Dimension(
            "", "curve", tuple(labels), self.node, tuple(points.tolist()), flat, exact=not bent, absent=absent
        )
        dimension = replace(dimension, whole=whole_range(seen))
        return self._with_blanks(dimension, variables, np.where(under, _under(points), points), fills)

    def _filled(self, marks: Floats, count: int) -> Floats:
        """With a point that occurs, and if possible is round, in each of so many stretches that has none."""
        assert self.value_counts is not None
        anchors = np.unique(
            self.value_counts.ranked((np.linspace(0.01, 0.99, count + 1) * self.value_counts.total).astype(int))
        )
        present = marks[self._occurs(marks)]
        empty = np.diff(np.searchsorted(present, anchors, "right")) == 0
        rounded = np.array(round_breaks(anchors, self.dates))
        added = np.where(self._occurs(rounded), rounded, anchors[1:])[empty]
        lacks_start = self._is_discrete and not (present <= anchors[0]).any()
        return np.union1d(marks, np.r_[added, anchors[:1]] if lacks_start else added)

    @property
    def _is_discrete(self) -> bool:
        assert self.value_counts is not None
        return len(self.value_counts.values) * MIN_CELL <= self.value_counts.total and not self.value_counts.dropped

    def _occurs(self, points: Floats) -> Mask:
        """Of a measurement, any value within its range counts as occurring."""
        assert self.value_counts is not None
        values = self.value_counts.values
        if self._is_discrete:
            return np.isin(points, values)
        return np.asarray((points >= values.min(initial=np.inf)) & (points <= values.max(initial=-np.inf)))

    def _with_blanks(
        self, bare: Dimension, variables: Sequence[Variable], values: Floats, fills: list[float]
    ) -> Probed:
        """A missing number counts as its fill, or has a line of its own, or cannot be scored."""
        labels = bare.labels
        node = self.node
        blank = None
        note = ""
        missing, *filled = self._profiles(variables, [np.nan, *fills[:1]])
        if filled and np.array_equal(missing, filled[0]):
            node = call("fill", node, fills[0])
            note = fill_note(fills[0], self.dates)
        elif not np.isnan(missing).any():
            blank = len(labels)
            labels = (*labels, MISSING)
            values = np.r_[values, np.nan]
        if isinstance(bare.value, Cut):
            node = Cut(node, bare.value.breaks)
            node = node if blank is None else call("fill", node, blank)
        dimension = replace(
            bare, name=written(self.node), labels=labels, value=node, blank=blank, dates=self.dates, note=note
        )
        return Probed(dimension, pl.Series(self.column, values))


def _fills(parts: Sequence[Node]) -> list[float]:
    fills = (part.arguments[1] for part in parts if isinstance(part, Call) and part.function == "fill")
    return [fill.value for fill in fills if isinstance(fill, Constant)]


def _kinks(parts: Sequence[Node]) -> Iterator[float]:
    """Where the underlying variable meets a constant that it is clipped at or compared with, as x meets 3 in max(x - 3,
    0).
    """
    for part in parts:
        match part:
            case Call("min" | "max" | "<" | "<=" | "==", (inner, Constant(value)) | (Constant(value), inner)):
                match inner:
                    case Call("-", (_, Constant(shift))):
                        yield value + shift
                    case _:
                        yield value


def _under(values: Floats) -> Floats:
    return np.nextafter(values, -np.inf)
