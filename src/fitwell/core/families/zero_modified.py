"""Counts whose chance of 0 is set apart from the rest of their distribution."""

from dataclasses import dataclass

import numpy as np

from fitwell.core.arrays import Floats
from fitwell.core.families.distribution import Distribution, Tails
from fitwell.core.families.poisson import CountDistribution


@dataclass(frozen=True, eq=False)
class ZeroModified(Distribution):
    """P(Y = k) is `scale` times the chance that `counts` gives k, for every k above 0."""

    counts: CountDistribution
    scale: Floats

    @classmethod
    def of(cls, counts: CountDistribution, mean: Floats) -> "ZeroModified":
        """With the chance of 0 that gives this mean."""
        scale = np.minimum(mean / counts.mean, 1 / counts.law().sf(0))
        mean = scale * counts.mean
        variance = scale * (counts.variance + counts.mean**2) - mean**2
        return cls(mean, variance, counts.weight, counts, scale)

    def can_give(self, y: Floats) -> bool:
        return self.counts.can_give(y)

    def tails(self, y: Floats) -> Tails:
        law = self.counts.law()
        above = self.scale * law.sf(y)
        at = np.where(y > 0, self.scale * law.pmf(y), 1 - above)
        return Tails(np.maximum(1 - above - at, 0), at, above)

    def quantile(self, p: float) -> Floats:
        return self._exceeded(1 - p)

    def log_density(self, y: Floats) -> Floats:
        with np.errstate(divide="ignore"):
            return np.log(self.tails(y).at)

    def draw(self, rng: np.random.Generator) -> Floats:
        return self._exceeded(1 - rng.random(len(self.mean)))

    def _exceeded(self, chance: Floats | float) -> Floats:
        """The least count that is exceeded with at most this chance."""
        return np.asarray(np.maximum(self.counts.law().isf(np.minimum(chance / self.scale, 1)), 0))
