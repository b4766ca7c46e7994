"""Positive amounts whose standard deviation is proportional to their mean."""

from typing import Any

import numpy as np
import scipy
from scipy.special import gammaln

from fitwell.core.arrays import Floats
from fitwell.core.families.distribution import Continuous
from fitwell.core.families.family import Family
from fitwell.core.families.support import POSITIVE

MIN_DRAW = float(np.finfo(float).eps) ** 4  # times the mean: a draw that rounded to 0 could not be fitted


class GammaDistribution(Continuous):
    def law(self) -> Any:
        return scipy.stats.gamma(self.mean**2 / self.variance, scale=self.variance / self.mean)

    def draw(self, rng: np.random.Generator) -> Floats:
        return np.maximum(rng.gamma(self.mean**2 / self.variance, self.variance / self.mean), MIN_DRAW * self.mean)


class Gamma(Family):
    """V(μ) = μ²."""

    name = "gamma"
    links = ("log", "inverse", "identity")
    support = POSITIVE
    targets = "amounts above 0 (for amounts with zeros, use the tweedie family)"
    canonical_link = "inverse"
    variance_power = 2.0

    def variance(self, mu: Floats) -> Floats:
        return mu**2

    def distribution(self, mu: Floats, weight: Floats, dispersion: float) -> GammaDistribution:
        return GammaDistribution(mu, dispersion * self.variance(mu) / weight, weight)

    def unit_deviance(self, y: Floats, mu: Floats) -> Floats:
        return np.asarray(2 * (y / mu - 1 - np.log(y / mu)))

    def saturated(self, y: Floats, weight: Floats, dispersion: float) -> Floats:
        shape = 1 / dispersion
        return np.asarray(weight * (shape * np.log(shape) - shape - gammaln(shape) - np.log(y)))
