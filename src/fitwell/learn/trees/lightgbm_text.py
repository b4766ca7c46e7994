"""LightGBM's text for a model, read into the stored form."""

import numpy as np

from fitwell.core.arrays import Floats, Ints
from fitwell.fitted.trees import Nodes

# Bits of a split's `decision_type`.
_ON_LEVELS = 1
_MISSING_LEFT = 2  # missing values go left
_SAW_MISSING = 8  # the feature had NaN in training


def read_nodes(text: str, levels: Ints, width: int, scale: float) -> Nodes:
    """`levels` counts each feature's levels, a round has `width` trees, and values are multiplied by `scale`.

    A missing value where the training rows had none follows the larger branch; LightGBM itself would take it for 0.
    """
    blocks = text.partition("\nend of trees")[0].split("\nTree=")[1:]
    trees = [dict(line.split("=") for line in block.split("\n") if "=" in line) for block in blocks]

    def reals(key: str) -> Floats:
        return np.array(" ".join(tree.get(key, "") for tree in trees).split(), float)

    def whole(key: str) -> Ints:
        return reals(key).astype(np.int64)

    # All trees are read at once. LightGBM numbers splits from 0 and leaves from -1 down, afresh in each tree.
    sizes = whole("num_leaves") - 1
    number = np.arange(len(trees))
    splits = int(sizes.sum())
    before = np.cumsum(sizes) - sizes
    owner = np.repeat(number, sizes)
    roots = 2 * before + number
    child = 2 * np.arange(splits) + owner + 1
    left, right = (
        np.where(below >= 0, before[owner] + below, splits + before[owner] + owner + ~below)
        for below in (whole("left_child"), whole("right_child"))
    )
    source = np.empty(2 * splits + len(trees), np.int64)  # each node's place among all splits and then all leaves
    source[roots] = np.where(sizes, before, splits + before + number)
    source[child] = left
    source[child + 1] = right

    feature = whole("split_feature")
    threshold = reals("threshold")
    decision = whole("decision_type")
    count = np.r_[whole("internal_count"), whole("leaf_count")]
    on_levels = decision & _ON_LEVELS > 0
    missing_right = np.where(decision & _SAW_MISSING, decision & _MISSING_LEFT == 0, count[right] > count[left])

    # A set of levels that go left is a run of 32-bit words, and the threshold says which of its tree's runs.
    sets = np.flatnonzero(on_levels)
    words = np.r_[whole("cat_threshold"), 0]
    runs = np.diff(whole("cat_boundaries"))
    runs = runs[runs > 0]
    runs_before = np.r_[0, np.cumsum(whole("num_cat"))][owner[sets]]
    needed = levels[feature[sets]]
    first_level = np.full(splits, -1)
    first_level[sets] = np.cumsum(needed) - needed
    run = np.repeat(runs_before + threshold[sets].astype(int), needed)
    word, bit = np.divmod(np.arange(needed.sum()) - np.repeat(first_level[sets], needed), 32)
    level_right = words[np.where(word < runs[run], (np.cumsum(runs) - runs)[run] + word, -1)] >> bit & 1 == 0

    at = np.minimum(source, splits)  # a leaf reads the filler
    return Nodes(
        roots,
        number % width,
        np.r_[feature, -1][at],
        np.r_[child, 0][at],
        np.r_[np.where(on_levels, 0.0, threshold), 0.0][at],
        np.r_[missing_right, False][at],
        np.r_[first_level, -1][at],
        level_right,
        scale * np.r_[reals("internal_value"), reals("leaf_value")][source, None],
    )
