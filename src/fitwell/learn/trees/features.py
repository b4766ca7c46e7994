"""Features that a booster generates from the given ones: encodings, ratios, differences and deviations."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import combinations, product
from typing import Any

import numpy as np

from fitwell.core.arrays import Floats, Ints
from fitwell.core.privacy import MIN_CELL
from fitwell.design.nodes import Lookup, Node, call, evaluate
from fitwell.design.terms import Numbers, Variable
from fitwell.engine.traversal import add_steps
from fitwell.fitted.trees import Trees, TreeSum, by_place, given_feature, level_counts
from fitwell.learn.trees.encodings import PRIOR_ROWS, EncodedFeature, Encoder
from fitwell.learn.trees.growers import BoostingRows, LeafWise
from fitwell.learn.trees.objective import Objective

MIN_ENCODED_LEVELS = 11  # a tree sorts fewer by itself, and gains only noise from an encoding
MAX_SPLIT_LEVELS = 64  # a split on a set of more levels overfits, so those factors are known by their encodings alone
MIN_COUNTED_CELLS = 100  # with fewer, a count is just another name for the cell
MAX_NUMBERS = 9  # the strongest, which make 36 pairs
MAX_FACTORS = 12  # the strongest, which make 66 pairs
MAX_GROUPED = 4  # the strongest factors and numbers, which make 16 deviations
MAX_SPREAD_RATIO = 10  # beyond which a difference is little else than the wider of its two numbers
SCREENING_BANDS = 16  # of a number, over which its gain is measured
MEAN_STEPS = 20  # to a standard deviation: a group's mean is stored no more exactly
PILOT_ROUNDS = 25  # which at the pilot's learning rate take up nearly all of the main effects
MAX_CREDITED_ROWS = 2000  # enough to rank the features
# A quick, rough booster that only guides the choice of features; the settings are a judgement.
_PILOT = {"learning_rate": 0.2, "num_leaves": 8, "extra_trees": False, "feature_fraction_bynode": 0.5, "max_bin": 63}


@dataclass(frozen=True, eq=False)
class Features:
    """The training rows' values `x`, of the given `variables` and then of the `generated` features."""

    variables: tuple[Variable, ...]
    x: Floats
    generated: tuple[Numbers, ...] = ()

    @property
    def levels(self) -> Ints:
        return level_counts([*self.variables, *self.generated])

    def plus(self, features: list[EncodedFeature]) -> "Features":
        x = np.column_stack([self.x, *(feature.values for feature in features)])
        added = (Numbers(feature.label, (feature.node,)) for feature in features)
        return Features(self.variables, x, (*self.generated, *added))


@dataclass(frozen=True, eq=False)
class Pilot:
    """What a short booster found: the `strength` of each given feature, and what it left of the training rows.

    `slope` and `curvature` are the derivatives of each row's loss, with a column for each linear predictor.
    """

    strength: Floats
    slope: Floats
    curvature: Floats

    @classmethod
    def of(cls, features: Features, objective: Objective, options: dict[str, Any]) -> "Pilot":
        """A feature's strength is the spread of the credit that it gets, with that of its encodings."""
        rows = BoostingRows(features.x, objective)
        no_rows = BoostingRows(features.x[:0], objective)
        grower = LeafWise(rows, no_rows, features.levels, options | _PILOT | {"monotone_constraints": []})
        for _ in range(PILOT_ROUNDS):
            grower.step()
        nodes = grower.nodes(grower.rounds)
        trees = Trees(features.variables, nodes, np.zeros(len(objective.base)), generated=features.generated)
        some = np.ascontiguousarray(features.x[:: 1 + len(features.x) // MAX_CREDITED_ROWS])
        credits = np.zeros((*some.shape, len(objective.base)))
        add_steps(credits, some, nodes.roots, nodes.outputs, nodes.splits, nodes.value)
        owners = [trees.sources(j)[0] for j in range(len(trees.features))]
        eta = TreeSum(trees.features, nodes, trees.base).total(features.x)
        derivatives = objective.derivatives(objective.start + eta.reshape(objective.start.shape) / objective.unit)
        slope, curvature = (part.reshape(eta.shape) for part in derivatives)
        return cls(np.bincount(owners, credits.std(axis=0).sum(axis=1)).astype(float), slope, curvature)

    def gain(self, keys: Floats) -> float:
        """The fall in deviance from a Newton step in each cell, less the part that each row owes to itself."""
        cells = np.unique(keys, return_inverse=True)[1]
        gain = 0.0
        for slope, curvature in zip(self.slope.T, self.curvature.T, strict=True):
            information = np.bincount(cells, curvature) + PRIOR_ROWS * curvature.mean()
            gain += ((np.bincount(cells, slope) ** 2 - np.bincount(cells, slope**2)) / information).sum()
        return gain


def with_encodings(features: Features, encoder: Encoder) -> Features:
    """Each factor of many levels gets its encodings. One of very many is then made constant, so no tree splits it."""
    levels = features.levels
    added = []
    for j in np.flatnonzero(levels >= MIN_ENCODED_LEVELS).tolist():
        added += _encodings(encoder, features.variables[j].label, given_feature(j), features.x[:, j])
    hidden = np.where(levels > MAX_SPLIT_LEVELS, 0, features.x)
    return replace(features, x=hidden).plus(added)


def of_pairs(given: Features, encoder: Encoder, pilot: Pilot, count: int) -> list[EncodedFeature]:
    """Up to `count` target encodings of pairs of factors, and as many ratios, differences and deviations.

    The candidates are made of the pilot's strongest features, and ranked by their gain on what it left.
    """
    strongest = [j for j in np.argsort(-pilot.strength, kind="stable").tolist() if pilot.strength[j] > 0]
    levels = given.levels
    factors = [j for j in strongest if levels[j]]
    numbers = [j for j in strongest if not levels[j] and len(np.unique(given.x[:, j])) > 2]
    frame = by_place(given.x)

    def best(candidates: dict[str, Node], most: int, cells: Callable[[Floats], Floats]) -> list[EncodedFeature]:
        gains = {label: pilot.gain(cells(evaluate(node, frame))) for label, node in candidates.items()}
        chosen = sorted(gains, key=lambda label: -gains[label])[:most]
        return [EncodedFeature(label, candidates[label], evaluate(candidates[label], frame)) for label in chosen]

    crosses = dict(_crosses(given, factors[:MAX_FACTORS]))
    crossed = best(crosses, max(count // encoder.width, 1), lambda keys: keys)
    formulas = dict(_arithmetic(given, numbers[:MAX_NUMBERS]))
    formulas |= _deviations(given, numbers[:MAX_GROUPED], factors[:MAX_GROUPED])
    encoded = [feature for one in crossed for feature in _encodings(encoder, one.label, one.node, one.values)]
    return encoded + [replace(one, values=_rounded(one.values)) for one in best(formulas, count, bands)]


def bands(values: Floats) -> Floats:
    """Each value's band, of `SCREENING_BANDS` with equal numbers of rows. A missing value stays missing."""
    known = np.sort(values[~np.isnan(values)])
    breaks = known[np.arange(1, SCREENING_BANDS) * len(known) // SCREENING_BANDS] if len(known) else known
    return np.where(np.isnan(values), np.nan, np.searchsorted(breaks, values))


def _rounded(values: Floats) -> Floats:
    """To single precision, so that no split parts 5.1 - 3.5 from 4.9 - 3.3, which differ only by rounding."""
    fraction, exponent = np.frexp(values)
    return np.asarray(np.ldexp(fraction.astype(np.float32).astype(float), exponent))


def _encodings(encoder: Encoder, label: str, cell: Node, keys: Floats) -> list[EncodedFeature]:
    counts = [encoder.count(label, cell, keys)] if len(np.unique(keys)) >= MIN_COUNTED_CELLS else []
    return [*encoder.targets(label, cell, keys), *counts]


def _crosses(given: Features, factors: list[int]) -> Iterator[tuple[str, Node]]:
    levels = given.levels
    for a, b in combinations(sorted(factors), 2):
        cell = call("+", call("*", given_feature(a), int(levels[b])), given_feature(b))
        yield f"{given.variables[a].label} and {given.variables[b].label}", cell


def _arithmetic(given: Features, numbers: list[int]) -> Iterator[tuple[str, Node]]:
    spread = {j: np.nanstd(given.x[:, j]) for j in numbers}
    for a, b in combinations(sorted(numbers), 2):
        if 1 / MAX_SPREAD_RATIO < spread[a] / spread[b] < MAX_SPREAD_RATIO:
            label = f"{given.variables[a].label} - {given.variables[b].label}"
            yield label, call("finite", call("-", given_feature(a), given_feature(b)))
        top, bottom = sorted((a, b), key=lambda j: -np.count_nonzero(given.x[:, j] == 0))
        label = f"{given.variables[top].label} / {given.variables[bottom].label}"
        yield label, call("finite", call("/", given_feature(top), given_feature(bottom)))


def _deviations(given: Features, numbers: list[int], factors: list[int]) -> Iterator[tuple[str, Node]]:
    """A number less its mean in the row's level, which for a level of few rows is the overall mean."""
    for number, factor in product(numbers, factors):
        known = np.isfinite(given.x[:, [number, factor]]).all(axis=1)
        values = given.x[known, number]
        if not len(values) or not (step := values.std() / MEAN_STEPS):
            continue
        codes = given.x[known, factor].astype(np.intp)
        counts = np.bincount(codes)
        (large,) = np.nonzero(counts >= MIN_CELL)
        means = step * np.round(np.bincount(codes, values)[large] / counts[large] / step)
        overall = float(values.mean())
        mean = Lookup(given_feature(factor), tuple(map(float, large)), tuple(means.tolist()), overall, overall)
        label = f"{given.variables[number].label} less its mean by {given.variables[factor].label}"
        yield label, call("-", given_feature(number), mean)
