"""Reading `s`, `te`, `ti` and `geo` from a formula, and placing their knots."""

import ast
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from math import prod

import numpy as np

from fitwell.core.arrays import Floats
from fitwell.core.errors import FitwellError, require_choice, require_whole
from fitwell.core.words import counted
from fitwell.design.column_statistics import ColumnStatistics
from fitwell.design.formula import Atom
from fitwell.design.functions import literal, variable
from fitwell.design.nodes import Node, call
from fitwell.design.penalised.cells import Cells
from fitwell.design.penalised.smooths import Reduction, Smooth, interaction, surface, tensor
from fitwell.design.penalised.splines import Spline
from fitwell.design.preparation import Preparation
from fitwell.design.terms import Factor, Numbers
from fitwell.design.treatment import TreatedAtom
from fitwell.table.value_counts import ValueCounts

USUAL_KNOTS = 10  # of a curve, as in mgcv
_MIN_KNOTS = 3  # with two, a natural spline is a line
_MIN_CYCLIC_KNOTS = 4  # the last repeats the first
_MAX_KNOTS = 200  # along one variable, as for any spline in a formula
_MAX_COEFFICIENTS = 2000  # of one term, whose basis for 30,000 cells then takes half a gigabyte
_MAX_LATITUDE = 89.0  # nearer a pole, a degree of longitude has almost no length
_DIRECTIONS = {"increasing": 1, "decreasing": -1}  # the sign of a monotone smooth's slope


@dataclass(frozen=True)
class _Kind:
    """`knots` is the default of `k`, which for the first three is mgcv's."""

    variables: range
    knots: int
    options: tuple[str, ...]
    reduction: Callable[[Sequence[Spline], Cells, bool], Reduction]


# For each function: how many variables it takes, its default knots, its options and its basis.
_KINDS = {
    "s": _Kind(range(1, 2), USUAL_KNOTS, ("k", "by", "cyclic", "monotone", "bs"), interaction),
    "te": _Kind(range(1, 4), 5, ("k", "by", "cyclic", "bs"), tensor),
    "ti": _Kind(range(1, 4), 5, ("k", "by", "cyclic", "bs"), interaction),
    "geo": _Kind(range(2, 3), 100, ("k", "by"), surface),
}


def variables_of(atom: Atom) -> list[Atom]:
    assert isinstance(atom.tree, ast.Call)
    return [atom.part(argument) for argument in atom.tree.args]


def with_knots(atom: Atom, knots: Sequence[int]) -> Atom:
    """A smooth with about so many knots along each variable."""
    k = prod(knots) if atom.function == "geo" else knots[0] if len(set(knots)) == 1 else list(knots)
    return atom.with_option("k", ast.parse(repr(k), mode="eval").body)


def by_of(atom: Atom) -> Atom | None:
    assert isinstance(atom.tree, ast.Call)
    return next((atom.part(keyword.value) for keyword in atom.tree.keywords if keyword.arg == "by"), None)


def learn_smooth(atom: Atom, column_stats: ColumnStatistics, preparation: Preparation | None, select: bool) -> Smooth:
    if isinstance(atom, TreatedAtom):  # a scale would change nothing but the meaning of a cycle, a degree or `by`
        atom = replace(atom, treatments={name: replace(one, scale="none") for name, one in atom.treatments.items()})
    variables = [variable(part, column_stats, preparation) for part in variables_of(atom)]
    by = None if (multiplier := by_of(atom)) is None else variable(multiplier, column_stats, preparation)
    try:
        return _smooth(atom, variables, by, column_stats, select)
    except FitwellError as error:
        raise FitwellError(f"`{atom.label}` cannot be used. {error}") from None


def _smooth(
    atom: Atom,
    variables: Sequence[Numbers | Factor],
    by: Numbers | Factor | None,
    column_stats: ColumnStatistics,
    select: bool,
) -> Smooth:
    assert isinstance(atom.tree, ast.Call)
    kind = _KINDS[atom.function]
    if len(variables) not in kind.variables:
        raise FitwellError(
            "`s` takes one variable, `te` and `ti` up to three, and `geo` a longitude and a latitude. Name any option, "
            "as in k=20."
        )
    for keyword in atom.tree.keywords:
        require_choice(f"option of `{atom.function}`", keyword.arg, kind.options)
    options = {keyword.arg: literal(keyword.value) for keyword in atom.tree.keywords if keyword.arg != "by"}
    if options.get("bs", "cr") != "cr":
        raise FitwellError(
            'Splines are cubic, as with bs="cr". For a cycle give `cyclic`, and for levels write (1 | g).'
        )
    names = tuple(one.label for one in variables)
    if len(set(names)) < len(names):
        raise FitwellError("It has the same variable twice.")
    nodes = [_number(one) for one in variables]
    if atom.function == "geo":
        splines, all_counts = _geographic(nodes, names, options.get("k", kind.knots), column_stats)
    else:
        knots = _for_each("k", options.get("k", kind.knots), len(nodes))
        cycles = _for_each("cyclic", options.get("cyclic", False), len(nodes))
        placed = [_spline(*own, column_stats) for own in zip(nodes, names, knots, cycles, strict=True)]
        splines = [spline for spline, _ in placed]
        all_counts = [value_counts for _, value_counts in placed]

    copies = len(by.levels) if isinstance(by, Factor) else 1
    if (width := copies * prod(spline.size for spline in splines)) > _MAX_COEFFICIENTS:
        raise FitwellError(f"It has {width:,} coefficients, and the most is {_MAX_COEFFICIENTS:,}. Lower `k`.")
    if isinstance(by, Numbers):
        _number(by)
    cells = Cells.of(
        column_stats, [one.argument for one in splines], all_counts, by.code if isinstance(by, Factor) else None
    )
    # A smooth that multiplies a number has a level that the intercept cannot take.
    reduction = kind.reduction(splines, cells, not isinstance(by, Numbers))
    reduction = (reduction.selecting() if select else reduction).repeated(copies)
    by = replace(by, reference=None) if isinstance(by, Factor) else by
    return Smooth(atom.label, names, tuple(splines), cells, reduction, by, _direction(options.get("monotone"), splines))


def _number(made: Numbers | Factor) -> Node:
    if isinstance(made, Factor):
        raise FitwellError(f"`{made.label}` is a category. Write (1 | {made.label}), or give it as `by`.")
    if len(made.nodes) != 1:
        raise FitwellError(f"`{made.label}` makes several columns, where one number is needed.")
    return made.nodes[0]


def _for_each(name: str, value: object, count: int) -> list[object]:
    if not isinstance(value, list | tuple):
        return [value] * count
    if len(value) != count:
        raise FitwellError(f"`{name}` takes one value, or a list with one for each variable.")
    return list(value)


def _direction(monotone: object, splines: Sequence[Spline]) -> int:
    if monotone is None:
        return 0
    require_choice("direction", monotone, _DIRECTIONS)
    if splines[0].cyclic:
        raise FitwellError("A cyclic curve returns to its start, so it cannot be monotone.")
    return _DIRECTIONS[str(monotone)]


def _spline(
    node: Node, name: str, count: object, cyclic: object, column_stats: ColumnStatistics
) -> tuple[Spline, ValueCounts]:
    """A spline with so many knots, and the value counts of its argument."""
    require_whole("k", count, _MIN_CYCLIC_KNOTS if cyclic else _MIN_KNOTS, _MAX_KNOTS)
    assert isinstance(count, int)
    value_counts = column_stats.value_counts(node)
    if not cyclic:
        return Spline(node, _knots(value_counts, name, count)), value_counts
    start = float(value_counts.values[0])
    period = _period(cyclic, value_counts)
    wrapped = call("-", node, call("*", period, call("floor", call("/", call("-", node, start), period))))
    value_counts = column_stats.value_counts(wrapped)
    closed = replace(
        value_counts, values=np.r_[value_counts.values, start + period], counts=np.r_[value_counts.counts, 1]
    )
    return Spline(wrapped, _knots(closed, name, count), cyclic=True), value_counts


def _period(cyclic: object, value_counts: ValueCounts) -> float:
    """Whole numbers such as months come round one step after the last, and a measurement at its greatest value."""
    if cyclic is True:
        is_whole = not (value_counts.values % 1).any()
        return float(np.ptp(value_counts.values) + is_whole) or 1.0
    if not isinstance(cyclic, int | float) or not 0 < cyclic < np.inf:
        raise FitwellError(f"`cyclic` is True or the length of the cycle, such as 24, not {cyclic!r}.")
    return float(cyclic)


def _knots(value_counts: ValueCounts, name: str, count: int) -> Floats:
    """Evenly through the sorted distinct values."""
    if (distinct := len(value_counts.values)) < count:
        remedy = f"Give k={distinct} or less" if distinct >= _MIN_KNOTS else "Use it as a plain term"
        raise FitwellError(f"`{name}` has {counted(distinct, 'distinct value')}, too few for {count} knots. {remedy}.")
    # Where near values were merged in counting, the counts stand for theirs, but for one that many rows share.
    merged = (
        np.minimum(value_counts.counts, np.quantile(value_counts.counts, 0.99))
        if value_counts.dropped
        else np.ones(distinct)
    )
    ranks = np.cumsum(merged)
    return np.interp(np.linspace(ranks[0], ranks[-1], count), ranks, value_counts.values)


def _geographic(
    nodes: Sequence[Node], names: Sequence[str], count: object, column_stats: ColumnStatistics
) -> tuple[list[Spline], list[ValueCounts]]:
    """About `count` knots in all, as far apart from east to west as from north to south."""
    require_whole("k", count, _MIN_KNOTS**2, _MAX_COEFFICIENTS)
    assert isinstance(count, int)
    east, north = nodes
    longitudes = column_stats.value_counts(east)
    latitudes = column_stats.value_counts(north)
    for name, value_counts, least, most in (
        (names[0], longitudes, -180, 360),
        (names[1], latitudes, -_MAX_LATITUDE, _MAX_LATITUDE),
    ):
        if value_counts.values[0] < least or value_counts.values[-1] > most:
            raise FitwellError(
                f"`{name}` runs from {value_counts.values[0]:g} to {value_counts.values[-1]:g}, and must lie between "
                f"{least:g} and {most:g}. Give the longitude and then the latitude, in degrees. For other coordinates, "
                "use `te`."
            )
    gaps = np.diff(longitudes.values)
    if gaps.max(initial=0) > 360 - gaps.sum():  # the map is cut at its widest gap, and not where longitudes start again
        seam = longitudes.values[gaps.argmax()] + gaps.max() / 2
        east = call("+", east, call("*", 360, call("<", east, float(seam))))
        longitudes = column_stats.value_counts(east)
    width = np.ptp(longitudes.values) * np.cos(np.radians(np.median(latitudes.values)))
    height = np.ptp(latitudes.values)
    across = int(np.clip(round(np.sqrt(count * width / (height or 1))), _MIN_KNOTS, count // _MIN_KNOTS))
    splines = [
        Spline(node, _knots(value_counts, name, max(min(knots, len(value_counts.values)), _MIN_KNOTS)))
        for node, name, value_counts, knots in zip(
            (east, north), names, (longitudes, latitudes), (across, count // across), strict=True
        )
    ]
    return splines, [longitudes, latitudes]
