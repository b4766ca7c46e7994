"""One side of a rating table: the levels, bands or points at which a model's terms can differ."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np
import polars as pl

from fitwell.core.arrays import Floats, Ints, Mask
from fitwell.core.words import exact, separated
from fitwell.design.band_labels import band_labels, whole_range
from fitwell.design.nodes import Curve, Cut, Lookup, Node, call, evaluate
from fitwell.design.preparation import MISSING
from fitwell.design.rounding import value_text
from fitwell.design.terms import Factor, Numbers, Variable
from fitwell.design.underlying import within
from fitwell.table.values import reached

_MAX_NAMED = 12  # levels of a group that its label lists; a longer list goes in a look-up table


@dataclass(frozen=True)
class Dimension:
    """The lines of a table along one variable, in natural order.

    For levels and bands, `value` gives a row's line, from 0. For a curve it gives a number, whose effect lies on the
    straight line, on the scale of the link, between the two `points` around it. A point that comes twice is a jump: the
    first holds just under it. Beyond its ends a curve is `flat`, or else goes straight on. `blank` is the line that a
    missing number has to itself, if any, and `note` says what else happens to one. The lines are not
    `exact` for a smooth curve, which straight lines only approach. `absent` lines are points of a curve at which no
    row can lie, such as a rounded end or 2.5 children. `covers` names the values that are nearest to each point, and
    whose rows it therefore counts. If training saw only whole numbers, `whole` has the least and the greatest.
    """

    name: str
    kind: Literal["levels", "bands", "curve"]
    labels: tuple[str, ...]
    value: Node
    points: tuple[float, ...] = ()
    flat: bool = True
    blank: int | None = None
    dates: bool = False
    note: str = ""
    exact: bool = True
    absent: tuple[int, ...] = ()
    covers: tuple[str, ...] = ()
    whole: tuple[float, float] | None = None

    @property
    def occurs(self) -> Mask:
        """Which lines name values that occur."""
        return ~np.isin(np.arange(len(self.labels)), self.absent)

    def locate(self, frame: pl.DataFrame) -> tuple[Ints, Floats]:
        """Each row's line, and how far it is on the way to the next, which is NaN if the row has no line."""
        x = evaluate(self.value, frame)
        if self.kind != "curve":
            return np.fmax(x, 0).astype(np.intp), 0 * x
        starts, widths = self._stretches
        line = reached(x, starts[1:])
        with np.errstate(over="ignore"):
            share = (x - starts.take(line)) / widths.take(line)
        if self.points[0] == self.points[1] or self.points[-2] == self.points[-1]:  # a jump at an end
            share = np.where(np.isnan(widths.take(line)), x >= starts.take(line), share)
        share = np.minimum(np.maximum(share, 0), 1) if self.flat else share
        unknown = np.isnan(x)
        if not np.count_nonzero(unknown):
            return line, share
        return np.where(unknown, self.blank or 0, line), np.where(unknown, np.nan if self.blank is None else 0, share)

    @cached_property
    def _stretches(self) -> tuple[Floats, Floats]:
        """Where each straight piece of a curve starts, and its width, which is NaN for a jump."""
        widths = np.diff(self.points)
        return np.array(self.points[:-1]), np.where(widths > 0, widths, np.nan)

    @property
    def breaks(self) -> tuple[float, ...]:
        """Those between its bands, if it has bands."""
        cuts = (node for node in within(self.value) if isinstance(node, Cut))
        return next(cuts).breaks if self.kind == "bands" else ()

    def shares(self, x: Floats) -> Floats:
        """Of bands or a curve: each line's share in the effect at these values."""
        if self.kind == "bands":
            return np.eye(len(self.labels))[np.searchsorted(self.breaks, x, "right")]
        return np.pad(interpolation(x, np.array(self.points)), ((0, 0), (0, len(self.labels) - len(self.points))))

    def variable(self) -> Variable:
        """With a column for each line, which holds the line's share in a row's effect."""
        if self.kind != "curve":
            return Factor(self.name, self.value, self.labels, reference=None)
        points = np.array(self.points)
        heights = np.eye(len(self.labels), len(points))
        widths = np.diff(points)
        slopes = np.pad(np.diff(heights) / np.where(widths > 0, widths, np.inf), ((0, 0), (1, 1)))
        pieces = np.stack([np.c_[heights[:, 0], heights], slopes], axis=2)
        least = points[0] if widths[0] else 2 * points[0] - points[-1]  # which must stay under a jump
        argument = call("min", call("max", self.value, least), points[-1])
        breaks = self.points
        if self.blank is not None:  # a missing value is sent to a piece of its own, past the last point
            breaks = (*breaks, 2 * points[-1] - points[0])
            argument = call("fill", argument, breaks[-1])
            pieces = np.concatenate([pieces, np.outer(np.eye(len(self.labels))[-1], [1, 0])[:, None]], axis=1)
        origins = (breaks[0], *breaks)
        return Numbers(
            self.name, tuple(Curve(argument, breaks, origins, tuple(map(tuple, one))) for one in pieces.tolist())
        )

    def levels(self, line: int) -> list[str]:
        """The levels that share a line."""
        keys, lines = (self.value.keys, self.value.values) if isinstance(self.value, Lookup) else ((), ())
        return [level_name(keys[i]) for i, place in enumerate(lines) if place == line] or [self.labels[line]]

    def nearest(self, frame: pl.DataFrame) -> Ints:
        line, share = self.locate(frame)
        return line + (share >= 0.5)


def look_up(dimensions: Sequence[Dimension], effect: Floats, frame: pl.DataFrame) -> Floats:
    """Each conformed row's effect, read off a table with an axis for each dimension, and then any for the classes."""
    cells = effect.reshape(-1, *effect.shape[len(dimensions) :])
    by_row = (-1, *[1] * (cells.ndim - 1))
    located = []
    for dimension in dimensions:
        line, share = dimension.locate(frame)
        located.append((dimension, line, share.reshape(by_row)))
    return _interpolated(cells, located, None)


def _interpolated(cells: Floats, located: Sequence[tuple[Dimension, Ints, Floats]], cell: Ints | None) -> Floats:
    """Along each of the `located` dimensions in turn, given each row's `cell` among any dimensions before them."""
    if not located:
        return np.asarray(cells.take(0 if cell is None else cell, axis=0, mode="clip"))
    (dimension, line, share), *later = located
    cell = line if cell is None else cell * len(dimension.labels) + line
    start = _interpolated(cells, later, cell)
    if dimension.kind != "curve":
        return start + share  # which is 0, or NaN for a row that has no line
    return start + share * (_interpolated(cells, later, cell + 1) - start)


def interpolation(x: Floats, points: Floats) -> Floats:
    """The share of each point in a curve's value at each x. Beyond its points the curve is level."""
    place = np.interp(x, points, np.arange(len(points)))
    return np.asarray(np.maximum(1 - np.abs(place[:, None] - np.arange(len(points))), 0))


def number_dimension(
    name: str, node: Node, marks: Floats, is_curve: bool, fill: float | None, dates: bool, seen: Floats | None
) -> Dimension:
    """A curve through these points, or the bands between these breaks. A missing value counts as `fill`, or without one
    has a line of its own.
    """
    whole = None if seen is None else whole_range(seen)
    value = node if fill is None else call("fill", node, fill)
    if is_curve:
        middles = [float(f"{middle:.12g}") for middle in (marks[1:] + marks[:-1]) / 2]
        covers = band_labels(np.ceil(middles).tolist() if whole or dates else middles, dates, whole)
        labels = tuple(value_text(point, dates) for point in marks)
        bare = Dimension(name, "curve", labels, value, tuple(marks.tolist()), dates=dates, covers=covers)
    else:
        labels = band_labels(marks.tolist(), dates, whole)
        bare = Dimension(name, "bands", labels, Cut(value, tuple(marks.tolist())), dates=dates)
    bare = replace(bare, whole=whole)
    if fill is not None:
        return replace(bare, note=fill_note(fill, dates))
    if is_curve:
        return replace(bare, labels=(*labels, MISSING), blank=len(labels), covers=(*bare.covers, MISSING))
    return replace(bare, labels=(*labels, MISSING), blank=len(labels), value=call("fill", bare.value, len(labels)))


def group_dimension(name: str, code: Lookup, levels: Sequence[str], line: Ints) -> Dimension:
    """Groups of levels, given each level's line."""
    other, missing = (None if level is None else float(line[int(level)]) for level in (code.other, code.missing))
    values = tuple(line[np.array(code.values, int)].astype(float).tolist())
    lines = replace(code, values=values, other=other, missing=missing)
    return named_groups(name, lines, dict(zip(levels, line.tolist(), strict=True)))


def named_groups(name: str, lines: Lookup, members: Mapping[str, int]) -> Dimension:
    """`lines` gives a row's line, and `members` that of each level that is to be named."""
    groups: list[list[str]] = [[] for _ in range(max(members.values()) + 1)]
    for level, line in members.items():
        groups[line].append(level)
    labels = tuple(_group_label(names, place) for place, names in enumerate(groups))
    firsts = [own[0] if len(own) <= _MAX_NAMED else label for own, label in zip(groups, labels, strict=True)]
    return Dimension(name, "levels", labels, lines, note=level_note(firsts, lines.other, lines.missing))


def _group_label(names: Sequence[str], place: int) -> str:
    if len(names) > _MAX_NAMED:
        return f"group {place + 1} ({len(names):,} levels)"
    return ("; " if any("," in name for name in names) else ", ").join(names)


def level_note(names: Sequence[str], other: float | None, missing: float | None) -> str:
    rules = {"Any other level": other, "A missing value": missing}
    if other == missing:
        rules = {"Any other level, or a missing value,": other}
    return " ".join(f"{what} counts as {names[int(line)]}." for what, line in rules.items() if line is not None)


def fill_note(fill: float, dates: bool) -> str:
    said = value_text(fill if dates or abs(fill) >= 1e5 else float(f"{fill:.6g}"), dates)
    return f"A missing value counts as {separated(said)}."


def level_name(key: str | float) -> str:
    return key if isinstance(key, str) else exact(key)
