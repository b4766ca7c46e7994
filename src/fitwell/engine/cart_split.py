"""The best split of a node on one feature.

A node's impurity is a constant for each row, less a `purity` that depends only on the node's sums. So a split gains the
purities of its two sides less that of the whole.
"""

from math import inf, log
from typing import NamedTuple

import numpy as np

from fitwell.core.arrays import Floats, Ints, Mask
from fitwell.engine.kernels import kernel

# The splitting criteria, as numbers for numba.
POWER = 0  # the deviance of a variance μ^power
GINI = 1  # Gini impurity
ENTROPY = 2  # the deviance of classes
TIE = 1e-11  # purities within this share of each other are equal, and the first split found stands

_MAX_EXHAUSTIVE = 10  # levels whose every division is tried, for more than two classes


class SplitRule(NamedTuple):
    """`criterion` is POWER (the deviance of variance μ^`power`; 0 is squared error), GINI or ENTROPY."""

    criterion: int
    power: float
    width: int
    min_split: int
    min_leaf: int
    max_depth: int


class Sample(NamedTuple):
    """Row i adds `amount[i]` to a node's sum number `column[i]`, and `weight[i]` to its weight."""

    column: Ints
    amount: Floats
    weight: Floats


@kernel
def _part(total: float, weight: float, rule: SplitRule) -> float:
    """The purity that a sum S of weight W gives: minus its deviance at the mean S / W, up to a constant.

    That is S² / W for squared error and Gini, 2 S log(S / W) for Poisson and entropy, -2 W log(S / W) for gamma, and 2
    W (S / W)^(2 - p) / ((1 - p)(2 - p)) for any other power p.
    """
    if rule.criterion == GINI or (rule.criterion == POWER and rule.power == 0):
        return total * total / weight
    if total <= 0:
        return 0.0 if rule.power < 2 else -inf
    if rule.criterion == ENTROPY or rule.power == 1:
        return 2 * total * log(total / weight)
    if rule.power == 2:
        return -2 * weight * log(total / weight)
    return float(2 * weight * (total / weight) ** (2 - rule.power) / ((1 - rule.power) * (2 - rule.power)))


@kernel
def purity(total: float, weight: float, rule: SplitRule) -> float:
    """What one of a node's sums adds to its purity. With two classes, the one sum stands for both."""
    if weight <= 0:
        return -inf
    if rule.criterion != POWER and rule.width == 1:
        return _part(total, weight, rule) + _part(weight - total, weight, rule)
    return _part(total, weight, rule)


@kernel
def _divided(side: Floats, weight: float, sums: Floats, whole: float, rule: SplitRule) -> float:
    """The purity of both sides of a split, one of which has the sums `side` and this `weight`."""
    both = 0.0
    for k in range(rule.width):
        both += purity(side[k], weight, rule) + purity(sums[k] - side[k], whole - weight, rule)
    return both


@kernel
def best_numeric_split(
    x: Floats, rows: Ints, sample: Sample, sums: Floats, whole: float, rule: SplitRule, best: float, tie: float
) -> tuple[float, float, float, bool]:
    """If a split beats the purity `best`: its purity, the values on either side of it, and whether missing goes right.

    `rows` are sorted by x, with the missing last. They are tried on each side, and on their own.
    """
    count = known = len(rows)
    while known and np.isnan(x[rows[known - 1]]):
        known -= 1
    low = 0.0
    high = 0.0
    missing_right = False
    for turn in range(1 + (known < count)):
        before = rows[known : count if turn else known]
        scanned = rows[: min(known, count - len(before) - rule.min_leaf + 1)]
        alone = turn == 0 and count - known >= rule.min_leaf
        if rule.width == 1:
            found, cut = _scan_one(x, before, scanned, alone, sample, sums[0], whole, rule, best, tie)
        else:
            found, cut = _scan_classes(x, before, scanned, alone, sample, sums, whole, rule, best, tie)
        if found > best:
            best = found
            low = x[rows[cut]]
            high = x[rows[cut + 1]] if cut + 1 < known else inf
            missing_right = turn == 0 if known < count else 2 * (cut + 1) < count
    return best, low, high, missing_right


@kernel
def _scan_classes(
    x: Floats,
    before: Ints,
    rows: Ints,
    alone: bool,
    sample: Sample,
    sums: Floats,
    whole: float,
    rule: SplitRule,
    best: float,
    tie: float,
) -> tuple[float, int]:
    """The best purity, and the last of `rows` on its left. Those `before` go left; all `rows` may, if `alone`."""
    column, amount, weights = sample
    left = np.zeros(rule.width)
    weight = 0.0
    cut = -1
    for i in before:
        left[column[i]] += amount[i]
        weight += weights[i]
    for place in range(len(rows) - 1 + alone):
        i = rows[place]
        left[column[i]] += amount[i]
        weight += weights[i]
        if len(before) + place + 1 >= rule.min_leaf and (place + 1 == len(rows) or x[rows[place + 1]] > x[i]):
            both = _divided(left, weight, sums, whole, rule)
            if both > best + tie:
                best = both
                cut = place
    return best, cut


@kernel
def _scan_one(
    x: Floats,
    before: Ints,
    rows: Ints,
    alone: bool,
    sample: Sample,
    total: float,
    whole: float,
    rule: SplitRule,
    best: float,
    tie: float,
) -> tuple[float, int]:
    """`_scan_classes` for one sum. A split gains at most a multiple of what it gains in squared error (as
    log t ≤ t - 1), so most thresholds are passed over without a division or a logarithm.
    """
    _, amount, weights = sample
    mean = total / whole
    parent = purity(total, whole, rule)
    multiple = inf
    if rule.criterion != POWER:
        multiple = 2.0 if rule.criterion == GINI else 2 / (mean * (1 - mean))
    elif rule.power == 0 or rule.power == 1:
        multiple = 2 / mean if rule.power else 1.0
    left = 0.0
    weight = 0.0
    cut = -1
    bar = (best - parent) / (multiple * whole)
    for i in before:
        left = left + amount[i]
        weight = weight + weights[i]
    for place in range(len(rows) - 1 + alone):
        i = rows[np.uint64(place)]
        left = left + amount[i]
        weight = weight + weights[i]
        if (left - mean * weight) ** 2 < bar * weight * (whole - weight):
            continue
        if len(before) + place + 1 >= rule.min_leaf and (place + 1 == len(rows) or x[rows[place + 1]] > x[i]):
            both = purity(left, weight, rule) + purity(total - left, whole - weight, rule)
            if both > best + tie:
                best = both
                cut = place
                bar = (both - parent) / (multiple * whole)
    return best, cut


@kernel
def best_level_split(
    x: Floats,
    rows: Ints,
    sample: Sample,
    sums: Floats,
    whole: float,
    rule: SplitRule,
    best: float,
    tie: float,
    right: Mask,
) -> float:
    """If a split beats the purity `best`: its purity, and in `right` the side of each level and, last, of the missing.

    With one sum, the best division is a cut among the levels in order of their means. With several classes every
    division is tried or, past ten levels, the order of each class's share. Absent levels follow the larger side.
    """
    column, amount, weights = sample
    size = len(right)
    totals = np.zeros((size, rule.width))
    weight = np.zeros(size)
    count = np.zeros(size, np.int64)
    for i in rows:
        level = np.uint64(size - 1 if np.isnan(x[i]) else int(x[i]))
        totals[level, column[i]] += amount[i]
        weight[level] += weights[i]
        count[level] += 1
    present = np.flatnonzero(count)
    if len(present) < 2:
        return best
    left = np.zeros(rule.width)
    goes_left = np.zeros(size, np.bool_)
    exhaustive = len(present) == 2 or (rule.width > 1 and len(present) <= _MAX_EXHAUSTIVE)
    for k in range(1 if exhaustive else rule.width):
        moves = _gray_moves(len(present) - 1) if exhaustive else _ranked(totals, weight, present, k)[:-1]
        left[:] = 0.0
        goes_left[:] = False
        side = 0.0
        taken = 0
        steps = 0
        smaller = False
        for step in range(len(moves)):
            level = present[moves[step]]
            sign = -1 if goes_left[level] else 1
            goes_left[level] = sign > 0
            side = side + sign * weight[level]
            taken = taken + sign * count[level]
            both = 0.0
            for c in range(rule.width):
                left[c] += sign * totals[level, c]
                both += purity(left[c], side, rule) + purity(sums[c] - left[c], whole - side, rule)
            if rule.min_leaf <= taken <= len(rows) - rule.min_leaf and both > best + tie:
                best = both
                steps = step + 1
                smaller = 2 * taken < len(rows)
        if steps:
            for other in range(size):
                right[other] = smaller or count[other] > 0
            for move in moves[:steps]:
                right[present[move]] = not right[present[move]]
    return best


@kernel
def _ranked(totals: Floats, weight: Floats, present: Ints, k: int) -> Ints:
    """The places of the `present` levels, in the order of their means of sum k."""
    means = np.empty(len(present))
    for place, level in enumerate(present):
        means[place] = totals[level, k] / weight[level]
    return np.argsort(means, kind="mergesort")


@kernel
def _gray_moves(items: int) -> Ints:
    """The Gray code: which item to move across at each step, so that every subset of them comes up once."""
    moves = np.zeros(2**items - 1, np.int64)
    for step in range(len(moves)):
        while not (step + 1) >> moves[step] & 1:
            moves[step] += 1
    return moves
