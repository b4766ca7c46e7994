"""The sums that monitoring takes over blocks, in the same way for training rows and for new ones."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import sqrt

import numpy as np

from fitwell.core.arrays import Floats, Ints
from fitwell.core.privacy import MIN_CELL
from fitwell.core.task import Task
from fitwell.fitted.actual_expected import ActualExpectedRows, Support, Totals, dispersion_of, support_of
from fitwell.fitted.profile import ResidualSums


def added(these: Sequence[Floats], those: Sequence[Floats]) -> list[Floats]:
    return [a + b for a, b in zip(these, those, strict=True)]


def exposure_by_range(edges: Sequence[float], values: Floats, volume: Floats) -> Floats:
    """The exposure in each range between the edges."""
    return np.asarray(np.bincount(np.searchsorted(edges, values, side="right"), volume, len(edges) + 1), float)


def quantiles(values: Floats, volume: Floats, shares: Floats) -> Floats:
    """The least values with these shares of the exposure at or below them."""
    order = np.argsort(values)
    below = np.cumsum(volume[order])
    return np.asarray(values[order].take(np.searchsorted(below, shares * below[-1]), mode="clip"))


@dataclass(frozen=True)
class ErrorScale:
    """The scale of the calibration error: how far outcomes lie from their means, in a unit that suits the family.

    The error is Σw(y - μ) / Σw·unit(μ). For counts and amounts the unit is μ, so the error is actual / expected - 1.
    For classes it is μ(1 - μ), so the error is about a shift of the log odds. For a Gaussian target it is two residual
    standard deviations, at the `dispersion` of the reference rows.
    """

    task: Task
    dispersion: float = 1.0
    inflation: float = 1.0

    @property
    def support(self) -> Support:
        return support_of(self.task)

    @property
    def is_additive(self) -> bool:
        return self.support == "real"

    @property
    def step(self) -> float:
        """The unit of a Gaussian target."""
        return 2 * sqrt(self.dispersion) or 1.0

    def unit(self, mean: Floats) -> Floats:
        if self.is_additive:
            return np.full_like(mean, self.step)
        return mean * (1 - mean) if self.support == "share" else mean

    def observed(self, y: Floats, k: int) -> Floats:
        """The target that goes with column `k` of the means."""
        return (y == k) * 1.0 if self.task.outputs > 1 else y

    def sums(
        self, y: Floats, weight: Floats, exposure: Floats, mean: Floats, binnings: Sequence[tuple[Ints, int]]
    ) -> list[Floats]:
        """For each binning, given as the rows' bins and their number: the terms of a `ActualExpectedRows`, and last
        Σw·unit(μ), by bin and class.
        """
        by_class = []
        for k, own in enumerate(mean.T):
            compared = ActualExpectedRows.by_family(self.task, self.observed(y, k), weight, own, exposure)
            terms = [*compared.terms(), weight * self.unit(own)]
            by_class.append([[np.bincount(bins, term, size) for term in terms] for bins, size in binnings])
        return [np.stack(tables, axis=-1).astype(float) for tables in zip(*by_class, strict=True)]

    def dispersion_in(self, overall: Floats) -> float:
        """The dispersion that rows show, from their `sums` in one bin. Classes have none to measure."""
        return 1.0 if self.task.classes else dispersion_of(self.support, overall[:-1])

    def residuals(self, sums: Floats, dispersion: float = 0.0) -> ResidualSums:
        """The family's variance is taken at `dispersion`, or the reference's if that is larger."""
        sums = sums * (sums[0] >= MIN_CELL)
        totals = Totals.of(self.support, sums[:-1], max(dispersion, self.dispersion))
        return ResidualSums(totals.actual, totals.expected, sums[-1], self.inflation * totals.variance, totals.weight)
