"""A single classification or regression tree."""

from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, Literal

import numpy as np
import polars as pl

from fitwell.core.arrays import Floats
from fitwell.core.errors import require_choice, require_not_negative, require_whole
from fitwell.core.finding import Finding
from fitwell.core.one_standard_error import chosen_by
from fitwell.core.words import counted
from fitwell.engine.traversal import leaves
from fitwell.fitted.model import Model
from fitwell.fitted.rules import Branch, outline
from fitwell.fitted.summary import Summary
from fitwell.fitted.trees import Nodes, Trees
from fitwell.learn.rates import leaf_etas
from fitwell.learn.training import Training
from fitwell.learn.trees.estimator import TreeData, TreeEstimator, averaged_upward, many_levels, with_parameters
from fitwell.learn.trees.pruning import PrunableTree, TreeGrower
from fitwell.table.splits.folds import Folds


@dataclass(eq=False, repr=False)
class Tree(TreeEstimator):
    """CART: split on thresholds and on sets of levels, then prune by cost-complexity.

    Parameters
    ----------
    cp
        A split stays if it saves more than this share of the root's loss. By default cross-validation chooses it.
    min_split, min_leaf
        The fewest rows in a node that is split, and in a leaf.
    max_depth
        The most splits above a leaf.
    criterion
        "gini" or "entropy", for classes. Numbers split on the family's deviance.
    prune_on
        "errors" or "deviance", for classes. By default they are pruned on errors at a given `cp`, as in R's rpart, and
        otherwise on the deviance, which also serves rare events.
    folds, rule
        How `cp` is chosen: "1se" takes the smallest tree within a standard error of the best, and "best" the best.
    most_rows
        Of more rows, a sample of this size is learned from.
    seed
        Seeds all that is random, so that the same seed gives the same result.
    formula, family, link, power, positive, exposure, offset, weights, group, time, preparation
        As for `GLM`.

    Examples
    --------
    >>> fw.Tree("claims ~ age + bonus + region", family="poisson", exposure="years").fit(policies).rules()
    """

    _: KW_ONLY
    cp: float | None = None
    min_split: int = 20
    min_leaf: int = 7
    max_depth: int = 30
    criterion: Literal["gini", "entropy"] = "gini"
    prune_on: Literal["errors", "deviance"] | None = None
    folds: int = 10
    rule: Literal["1se", "best"] = "1se"

    def _usual_space(self, features: int) -> dict[str, Any]:
        return {"cp": (1e-5, 0.05, "log"), "min_leaf": (2, 200, "log")}

    def learn(self, training: Training) -> tuple[Model, list[Finding]]:
        self._check()
        tree_data = self._tree_data(training, thin=1)
        by_errors = self.prune_on == "errors" if self.prune_on else self.cp is not None
        grower = TreeGrower.of(
            tree_data, self.criterion == "entropy", by_errors, self.min_split, self.min_leaf, self.max_depth
        )
        least, full = _overgrown(grower) if self.cp is None else (float(self.cp), grower.grow(self.cp))
        table = grower.table(full, least, self._folds(tree_data))
        chosen = self._choose(table)
        self.pruning_ = table.with_columns(chosen=pl.int_range(len(table)) == chosen)
        self.cp_ = table["cp"][chosen]
        tree = full.pruned(self.cp_, tree_data.levels)
        nodes = replace(tree.nodes, threshold=_rounded(tree, tree_data.x))
        rows = tree_data.outcomes
        if grower.rates.linearised:
            nodes = _with_exact_leaves(nodes, tree, tree_data)
        trees = Trees(tree_data.variables, nodes, np.zeros(grower.rates.width), grower.rates.family.link)
        model = tree_data.model(trees, training.task.family)
        model = tree_data.model(
            trees, with_parameters(model.task.family, rows.y, rows.weight, model.mean(tree_data.frame))
        )
        self.node_rows_ = tree.grown.rows
        self.gappy_ = np.flatnonzero(np.isnan(tree_data.x).any(axis=0)).tolist()
        return model, tree_data.findings + many_levels(trees)

    @property
    def _root(self) -> Branch:
        """The fitted tree, in words."""
        return outline(self.model, self.trees_, self.node_rows_, self.gappy_)

    def pruning(self) -> pl.DataFrame:
        """For each size of tree: `cp`, `leaves`, `training_error`, `cv_error`, `cv_se` and whether it was `chosen`.
        Errors are shares of the root's loss.
        """
        assert self.model
        return self.pruning_

    def rules(self) -> pl.DataFrame:
        """For each leaf: its `rule` in words, its training `rows`, and its `prediction` at exposure 1 and offset 0."""
        found = self._root.leaves
        classes = self.model.task.classes
        table = pl.DataFrame({"rule": [leaf.rule for leaf in found], "rows": [leaf.rows for leaf in found]})
        means = np.array([leaf.mean for leaf in found])
        if self.model.task.outputs == 1:
            return table.with_columns(prediction=means[:, 0])
        shares = [pl.Series(f"probability_{label}", means[:, k]) for k, label in enumerate(classes)]
        return table.with_columns(pl.Series("prediction", [classes[k] for k in means.argmax(axis=1)]), *shares)

    def summary(self) -> Summary:
        """The tree as indented text."""

        def lines(branch: Branch, condition: str, depth: int) -> list[str]:
            line = f"{'  ' * depth}{condition}: {branch.outcome} ({counted(branch.rows, 'row')})"
            below = (lines(child, f"{branch.question} is {child.answer}", depth + 1) for child in branch.children)
            return [line, *(line for child in below for line in child)]

        return Summary("\n".join(lines(self._root, f"{self.model.task.target} in all rows", 0)))

    def statistics(self) -> dict[str, float]:
        """The figures of the pruned tree, by name."""
        chosen = self.pruning().filter("chosen").drop("chosen").row(0, named=True)
        return {"rows": int(self.node_rows_[0])} | {name: value for name, value in chosen.items() if value is not None}

    def _check(self) -> None:
        require_whole("min_split", self.min_split, 2, 10**9)
        require_whole("min_leaf", self.min_leaf, 1, 10**9)
        require_whole("max_depth", self.max_depth, 0, 100)
        require_whole("folds", self.folds, 2 if self.cp is None or self.folds else 0)
        require_choice("criterion", self.criterion, ("gini", "entropy"))
        require_choice("rule", self.rule, ("1se", "best"))
        require_choice("loss to prune on", self.prune_on or "errors", ("errors", "deviance"))
        if self.cp is not None:
            require_not_negative("cp", self.cp)

    def _folds(self, tree_data: TreeData) -> Folds | None:
        count = min(self.folds, tree_data.separate)
        return tree_data.training.folds(count, self.seed) if count >= 2 else None

    def _choose(self, table: pl.DataFrame) -> int:
        if self.cp is not None:
            return len(table) - 1
        if table["cv_error"].has_nulls():
            return 0  # one row or group cannot vouch for any split
        return chosen_by(self.rule, table["cv_error"].to_numpy(), table["cv_se"].to_numpy())


def _overgrown(grower: TreeGrower) -> tuple[float, PrunableTree]:
    """A cp too small to be the best, and its tree. A split on noise saves about five rows' final loss."""
    share = min(0.01, 5 / len(grower.rates.y))
    cp = share
    tree = grower.grow(share)
    for _ in range(2):
        left = float(tree.grown.loss[tree.grown.feature < 0].sum() / (tree.grown.loss[0] or 1))
        if share * left < cp / 2:
            cp = share * left
            tree = grower.grow(share * left)
    return cp, tree


def _rounded(tree: PrunableTree, x: Floats) -> Floats:
    """Thresholds near the middle of their gap, in few digits, so that a rule is short and exact."""
    thresholds = tree.nodes.threshold
    gaps = tree.grown.high - tree.grown.low
    for node in np.flatnonzero((gaps > 0) & (gaps < np.inf)):
        shorter = (float(f"{thresholds[node]:.{digits}g}") for digits in range(1, 18))
        thresholds[node] = next(value for value in shorter if abs(value - thresholds[node]) <= gaps[node] / 20)
    whole = np.isin(tree.grown.feature, np.flatnonzero(~(x % 1 > 0).any(axis=0)))
    return np.where(whole, np.floor(thresholds), thresholds)


def _with_exact_leaves(nodes: Nodes, tree: PrunableTree, tree_data: TreeData) -> Nodes:
    rows = tree_data.outcomes
    leaf = leaves(tree_data.x, 0, nodes.splits)
    eta = leaf_etas(rows, rows.weight, leaf, len(nodes.feature), float(nodes.value[0, 0]))
    return replace(nodes, value=averaged_upward(nodes, eta, tree.grown.weight)[:, None])
