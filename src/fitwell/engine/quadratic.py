"""What adding or dropping columns does to a deviance that is quadratic in the coefficients.

For least squares the answers are exact. For other families they are the score and Wald statistics.
"""

from dataclasses import dataclass
from math import sqrt

import numpy as np
from scipy.linalg import lapack, null_space

from fitwell.core.arrays import Floats, Ints
from fitwell.engine.cholesky import ALIASED
from fitwell.engine.kernels import kernel


@dataclass(frozen=True)
class Changes:
    """For each of some moves: the change in deviance and in rank, and about how far it moves a row's predictor."""

    deviance: Floats
    rank: Ints
    reach: Floats


def independent(gram: Floats, columns: Ints) -> Ints:
    """The columns that those before them do not explain."""
    part = gram[np.ix_(columns, columns)]
    floor = ALIASED * np.diag(part)
    upper, failed = lapack.dpotrf(part)
    if not failed and (np.diag(upper) ** 2 > floor).all():
        return columns
    return columns[np.diag(_lower(part, floor)) > 0]


def inverse_root(gram: Floats, kept: Ints) -> Floats:
    """S with SS' the inverse of the kept columns' Gram matrix. A column that it cannot tell from the rest gets 0."""
    if not len(kept):
        return np.zeros((0, 0))
    part = gram[np.ix_(kept, kept)]
    upper, failed = lapack.dpotrf(part)
    if not failed:
        return np.asarray(lapack.dtrtri(upper)[0])
    upper = _lower(part, ALIASED * np.diag(part)).T
    lost = np.diag(upper) == 0
    return np.asarray(lapack.dtrtri(upper + np.diag(lost))[0] * ~lost)


def additions(gram: Floats, gradient: Floats, kept: Ints, groups: list[Ints], extent: Floats) -> Changes:
    """Each group of columns added to the fit of the `kept` ones. `extent` is the largest size of each column."""
    root = inverse_root(gram, kept)
    explained = gram[:, kept] @ root
    unexplained = gradient - explained @ (gradient[kept] @ root)
    ends = np.cumsum([0, *map(len, groups)])
    return Changes(*_additions(gram, explained, unexplained, np.concatenate([kept[:0], *groups]), ends, extent))


def removals(gram: Floats, beta: Floats, kept: Ints, aliased: Ints, groups: list[Ints], extent: Floats) -> Changes:
    """Each group of columns taken from a fit. Its `aliased` columns may stand in for those that go, so what is tested
    is only the contrasts that they cannot make up.
    """
    lengths = np.sqrt(np.diag(gram))
    root = np.zeros((len(gram), len(kept)))
    place = np.zeros(len(gram), bool)
    root[kept] = inverse_root(gram, kept)
    place[kept] = True
    aliased = aliased[lengths[aliased] > 0]
    root = root * lengths[:, None]
    scaled = beta * lengths
    makeup = root @ (root[kept].T @ (gram[np.ix_(kept, aliased)] / lengths[kept, None] / lengths[aliased]))
    makeup[np.abs(makeup) < 1e-6] = 0
    changes = Changes(np.zeros(len(groups)), np.zeros(len(groups), int), np.zeros(len(groups)))
    for move, group in enumerate(groups):
        going = group[place[group]]
        values = scaled[going]
        spread = root[going]
        if makeup[going].any() and (spare := makeup[np.ix_(going, ~np.isin(aliased, group))]).any():
            contrasts = null_space(spare.T, rcond=1e-6).T
            values = contrasts @ values
            spread = contrasts @ spread
        if len(values):
            covariance = spread @ spread.T
            lower = _lower(covariance, np.zeros(len(values)))
            changes.deviance[move] = np.square(_forward(lower, values)).sum()
            changes.rank[move] = -len(values)
            changes.reach[move] = _reach(beta[going], lengths[going] ** 2, extent[going])
    return changes


@kernel
def _lower(gram: Floats, floor: Floats) -> Floats:
    """Cholesky's factor, with a column of zeros wherever the pivot does not exceed the floor."""
    lower = np.zeros(gram.shape)
    for i in range(len(gram)):
        row = lower[i]
        for j in range(i + 1):
            rest = gram[i, j]
            other = lower[j]
            for k in range(j):
                rest -= row[k] * other[k]
            if j < i:
                row[j] = rest / other[j] if other[j] else 0.0
            elif rest > floor[i]:
                row[i] = sqrt(rest)
    return lower


@kernel
def _forward(lower: Floats, values: Floats) -> Floats:
    """Forward substitution: x with Lx = values, and 0 wherever L's pivot is 0."""
    solved = np.zeros(len(values))
    for i in range(len(values)):
        if lower[i, i]:
            rest = values[i]
            for k in range(i):
                rest -= lower[i, k] * solved[k]
            solved[i] = rest / lower[i, i]
    return solved


@kernel
def _reach(step: Floats, information: Floats, extent: Floats) -> float:
    """The most that each coefficient's step moves a row, averaged by the coefficient's part in the statistic."""
    total = 0.0
    parts = 0.0
    for j in range(len(step)):
        part = step[j] ** 2 * information[j]
        total = total + part * abs(step[j]) * extent[j]
        parts = parts + part
    return total / parts if parts else 0.0


@kernel
def _additions(
    gram: Floats, explained: Floats, gradient: Floats, members: Ints, ends: Ints, extent: Floats
) -> tuple[Floats, Ints, Floats]:
    """The score statistic of each group of columns: the deviance changes by -U'V⁻¹U.

    U is the group's gradient, and V its block of `gram` less what the fitted columns explain. Also gives the rank that
    the group adds, and its `_reach`.
    """
    count = len(ends) - 1
    deviance = np.zeros(count)
    rank = np.zeros(count, np.int64)
    reach = np.zeros(count)
    for move in range(count):
        group = members[ends[move] : ends[move + 1]]
        size = len(group)
        rest = np.zeros((size, size))
        floor = np.zeros(size)
        score = np.zeros(size)
        sizes = np.zeros(size)
        for i in range(size):
            a = group[i]
            floor[i] = ALIASED * gram[a, a]
            score[i] = gradient[a]
            sizes[i] = extent[a]
            for j in range(i + 1):
                b = group[j]
                shared = 0.0
                for k in range(explained.shape[1]):
                    shared += explained[a, k] * explained[b, k]
                rest[i, j] = gram[a, b] - shared
        lower = _lower(rest, floor)
        step = _forward(lower, score)
        for i in range(size):
            deviance[move] -= step[i] ** 2
        for i in range(size - 1, -1, -1):
            if lower[i, i]:
                rank[move] += 1
                step[i] /= lower[i, i]
                for k in range(i):
                    step[k] -= lower[i, k] * step[i]
        reach[move] = _reach(step, floor, sizes)
    return deviance, rank, reach
