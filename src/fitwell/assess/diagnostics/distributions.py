"""The distribution that a fitted model gives each row's target."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import stats
from scipy.special import gammainc, gammaincc, gammaln

from fitwell.core.arrays import Floats
from fitwell.core.families import Binomial, Family, Gamma, Gaussian, InverseGaussian, NegativeBinomial, Poisson, Tweedie
from fitwell.core.task import Task

_MOST_AMOUNTS = 50  # expected in one Tweedie total; the series for more is long, and three moments describe it well


@dataclass(frozen=True)
class Distribution:
    """Means μ and variances φ V(μ) / w. A count with weight w is a rate over w units, and a proportion has w trials."""

    family: Family
    mean: Floats
    weight: Floats
    dispersion: float

    @property
    def is_continuous(self) -> bool:
        return isinstance(self.family, Gaussian | Gamma | InverseGaussian)

    def can_give(self, y: Floats) -> bool:
        """Counts and successes must be whole, and no distribution of counts has φ below 1."""
        if self.is_continuous or isinstance(self.family, Tweedie):
            return True
        parts = [y * self.weight, *[self.weight] * isinstance(self.family, Binomial)]
        return self.dispersion >= 1 and all(map(_is_whole, parts))

    def tails(self, y: Floats) -> tuple[Floats, Floats, Floats]:
        """P(Y < y), P(Y = y) and P(Y > y), each accurate where it is tiny."""
        if isinstance(self.family, Tweedie):
            return _tweedie_tails(y, self.mean, self.dispersion / self.weight, self.family.power)
        law, arguments = self._law()
        value = y if self.is_continuous else np.rint(y * self.weight)
        at = np.zeros(len(y)) if self.is_continuous else law.pmf(value, *arguments)
        below = law.cdf(value if self.is_continuous else value - 1, *arguments)
        above = 1 - below - at
        far = above < 1e-6
        above[far] = law.sf(value[far], *(np.broadcast_to(argument, len(y))[far] for argument in arguments))
        return below, at, above

    def log_density(self, y: Floats) -> Floats:
        """For the families that have a likelihood."""
        law, arguments = self._law()
        if self.is_continuous:
            return np.asarray(law.logpdf(y, *arguments))
        return np.asarray(law.logpmf(np.rint(y * self.weight), *arguments))

    def _law(self) -> tuple[Any, tuple[Floats | float, ...]]:
        family, scale, total = self.family, self.dispersion / self.weight, self.mean * self.weight
        if isinstance(family, Gaussian):
            return stats.norm, (self.mean, np.sqrt(scale))
        if isinstance(family, Gamma):
            return stats.gamma, (1 / scale, 0.0, self.mean * scale)
        if isinstance(family, InverseGaussian):
            return stats.invgauss, (self.mean * scale, 0.0, 1 / scale)
        if isinstance(family, Binomial):
            return stats.binom, (np.rint(self.weight), self.mean)
        if isinstance(family, NegativeBinomial):
            return stats.nbinom, (family.theta * self.weight, family.theta / (family.theta + self.mean))
        if self.dispersion > 1:
            return stats.nbinom, (total / (self.dispersion - 1), 1 / self.dispersion)
        return stats.poisson, (total,)


def row_precisions(task: Task, y: Floats, weight: Floats) -> Floats:
    """The weights that shape each row's distribution. Weighted counts that are all whole are no rates: their weights
    say how many rows each stands for.
    """
    counts = isinstance(task.family, Poisson | NegativeBinomial) and task.weights is not None and _is_whole(y)
    if counts and (weight.min() >= 1 or not _is_whole(y * weight)):
        return np.ones(len(y))
    return np.ones(len(y)) if task.classes else weight


def _is_whole(values: Floats) -> bool:
    return bool((np.abs(values - np.rint(values)) < 1e-3).all())


def _tweedie_tails(y: Floats, mean: Floats, scale: Floats, power: float) -> tuple[Floats, Floats, Floats]:
    """The total of a Poisson number N of gamma amounts: P(Y > y) = Σ P(N = n) P(n amounts exceed y)."""
    rate, shape = mean ** (2 - power) / (scale * (2 - power)), (2 - power) / (power - 1)
    x = y / (scale * (power - 1) * mean ** (power - 1))
    none = np.exp(-rate)
    below, above = np.where(y > 0, none, 0), np.where(y > 0, 0, -np.expm1(-rate))
    many = (y > 0) & (rate > _MOST_AMOUNTS)
    skew = (shape + 2) / np.sqrt(rate[many] * shape * (shape + 1))
    z = (x[many] - rate[many] * shape) / np.sqrt(rate[many] * shape * (shape + 1))
    shifted = np.maximum(4 / skew**2 + 2 * z / skew, 0)
    below[many], above[many] = gammainc(4 / skew**2, shifted), gammaincc(4 / skew**2, shifted)
    rows, count = np.flatnonzero((y > 0) & ~many), 0
    while len(rows):
        count += 1
        chance = np.exp(count * np.log(rate[rows]) - rate[rows] - gammaln(count + 1))
        exceeds = gammaincc(count * shape, x[rows])
        below[rows] += chance * (1 - exceeds)
        above[rows] += chance * exceeds
        rows = rows[(count < rate[rows]) | (chance > 1e-9 * above[rows])]
    return below, np.where(y > 0, 0, none), above
