"""The two ways to add a round of trees to a booster: LightGBM's leaf by leaf, and symmetric trees."""

from dataclasses import dataclass, replace
from math import log2
from typing import Any, Protocol

import lightgbm
import numpy as np

from fitwell.core.arrays import Floats, Ints, Mask
from fitwell.engine.symmetric import best_split, split_leaves
from fitwell.fitted.trees import ABOVE_ALL, Nodes, midpoints
from fitwell.learn.trees.lightgbm_text import read_nodes
from fitwell.learn.trees.objective import Objective

MIN_BINS = 32  # of a number, however few the rows; a judgement
MAX_BINS = 254  # about as fine as LightGBM's default of 255
ROWS_PER_BIN = 40  # at which trying every split of a full tree takes about as long as the pass over the rows


@dataclass(frozen=True, eq=False)
class BoostingRows:
    """Some rows' features, and their loss."""

    x: Floats
    objective: Objective


class Grower(Protocol):
    """Boosts on the `learning` rows, and follows the `held` ones. `options` are named as LightGBM's are."""

    def __init__(self, learning: BoostingRows, held: BoostingRows, levels: Ints, options: dict[str, Any]) -> None: ...

    def step(self) -> None:
        """Add a round, unless it finds no split."""

    @property
    def rounds(self) -> int: ...

    def held_deviance(self) -> float: ...

    def nodes(self, rounds: int) -> Nodes:
        """The trees of the first so many rounds."""


class LeafWise:
    """LightGBM's trees, in which the leaf that gains most is split next. A round has one for each linear predictor."""

    def __init__(self, learning: BoostingRows, held: BoostingRows, levels: Ints, options: dict[str, Any]) -> None:
        self._learning = learning.objective
        self._held = held.objective
        self._levels = levels
        self._booster = _booster(learning, held, levels, options)

    def step(self) -> None:
        if self._booster:
            self._booster.update(fobj=lambda score, _: self._learning.derivatives(score))

    @property
    def rounds(self) -> int:
        return self._booster.current_iteration() if self._booster else 0

    def held_deviance(self) -> float:
        if not self._booster:
            return self._held.deviance(self._held.start)
        return float(self._booster.eval_valid(lambda score, _: ("", self._held.deviance(score), False))[0][2])

    def nodes(self, rounds: int) -> Nodes:
        text = self._booster.model_to_string(num_iteration=rounds) if self._booster and rounds else ""
        return read_nodes(text, self._levels, len(self._learning.base), self._learning.unit)


def _booster(
    learning: BoostingRows, held: BoostingRows, levels: Ints, options: dict[str, Any]
) -> lightgbm.Booster | None:
    """A booster at its start, or None if no feature can be split."""
    if not len(levels):
        return None
    rows = learning.objective
    factors = np.flatnonzero(levels).tolist()
    data = lightgbm.Dataset(learning.x, rows.y, init_score=rows.start, categorical_feature=factors, params=options)
    if all(data.construct().feature_num_bin(j) < 2 for j in range(len(levels))):
        return None
    booster = lightgbm.Booster(options, data)
    if len(held.x):
        rows = held.objective
        booster.add_valid(data.create_valid(held.x, rows.y, init_score=rows.start, params=options), "")
    return booster


class Symmetric:
    """Trees whose nodes at one depth all ask the same question, as CatBoost's do. One tree serves all the classes.

    The questions are chosen on a sample of the rows, with noise added to each feature's gain, and the leaves' values
    come from all the rows. A node that would be left with too few rows on one side waits for the next question.
    """

    def __init__(self, learning: BoostingRows, held: BoostingRows, levels: Ints, options: dict[str, Any]) -> None:
        self._learning = learning.objective
        self._held = held.objective
        self._levels = levels
        self._options = options
        self._random = np.random.default_rng(options["seed"])
        self._rows = len(learning.x)
        count = int(np.clip(self._rows // ROWS_PER_BIN, MIN_BINS, MAX_BINS))
        self._thresholds = [
            np.arange(1, size) - 0.5 if size else _thresholds(values, count)
            for values, size in zip(learning.x.T, levels, strict=True)
        ]
        self._sizes = np.array([len(thresholds) + 2 for thresholds in self._thresholds], np.int64)
        self._bins = np.empty((len(levels), self._rows + len(held.x)), np.uint16)
        for j, thresholds in enumerate(self._thresholds):
            values = np.r_[learning.x[:, j], held.x[:, j]]
            self._bins[j] = np.where(np.isnan(values), len(thresholds) + 1, np.searchsorted(thresholds, values))
        self._missing = np.isnan(learning.x).sum(axis=0)
        self._varying = np.flatnonzero(np.ptp(self._bins[:, : self._rows], axis=1))
        self._score = np.concatenate([self._learning.start, self._held.start])
        self._trees: list[Nodes] = []

    @property
    def rounds(self) -> int:
        return len(self._trees)

    def held_deviance(self) -> float:
        return self._held.deviance(self._score[self._rows :])

    def nodes(self, rounds: int) -> Nodes:
        if not rounds:
            return replace(read_nodes("", self._levels, 1, 1.0), value=np.zeros((0, len(self._learning.base))))
        return Nodes.join(self._trees[:rounds])

    def step(self) -> None:
        derivatives = self._learning.derivatives(self._score[: self._rows])
        slope, curvature = (np.ascontiguousarray(np.atleast_2d(part.T)) for part in derivatives)
        leaf, node_of_leaf, tree = self._shape(slope, curvature)
        if len(node_of_leaf) == 1:
            return
        node = node_of_leaf[leaf]
        sums = np.array([np.bincount(node[: self._rows], row, len(tree.feature)) for row in (*slope, *curvature)]).T
        inner = np.flatnonzero(tree.feature >= 0)
        for _ in range(self._depth):
            sums[inner] = sums[tree.child[inner]] + sums[tree.child[inner] + 1]
        longest = self._options["max_delta_step"] or np.inf
        steps = -sums[:, : len(slope)] / (sums[:, len(slope) :] + self._l2)
        value = self._options["learning_rate"] * np.clip(steps, -longest, longest)
        self._score += value.take(node, axis=0).reshape(self._score.shape)
        self._trees.append(replace(tree, value=value * self._learning.unit))

    @property
    def _depth(self) -> int:
        return int(log2(self._options["num_leaves"]))

    @property
    def _l2(self) -> float:
        return max(float(self._options["lambda_l2"]), 1e-9)  # an empty leaf must have a gain

    def _shape(self, slope: Floats, curvature: Floats) -> tuple[Ints, Ints, Nodes]:
        """Each row's leaf, each leaf's node, and the tree without its values."""
        options = self._options
        random = self._random
        drawn = random.random(self._rows) < options["bagging_fraction"]
        sampled = (slope * drawn, curvature * drawn, self._l2)
        spread = np.sqrt((slope**2).sum() / max(curvature.sum(), 1e-300))
        offers = int(np.ceil(options["feature_fraction_bynode"] * len(self._varying)))
        leaf = np.zeros(self._bins.shape[1], np.uint16)
        node_of_leaf = np.zeros(1, np.int64)
        size = 2 ** (self._depth + 1)
        feature = np.full(size, -1)
        first_level = np.full(size, -1)
        child = np.zeros(size, np.int64)
        threshold = np.zeros(size)
        missing_right = np.zeros(size, bool)
        level_right = np.zeros(0, bool)
        for _ in range(self._depth if offers else 0):
            offered = random.permutation(self._varying)[:offers]
            noise = spread * random.standard_normal(offers)
            leaves = len(node_of_leaf)
            turn = int(random.integers(2 * len(slope)))
            j, right = best_split(
                self._bins, self._sizes, self._levels > 0, offered, noise, leaf, leaves, *sampled, turn
            )
            parted = split_leaves(self._bins[j], right, leaf, leaves, self._rows, options["min_data_in_leaf"])
            if not len(parted):
                continue
            parents = node_of_leaf[parted]
            left = 2 * leaves - 1 + 2 * np.arange(len(parted))
            node_of_leaf[parted] = left
            node_of_leaf = np.concatenate([node_of_leaf, left + 1])
            feature[parents] = j
            child[parents] = left
            missing_right[parents] = self._missing_right(j, right)
            if self._levels[j]:
                first_level[parents] = len(level_right)
                level_right = np.concatenate([level_right, right[:-1]])
            else:
                below = np.count_nonzero(~right[:-1])
                threshold[parents] = np.concatenate([[-ABOVE_ALL], self._thresholds[j], [ABOVE_ALL]])[below]
        zero = np.zeros(1, np.int64)
        used = slice(2 * len(node_of_leaf) - 1)
        splits = (feature[used], child[used], threshold[used], missing_right[used], first_level[used], level_right)
        return leaf, node_of_leaf, Nodes(zero, zero, *splits, np.zeros((0, 0)))

    def _missing_right(self, j: int, right: Mask) -> bool:
        """Where training had no missing value, one follows most of the rows."""
        return bool(right[-1] if self._missing[j] else right[self._bins[j, : self._rows]].mean() > 0.5)


def _thresholds(values: Floats, count: int) -> Floats:
    """Between every two distinct values or, if there are more than `count`, above that many quantiles."""
    known = np.sort(values[~np.isnan(values)])
    distinct = np.unique(known)
    places = np.arange(len(distinct) - 1)
    if len(distinct) > count:
        places = np.intersect1d(places, np.searchsorted(distinct, known[np.arange(1, count) * len(known) // count]))
    return np.clip(midpoints(distinct[places], distinct[places + 1]), -ABOVE_ALL, ABOVE_ALL)
