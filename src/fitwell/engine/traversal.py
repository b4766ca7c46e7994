"""Sending rows down stored trees. The arrays are those of `fitted.trees.Nodes`, which has checked their indices."""

import numpy as np

from fitwell.core.arrays import Floats, Ints, Mask
from fitwell.engine.kernels import kernel

# feature, child, threshold, missing_right, first_level and level_right
Splits = tuple[Ints, Ints, Floats, Mask, Ints, Mask]

_CHUNK = 256  # rows, which stay in the cache while they go down every tree


@kernel
def _goes_right(value: float, threshold: float, missing_right: bool, first_level: int, level_right: Mask) -> bool:
    """A level goes where `level_right` says, a number right if above the threshold, and NaN by `missing_right`."""
    if first_level >= 0 and value == value:
        return bool(level_right[np.uint64(first_level + int(value))])
    return (value > threshold) | ((value != value) & missing_right)


@kernel
def _traverse(x: Floats, root: int, splits: Splits, at: Ints, moving: Ints) -> None:
    """Put each row's leaf in `at`. All rows take one step in turn, so that no step waits for the one before it."""
    feature, child, threshold, missing_right, first_level, level_right = splits
    for i in range(len(x)):
        at[i] = root
        moving[i] = i
    count = len(x) if feature[root] >= 0 else 0
    while count:
        still = 0
        for k in range(count):
            i = moving[k]
            node = at[i]
            value = x[i, np.uint64(feature[node])]
            right = _goes_right(value, threshold[node], missing_right[node], first_level[node], level_right)
            at[i] = child[node] + right
            moving[np.uint64(still)] = i
            still += feature[at[i]] >= 0
        count = still


@kernel
def leaves(x: Floats, root: int, splits: Splits) -> Ints:
    """The leaf that each row reaches in the tree at `root`."""
    at = np.empty(len(x), np.uint32)
    moving = np.empty(_CHUNK, np.uint32)
    for start in range(0, len(x), _CHUNK):
        _traverse(x[start : start + _CHUNK], root, splits, at[start:], moving)
    return at


@kernel
def add_leaves(total: Floats, x: Floats, roots: Ints, outputs: Ints, splits: Splits, value: Floats) -> None:
    """Add the value of each row's leaf in every tree, in the order of the trees."""
    at = np.empty(_CHUNK, np.uint32)
    moving = np.empty(_CHUNK, np.uint32)
    for start in range(0, len(x), _CHUNK):
        rows = x[start : start + _CHUNK]
        sums = total[start : start + _CHUNK]
        for tree in range(len(roots)):
            _traverse(rows, roots[tree], splits, at, moving)
            for k in range(value.shape[1]):
                column = np.uint64(outputs[tree] + k)
                for i in range(len(rows)):
                    sums[i, column] += value[at[i], k]


@kernel
def add_steps(parts: Floats, x: Floats, roots: Ints, outputs: Ints, splits: Splits, value: Floats) -> None:
    """Saabas' path attribution: parts[row, feature] += value[child] - value[node] at each split on a row's way."""
    feature, child, threshold, missing_right, first_level, level_right = splits
    for start in range(0, len(x), _CHUNK):
        for tree in range(len(roots)):
            for i in range(start, min(start + _CHUNK, len(x))):
                node = roots[tree]
                while feature[node] >= 0:
                    j = feature[node]
                    right = _goes_right(x[i, j], threshold[node], missing_right[node], first_level[node], level_right)
                    below = child[node] + right
                    for k in range(value.shape[1]):
                        parts[i, j, outputs[tree] + k] += value[below, k] - value[node, k]
                    node = below
