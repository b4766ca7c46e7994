"""Many rows through small trees at once, with no branch: QuickScorer (Lucchese and others, 2015), on binned features.

A tree's leaves, from left to right, are the bits of a word. A split that sends a row right rules out the leaves on its
left, and the row's leaf is the first that no split rules out. What a feature rules out depends only on its bin, so a
row's word is the AND of one entry of a table for each feature, and the loop over trees is vectorised.
"""

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from fitwell.core.arrays import Floats, Ints
from fitwell.engine.kernels import kernel
from fitwell.engine.traversal import Splits

MAX_LEAVES = 64  # the bits of a word
MIN_ROWS = 4096  # with fewer, filling the tables takes as long as going down the trees
MAX_FEATURES = 64  # with more, so does a row's look-up for each
MAX_BINS = 8192  # a table then takes 2 MB, and a larger one would not stay in the cache
_TREES = 32  # in one table
_ROWS = 32_768  # binned at a time, which takes at most 4 MB
_ALL = np.uint64(2**64 - 1)  # the mask in which every leaf can still be reached


def added_by_masks(
    total: Floats, x: Floats, levels: Ints, roots: Ints, outputs: Ints, splits: Splits, value: Floats
) -> bool:
    """`add_leaves`, to the last bit, or else False if the trees are too large or the rows too few."""
    feature, child, threshold = splits[:3]
    if len(x) < MIN_ROWS or value.shape[1] > 1:
        return False
    used = np.unique(feature[feature >= 0])
    if len(used) > MAX_FEATURES or np.isnan(threshold).any():
        return False
    leaves = np.zeros((len(roots), MAX_LEAVES), np.int64)
    inner = np.full((len(roots), MAX_LEAVES), -1)
    kept = np.zeros(leaves.shape, np.uint64)
    if not _number(roots, feature, child, leaves, inner, kept):
        return False
    # A feature's bins are its levels, or the gaps between its thresholds, and then one for missing values.
    edges = [np.arange(1.0, levels[j]) - 0.5 if levels[j] else np.unique(threshold[feature == j]) for j in used]
    bounds = np.concatenate([np.zeros(0), *(np.r_[its, np.inf, np.inf] for its in edges)])
    if len(bounds) > MAX_BINS:
        return False
    starts = np.cumsum([0, *(len(its) + 2 for its in edges)])
    place = np.searchsorted(used, feature)
    table = np.empty((len(bounds), _TREES), np.uint64)
    for start in range(0, len(x), _ROWS):
        bins = _binned(x[start : start + _ROWS], used, levels, starts, bounds)
        for first in range(0, len(roots), _TREES):
            some = slice(first, first + _TREES)
            _fill(table, inner[some], kept[some], place, starts, bounds, splits)
            _add(total[start : start + _ROWS], bins, table, outputs[some], value[leaves[some], 0])
    return True


@kernel
def _number(roots: Ints, feature: Ints, child: Ints, leaves: Ints, inner: Ints, kept: Ints) -> bool:
    """List each tree's leaves and splits from left to right, with the leaves that going right at a split keeps."""
    above = np.empty(MAX_LEAVES, np.int64)
    first = np.empty(MAX_LEAVES, np.int64)
    for tree in range(len(roots)):
        node = roots[tree]
        depth = 0
        count = 0
        while True:
            while feature[node] >= 0:
                if count + depth == MAX_LEAVES - 1:
                    return False
                above[depth] = node
                first[depth] = count
                node = child[node]
                depth = depth + 1
            leaves[tree, count] = node
            if not depth:
                break
            depth -= 1
            inner[tree, count] = above[depth]
            kept[tree, count] = ~((_ALL >> np.uint64(MAX_LEAVES - 1 - count)) & (_ALL << np.uint64(first[depth])))
            node = child[above[depth]] + 1
            count = count + 1
    return True


@kernel
def _binned(x: Floats, used: Ints, levels: Ints, starts: Ints, bounds: Floats) -> Ints:
    """Each row's bin of each used feature: its level, a binary search among the thresholds, or the last if NaN."""
    bins = np.empty((len(x), len(used)), np.uint16)
    for i in range(len(x)):
        for k in range(len(used)):
            value = x[i, used[k]]
            low = starts[k]
            size = starts[k + 1] - starts[k] - 1
            if value != value:
                low += size
            elif levels[used[k]]:
                low += int(value)
            else:
                while size > 1:
                    half = size >> 1
                    low += half * (value > bounds[np.uint64(low + half - 1)])
                    size -= half
            bins[i, k] = low
    return bins


@kernel
def _fill(table: Ints, inner: Ints, kept: Ints, place: Ints, starts: Ints, bounds: Floats, splits: Splits) -> None:
    """table[bin, tree] = the AND of the `kept` masks of the tree's splits that send this bin right."""
    _, _, threshold, missing_right, first_level, level_right = splits
    table[:] = _ALL
    for tree in range(len(inner)):
        for k in range(MAX_LEAVES):
            node = inner[tree, k]
            word = kept[tree, k]
            if node < 0:
                break
            low = starts[place[node]]
            missing = starts[place[node] + 1] - 1
            if missing_right[node]:
                table[missing, tree] &= word
            if first_level[node] >= 0:
                for level in range(missing - low):
                    if level_right[first_level[node] + level]:
                        table[low + level, tree] &= word
            else:
                for row in range(low + 1 + np.searchsorted(bounds[low:missing], threshold[node]), missing):
                    table[row, tree] &= word


@kernel
def _add(total: Floats, bins: Ints, table: Ints, outputs: Ints, values: Floats) -> None:
    """Add each tree's leaf value. The leaf is the lowest set bit of the AND of table[bin, tree] over the row's bins."""
    words = np.empty(_TREES, np.uint64)
    for i in range(len(bins)):
        words[:] = _ALL
        for k in range(bins.shape[1]):
            masks = table[bins[i, k]]
            for tree in range(len(masks)):  # measured to be quicker than with the constant count
                words[tree] &= masks[tree]
        if total.shape[1] > 1:
            for tree in range(len(outputs)):
                total[i, outputs[tree]] += values[tree, trailing_zeros(words[tree])]
        else:  # the sum stays in a register
            running = total[i, 0]
            for tree in range(len(outputs)):
                running += values[tree, trailing_zeros(words[tree])]
            total[i, 0] = running
