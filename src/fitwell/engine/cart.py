"""Growing a classification or regression tree, and the order in which cost-complexity pruning takes it down."""

from math import inf
from typing import NamedTuple

import numpy as np

from fitwell.core.arrays import Floats, Ints, Mask
from fitwell.engine.cart_split import TIE, Sample, SplitRule, best_level_split, best_numeric_split, purity
from fitwell.engine.kernels import kernel


class GrownTree(NamedTuple):
    """A tree's nodes, laid out as in `fitted.trees.Nodes`. A split on a number lies between `low` and `high`."""

    feature: Ints
    child: Ints
    low: Floats
    high: Floats
    missing_right: Mask
    first_level: Ints
    level_right: Mask
    rows: Ints
    weight: Floats
    sums: Floats
    loss: Floats


@kernel
def grow_tree(
    x: Floats, levels: Ints, order: Ints, sample: Sample, own: Floats, rule: SplitRule, pruning: SplitRule, cp: float
) -> GrownTree:
    """Split by `rule` until no split below a node could save `cp` times the root's loss.

    `x` has a row for each feature. `order` lists the rows sorted by each feature that is a number, and last in any
    order; it is overwritten. A node's loss is the sum of its rows' `own` less its purity under `pruning` or, if that
    has a negative criterion, the weight that is not of its largest class.
    """
    most = 2 * (order.shape[1] // rule.min_leaf) + 1
    feature = np.full(most, -1)
    child = np.zeros(most, np.int64)
    first_level = np.full(most, -1)
    low = np.zeros(most)
    high = np.zeros(most)
    missing_right = np.zeros(most, np.bool_)
    start = np.zeros(most, np.int64)
    size = np.zeros(most, np.int64)
    depth = np.zeros(most, np.int64)
    weight = np.zeros(most)
    sums = np.zeros((most, rule.width))
    loss = np.zeros(most)
    widest = 1 + (levels.max() if len(levels) else 0)
    level_right = np.zeros(widest, np.bool_)
    trial = np.zeros(widest, np.bool_)
    used = 0
    goes_right = np.zeros(x.shape[1], np.bool_)
    spare = np.empty(order.shape[1], order.dtype)
    size[0] = order.shape[1]
    count = 1
    waiting = [0]
    while waiting:
        node = waiting.pop()
        begin = start[node]
        end = start[node] + size[node]
        rows = order[-1, begin:end]
        total = sums[node]
        weight[node], loss[node] = _sum_up(rows, sample, own, pruning, total)
        if size[node] < max(rule.min_split, 2 * rule.min_leaf) or depth[node] >= rule.max_depth:
            continue
        if loss[node] <= max(cp, TIE) * loss[0]:
            continue
        best = 0.0
        number = 0
        for k in range(rule.width):
            best += purity(total[k], weight[node], rule)
        tie = TIE * (abs(best) + loss[node])
        if used + widest > len(level_right):
            level_right = np.concatenate((level_right, level_right))
        for j in range(len(levels)):
            if levels[j]:
                found = best_level_split(
                    x[j], rows, sample, total, weight[node], rule, best, tie, trial[: levels[j] + 1]
                )
                if found > best:
                    best = found
                    feature[node] = j
                    missing_right[node] = trial[levels[j]]
                    for level in range(levels[j]):
                        level_right[used + level] = trial[level]
            else:
                split = best_numeric_split(x[j], order[number, begin:end], sample, total, weight[node], rule, best, tie)
                number += 1
                if split[0] > best:
                    feature[node] = j
                    best, low[node], high[node], missing_right[node] = split
        if feature[node] < 0:
            continue
        sides = level_right[used : used + levels[feature[node]]]
        _send(x[feature[node]], rows, low[node], missing_right[node], sides, goes_right)
        if len(sides):
            first_level[node] = used
            used += len(sides)
        left = 0
        for k in range(len(order)):
            left = _partition(order[k, begin:end], goes_right, spare)
        child[node] = count
        count = count + 2
        start[count - 2] = begin
        start[count - 1] = begin + left
        size[count - 2] = left
        size[count - 1] = size[node] - left
        for below in (count - 1, count - 2):
            depth[below] = depth[node] + 1
            waiting.append(below)
    return GrownTree(
        feature[:count],
        child[:count],
        low[:count],
        high[:count],
        missing_right[:count],
        first_level[:count],
        level_right[:used],
        size[:count],
        weight[:count],
        sums[:count],
        loss[:count],
    )


@kernel
def _sum_up(rows: Ints, sample: Sample, own: Floats, pruning: SplitRule, sums: Floats) -> tuple[float, float]:
    """Fill a node's `sums`. Gives its weight, and its loss: Σ own - purity, or else the misclassified weight."""
    column, amount, weights = sample
    weight = loss = largest = 0.0
    for i in rows:
        sums[column[i]] += amount[i]
        weight = weight + weights[i]
        loss = loss + own[i]
    for total in sums:
        loss = loss - purity(total, weight, pruning)
        largest = max(largest, total)
    if pruning.criterion < 0:
        loss = min(largest, weight - largest) if len(sums) == 1 else weight - largest
    return weight, max(loss, 0.0)


@kernel
def _send(x: Floats, rows: Ints, low: float, missing_right: bool, level_right: Mask, goes_right: Mask) -> None:
    """Mark in `goes_right` the side of a split to which each of the `rows` goes."""
    for i in rows:
        if np.isnan(x[i]):
            goes_right[i] = missing_right
        elif len(level_right):
            goes_right[i] = level_right[int(x[i])]
        else:
            goes_right[i] = x[i] > low


@kernel
def _partition(rows: Ints, goes_right: Mask, spare: Ints) -> int:
    """Move the rows that go left to the front, keeping the order on each side, and count them."""
    left = right = 0
    for place in range(len(rows)):
        i = rows[place]
        rows[np.uint64(left)] = spare[np.uint64(right)] = i
        left = left + 1 - goes_right[i]
        right = right + goes_right[i]
    for place in range(right):
        rows[left + place] = spare[place]
    return left


@kernel
def complexities(feature: Ints, child: Ints, loss: Floats) -> Floats:
    """For each node, the cost-complexity α from which the best pruned tree no longer splits it; 0 for a leaf.

    Taken alone, a node's α is the maximum, over the subtrees from it, of loss saved / number of splits. Dinkelbach's
    iteration finds that: include the splits below whose α exceeds the ratio so far, and compute the ratio again. Last,
    each α is capped by the parent's, so that no node outlasts its parent.
    """
    complexity = np.zeros(len(feature))
    for node in range(len(feature) - 1, -1, -1):
        worth = -inf
        while feature[node] >= 0:
            saved = loss[node]
            splits = 1
            waiting = [child[node], child[node] + 1]
            while waiting:
                below = waiting.pop()
                if feature[below] >= 0 and complexity[below] > worth:
                    splits += 1
                    waiting.append(child[below])
                    waiting.append(child[below] + 1)
                else:
                    saved -= loss[below]
            if not saved / splits > worth:
                break
            worth = complexity[node] = saved / splits
    for node in range(len(feature)):
        if feature[node] >= 0:
            for below in (child[node], child[node] + 1):
                complexity[below] = min(complexity[below], complexity[node])
    return complexity
