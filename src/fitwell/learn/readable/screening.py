"""Ranking the interactions that the search might try, each from one pass over the rows."""

from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np

from fitwell.core.arrays import Floats, Ints
from fitwell.engine.penalised.kernels import code_sums, pair_sums
from fitwell.learn.readable.axes import Axis, Side
from fitwell.learn.readable.crossing import MAX_FEATURES, components, kronecker
from fitwell.learn.readable.effects import Key
from fitwell.learn.readable.residuals import Residuals

_RATIOS = np.geomspace(0.3, 1e5, 8)  # of prior to noise; a ranking needs no finer steps


@dataclass(frozen=True, eq=False)
class Screened:
    """A side, or several, ready to be ranked against others."""

    code: Ints
    features: Floats
    variances: Floats

    @classmethod
    def of(cls, side: Side, weight: Floats) -> "Screened":
        features, shapes = components(side, code_sums(side.code, side.size, weight))
        return cls(side.code, features, shapes.mean(axis=0))

    def crossed(self, other: "Screened") -> "Screened":
        variances = np.outer(self.variances, other.variances).ravel()
        kept = np.argsort(-variances, kind="stable")[:MAX_FEATURES]
        code = self.code * np.uint32(len(other.features)) + other.code
        return replace(
            self, code=code, features=kronecker([self.features, other.features])[:, kept], variances=variances[kept]
        )

    def evidence_with(self, other: "Screened", residuals: Residuals) -> float:
        """Roughly the evidence for their interaction: the products of their features are taken as uncorrelated."""
        weight = residuals.weight

        def table(values: Floats) -> Floats:
            return pair_sums(self.code, len(self.features), other.code, len(other.features), values)

        if not self.variances.size or not other.variances.size:
            return 0.0
        shares = weight.sum(axis=1) / weight.sum()
        information = (self.features**2).T @ table(weight.sum(axis=0)) @ other.features**2
        information = shares[:, None, None] * information + 1e-300
        scores = np.array([self.features.T @ table(own) @ other.features for own in residuals.score])
        signal = information * np.outer(self.variances, other.variances)
        signal = _RATIOS[:, None] * (signal / signal.max()).ravel()
        chi_squares = (scores**2 / information).ravel() / residuals.dispersion
        return float((signal / (1 + signal) @ chi_squares - np.log1p(signal).sum(axis=1)).max())


def pairs(
    sides: Mapping[Axis, Side], residuals: Residuals, is_new: Callable[[Key], bool]
) -> Iterator[tuple[Key, float]]:
    """Each new pair of these sides, with its evidence."""
    ready = _screened(sides, residuals)
    for pair in filter(is_new, combinations(ready, 2)):
        yield pair, ready[pair[0]].evidence_with(ready[pair[1]], residuals)


def triples(
    sides: Mapping[Axis, Side], present: Collection[Key], residuals: Residuals, is_new: Callable[[Key], bool]
) -> Iterator[tuple[Key, float]]:
    """Each of the pairs that are `present` with each third side."""
    ready = _screened(sides, residuals)
    for pair in (key for key in present if len(key) == 2 and ready.keys() >= set(key)):
        both = ready[pair[0]].crossed(ready[pair[1]])
        for third in (axis for axis in ready if axis not in pair):
            if is_new(key := tuple(axis for axis in ready if axis in (*pair, third))):
                yield key, both.evidence_with(ready[third], residuals)


def _screened(sides: Mapping[Axis, Side], residuals: Residuals) -> dict[Axis, Screened]:
    weight = residuals.weight.sum(axis=0)
    return {axis: Screened.of(side, weight) for axis, side in sides.items()}
