"""A grown tree with its sequence of pruned subtrees, and their cross-validated errors."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl

from fitwell.core.arrays import Floats, Ints, Mask
from fitwell.core.metrics import weighted_mean
from fitwell.core.threads import each
from fitwell.engine import cart_split
from fitwell.engine.cart import GrownTree, complexities, grow_tree
from fitwell.engine.cart_split import Sample, SplitRule
from fitwell.engine.traversal import leaves
from fitwell.fitted.trees import ABOVE_ALL, Nodes, midpoints
from fitwell.learn.rates import Rates
from fitwell.learn.trees.estimator import TreeData
from fitwell.table.splits.folds import Folds

_MAX_SIZES = 60  # in a pruning table
_ERRORS = -1  # stands for misclassified weight, which is none of `cart_split`'s criteria


@dataclass(frozen=True, eq=False)
class PrunableTree:
    """`cp` is, for each node, the share of the root's loss that a split must save for the node to become a leaf."""

    grown: GrownTree
    means: Floats
    cp: Floats

    @property
    def nodes(self) -> Nodes:
        g = self.grown
        zero = np.zeros(1, np.int64)
        threshold = np.where(np.isinf(g.high), ABOVE_ALL, midpoints(g.low, g.high))
        return Nodes(
            zero, zero, g.feature, g.child, threshold, g.missing_right, g.first_level, g.level_right, self.means
        )

    def pruned(self, cp: float, levels: Ints) -> "PrunableTree":
        g = self.grown
        splits = self.cp > cp
        kept = np.sort(np.r_[0, g.child[splits], g.child[splits] + 1])
        splits = splits[kept]
        on_levels = splits & (g.first_level[kept] >= 0)
        sizes = levels[g.feature[kept[on_levels]]]
        first_level = np.full(len(kept), -1)
        first_level[on_levels] = np.cumsum(sizes) - sizes
        moved = np.repeat(g.first_level[kept[on_levels]] - first_level[on_levels], sizes)
        grown = GrownTree(
            np.where(splits, g.feature[kept], -1),
            np.where(splits, np.searchsorted(kept, g.child[kept]), 0),
            np.where(splits & ~on_levels, g.low[kept], 0.0),
            np.where(splits & ~on_levels, g.high[kept], 0.0),
            g.missing_right[kept] & splits,
            first_level,
            g.level_right[np.arange(sizes.sum()) + moved],
            *(values[kept] for values in (g.rows, g.weight, g.sums, g.loss)),
        )
        return PrunableTree(grown, self.means[kept], np.where(splits, self.cp[kept], 0))

    def standing(self, cp: float) -> Ints:
        """For each node, the one that stands for it in the tree pruned at `cp`: itself, or a leaf above it."""
        above = np.arange(len(self.cp))
        cut = np.flatnonzero((self.grown.feature >= 0) & (self.cp <= cp))
        above[self.grown.child[cut]] = above[self.grown.child[cut] + 1] = cut
        while (above != (higher := above[above])).any():
            above = higher
        return above


@dataclass(frozen=True, eq=False)
class TreeGrower:
    """Grows trees on subsets of some rows, which it sorts only once. `by_errors` prunes on misclassified weight."""

    tree_data: TreeData
    rates: Rates
    rule: SplitRule
    by_errors: bool

    @classmethod
    def of(
        cls, tree_data: TreeData, entropy: bool, by_errors: bool, min_split: int, min_leaf: int, depth: int
    ) -> "TreeGrower":
        rates = Rates.of(tree_data.outcomes)
        family = rates.family
        criterion = cart_split.ENTROPY if entropy else cart_split.GINI
        power = 0.0
        if family.variance_power is not None:
            criterion = cart_split.POWER
            power = family.variance_power
        rule = SplitRule(criterion, power, rates.width, int(min_split), int(min_leaf), int(depth))
        return cls(tree_data, rates, rule, by_errors and family.has_classes)

    @cached_property
    def _x(self) -> Floats:
        return np.ascontiguousarray(self.tree_data.x.T)

    @cached_property
    def _order(self) -> Ints:
        ranked = [np.argsort(self._x[j], kind="stable") for j in np.flatnonzero(self.tree_data.levels == 0)]
        return np.array([*ranked, np.arange(len(self.rates.y))], np.uint32)

    @cached_property
    def _centre(self) -> float:
        """Squared error is summed about the mean, or a large level would drown it."""
        return float(self.rates.y.mean()) if self.rule.criterion == cart_split.POWER and not self.rule.power else 0.0

    @cached_property
    def _sample(self) -> tuple[Sample, Floats]:
        """With each row's `own` part of a node's deviance, which is its deviance from any mean plus its purity
        there.
        """
        y = self.rates.y - self._centre
        weight = self.rates.weight
        power = self.rule.power
        if self.rates.width > 1:
            return Sample(y.astype(np.uint32), weight, weight), np.zeros(len(y))
        safe = np.where(y > 0, y, 1)
        if self.rule.criterion != cart_split.POWER:
            own = -2 * self.rates.family.loss(y, y)
        elif power in (1, 2):
            own = 2 * np.log(safe) * (y if power == 1 else -1)
        else:
            own = 2 * y ** (2 - power) / ((1 - power) * (2 - power))
        return Sample(np.zeros(len(y), np.uint32), weight * y, weight), weight * own

    def grow(self, cp: float, rows: Mask | None = None) -> PrunableTree:
        """The tree of these rows, pruned at `cp`."""
        order = self._order.copy() if rows is None else self._order[rows[self._order]].reshape(len(self._order), -1)
        pruning = self.rule
        if self.rates.family.support.is_proportion:
            pruning = self.rule._replace(criterion=_ERRORS if self.by_errors else cart_split.ENTROPY)
        grown = grow_tree(self._x, self.tree_data.levels, order, *self._sample, self.rule, pruning, float(cp))
        means = self.rates.inside(grown.sums + self._centre * grown.weight[:, None], grown.weight)
        complexity = np.round(complexities(grown.feature, grown.child, grown.loss) / (grown.loss[0] or 1), 12)
        return PrunableTree(grown, means, complexity.astype(float)).pruned(cp, self.tree_data.levels)

    def table(self, tree: PrunableTree, least: float, folds: Folds | None) -> pl.DataFrame:
        """A row for each subtree, from the root alone up: the least `cp` that gives it, and its errors as shares of the
        root's. Each fold's tree is pruned at the geometric mean of the range of cp that gives the subtree.
        """
        g = tree.grown
        inner = np.flatnonzero(tree.grown.feature >= 0)
        inner = inner[np.argsort(-tree.cp[inner], kind="stable")]
        cps = np.unique(np.r_[tree.cp[inner], least])[::-1]
        middles = np.r_[np.inf, np.sqrt(cps[1:] * cps[:-1])]
        splits = np.searchsorted(-tree.cp[inner], -cps)
        if len(cps) > _MAX_SIZES:
            shown = np.unique(np.searchsorted(splits + 1, np.geomspace(1, splits[-1] + 1, _MAX_SIZES).round()))
            cps = cps[shown]
            middles = middles[shown]
            splits = splits[shown]
        saved = np.r_[0, np.cumsum(g.loss[inner] - g.loss[g.child[inner]] - g.loss[g.child[inner] + 1])]
        table = pl.DataFrame({"cp": cps, "leaves": splits + 1, "training_error": 1 - saved[splits] / (g.loss[0] or 1)})
        if folds is None:
            return table.with_columns(cv_error=pl.lit(None, pl.Float64), cv_se=pl.lit(None, pl.Float64))
        errors = self._held_out(middles, folds) / (g.loss[0] / g.weight[0] or 1)
        return table.with_columns(cv_error=errors[:, 0], cv_se=errors[:, 1])

    def _held_out(self, cps: Floats, folds: Folds) -> Floats:
        """The mean held-out loss at each cp, and its standard error."""
        # No finer split would be kept.
        labels = folds.of(self.tree_data.frame)
        least = float(cps.min(initial=1))

        def fit(fold: int) -> tuple[PrunableTree, Ints]:
            tree = self.grow(least, folds.trains(fold, labels))
            return tree, leaves(self.tree_data.x[labels == fold], 0, tree.nodes.splits)

        present = [fold for fold in np.unique(labels[labels >= 0]).tolist() if folds.trains(fold, labels).any()]
        fits = list(each(fit, present))
        rows = np.concatenate([np.flatnonzero(labels == fold) for fold in present])
        held = replace(self.rates, y=self.rates.y[rows], weight=self.rates.weight[rows])
        cluster = replace(self.tree_data.outcomes, frame=self.tree_data.frame[rows]).cluster
        results = []
        for cp in cps:
            means = np.concatenate([tree.means[tree.standing(cp)][leaf] for tree, leaf in fits])
            if not self.by_errors:
                losses = held.losses(means)
            else:
                losses = (means.argmax(axis=1) != held.y) * 1.0 if held.width > 1 else abs(held.y - (means[:, 0] > 0.5))
            estimate = weighted_mean(losses, held.weight, cluster)
            results.append((estimate.value, estimate.se))
        return np.array(results)
