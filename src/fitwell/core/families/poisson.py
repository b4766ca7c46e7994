"""Counts whose variance is proportional to their mean."""

from typing import Any

import numpy as np
import scipy
from scipy.special import gammaln, xlogy

from fitwell.core.arrays import Floats
from fitwell.core.families.distribution import Discrete
from fitwell.core.families.family import Family
from fitwell.core.families.support import COUNTS

ROUNDING = 1e-12  # a variance-to-mean ratio so near to 1 is 1
MIN_EXCESS = 1e-7  # of that ratio over 1, at which a negative binomial stands in for the Poisson


class CountDistribution(Discrete):
    """A count over `weight` units. It is Poisson or, where its variance exceeds its mean, negative binomial.

    No such count has a variance below its mean. Draws are then Poisson counts scaled down, and quantiles the Poisson's.
    """

    @property
    def ratio(self) -> Floats:
        """The count's variance over its mean."""
        ratio = np.divide(self.variance * self.weight, self.mean, out=np.ones_like(self.mean), where=self.mean > 0)
        return np.where(np.abs(ratio - 1) < ROUNDING, 1.0, ratio)

    def law(self) -> Any:
        expected = self.mean * self.weight
        excess = self.ratio - 1
        if not (excess > 0).any():
            return scipy.stats.poisson(expected)
        excess = np.where(excess > 0, excess, MIN_EXCESS)
        return scipy.stats.nbinom(expected / excess, 1 / (1 + excess))

    def can_give(self, y: Floats) -> bool:
        return super().can_give(y) and bool((self.ratio >= 1).all())

    def draw(self, rng: np.random.Generator) -> Floats:
        ratio = self.ratio
        step = np.minimum(ratio, 1)
        rate = self.mean * self.weight / step
        over = ratio > 1
        rate[over] = rng.gamma(rate[over] / (ratio[over] - 1), ratio[over] - 1)
        return np.asarray(rng.poisson(rate) * step / self.weight)


class CountFamily(Family):
    """Counts, or their rates over the units that the weights give."""

    links = ("log", "sqrt", "identity")
    support = COUNTS
    targets = "counts or rates, from 0 up"

    def distribution(self, mu: Floats, weight: Floats, dispersion: float) -> CountDistribution:
        return CountDistribution(mu, dispersion * self.variance(mu) / weight, weight)


class PoissonVariance(CountFamily):
    """V(μ) = μ, and the deviance that follows from it."""

    canonical_link = "log"
    variance_power = 1.0

    def variance(self, mu: Floats) -> Floats:
        return mu

    def unit_deviance(self, y: Floats, mu: Floats) -> Floats:
        return np.asarray(2 * (xlogy(y, y / mu) - (y - mu)))


class Poisson(PoissonVariance):
    name = "poisson"
    estimates_dispersion = False
    weight_kinds = ("precision", "frequency")
    quasi_name = "quasipoisson"

    def saturated(self, y: Floats, weight: Floats, dispersion: float) -> Floats:
        result = np.zeros_like(y)
        some = np.flatnonzero(y > 0)  # most counts are often 0, whose term is 0
        y = y[some]
        result[some] = weight[some] * (y * np.log(y) - y - gammaln(y + 1))
        return result


class QuasiPoisson(PoissonVariance):
    name = "quasipoisson"
    has_likelihood = False
