"""Quantiles of a new outcome whose mean is itself uncertain."""

import numpy as np
from scipy.special import gammainc, gammaincinv, gammaln

from fitwell.core.arrays import Floats
from fitwell.core.families import Binomial, Family, Gamma, InverseGaussian, Tweedie

_MOST_EXACT = 500  # distinct Tweedie rates; more are interpolated
_MANY_EVENTS = 200


def outcome_quantile(family: Family, p: float, mu: Floats, doubt: Floats, weight: Floats, dispersion: float) -> Floats:
    """From the family's own distribution, with its variance φ V(μ) / w raised by `doubt`, the variance of the mean.

    A count is w × y, and negative binomial wherever its variance exceeds its mean. A proportion has fewer trials.
    """
    from scipy import stats

    result = np.where((mu == 0) & ~np.isnan(weight), 0.0, np.nan)
    variance = dispersion * family.variance(mu) / weight + doubt
    known = np.isfinite(variance) & (variance > 0) & family.accepts_mean(mu)
    mu, variance, weight = mu[known], variance[known], weight[known]
    if isinstance(family, Binomial):
        trials = np.maximum(np.rint(mu * (1 - mu) / variance), 1)
        result[known] = np.minimum(
            np.rint(stats.binom.ppf(p, trials, mu) / trials * np.ceil(weight)) / np.ceil(weight), 1
        )
    elif isinstance(family, Gamma):
        result[known] = gammaincinv(mu**2 / variance, p) * variance / mu
    elif isinstance(family, InverseGaussian):
        result[known] = stats.invgauss.ppf(p, variance / mu**2) * mu**3 / variance
    elif isinstance(family, Tweedie):
        result[known] = mu * _tweedie(p, mu**2 / ((2 - family.power) * variance), family.power)
    else:
        share = np.minimum(mu / (weight * variance), 1 - 1e-7)
        result[known] = stats.nbinom.ppf(p, weight * mu * share / (1 - share), share) / weight
    return result


def _tweedie(p: float, rates: Floats, power: float) -> Floats:
    """For a Poisson number of gamma amounts, scaled to mean 1. The quantile depends on the Poisson rate alone."""
    grid, shape = np.unique(rates), (2 - power) / (power - 1)
    if len(grid) > _MOST_EXACT:
        grid = np.geomspace(grid[0], grid[-1], _MOST_EXACT)
    few, many = grid[grid <= _MANY_EVENTS], grid[grid > _MANY_EVENTS]
    counts = np.arange(1, few.max(initial=0) + 7 * np.sqrt(few.max(initial=0)) + 12)[:, None]
    chances = np.exp(counts * np.log(few) - few - gammaln(counts + 1))
    low, high = np.zeros(len(few)), (shape * few + np.sqrt(few * shape * (1 + shape) / max(1 - p, 1e-16)))  # Cantelli
    for _ in range(40):
        middle = (low + high) / 2
        below = np.exp(-few) + (chances * gammainc(counts * shape, middle)).sum(axis=0) < p
        low, high = np.where(below, middle, low), np.where(below, high, middle)
    # With many events, a gamma distribution that is shifted to have the same first three moments is as good.
    size = 4 * many * shape * (shape + 1) / (shape + 2) ** 2
    shifted = shape * many + (gammaincinv(size, p) - size) * (shape + 2) / 2
    quantiles = np.r_[low, shifted] / (shape * grid)
    return np.where(np.exp(-rates) >= p, 0, np.interp(np.log(rates), np.log(grid), quantiles)) if len(rates) else rates
