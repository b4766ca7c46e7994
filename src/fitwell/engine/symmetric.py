"""Symmetric, or oblivious, trees: all the nodes at one depth ask the same question (Prokhorenkova and others, 2018).

A feature's values are in bins, of which the last is for missing ones. `slope` and `curvature` hold the derivatives of
the loss, with a row for each linear predictor and a column for each training row. `bins` may go on to further rows.
"""

import numpy as np

from fitwell.core.arrays import Floats, Ints, Mask
from fitwell.engine.kernels import kernel, summing_kernel


@kernel
def bin_order(bins: Ints, size: int, is_factor: bool, slope: Floats, curvature: Floats, l2: float, coin: bool) -> Ints:
    """The order in which splits take the bins: levels by their Newton steps, and a number's missing at either end."""
    if not is_factor:
        return (np.arange(size) + (size - 1) * coin) % size
    slopes = np.zeros(size)
    curvatures = np.full(size, l2)
    for i in range(len(slope)):
        slopes[bins[i]] += slope[i]
        curvatures[bins[i]] += curvature[i]
    order = np.arange(size)
    for i in range(1, size):  # an insertion sort, which compiles far sooner than NumPy's
        j = i
        while j and slopes[order[j - 1]] * curvatures[i] > slopes[i] * curvatures[order[j - 1]]:
            order[j] = order[j - 1]
            j -= 1
        order[j] = i
    return order


@summing_kernel
def add_gains(
    gains: Floats, bins: Ints, order: Ints, leaf: Ints, leaves: int, slope: Floats, curvature: Floats, l2: float
) -> None:
    """Add to `gains[b]` the fall in deviance if every leaf sends the bins `order[: b + 1]` to the left."""
    sums = np.zeros((len(order), leaves, 2))
    for i in range(len(slope)):
        sums[bins[i], leaf[i], 0] += slope[i]
        sums[bins[i], leaf[i], 1] += curvature[i]
    whole = np.zeros((2, leaves))
    for b in range(len(order)):
        for k in range(leaves):
            whole[0, k] += sums[b, k, 0]
            whole[1, k] += sums[b, k, 1]
    unsplit = 0.0
    for k in range(leaves):
        unsplit += whole[0, k] ** 2 / (whole[1, k] + l2)
    left = np.zeros((2, leaves))
    for b in range(len(order) - 1):
        added = sums[order[b]]
        gain = 0.0
        for k in range(leaves):
            g = left[0, k] + added[k, 0]
            h = left[1, k] + added[k, 1]
            left[0, k] = g
            left[1, k] = h
            gain += g**2 / (h + l2) + (whole[0, k] - g) ** 2 / (whole[1, k] - h + l2)
        gains[b] += gain - unsplit


@kernel
def best_split(
    bins: Ints,
    sizes: Ints,
    is_factor: Mask,
    offered: Ints,
    noise: Floats,
    leaf: Ints,
    leaves: int,
    slope: Floats,
    curvature: Floats,
    l2: float,
    turn: int,
) -> tuple[int, Mask]:
    """The `offered` feature whose root gain plus `noise` is highest, and which of its bins go right.

    The `turn` picks the linear predictor that orders the levels, and the end that takes the missing values.
    """
    best = -np.inf
    feature = offered[0]
    goes_right = np.zeros(sizes[feature], np.bool_)
    lead = turn // 2 % len(slope)
    for place, j in enumerate(offered):
        order = bin_order(bins[j], sizes[j], is_factor[j], slope[lead], curvature[lead], l2, turn % 2 == 1)
        gains = np.zeros(sizes[j] - 1)
        for k in range(len(slope)):
            add_gains(gains, bins[j], order, leaf, leaves, slope[k], curvature[k], l2)
        cut = gains.argmax()
        if gains[cut] > 0 and np.sqrt(gains[cut]) + noise[place] > best:
            best = np.sqrt(gains[cut]) + noise[place]
            feature = j
            goes_right = np.zeros(sizes[j], np.bool_)
            for b in order[cut + 1 :]:
                goes_right[b] = True
    return feature, goes_right


@kernel
def split_leaves(bins: Ints, goes_right: Mask, leaf: Ints, leaves: int, rows: int, min_leaf: int) -> Ints:
    """Split the leaves that keep `min_leaf` of the first `rows` on each side, and give their numbers.

    Rows that go left keep their leaf's number, and those that go right get the next that is free.
    """
    counts = np.zeros((leaves, 2), np.int64)
    for i in range(rows):
        counts[leaf[i], int(goes_right[bins[i]])] += 1
    moved = np.empty((leaves, 2), np.int64)
    parted = np.empty(leaves, np.int64)
    count = 0
    for k in range(leaves):
        moved[k, 0] = moved[k, 1] = k
        if min(counts[k, 0], counts[k, 1]) >= min_leaf:
            moved[k, 1] = leaves + count
            parted[count] = k
            count += 1
    for i in range(len(leaf)):
        leaf[i] = moved[leaf[i], int(goes_right[bins[i]])]
    return parted[:count]
