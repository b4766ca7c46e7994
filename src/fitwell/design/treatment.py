"""Capping and imputation of numbers, learned from training rows and frozen as expression nodes.

A column's `Treatment` holds the user's choices for it. The functions here turn those into the node that scores it.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from fitwell.core.arrays import Floats, Ints, Mask
from fitwell.design.arithmetic import cached_by_statistics, linear, sampled
from fitwell.design.column_statistics import ColumnStatistics
from fitwell.design.formula import Atom, Formula
from fitwell.design.nodes import Column, Node, call
from fitwell.design.preparation import Preparation, Treatment

_MAX_PREDICTORS = 10  # in the regression that fills a column; a judgement that keeps the stored fill short
_ROWS_PER_PREDICTOR = 5  # known values for each of them: a rule of thumb against overfitting
_MAX_ROUNDS = 20  # of chained regressions; a guard, in case the fills never settle
_FILL_TOLERANCE = 1e-3  # the change in the fills at which the rounds stop, far below their own error


@dataclass(frozen=True, eq=False)
class TreatedAtom(Atom):
    """A formula's atom (a column or a call) that carries the `Treatment` of each numeric column.

    So the treatments reach any estimator that is given the formula. It equals the plain atom, so that terms still
    match.
    """

    treatments: Mapping[str, Treatment] = field(default_factory=dict, repr=False)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Atom) and (self.label, self.columns) == (other.label, other.columns)

    __hash__ = Atom.__hash__


def incomplete_columns(column_stats: ColumnStatistics, formula: Formula, preparation: Preparation) -> list[str]:
    """The formula's columns that lack more values than the preparation allows."""

    def missing_share(name: str) -> float:
        if column_stats.is_text(name):
            return column_stats.levels(name)[None] / column_stats.levels(name).total()
        moments = column_stats.moments(Column(name))
        return moments.missing / (moments.missing + moments.count)

    names = formula.columns
    choices = preparation._choices(names)
    dropping = {name for name in names if choices.get(name, {}).get("impute", preparation.impute) == "drop_column"}
    allowed = {name: 0 if name in dropping else preparation.most_missing for name in names}
    return [name for name, most in allowed.items() if most < 1 and missing_share(name) > most]


def without_columns(formula: Formula, names: Sequence[str]) -> Formula:
    """The formula without the terms that read any of these columns."""
    gone = set(names)
    return formula.with_terms(term for term in formula.terms if all(gone.isdisjoint(atom.columns) for atom in term))


def capped(column_stats: ColumnStatistics, node: Node, cap: float | Sequence[float]) -> Node:
    """The node held within its `cap_limits`."""
    ends = cap_limits(column_stats, node, cap)
    return call("min", call("max", node, ends[0]), ends[1]) if ends else node


def cap_limits(column_stats: ColumnStatistics, node: Node, cap: float | Sequence[float]) -> tuple[float, ...]:
    """The lower and upper limits, or () for none. `cap` is the two limits, or the share of each tail to cap."""
    if isinstance(cap, Sequence):
        return tuple(map(float, cap))
    return _tail_quantiles(column_stats, node, cap) if cap else ()


@cached_by_statistics
def _tail_quantiles(column_stats: ColumnStatistics, node: Node, share: float) -> tuple[float, ...]:
    """A flag, or an amount that is nearly always 0, has no tails: capping would erase it."""
    if len(column_stats.value_counts(node).values) <= 2:
        return ()
    low, high = column_stats.quantiles(node, np.array([share, 1 - share])).tolist()
    return (low, high) if low < high else ()


def treated(
    column_stats: ColumnStatistics, name: str, treatments: Mapping[str, Treatment], default_impute: str | float
) -> Node:
    """A column, capped and filled. `default_impute` is how the model fills it if its treatment does not say."""
    own = treatments.get(name, Treatment())
    node = capped(column_stats, Column(name), own.cap)
    match default_impute if own.impute == "auto" else own.impute:
        case "none":
            return node
        case "drop_rows" | "drop_column" if default_impute == "none":
            return node
        case "iterative" if name in treatments:
            others = tuple(capped(column_stats, Column(other), one.cap) for other, one in treatments.items())
            return _regression_fills(column_stats, others)[list(treatments).index(name)]
        case "mean":
            return call("fill", node, column_stats.moments(node).mean)
        case str():
            return call("fill", node, column_stats.median(node))
        case constant:
            return call("fill", node, float(constant))


@cached_by_statistics
def _regression_fills(column_stats: ColumnStatistics, nodes: tuple[Node, ...]) -> list[Node]:
    """Chained equations: each column is regressed on the others as they are filled so far, until the fills settle.

    The last regressions are frozen as nodes. In them, a predictor that is missing too counts as its mean, and the
    result is held to the column's range.
    """
    moments = [column_stats.moments(node) for node in nodes]
    mean = np.array([m.mean for m in moments])
    spread = np.array([m.deviation or 1 for m in moments])
    z = np.asfortranarray((sampled(column_stats, nodes) - mean) / spread)
    known = ~np.isnan(z)
    z[~known] = 0
    predictors = _most_correlated(z, known)
    for _ in range(_MAX_ROUNDS):
        change = 0.0
        for j in np.flatnonzero(~known.all(axis=0)).tolist():
            constant, slopes = _ridge_regression(z, known, j, predictors[j])
            fills = constant + z[np.ix_(~known[:, j], predictors[j])] @ slopes
            change = max(change, np.abs(fills - z[~known[:, j], j]).max())
            z[~known[:, j], j] = fills
        if change < _FILL_TOLERANCE:
            break
    filled: list[Node] = []
    for j, (node, m, used) in enumerate(zip(nodes, moments, predictors, strict=True)):
        constant, slopes = _ridge_regression(z, known, j, used)
        slopes = slopes * spread[j] / spread[used]
        others = [call("fill", nodes[i], float(mean[i])) for i in used]
        guess = linear(mean[j] + spread[j] * constant - slopes @ mean[used], slopes, others)
        filled.append(call("fill", node, call("min", call("max", guess, m.least), m.most) if m.count else 0))
    return filled


def _most_correlated(z: Floats, known: Mask) -> list[Ints]:
    """For each column, the others that are most correlated with it, as many as its known values can support."""
    products = z.T @ z
    closeness = np.abs(products) / np.sqrt(np.maximum(np.diag(products), 1e-300))
    np.fill_diagonal(closeness, 0)
    counts = np.minimum(known.sum(axis=0) // _ROWS_PER_PREDICTOR, _MAX_PREDICTORS)
    return [
        np.sort(np.argsort(-line, kind="stable")[: min(count, np.count_nonzero(line))])
        for line, count in zip(closeness, counts, strict=True)
    ]


def _ridge_regression(z: Floats, known: Mask, j: int, predictors: Ints) -> tuple[float, Floats]:
    """The intercept and slopes of column j on its `predictors`, over the rows where it is known.

    The ridge is as heavy as one row, so that columns that repeat each other share their slope.
    """
    if not len(predictors):
        return 0.0, np.zeros(0)
    x = z[np.ix_(known[:, j], predictors)]
    y = z[known[:, j], j]
    centre = x.mean(axis=0)
    x = x - centre
    slopes = np.linalg.solve(x.T @ x + np.eye(len(predictors)), x.T @ y)
    return float(y.mean() - centre @ slopes), slopes
