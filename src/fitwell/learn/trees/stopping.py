"""Early stopping across the folds of a cross-validation, so that no rows are set aside for it."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from fitwell.core.families import Family
from fitwell.fitted.outcomes import Outcomes
from fitwell.learn.preparing import prepared
from fitwell.learn.trees.boosting import Bag, Boosting
from fitwell.learn.trees.estimator import TreeData
from fitwell.learn.trees.objective import Objective
from fitwell.learn.validation import FoldSplit
from fitwell.table.source import collect

EXTRA_TREES_ROUNDS = 2  # times as many: their errors are mostly variance, which the rest of the bag averages away
SYMMETRIC_ROUNDS = 1.5  # the same for symmetric trees, whose splits are less random


@dataclass(frozen=True, eq=False)
class Overgrown:
    """A fold's booster, grown on all its training rows until well after its test rows stopped improving.

    The bag's deviances are on the family's own scale, so those of different folds can be added.
    """

    bag: Bag
    family: Family

    @classmethod
    def of(cls, boosting: Boosting, split: FoldSplit) -> "Overgrown":
        tree_data = boosting._tree_data(prepared(split.train, boosting.preparation))
        objective = Objective.of(tree_data.outcomes, boosting._fitted_family(tree_data))
        held = Outcomes(tree_data.training.task, collect(split.test))
        return cls(boosting._watched(tree_data, objective, held), objective.family)


@dataclass(eq=False, repr=False)
class Stopped(Boosting):
    """Makes a model of the first `rounds` of a booster that is already `grown`, from the rows that grew it."""

    grown: Overgrown = field(kw_only=True)

    def _fitted_family(self, tree_data: TreeData) -> Family:
        return self.grown.family

    def _bags(self, tree_data: TreeData, objective: Objective, first: int = 0) -> list[Bag]:
        return [self.grown.bag.first(self.rounds or 0)]


def cross_stopped(boosting: Boosting, folds: Sequence[Overgrown]) -> list[Stopped]:
    """Each fold's booster, stopped at the round that is best for the other folds' test rows.

    The best round for its own test rows would flatter its score on them.
    """
    curves = [fold.bag.deviances for fold in folds]
    longest = max(map(len, curves))
    padded = np.array([np.pad(curve, (0, longest - len(curve)), mode="edge") for curve in curves])
    rounds = [int(np.delete(padded, fold, axis=0).sum(axis=0).argmin()) for fold in range(len(folds))]
    options = boosting.get_params(deep=False)
    return [Stopped(**options | {"rounds": best}, grown=fold) for fold, best in zip(folds, rounds, strict=True)]


def for_all_rows(boosting: Boosting, stopped: Sequence[Stopped]) -> Boosting:
    """With the folds' mean number of rounds, raised in proportion to the rows, and further for random trees."""
    rounds = sum(fold.rounds or 0 for fold in stopped) / (len(stopped) - 1)
    if boosting.extra_trees:
        rounds *= EXTRA_TREES_ROUNDS
    elif boosting.symmetric:
        rounds *= SYMMETRIC_ROUNDS
    return replace(boosting, rounds=min(round(rounds), boosting.max_rounds))
