"""Random forests, of scikit-learn's trees."""

from dataclasses import KW_ONLY, dataclass, replace
from functools import cached_property
from math import ceil, sqrt
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize_scalar
from sklearn.tree import DecisionTreeRegressor

from fitwell.core.arrays import Floats, Ints, Mask
from fitwell.core.errors import FitwellError, require_whole
from fitwell.core.finding import Finding
from fitwell.core.links import LINKS
from fitwell.core.threads import each
from fitwell.engine.traversal import leaves
from fitwell.fitted.model import Model
from fitwell.fitted.outcomes import Outcomes
from fitwell.fitted.trees import ABOVE_ALL, Nodes, Trees, midpoints
from fitwell.learn.rates import Rates, leaf_etas
from fitwell.learn.training import Training
from fitwell.learn.trees.estimator import (
    TreeData,
    TreeEstimator,
    averaged_upward,
    many_levels,
    null_eta,
    with_parameters,
)

_PILOT_TREES = 15  # in the forest that sizes the leaves; 99.9% of rows are then out of bag for some tree
_PRIOR_ROWS = 10  # of the overall mean, that a level's mean is mixed with before the levels are put in order


@dataclass(eq=False, repr=False)
class Forest(TreeEstimator):
    """A random forest: the mean of trees that are each grown on a bootstrap sample of the rows, or of the groups.

    The mean is then shrunk towards the overall one, by the amount that does best out of bag.

    Parameters
    ----------
    trees
        How many.
    mtry
        The features that are tried at each split: by default a third of them or, for classes, their square root.
    min_leaf
        The fewest rows in a leaf. By default a small pilot forest measures the noise, and leaves are made larger the
        more there is.
    max_leaves
        Bounds each tree, and so the size of a saved forest.
    most_rows
        Of more rows, a sample of this size is learned from.
    seed
        Seeds all that is random, so that the same seed gives the same result.
    formula, family, link, power, positive, exposure, offset, weights, group, time, preparation
        As for `GLM`.

    Attributes
    ----------
    shrinkage_
        The amount that was chosen.
    oob_means_, oob_loss_
        The rows' out-of-bag means, and their loss.

    Examples
    --------
    >>> fw.Forest("premium ~ age + bonus + region", mtry=2).fit(policies).statistics()["oob_loss"]
    """

    _: KW_ONLY
    trees: int = 200
    mtry: int | None = None
    min_leaf: int | None = None
    max_leaves: int = 500

    def _usual_space(self, features: int) -> dict[str, Any]:
        return {"mtry": (1, features) if features > 1 else [1], "min_leaf": (1, 200, "log")}

    def learn(self, training: Training) -> tuple[Model, list[Finding]]:
        require_whole("trees", self.trees, 1)
        require_whole("max_leaves", self.max_leaves, 2, 10**7)
        tree_data = self._tree_data(training)
        rows = tree_data.outcomes
        rates = Rates.of(tree_data.outcomes)
        nursery = ForestGrower(tree_data, rates, self._template(tree_data, rates))
        if self.min_leaf is None:
            nursery.template.set_params(min_samples_leaf=_leaf_size(nursery, self.seed))
        nodes, judged, raw = nursery.forest(self.trees, self.seed)
        held = replace(rows, frame=rows.frame.filter(judged))
        slope, base = _calibration(held, raw, rates)
        trees = Trees(
            tree_data.variables, replace(nodes, value=nodes.value * (slope / self.trees)), base, rates.family.link
        )
        means = _means(held, base + slope * raw, rates)
        model = tree_data.model(trees, with_parameters(rows.task.family, held.y, held.weight, means))
        self.shrinkage_ = 1 - slope
        self.oob_loss_ = replace(held, task=model.task).loss(means)
        self.oob_means_ = np.full((len(judged), *means.shape[1:]), np.nan)
        self.oob_means_[judged] = means
        self.mtry_ = nursery.template.max_features
        self.min_leaf_ = nursery.template.min_samples_leaf
        findings = tree_data.findings + many_levels(trees)
        if rows.task.time:
            message = "Out-of-bag rows are not later than those that train, so the out-of-bag loss may flatter."
            findings.append(Finding("oob-ignores-time", "info", message, "Cross-validate instead.", (rows.task.time,)))
        return model, findings

    def statistics(self) -> dict[str, float]:
        """The figures of the forest, such as its out-of-bag loss, by name."""
        return {
            "trees": len(self.trees_.nodes.roots),
            "leaves": self.trees_.nodes.leaves,
            "mtry": self.mtry_,
            "min_leaf": self.min_leaf_,
            "shrinkage": self.shrinkage_,
            "oob_loss": self.oob_loss_.value,
            "oob_se": self.oob_loss_.se,
        }

    def _template(self, tree_data: TreeData, rates: Rates) -> DecisionTreeRegressor:
        rows, features = tree_data.x.shape
        if not features:
            raise FitwellError("A forest needs at least one column on the right side of its formula.")
        for name, most in (("mtry", features), ("min_leaf", 10**9)):
            if getattr(self, name) is not None:
                require_whole(name, getattr(self, name), 1, most)
        has_classes = tree_data.training.task.family.has_classes
        support = rates.family.support
        # Squared error on the indicators of classes is the Gini index.
        return DecisionTreeRegressor(
            criterion="squared_error" if support.is_proportion or support.is_real else "poisson",
            max_features=int(self.mtry or ceil(sqrt(features) if has_classes else features / 3)),
            min_samples_leaf=int(self.min_leaf or ceil(sqrt(rows) / 4)),
            max_leaf_nodes=int(self.max_leaves),
        )


@dataclass(frozen=True, eq=False)
class ForestGrower:
    """Grows scikit-learn's trees, and gives them in the stored form.

    Those trees compare in single precision and know no levels. So they see a number as its rank, which they hold
    exactly, and a level as its place in the order of the levels' means in the tree's own sample.
    """

    tree_data: TreeData
    rates: Rates
    template: DecisionTreeRegressor

    @cached_property
    def _distinct(self) -> dict[int, Floats]:
        numbers = np.flatnonzero(self.tree_data.levels == 0).tolist()
        return {j: np.unique(self.tree_data.x[~np.isnan(self.tree_data.x[:, j]), j]) for j in numbers}

    @cached_property
    def _ranks(self) -> NDArray[np.float32]:
        ranks = np.empty(self.tree_data.x.shape, np.float32)
        for j, values in enumerate(self.tree_data.x.T):
            places = np.searchsorted(self._distinct[j], values) if j in self._distinct else values
            ranks[:, j] = np.where(np.isnan(values), np.nan, places)
        return ranks

    @cached_property
    def _standard(self) -> tuple[Floats, float, float]:
        """The target less a shift and over a scale, since scikit-learn takes a tiny impurity for none."""
        y = self.rates.columns
        shift = float(y.mean()) if self.rates.family.support.is_real else 0.0
        scale = float(np.abs(y - shift).mean()) or 1.0
        return (y - shift) / scale, shift, scale

    @cached_property
    def _unit(self) -> Ints:
        cluster = self.tree_data.outcomes.cluster
        return np.arange(len(self.rates.y)) if cluster is None else cluster

    def forest(self, trees: int, seed: int) -> tuple[Nodes, Mask, Floats]:
        """The trees, which rows some of them left out, and those rows' means over the trees that did."""
        grown = []
        sums = np.zeros((len(self.rates.y), self.rates.width))
        counts = np.zeros(len(self.rates.y))
        for nodes, left_out, leaf in each(lambda number: self._bootstrapped(seed, number), range(trees)):
            grown.append(nodes)
            sums[left_out] += nodes.value[leaf]
            counts += left_out
        return Nodes.join(grown), counts > 0, sums[counts > 0] / counts[counts > 0, None]

    def _bootstrapped(self, seed: int, number: int) -> tuple[Nodes, Mask, Ints]:
        """A tree, the rows that its sample left out, and their leaves."""
        random = np.random.default_rng([seed, number])
        units = int(self._unit.max()) + 1
        copies = np.bincount(random.integers(units, size=units), minlength=units)[self._unit]
        nodes = self.grow(copies, int(random.integers(2**31)))[0]
        return nodes, copies == 0, leaves(self.tree_data.x[copies == 0], 0, nodes.splits)

    def grow(self, copies: Ints, seed: int) -> tuple[Nodes, DecisionTreeRegressor]:
        """The tree of so many copies of each row, in both forms."""
        target, shift, scale = self._standard
        drawn = np.flatnonzero(copies)
        x = np.asfortranarray(self._ranks[drawn])
        y = target[drawn]
        weight = (copies * self.rates.weight)[drawn]
        weight /= weight.mean()
        places = {}
        for j in np.flatnonzero(self.tree_data.levels).tolist():
            known = ~np.isnan(x[:, j])
            codes = x[known, j].astype(np.intp)
            places[j] = _places(codes, y[known], weight[known], self.tree_data.levels[j])
            x[known, j] = places[j][codes]
        tree = DecisionTreeRegressor(**self.template.get_params() | {"random_state": seed})
        if not y.any():
            tree.set_params(criterion="squared_error")  # Poisson's refuses a sample without events
        nodes, sizes = self._stored(tree.fit(x, y, weight), places)
        nodes = replace(nodes, value=shift + scale * nodes.value)
        if self.rates.linearised:
            rows = self.tree_data.outcomes
            leaf = leaves(self.tree_data.x, 0, nodes.splits)
            eta = leaf_etas(rows, copies * rows.weight, leaf, len(sizes), float(self.rates.overall()[0]))
            nodes = replace(nodes, value=averaged_upward(nodes, eta, sizes)[:, None])
        return nodes, tree

    def _stored(self, fitted: DecisionTreeRegressor, places: dict[int, Ints]) -> tuple[Nodes, Floats]:
        """The nodes, with each pair of children side by side, and the weight in each."""
        tree = fitted.tree_
        inner = np.flatnonzero(tree.children_left >= 0)
        source = np.r_[0, np.c_[tree.children_left, tree.children_right][inner].ravel()]
        child = np.zeros_like(tree.feature)
        child[inner] = 1 + 2 * np.arange(len(inner))
        feature = np.maximum(tree.feature[source], -1)
        cut = tree.threshold[source]
        threshold = np.zeros(len(source))
        first_level = np.full(len(source), -1)
        sets = [np.zeros(0, bool)]
        for j in np.unique(feature[feature >= 0]).tolist():
            at = np.flatnonzero(feature == j)
            if j in places:
                cuts, which = np.unique(np.floor(cut[at]), return_inverse=True)
                first_level[at] = sum(map(len, sets)) + which * len(places[j])
                sets.append((places[j] > cuts[:, None]).ravel())
            else:
                values = np.r_[self._distinct[j], np.inf]
                below = np.minimum(cut[at], len(values) - 2).astype(int)
                threshold[at] = np.where(np.isinf(cut[at]), ABOVE_ALL, midpoints(values[below], values[below + 1]))
        zero = np.zeros(1, np.int64)
        missing_right = (tree.missing_go_to_left[source] == 0) & (feature >= 0)
        splits = feature, child[source], threshold, missing_right, first_level, np.concatenate(sets)
        return Nodes(zero, zero, *splits, tree.value[source, :, 0]), tree.weighted_n_node_samples[source]


def _places(codes: Ints, y: Floats, weight: Floats, count: int) -> Ints:
    """Each level's place in the order of their means or, for several classes, of their first principal component."""
    if not len(codes):
        return np.arange(count)
    size = np.bincount(codes, weight, count)[:, None]
    sums = np.transpose([np.bincount(codes, weight * column, count) for column in y.T])
    gaps = (sums - size * sums.sum(axis=0) / size.sum()) / (size + _PRIOR_ROWS)
    direction = np.linalg.eigh(gaps.T @ (size * gaps))[1][:, -1]
    return np.argsort(np.argsort(gaps @ direction, kind="stable"))


def _leaf_size(pilot: ForestGrower, seed: int) -> int:
    """Rows in a leaf, in proportion to the ratio of noise to signal in a pilot forest's out-of-bag means."""
    _, judged, raw = pilot.forest(_PILOT_TREES, seed)
    most = max(1, len(judged) // 30)
    weight = pilot.rates.weight[judged]
    if not judged.any():
        return most
    y, fit = (v - np.average(v, axis=0, weights=weight) for v in (pilot.rates.columns[judged], raw))
    together = (weight @ (y * fit)).sum()
    spread = (weight @ y**2).sum() * (weight @ fit**2).sum()
    explained = together**2 / spread if together > 0 else 0.0
    return most if explained < 1e-9 else int(np.clip(round(5 * (1 - explained) / explained), 1, most))


def _means(rows: Outcomes, totals: Floats, rates: Rates) -> Floats:
    eta = LINKS[rates.family.link].eta(totals)
    return rows.task.family.mean(eta if rates.width > 1 else eta[:, 0] + rows.offset)


def _calibration(held: Outcomes, raw: Floats, rates: Rates) -> tuple[float, Floats]:
    """The slope and the base for the mean of the trees, from the `raw` out-of-bag means of the `held` rows.

    Some of the overall mean is always mixed in where a mean must be positive, so that no prediction is 0 or 1.
    """
    overall = rates.overall()
    if not len(raw):
        return 0.5, overall / 2

    def base(slope: float) -> Floats:
        if rates.linearised:  # a mean on the scale of the link is not the link of the mean
            return np.array([null_eta(held.task.family, held.y, held.weight, held.offset + slope * raw[:, 0])])
        return (1 - slope) * overall

    def loss(slope: float) -> float:
        with np.errstate(all="ignore"):
            value = held.weight @ held.losses(_means(held, base(slope) + slope * raw, rates))
        return float(np.nan_to_num(value, nan=ABOVE_ALL, posinf=ABOVE_ALL))

    most = 1 - rates.is_positive / (len(raw) + 1)
    slope = min(most, float(minimize_scalar(loss, bounds=(0, most), options={"xatol": 1e-3}).x), key=loss)
    return slope, base(slope)
