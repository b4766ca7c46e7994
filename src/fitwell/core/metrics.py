"""Weighted means of losses, with their standard errors."""

from dataclasses import dataclass

import numpy as np

from fitwell.core.arrays import Floats, Ints

Z95 = 1.959963984540054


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


def ratio(top: Floats, bottom: Floats, cluster: Ints | None = None) -> Estimate:
    """Σ top / Σ bottom over rows, with the delta method's error. Rows of one `cluster` (from 0) count as one draw."""
    if not bottom.sum():
        return Estimate(np.nan, np.nan)
    value = float(top.sum() / bottom.sum())
    misses = top - value * bottom if cluster is None else np.bincount(cluster, top - value * bottom)
    draws = len(misses)
    return Estimate(value, float(np.sqrt(misses @ misses * draws / max(draws - 1, 1)) / abs(bottom.sum())))


def weighted_mean(values: Floats, weight: Floats, cluster: Ints | None = None) -> Estimate:
    """Of a difference between two models' losses on the same rows, this is their paired comparison."""
    return ratio(weight * values, weight, cluster)


def skill(loss: Floats, baseline: Floats, weight: Floats, cluster: Ints | None = None) -> Estimate:
    """The share of the baseline's loss that a model removes."""
    return ratio(weight * (baseline - loss), weight * baseline, cluster)
