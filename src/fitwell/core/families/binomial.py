"""Two classes, or the share of some trials that were events."""

from typing import Any

import numpy as np
import scipy
from scipy.special import betaln, xlog1py, xlogy

from fitwell.core.arrays import Floats
from fitwell.core.families.distribution import Discrete, Distribution, is_whole
from fitwell.core.families.family import Family
from fitwell.core.families.support import SHARES_OF_TRIALS


class BinomialDistribution(Discrete):
    """The share of events in `weight` trials. With more variance than theirs, it is that of fewer trials."""

    @property
    def effective_trials(self) -> Floats:
        """The number of trials that gives the variance."""
        trials = self.weight.astype(float)
        np.divide(self.mean * (1 - self.mean), self.variance, out=trials, where=self.variance > 0)
        return trials

    def law(self) -> Any:
        return scipy.stats.binom(np.rint(self.weight), self.mean)

    def can_give(self, y: Floats) -> bool:
        return super().can_give(y) and is_whole(self.weight) and np.allclose(self.effective_trials, self.weight)

    def quantile(self, p: float) -> Floats:
        trials = np.maximum(np.rint(self.effective_trials), 1)
        share = scipy.stats.binom.ppf(p, trials, self.mean) / trials
        steps = np.ceil(self.weight)
        return np.asarray(np.rint(share * steps) / steps)

    def draw(self, rng: np.random.Generator) -> Floats:
        """Where the trials are not whole, a beta variable has the binomial's mean and variance."""
        trials = self.effective_trials
        whole = np.maximum(np.rint(trials), 1)
        shares = rng.binomial(whole.astype(np.int64), self.mean) / whole
        broken = (trials > 1) & ~np.isclose(trials, whole) & (self.variance > 0)
        size = trials[broken] - 1
        shares[broken] = rng.beta(self.mean[broken] * size, (1 - self.mean[broken]) * size)
        return np.asarray(shares)


class BinomialVariance(Family):
    """V(μ) = μ (1 - μ), and the deviance that follows from it."""

    links = ("logit", "probit", "cloglog", "cauchit", "log", "identity")
    canonical_link = "logit"

    def variance(self, mu: Floats) -> Floats:
        return mu * (1 - mu)

    def distribution(self, mu: Floats, weight: Floats, dispersion: float) -> Distribution:
        return BinomialDistribution(mu, dispersion * self.variance(mu) / weight, weight)

    def unit_deviance(self, y: Floats, mu: Floats) -> Floats:
        return 2 * (_log_loss(y, mu) - _log_loss(y, y))


class Binomial(BinomialVariance):
    name = "binomial"
    support = SHARES_OF_TRIALS
    targets = "two classes, or proportions from 0 to 1 with their trials as weights"
    estimates_dispersion = False
    has_classes = True
    is_binary = True
    loss_name = "log loss"
    quasi_name = "quasibinomial"

    def loss(self, y: Floats, mu: Floats) -> Floats:
        return _log_loss(y, mu)

    def saturated(self, y: Floats, weight: Floats, dispersion: float) -> Floats:
        result = np.zeros_like(y)
        mixed = (y > 0) & (y < 1)
        y = y[mixed]
        trials = weight[mixed]
        log_ways = -np.log1p(trials) - betaln(trials * y + 1, trials * (1 - y) + 1)
        result[mixed] = log_ways - trials * _log_loss(y, y)
        return result


def _log_loss(y: Floats, mu: Floats) -> Floats:
    return np.asarray(-(xlogy(y, mu) + xlog1py(1 - y, -mu)))
