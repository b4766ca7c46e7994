"""Weighted means of losses, with their standard errors."""

from dataclasses import dataclass

import numpy as np

from fitwell.core.arrays import Floats, Ints

Z95 = 1.959963984540054  # the standard normal's 97.5% quantile, for two-sided 95% intervals


@dataclass(frozen=True)
class Estimate:
    value: float
    se: float

    @property
    def low(self) -> float:
        return self.value - Z95 * self.se

    @property
    def high(self) -> float:
        return self.value + Z95 * self.se


@dataclass(frozen=True)
class Skill(Estimate):
    """One less a ratio of losses. Its interval is that of the ratio's logarithm, so it never passes 100%."""

    @property
    def low(self) -> float:
        return self._bound(Z95)

    @property
    def high(self) -> float:
        return self._bound(-Z95)

    def _bound(self, errors: float) -> float:
        left = 1 - self.value
        return self.value if left <= 0 else 1 - left * float(np.exp(errors * self.se / left))


def from_influence(value: float, influence: Floats, cluster: Ints | None = None) -> Estimate:
    """A statistic with the error that its rows' influences give. Rows of one `cluster` (from 0) count as one draw."""
    draws = influence if cluster is None else np.bincount(cluster, influence)
    return Estimate(value, float(np.sqrt(draws @ draws * len(draws) / max(len(draws) - 1, 1))))


def ratio(top: Floats, bottom: Floats, cluster: Ints | None = None) -> Estimate:
    """Σ top / Σ bottom over rows, with the delta method's error."""
    if not bottom.sum():
        return Estimate(np.nan, np.nan)
    value = float(top.sum() / bottom.sum())
    return from_influence(value, (top - value * bottom) / bottom.sum(), cluster)


def weighted_mean(values: Floats, weight: Floats, cluster: Ints | None = None) -> Estimate:
    """Of a difference between two models' losses on the same rows, this is their paired comparison."""
    return ratio(weight * values, weight, cluster)


def skill(loss: Floats, baseline: Floats, weight: Floats, cluster: Ints | None = None) -> Skill:
    """The share of the baseline's loss that a model removes."""
    share = ratio(weight * (baseline - loss), weight * baseline, cluster)
    return Skill(share.value, share.se)
