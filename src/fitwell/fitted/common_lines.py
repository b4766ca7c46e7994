"""The lines on which two tables of one variable can both be written exactly."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fitwell.core.arrays import Floats
from fitwell.design.nodes import Call, Constant, Cut, Lookup, Node
from fitwell.design.preparation import MISSING, OTHER
from fitwell.design.underlying import within
from fitwell.fitted.dimensions import Dimension, group_dimension, level_name, number_dimension


@dataclass(frozen=True, eq=False)
class CommonLines:
    """For each of the two, `shares` has a row for each common line, with the share of its own lines in the effect."""

    dimension: Dimension
    shares: tuple[Floats, Floats]


def common_lines(first: Dimension, second: Dimension) -> CommonLines | None:
    """None if the two read their columns in different ways, as the zones of two maps do."""
    if first == second:
        return CommonLines(first, (np.eye(len(first.labels)),) * 2)
    if first.kind != "levels" and second.kind != "levels":
        return _of_numbers(first, second) if number_of(first)[0] == number_of(second)[0] else None
    one = first.value
    other = second.value
    if isinstance(one, Lookup) and isinstance(other, Lookup) and one.argument == other.argument:
        return _of_levels(first, one, second, other)
    return None


def number_of(dimension: Dimension) -> tuple[Node, float | None]:
    """The number that bands or a curve read, and what a missing one counts as, unless it has a line of its own."""
    cuts = [node for node in within(dimension.value) if isinstance(node, Cut)]
    value = cuts[0].argument if dimension.kind == "bands" else dimension.value
    match value:
        case Call("fill", (number, Constant(fill))) if dimension.blank is None:
            return number, fill
    return value, None


def _of_numbers(first: Dimension, second: Dimension) -> CommonLines:
    """Two sets of bands give bands. Otherwise there is a curve, which jumps at any breaks."""
    pair = first, second
    breaks = np.union1d(first.breaks, second.breaks)
    is_curve = "curve" in (first.kind, second.kind)
    if is_curve:
        marks = np.sort(np.r_[np.union1d([*first.points, *second.points], breaks), breaks])
        x = marks
        is_under = np.r_[marks[:-1] == marks[1:], False]
    else:
        marks = breaks
        x = np.r_[breaks[0], breaks]
        is_under = np.arange(len(x)) == 0

    def shares(own: Dimension) -> Floats:
        return own.shares(np.where(is_under, np.nextafter(x, -np.inf), x) if own.kind == "bands" else x)

    def when_missing(own: Dimension) -> Floats:
        fill = number_of(own)[1]
        return np.eye(1, len(own.labels), own.blank or 0) if fill is None else own.shares(np.array([fill]))

    fills = [fill for own in pair if (fill := number_of(own)[1]) is not None]
    suits_both = (
        fill for fill in fills if all(np.array_equal(own.shares(np.array([fill])), when_missing(own)) for own in pair)
    )
    fill = next(suits_both, None)
    seen = np.array([*first.whole, *second.whole]) if first.whole and second.whole else None
    dimension = number_dimension(first.name, number_of(first)[0], marks, is_curve, fill, first.dates, seen)
    if is_curve:
        dimension = _with_jumps(dimension, np.flatnonzero(is_under).tolist())
    if fill is not None:
        return CommonLines(dimension, (shares(first), shares(second)))
    one, other = (np.vstack([shares(own), when_missing(own)]) for own in pair)
    return CommonLines(dimension, (one, other))


def _with_jumps(curve: Dimension, under: list[int]) -> Dimension:
    labels = [f"just under {label}" if line in under else label for line, label in enumerate(curve.labels)]
    if 0 in under:  # the curve is level before its first point, so this line is a band
        labels[0] = f"<{curve.labels[0]}"
    covers = list(curve.covers)
    if curve.whole:  # a line is then nearest to no value if it lies between two neighbouring numbers
        edges = np.ceil(np.convolve(curve.points, [0.5, 0.5], "valid"))
        for line in np.flatnonzero(np.diff(edges) == 0):
            covers[line + 1] = "none"
    return replace(curve, labels=tuple(labels), covers=tuple(covers))


def _of_levels(first: Dimension, one: Lookup, second: Dimension, other: Lookup) -> CommonLines:
    """Levels share a line if they do so in both."""
    keys: tuple[Any, ...] = tuple(dict.fromkeys([*one.keys, *other.keys]))
    keys = keys if one.reads_text or other.reads_text else tuple(sorted(keys))
    pairs = [(one.table.get(key, one.other), other.table.get(key, other.other)) for key in keys]
    names = list(map(level_name, keys))
    places = []
    for name, pair in {OTHER: (one.other, other.other), MISSING: (one.missing, other.missing)}.items():
        if pair not in pairs or any(name in label for label in first.labels):
            pairs.append(pair)
            names.append(name)
            places.append(float(len(pairs) - 1))
        else:
            places.append(float(pairs.index(pair)))
    lines, line = np.unique(np.array(pairs).astype(int), axis=0, return_inverse=True)
    code = Lookup(one.argument, keys, tuple(map(float, range(len(keys)))), places[0], places[1])
    shares = np.eye(len(first.labels))[lines[:, 0]], np.eye(len(second.labels))[lines[:, 1]]
    return CommonLines(group_dimension(first.name, code, names, line), shares)
