"""The sums that monitoring takes over blocks, in the same way for training rows and for new ones."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import sqrt

import numpy as np

from fitwell.core.arrays import Floats, Ints
from fitwell.core.task import Task
from fitwell.fitted.profile import Residuals


def added(these: Sequence[Floats], those: Sequence[Floats]) -> list[Floats]:
    return [a + b for a, b in zip(these, those, strict=True)]


def ranges(edges: Sequence[float], values: Floats, volume: Floats) -> Floats:
    """The exposure in each range between the edges."""
    return np.asarray(np.bincount(np.searchsorted(edges, values, side="right"), volume, len(edges) + 1), float)


def quantiles(values: Floats, volume: Floats, shares: Floats) -> Floats:
    """The least values with these shares of the exposure at or below them."""
    order = np.argsort(values)
    below = np.cumsum(volume[order])
    return np.asarray(values[order].take(np.searchsorted(below, shares * below[-1]), mode="clip"))


@dataclass(frozen=True)
class Gauge:
    """How far outcomes lie from their means, on a scale that suits the family.

    A miss is Σw(y - μ) / Σw·unit(μ). For counts and amounts the unit is μ, so a miss is actual / expected - 1. For
    classes it is μ(1 - μ), so a miss is about a shift of the log odds. For a Gaussian target it is two residual
    standard deviations.
    """

    task: Task
    dispersion: float = 1.0
    inflation: float = 1.0

    @property
    def is_additive(self) -> bool:
        return self.task.family.name == "gaussian"

    @property
    def step(self) -> float:
        """The unit of a Gaussian target."""
        return 2 * sqrt(self.dispersion) or 1.0

    def terms(self, y: Floats, weight: Floats, mean: Floats) -> Floats:
        """Five tables by row and class: wy, wμ, w·unit(μ), w²(y - μ)², and the family's variance of wy at φ = 1."""
        family, w = self.task.family, weight[:, None]
        actual = y[:, None] == np.arange(mean.shape[1]) if self.task.is_multiclass else y[:, None]
        variance = family.variance(mean)
        unit = variance if family.has_classes else np.full_like(mean, self.step) if self.is_additive else mean
        # A row of a class target is one trial whatever it weighs; other weights are precisions.
        model = (w**2 if self.task.classes else w) * variance
        return np.array([w * actual, w * mean, w * unit, (w * (actual - mean)) ** 2, model])

    def residuals(self, sums: Floats) -> Residuals:
        """From `terms` summed by bin. The variance is the larger of the observed and the family's: the first fails
        where events are too few, and the second where one claim is huge.
        """
        actual, expected, scale, observed, model = sums
        return Residuals(actual, expected, scale, self.inflation * np.maximum(observed, self.dispersion * model))

    def shifted(self, mean: Floats, shift: Floats) -> Floats:
        """Means moved by a constant, a factor e^shift, or that factor on the odds."""
        if self.is_additive:
            return mean + self.step * shift
        moved = mean * np.exp(shift)
        if self.task.is_multiclass:
            return np.asarray(moved / moved.sum(axis=1, keepdims=True))
        return moved / (moved + 1 - mean) if self.task.family.has_classes else moved


def by_bin(terms: Floats, bins: Ints, size: int) -> Floats:
    """Tables by row and class, summed into tables by bin and class."""
    sums = [[np.bincount(bins, values, size) for values in table.T] for table in terms]
    return np.array(sums, float).transpose(0, 2, 1)
