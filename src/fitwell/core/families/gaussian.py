"""Any numbers, with a constant variance."""

from typing import Any

import numpy as np
import scipy

from fitwell.core.arrays import Floats
from fitwell.core.families.distribution import Continuous
from fitwell.core.families.family import Family
from fitwell.core.families.support import REAL


class NormalDistribution(Continuous):
    def law(self) -> Any:
        return scipy.stats.norm(self.mean, np.sqrt(self.variance))

    def interval(self, z: float) -> tuple[Floats, Floats]:
        margin = z * np.sqrt(self.variance)
        return self.mean - margin, self.mean + margin

    def draw(self, rng: np.random.Generator) -> Floats:
        return rng.normal(self.mean, np.sqrt(self.variance))


class Gaussian(Family):
    """V(μ) = 1."""

    name = "gaussian"
    links = ("identity", "log", "inverse")
    support = REAL
    targets = "numbers"
    canonical_link = "identity"
    loss_name = "mean squared error"
    variance_power = 0.0

    def variance(self, mu: Floats) -> Floats:
        return np.ones_like(mu)

    def distribution(self, mu: Floats, weight: Floats, dispersion: float) -> NormalDistribution:
        return NormalDistribution(mu, dispersion / weight, weight)

    def unit_deviance(self, y: Floats, mu: Floats) -> Floats:
        return (y - mu) ** 2

    def saturated(self, y: Floats, weight: Floats, dispersion: float) -> Floats:
        logs = np.log(weight) if (weight != 1).any() else np.zeros(len(y))
        return np.asarray((logs - np.log(2 * np.pi * dispersion)) / 2)

    def likelihood_dispersion(self, deviance: float, rows: int, weight: float) -> float:
        return deviance / rows
