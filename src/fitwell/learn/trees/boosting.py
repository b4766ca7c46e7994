"""Gradient boosting, for every family."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, replace
from math import ceil
from typing import TYPE_CHECKING, Any, ClassVar, cast

import numpy as np
import polars as pl

from fitwell.core.arrays import Floats, Mask
from fitwell.core.errors import FitwellError, require_not_negative, require_share, require_whole, suggestion
from fitwell.core.families import Family
from fitwell.core.finding import Finding
from fitwell.core.privacy import MIN_CELL
from fitwell.core.threads import each, thread_count
from fitwell.core.words import counted
from fitwell.design.factors import MAX_LEVELS
from fitwell.design.preparation import Preparation
from fitwell.design.terms import Factor, Numbers
from fitwell.fitted.model import Model
from fitwell.fitted.outcomes import Outcomes
from fitwell.fitted.trees import Nodes, Trees, feature_matrix, with_generated
from fitwell.learn.thresholds import with_thresholds
from fitwell.learn.training import Training
from fitwell.learn.trees.encodings import Encoder
from fitwell.learn.trees.estimator import TreeData, TreeEstimator, with_parameters
from fitwell.learn.trees.features import Features, Pilot, of_pairs, with_encodings
from fitwell.learn.trees.growers import BoostingRows, Grower, LeafWise, Symmetric
from fitwell.learn.trees.objective import Objective
from fitwell.table.scale.streamed import Streamed
from fitwell.table.source import Local, Source

if TYPE_CHECKING:
    from fitwell.table.scale.cluster import Remote

ROUNDS_EXHAUSTED = "rounds-exhausted"  # the finding's code

_LONGEST_STEP = 3.0  # of a leaf's Newton step, before the learning rate: where the loss is flat it could be any size
_MAX_SHARDS = 16  # each adds a booster that every row is scored by, so beyond this the shards grow instead

# Boosters of different shapes err differently, so their average usually beats the best of them.
_SHAPES: tuple[dict[str, Any], ...] = (
    {},
    {"num_leaves": 4},
    {"feature_fraction_bynode": 0.25},
    {"extra_trees": True, "num_leaves": 31, "feature_fraction_bynode": 1.0},
)


@dataclass(frozen=True, eq=False)
class Bag:
    """One booster. If it watched held rows, `deviances` has theirs at the start and after each round."""

    nodes: Nodes
    generated: tuple[Numbers, ...]
    rounds: int
    deviances: Floats

    def first(self, rounds: int) -> "Bag":
        if rounds >= self.rounds:
            return self
        nodes = self.nodes.first(rounds * len(self.nodes.roots) // self.rounds)
        return Bag(nodes, self.generated, rounds, self.deviances[: rounds + 1])


@dataclass(eq=False, repr=False)
class Boosting(TreeEstimator):
    """Gradient boosting: small trees added in turn on the scale of the link, each a Newton step on the deviance.

    Each of `bags` boosters stops when its own fold of the training rows no longer improves, and their η are averaged.
    Options left at None follow the number of rows.

    Parameters
    ----------
    learning_rate
        The factor that shrinks each tree.
    leaves
        The most in one tree.
    min_leaf
        The fewest effective rows in a leaf. LightGBM counts a row as its Hessian over the mean Hessian of the node that
        is split. For unweighted least squares that is 1. Otherwise a row of twice the weight or exposure counts twice.
    l2
        The ridge penalty on the leaves' values.
    column_fraction, row_fraction
        The shares of the columns and of the rows that are sampled.
    extra_trees
        Whether to draw thresholds at random.
    max_rounds
        The most trees in one booster.
    rounds
        A fixed number of trees, in place of early stopping.
    bags
        The number of boosters.
    varied
        Whether to give the bags trees of different shapes.
    monotone
        Maps columns to 1 or -1: the mean may only rise, or only fall, with them.
    encode
        Whether factors of many levels get out-of-fold target and count encodings. They are then not limited to 1,000
        levels.
    pairs
        Adds up to so many encodings of pairs of factors, and as many ratios, differences and deviations from a group's
        mean.
    symmetric
        Whether all the nodes at one depth of a tree ask the same question.
    most_rows
        Of more rows, a sample of this size is learned from. On a cluster they are dealt into shards instead, and each
        shard has its own bags.
    seed
        Seeds all that is random, so that the same seed gives the same result.
    formula, family, link, power, positive, exposure, offset, weights, group, time, preparation
        As for `GLM`.

    Attributes
    ----------
    rounds_
        The bags' mean number of rounds.

    Examples
    --------
    >>> fw.Boosting("claims ~ age + bonus", family="poisson", exposure="years", monotone={"bonus": 1}).fit(policies)
    """

    _: KW_ONLY
    learning_rate: float | None = None
    leaves: int | None = None
    min_leaf: int | None = None
    l2: float = 3.0
    column_fraction: float = 0.6
    row_fraction: float = 0.8
    extra_trees: bool = False
    max_rounds: int = 3000
    rounds: int | None = None
    bags: int | None = None
    varied: bool = False
    monotone: Mapping[str, int] | None = None
    encode: bool = False
    pairs: int = 0
    symmetric: bool = False

    _fits_thresholds: ClassVar[bool] = True

    def _usual_space(self, features: int) -> dict[str, Any]:
        return {
            "leaves": (2, 128, "log"),
            "min_leaf": (5, 500, "log"),
            "l2": (0.01, 100.0, "log"),
            "column_fraction": (0.3, 1.0),
            "row_fraction": (0.5, 1.0),
            "extra_trees": [False, True],
        }

    def learn(self, training: Training) -> tuple[Model, list[Finding]]:
        self._check()
        tree_data = self._tree_data(training)
        family = self._fitted_family(tree_data)
        objective = Objective.of(tree_data.outcomes, family)
        if tree_data.training is training or isinstance(training.rows, Local | Streamed):
            grounds: Source[TreeData] = Local([tree_data])
            bags = self._bags(tree_data, objective)
            findings = list(tree_data.findings)
        else:
            grounds, bags = self._on_workers(training, tree_data, objective)
            findings = [_sharded(training.count, grounds.reduce(lambda _: 1))]
        self.rounds_ = round(sum(bag.rounds for bag in bags) / len(bags))
        limits = None if training.task.offset or training.task.exposure else objective.limits
        trees = replace(_averaged(tree_data, bags, objective), limits=limits)
        if family.link == "log" and not family.support.is_proportion:
            trees = _balanced(trees, grounds)
        if self.rounds is None and self.rounds_ > 0.98 * self.max_rounds:
            message = f"Boosting was still improving when it reached its limit of {self.max_rounds:,} rounds."
            findings.append(Finding(ROUNDS_EXHAUSTED, "info", message, "Raise `max_rounds` or `learning_rate`."))
        model = tree_data.model(trees, family)
        return with_thresholds(model, training) if family.is_ordered else model, findings

    def _bags(self, tree_data: TreeData, objective: Objective, first: int = 0) -> list[Bag]:
        """The boosters of some rows in memory. Their numbers, which give them seeds and shapes, start at `first`."""
        options = self._options(tree_data)
        splits = self._splits(tree_data)
        timed = tree_data.training.task.time

        def boost(bag: int) -> Bag:
            shape = _SHAPES[(first + bag) % len(_SHAPES)] if self.varied else {}
            own = options | shape | {"seed": self.seed + first + bag}
            if not timed or self.rounds is not None:
                return self._boost(tree_data, objective, own, *splits[bag], self.rounds)
            # The latest rows say when to stop, and then all are learned from: they matter too much to be left out.
            rounds = self._boost(tree_data, objective, own, *splits[0], None).rounds
            return self._boost(tree_data, objective, own, *_all_rows(tree_data), rounds)

        return list(each(boost, range((self.bags or 1) if timed else len(splits))))

    def _on_workers(
        self, training: Training, sample: TreeData, objective: Objective
    ) -> tuple[Source[TreeData], list[Bag]]:
        """Shards of all the rows, none smaller than the sample, and their boosters."""
        from fitwell.learn.trees.on_workers import shards

        count = min(training.count // self.most_rows, max(_MAX_SHARDS, self.bags or 1))
        bags = ceil((self.bags or 1) / count)
        estimator = replace(self, bags=bags)
        blank = objective.take(np.zeros(len(objective.y), bool))  # the sample's rows need not travel

        def boost(shard: tuple[int, TreeData]) -> list[Bag]:
            number, tree_data = shard
            return estimator._bags(tree_data, blank.on(tree_data.outcomes), number * bags)

        numbered = shards(cast("Remote[pl.DataFrame]", training.rows), sample, count, self.seed)
        return numbered.map(lambda shard: shard[1]), numbered.reduce(boost)

    def _fitted_family(self, tree_data: TreeData) -> Family:
        """The family's parameters from the spread about a pilot booster's means, in its held rows if it has any."""
        family = tree_data.training.task.family
        if not family.estimates_parameter:
            return family
        train, held = self._splits(tree_data)[0]
        rows = held if held.any() else train
        counts = Objective.of(tree_data.outcomes, family.pilot)
        pilot = _averaged(
            tree_data, [self._boost(tree_data, counts, self._options(tree_data), train, held, self.rounds)], counts
        )
        eta = counts.eta((pilot.total(tree_data.x[rows])[:, 0] + counts.offset[rows]) / counts.unit)
        return with_parameters(family, counts.y[rows], tree_data.outcomes.weight[rows], family.mean(eta))

    def _default_preparation(self, thin: int) -> Preparation:
        return Preparation(thin=MIN_CELL, most_levels=MAX_LEVELS) if self.encode else super()._default_preparation(thin)

    def _check(self) -> None:
        for name, least, most in (("leaves", 2, 4096), ("min_leaf", 1, 10**9), ("rounds", 0, 10**6), ("bags", 1, 100)):
            if getattr(self, name) is not None:
                require_whole(name, getattr(self, name), least, most)
        require_whole("max_rounds", self.max_rounds, 1)
        require_whole("pairs", self.pairs, 0)
        if self.symmetric and (self.monotone or self.extra_trees or self.varied):
            raise FitwellError("Symmetric trees cannot be `monotone`, `extra_trees` or `varied`. Leave one option out.")
        require_not_negative("l2", self.l2)
        require_share("column_fraction", self.column_fraction)
        require_share("row_fraction", self.row_fraction)
        if self.learning_rate is not None:
            require_share("learning_rate", self.learning_rate)

    def _options(self, tree_data: TreeData) -> dict[str, Any]:
        rows = len(tree_data.x)
        min_leaf = self.min_leaf or int(np.clip(rows**0.5 / 4, 2, 100))
        return {
            "objective": "none",
            "metric": "none",
            "num_class": tree_data.training.task.linear_predictors,
            "learning_rate": self.learning_rate or (0.05 if rows < 200_000 else 0.1),
            "num_leaves": self.leaves or int(np.clip(rows**0.5 / 8, 4, 63)),
            "min_data_in_leaf": min_leaf,
            "min_data_per_group": min_leaf,
            "min_data_in_bin": 1 if rows < 1000 else 3,
            "cat_smooth": min(10, min_leaf),
            "lambda_l2": self.l2,
            "max_delta_step": 0 if tree_data.training.task.family.is_least_squares else _LONGEST_STEP,
            "feature_fraction_bynode": self.column_fraction,
            "bagging_fraction": self.row_fraction if rows * self.row_fraction >= 10 else 1,
            "bagging_freq": 1,
            "extra_trees": bool(self.extra_trees),
            "monotone_constraints": self._directions(tree_data),
            "feature_pre_filter": False,
            "seed": self.seed,
            "deterministic": True,
            "force_col_wise": True,
            "verbosity": -1,
        }

    def _directions(self, tree_data: TreeData) -> list[int]:
        if not self.monotone:
            return []
        if not isinstance(self.monotone, Mapping):
            raise FitwellError("`monotone` maps columns to 1 (rising) or -1 (falling), as in {'age': -1}.")
        for name, direction in self.monotone.items():
            users = [variable for variable in tree_data.variables if name in variable.columns or name == variable.label]
            if not users:
                labels = [variable.label for variable in tree_data.variables]
                raise FitwellError(f"`monotone` names `{name}`, which the formula lacks. {suggestion(name, labels)}")
            if len(users) > 1 or users[0].label != name or isinstance(users[0], Factor):
                raise FitwellError(f"To be monotone, `{name}` must be a number that the formula uses once, as it is.")
            if direction not in (1, -1, 0):
                raise FitwellError(f"`monotone` takes 1 (rising) or -1 (falling) for `{name}`, not {direction!r}.")
        return [int(self.monotone.get(variable.label, 0)) for variable in tree_data.variables]

    def _splits(self, tree_data: TreeData) -> list[tuple[Mask, Mask]]:
        """For each bag, the rows that it learns from and those that stop it."""
        if self.rounds is not None:
            return [_all_rows(tree_data)] * (self.bags or 1)
        rows = len(tree_data.x)
        bags = self.bags or (5 if rows < 50_000 else 3 if rows < 200_000 else 1)
        if tree_data.separate < 2:
            raise FitwellError("Early stopping needs at least 2 separate rows or groups. Add some, or give `rounds`.")
        count = min(tree_data.separate, max(bags, 5 if rows < 50_000 else 8))
        folds = tree_data.training.folds(5 if tree_data.training.task.time else count, self.seed)
        labels = folds.of(tree_data.frame)
        chosen = np.unique(labels)[::-1][: 1 if folds.forward else bags]
        return [(folds.trains(fold, labels), labels == fold) for fold in chosen]

    def _boost(
        self,
        tree_data: TreeData,
        objective: Objective,
        options: dict[str, Any],
        train: Mask,
        held: Mask,
        rounds: int | None,
    ) -> Bag:
        """Boost for so many `rounds` or, if that is None, until the `held` rows stop improving."""
        bag = self._grown(
            tree_data, objective, options, train, BoostingRows(tree_data.x[held], objective.take(held)), rounds
        )
        return bag if rounds is not None else bag.first(_best_round(bag.deviances))

    def _watched(self, tree_data: TreeData, objective: Objective, held: Outcomes) -> Bag:
        """Boost on all the rows, until well after some others stop improving."""
        watched = BoostingRows(feature_matrix(tree_data.variables, held.frame), objective.on(held))
        bag = self._grown(tree_data, objective, self._options(tree_data), _all_rows(tree_data)[0], watched, None)
        return replace(bag, deviances=bag.deviances * objective.scale)

    def _grown(
        self,
        tree_data: TreeData,
        objective: Objective,
        options: dict[str, Any],
        train: Mask,
        held: BoostingRows,
        rounds: int | None,
    ) -> Bag:
        options = options | {"num_threads": thread_count()}
        features = self._features(tree_data, objective, options, train)
        if self.monotone:
            options["monotone_constraints"] = options["monotone_constraints"] + [0] * len(features.generated)
        held = replace(held, x=with_generated(held.x, features.generated))
        kind: type[Grower] = Symmetric if self.symmetric else LeafWise
        grower = kind(BoostingRows(features.x, objective.take(train)), held, features.levels, options)
        deviances = np.zeros(0)
        if rounds is None:
            deviances = _until_no_better(grower, self.max_rounds, ceil(10 + 2 / options["learning_rate"]))
        for _ in range(rounds or 0):
            grower.step()
        return Bag(grower.nodes(grower.rounds), features.generated, grower.rounds, deviances)

    def _features(self, tree_data: TreeData, objective: Objective, options: dict[str, Any], train: Mask) -> Features:
        """The given features of the `train` rows, and those that are learned from them."""
        given = Features(tree_data.variables, tree_data.x[train])
        if not (self.encode or self.pairs) or tree_data.separate < 2:
            return given
        encoder = Encoder.of(tree_data, objective, train, options["seed"])
        features = with_encodings(given, encoder) if self.encode else given
        if not self.pairs or len(tree_data.variables) < 2:
            return features
        pilot = Pilot.of(features, encoder.objective, options)
        # A feature made of the time would drift away from its training range, and one of a monotone column undo that.
        fixed = {tree_data.training.task.time, *(self.monotone or ())}
        is_free = np.array([fixed.isdisjoint(variable.columns) for variable in tree_data.variables])
        return features.plus(of_pairs(given, encoder, replace(pilot, strength=pilot.strength * is_free), self.pairs))


def _until_no_better(grower: Grower, most: int, patience: int) -> Floats:
    """The held rows' deviance at the start and after each round, until `patience` rounds have not improved it."""
    deviances = [grower.held_deviance()]
    least = deviances[0]
    waited = 0
    for _ in range(most):
        grower.step()
        waited += 1
        if grower.rounds == len(deviances):  # a round that finds no split adds no tree
            deviances.append(grower.held_deviance())
        if _improves(deviances[-1], least, deviances[0]):
            least = deviances[-1]
            waited = 0
        elif waited >= patience:
            break
    return np.array(deviances)


def _best_round(deviances: Floats) -> int:
    best = 0
    for number, deviance in enumerate(deviances):
        if _improves(deviance, deviances[best], deviances[0]):
            best = number
    return best


def _improves(deviance: float, least: float, first: float) -> bool:
    return deviance < least - max(1e-6 * least, 1e-7 * first)


def _averaged(tree_data: TreeData, bags: list[Bag], objective: Objective) -> Trees:
    """The bags as one set of trees, in which each keeps its own generated features."""
    given = len(tree_data.variables)
    generated: list[Numbers] = []
    parts = []
    for bag in bags:
        own = given + len(generated) + np.arange(len(bag.generated))
        parts.append(bag.nodes.renumbered(np.r_[np.arange(given), own]))
        generated += bag.generated
    nodes = Nodes.join(parts)
    nodes = replace(nodes, value=nodes.value / len(bags))
    return Trees(tree_data.variables, nodes, objective.base, generated=tuple(generated)).pruned()


def _all_rows(tree_data: TreeData) -> tuple[Mask, Mask]:
    return np.ones(len(tree_data.x), bool), np.zeros(len(tree_data.x), bool)


def _sharded(rows: int, shards: int) -> Finding:
    message = f"The workers boosted on all {rows:,} rows, in {counted(shards, 'random shard')}."
    remedy = "Raise `most_rows` for fewer and larger shards, which learn more detail and take more memory."
    return Finding("sharded", "info", message, remedy, evidence={"rows": float(rows), "shards": float(shards)})


def _balanced(trees: Trees, grounds: Source[TreeData]) -> Trees:
    """Make the expected total that of the training rows. Under the log link, boosting that stops early falls short."""

    def totals(tree_data: TreeData) -> Floats:
        rows = tree_data.outcomes
        return np.array([rows.weight @ rows.y, rows.weight @ np.exp(trees.total(tree_data.x)[:, 0] + rows.offset)])

    actual, expected = grounds.reduce(totals)
    return replace(trees, base=trees.base + np.log(actual / expected)) if actual > 0 else trees
