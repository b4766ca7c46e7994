"""Proportions without trials, or with more variance than their trials allow."""

from typing import Any

import numpy as np
import scipy

from fitwell.core.arrays import Floats
from fitwell.core.families.binomial import BinomialVariance
from fitwell.core.families.distribution import Continuous, Distribution
from fitwell.core.families.support import PROPORTIONS

MIN_CONCENTRATION = 1e-3  # at 0 a beta variable is 0 or 1, and has the greatest variance that a proportion can have


class BetaDistribution(Continuous):
    @property
    def shapes(self) -> tuple[Floats, Floats]:
        concentration = np.maximum(self.mean * (1 - self.mean) / self.variance - 1, MIN_CONCENTRATION)
        return self.mean * concentration, (1 - self.mean) * concentration

    def law(self) -> Any:
        return scipy.stats.beta(*self.shapes)

    def interval(self, z: float) -> tuple[Floats, Floats]:
        """It reaches 0 or 1 where the density is infinite there. Real proportions then often lie on that bound."""
        a, b = self.shapes
        lower, upper = super().interval(z)
        return np.where(a < 1, 0.0, lower), np.where(b < 1, 1.0, upper)

    def can_give(self, y: Floats) -> bool:
        return bool(((y > 0) & (y < 1)).all())


class QuasiBinomial(BinomialVariance):
    """The binomial's coefficients, with an estimated dispersion (Wedderburn, 1974).

    That fixes only a mean and a variance. Below a dispersion of 1, the target is taken to be a beta variable. From 1 up
    it can only be a share of the trials that its weight gives, and is taken as a binomial one of w / φ trials.
    """

    name = "quasibinomial"
    support = PROPORTIONS
    targets = "proportions from 0 to 1"
    has_likelihood = False

    def distribution(self, mu: Floats, weight: Floats, dispersion: float) -> Distribution:
        if dispersion >= 1:
            return super().distribution(mu, weight, dispersion)
        return BetaDistribution(mu, dispersion * self.variance(mu) / weight, weight)
