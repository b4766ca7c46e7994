"""Factors learned from training rows: levels of text or of numbers, and bands."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from math import isinf
from typing import Any

import numpy as np

from fitwell.core.errors import FitwellError, suggestion
from fitwell.core.privacy import MIN_CELL
from fitwell.core.words import exact
from fitwell.design.band_labels import band_labels
from fitwell.design.bases import MAX_DF
from fitwell.design.column_statistics import ColumnStatistics
from fitwell.design.nodes import Column, Cut, Lookup, Node
from fitwell.design.preparation import MISSING, OTHER, Preparation
from fitwell.design.rounding import value_text
from fitwell.design.terms import Factor
from fitwell.table.schema import kind_of
from fitwell.table.values import ordered

MAX_LEVELS = 50_000  # a judgement: a column with more is nearly always an identifier
_MAX_COUNTED = 1_000_000  # values of a number that are counted as levels, in about 200 MB
_JUST_ABOVE = 1e-12  # as a share of a number: the least rise that a spreadsheet's 15 digits surely keep
_MIN_RISE = 1e-300  # the same for 0


def levels(column_stats: ColumnStatistics, label: str, node: Node, preparation: Preparation | None = None) -> Factor:
    """A level for each value. Without a preparation, a missing or unseen value has none."""
    keys: Sequence[Any]
    if preparation is None and isinstance(node, Column) and column_stats.is_text(node.name):  # which needs no counts
        keys = names = tuple(ordered(column_stats.present(node.name), column_stats.schema[node.name]))
    else:
        keys, names, counts = every_level(column_stats, label, node, _MAX_COUNTED)
        if preparation is not None:
            return _pooled(label, node, dict(zip(keys, names, strict=True)), counts, preparation)
    if len(keys) > MAX_LEVELS:
        raise FitwellError(
            f"`{label}` has more than {MAX_LEVELS:,} levels, the most that a factor takes. If it is an identifier, "
            "leave it out; otherwise merge levels, or pass preparation=fw.Preparation() to pool the thin ones."
        )
    return Factor(label, Lookup(node, tuple(keys), tuple(map(float, range(len(keys))))), names)


def every_level(
    column_stats: ColumnStatistics, label: str, node: Node, most: int
) -> tuple[tuple[Any, ...], tuple[str, ...], Counter[Any]]:
    """The keys in order, their labels, and the rows of each key. `None` counts the missing."""
    if isinstance(node, Column) and column_stats.is_text(node.name):
        names = tuple(ordered(column_stats.present(node.name), column_stats.schema[node.name]))
        return names, names, column_stats.levels(node.name)
    values, counts, missing = column_stats.distinct(node, most)
    if len(values) > most:
        raise FitwellError(f"`{label}` has more than {most:,} values, too many to be levels. Use it as a number.")
    keys = tuple(values.tolist())
    dates = _holds_dates(column_stats, node)
    names = tuple(value_text(key, dates and key.is_integer()) for key in keys)
    return keys, names, Counter(dict(zip(keys, counts.tolist(), strict=True)) | {None: missing})


def with_reference(factor: Factor, level: object) -> Factor:
    name = exact(level) if isinstance(level, int | float) else str(level)
    if name not in factor.levels:
        raise FitwellError(f"there is no level `{name}`. {suggestion(name, factor.levels).rstrip('.')}")
    return replace(factor, reference=factor.levels.index(name))


def bands(column_stats: ColumnStatistics, label: str, node: Node, breaks: Sequence[float]) -> Factor:
    """Bands that include their lower end. The outer two are open."""
    return Factor(label, Cut(node, tuple(breaks)), band_labels(breaks, _holds_dates(column_stats, node)))


def intervals(
    column_stats: ColumnStatistics, label: str, node: Node, ends: Sequence[float], right: bool, closed: bool
) -> Factor:
    """The intervals between rising `ends`, named as in R. Each includes its `right` end, or else its left one, and if
    `closed` the outer ends are included too. Training rows must lie within them, and any other joins the nearest.
    """
    if len(ends) < 3:
        raise FitwellError("give at least 3 break points, with the outer ends, as in c(-Inf, 25, Inf)")
    moments = column_stats.moments(node)
    has_first = closed or not right
    has_last = closed or right
    is_below = moments.least < ends[0] or (moments.least == ends[0] and not has_first)
    is_above = moments.most > ends[-1] or (moments.most == ends[-1] and not has_last)
    if is_below or is_above:
        raise FitwellError(
            f"the value {exact(moments.least if is_below else moments.most)} lies in no interval. Widen the outer "
            "break points, as in c(-Inf, 25, Inf), or give include.lowest=TRUE"
        )
    names = [f"({low},{high}]" if right else f"[{low},{high})" for low, high in pairwise(_end_names(ends))]
    if closed:
        names[0] = "[" + names[0][1:]
        names[-1] = names[-1][:-1] + "]"
    breaks = [end + max(abs(end) * _JUST_ABOVE, _MIN_RISE) if right else end for end in ends[1:-1]]
    return Factor(label, Cut(node, tuple(breaks)), tuple(names))


def equal_widths(column_stats: ColumnStatistics, node: Node, count: int) -> list[float]:
    """The ends of so many intervals over the training range, which as in R is widened by a thousandth at each end."""
    moments = column_stats.moments(node)
    if not 2 <= count <= MAX_DF or moments.least >= moments.most:
        raise FitwellError(f"give a column that varies, and break points or from 2 to {MAX_DF} intervals")
    ends = np.linspace(moments.least, moments.most, count + 1)
    ends[[0, -1]] += np.array([-1, 1]) * (moments.most - moments.least) / 1000
    return list(ends.tolist())


def _end_names(ends: Sequence[float]) -> list[str]:
    """With three digits, or the fewest that tell them apart."""
    for digits in range(3, 18):
        names = [f"{end:.{digits}g}".title() if isinf(end) else exact(float(f"{end:.{digits}g}")) for end in ends]
        if len(set(names)) == len(names):
            break
    return names


def _holds_dates(column_stats: ColumnStatistics, node: Node) -> bool:
    return isinstance(node, Column) and kind_of(node.name, column_stats.schema[node.name]) == "date"


def well_filled(column_stats: ColumnStatistics, column: str, thin: int) -> Factor:
    """Every level of a text column that has `thin` rows. All others, and any new one, are "(other)"."""
    keys, names, counts = every_level(column_stats, column, Column(column), _MAX_COUNTED)
    large = {key for key, count in counts.items() if count >= thin}
    return _keeping(column, Column(column), dict(zip(keys, names, strict=True)), counts, large, has_other=True)


def _pooled(label: str, node: Node, names: dict[Any, str], counts: Counter[Any], preparation: Preparation) -> Factor:
    by_size = sorted([*names, None], key=lambda key: -counts[key])[: preparation.most_levels]
    # In a small table every level is thin by the usual measure, and pooling them all would throw the column away.
    thin = min(preparation.thin, max(MIN_CELL, counts.total() // 20))
    large = {key for key in by_size if counts[key] >= thin}
    has_other = not large or sum(count for key, count in counts.items() if key not in large) >= thin
    return _keeping(label, node, names, counts, large, has_other)


def _keeping(
    label: str, node: Node, names: dict[Any, str], counts: Counter[Any], large: set[Any], has_other: bool
) -> Factor:
    """The `large` levels, of which the largest is the reference. It takes all the rest too, unless "(other)" does."""
    names = names | {None: MISSING}
    code = {key: float(place) for place, key in enumerate(key for key in names if key in large)}
    labels = [names[key] for key in code]
    largest = code[max(code, key=lambda key: counts[key])] if code else 0.0
    other = float(len(labels)) if has_other else largest
    if has_other:
        labels.append(OTHER)
    missing = code.pop(None, other)
    return Factor(label, Lookup(node, tuple(code), tuple(code.values()), other, missing), tuple(labels), int(largest))
