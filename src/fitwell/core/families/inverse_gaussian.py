"""Positive amounts that are more skewed than gamma ones."""

from typing import Any

import numpy as np
import scipy

from fitwell.core.arrays import Floats
from fitwell.core.families.distribution import Continuous
from fitwell.core.families.family import Family
from fitwell.core.families.gamma import Gamma
from fitwell.core.families.support import POSITIVE


class InverseGaussianDistribution(Continuous):
    def law(self) -> Any:
        return scipy.stats.invgauss(self.variance / self.mean**2, scale=self.mean**3 / self.variance)

    def draw(self, rng: np.random.Generator) -> Floats:
        return rng.wald(self.mean, self.mean**3 / self.variance)


class InverseGaussian(Family):
    """V(μ) = μ³."""

    name = "inverse_gaussian"
    links = ("log", "inverse_squared", "inverse", "identity")
    support = POSITIVE
    targets = Gamma.targets
    canonical_link = "inverse_squared"
    variance_power = 3.0

    def variance(self, mu: Floats) -> Floats:
        return mu**3

    def distribution(self, mu: Floats, weight: Floats, dispersion: float) -> InverseGaussianDistribution:
        return InverseGaussianDistribution(mu, dispersion * self.variance(mu) / weight, weight)

    def unit_deviance(self, y: Floats, mu: Floats) -> Floats:
        return (y - mu) ** 2 / (y * mu**2)

    def saturated(self, y: Floats, weight: Floats, dispersion: float) -> Floats:
        return np.asarray(-0.5 * weight * (np.log(2 * np.pi * dispersion) + 3 * np.log(y)))
