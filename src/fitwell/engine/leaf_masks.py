"""Many rows through small trees at once, with no branch.

A tree's leaves, from left to right, are the bits of a word. A split that sends a row right rules out the leaves on its
left, and the row's leaf is the first that no split rules out. What a feature rules out depends only on its bin, so a
row's word is the AND of one entry of a table for each feature, and vector lanes work out several trees at a time.
"""

from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.cpython.unsafe.numbers import trailing_zeros
from numba.extending import intrinsic

from fitwell.core.arrays import Floats, Ints
from fitwell.engine.descend import Splits
from fitwell.engine.kernels import kernel

_LEAVES, _TREES, _ROWS = 64, 32, 32_768  # in a word, in a table, and binned at a time
_FEWEST_ROWS, _MOST_FEATURES, _MOST_BINS = 4096, 64, 8192  # beyond these, going down the trees is as quick
_ALL = np.uint64(2**64 - 1)


def added_by_masks(
    total: Floats, x: Floats, levels: Ints, roots: Ints, outputs: Ints, splits: Splits, value: Floats
) -> bool:
    """`add_leaves`, to the last bit, or else False if the trees are too large or the rows too few."""
    feature, child, threshold = splits[:3]
    if len(x) < _FEWEST_ROWS or value.shape[1] > 1:
        return False
    used = np.unique(feature[feature >= 0])
    if len(used) > _MOST_FEATURES or np.isnan(threshold).any():
        return False
    leaves, inner = np.zeros((len(roots), _LEAVES), np.int64), np.full((len(roots), _LEAVES), -1)
    if not _number(roots, feature, child, leaves, inner, kept := np.zeros(leaves.shape, np.uint64)):
        return False
    # A feature's bins are its levels, or the gaps between its thresholds, and then one for missing values.
    edges = [np.arange(1.0, levels[j]) - 0.5 if levels[j] else np.unique(threshold[feature == j]) for j in used]
    bounds = np.concatenate([np.zeros(0), *(np.r_[its, np.inf, np.inf] for its in edges)])
    if len(bounds) > _MOST_BINS:
        return False
    starts, place = np.cumsum([0, *(len(its) + 2 for its in edges)]), np.searchsorted(used, feature)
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
    above, first = np.empty(_LEAVES, np.int64), np.empty(_LEAVES, np.int64)
    for tree in range(len(roots)):
        node, depth, count = roots[tree], 0, 0
        while True:
            while feature[node] >= 0:
                if count + depth == _LEAVES - 1:
                    return False
                above[depth], first[depth] = node, count
                node, depth = child[node], depth + 1
            leaves[tree, count] = node
            if not depth:
                break
            depth -= 1
            inner[tree, count] = above[depth]
            kept[tree, count] = ~((_ALL >> np.uint64(_LEAVES - 1 - count)) & (_ALL << np.uint64(first[depth])))
            node, count = child[above[depth]] + 1, count + 1
    return True


@kernel
def _binned(x: Floats, used: Ints, levels: Ints, starts: Ints, bounds: Floats) -> Ints:
    bins = np.empty((len(x), len(used)), np.uint16)
    for i in range(len(x)):
        for k in range(len(used)):
            value, low, size = x[i, used[k]], starts[k], starts[k + 1] - starts[k] - 1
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
    _, _, threshold, missing_right, first_level, level_right = splits
    table[:] = _ALL
    for tree in range(len(inner)):
        for k in range(_LEAVES):
            node, word = inner[tree, k], kept[tree, k]
            if node < 0:
                break
            low, missing = starts[place[node]], starts[place[node] + 1] - 1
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
    words = np.empty(_TREES, np.uint64)
    for i in range(len(bins)):
        words[:] = _ALL
        for k in range(bins.shape[1]):
            _and_row(words, table, bins[i, k])
        if total.shape[1] > 1:
            for tree in range(len(outputs)):
                total[i, outputs[tree]] += values[tree, trailing_zeros(words[tree])]
        else:  # the sum stays in a register
            running = total[i, 0]
            for tree in range(len(outputs)):
                running += values[tree, trailing_zeros(words[tree])]
            total[i, 0] = running


@intrinsic  # type: ignore[untyped-decorator]
def _and_row(typing: Any, words: Any, table: Any, row: Any) -> Any:
    """`words &= table[row]` in vector lanes, which numba does not use for so short a loop."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        lanes = ir.VectorType(ir.IntType(64), _TREES).as_pointer()
        own, first = (
            builder.bitcast(context.make_array(kind)(context, builder, array).data, lanes)
            for kind, array in zip((words, table), arguments, strict=False)
        )
        entry = builder.load(builder.gep(first, [arguments[2]]), align=8)
        builder.store(builder.and_(builder.load(own, align=8), entry), own, align=8)

    return numba.void(words, table, numba.intp), build
