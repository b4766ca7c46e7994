"""The known outcomes of some rows, against which predictions are judged."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from fitwell.core.arrays import Floats, Ints, Mask
from fitwell.core.metrics import Estimate, Skill, ratio, skill, weighted_mean
from fitwell.core.task import Task
from fitwell.table.source import KEY, OFFSET, WEIGHT, Y
from fitwell.table.values import numbers


@dataclass(frozen=True, eq=False)
class Outcomes:
    """Training rows, or a model's `rows(data, outcomes=True)`, in memory. Each method takes the rows' means."""

    task: Task
    frame: pl.DataFrame

    @property
    def y(self) -> Floats:
        return numbers(self.frame[Y])

    @property
    def observed(self) -> Floats:
        """The target in the shape of its means: with an indicator for each class, if there are more than two."""
        return np.eye(len(self.task.classes))[self.y.astype(int)] if self.task.outputs > 1 else self.y

    @property
    def weight(self) -> Floats:
        return numbers(self.frame[WEIGHT])

    @property
    def offset(self) -> Floats:
        return numbers(self.frame[OFFSET])

    @property
    def exposure(self) -> Floats:
        return numbers(self.frame[self.task.exposure]) if self.task.exposure else np.ones(len(self.frame))

    @property
    def volume(self) -> Floats:
        """What a row counts for in a rate: Σ weight × y / Σ volume is the observed rate."""
        return self.weight * self.exposure

    @property
    def fitting_weight(self) -> Floats:
        """The prior weight under which the family's deviance is the Task's loss."""
        return self.weight * self.exposure**power if (power := self.task.exposure_power) else self.weight

    @property
    def precision(self) -> Floats:
        """The w in the variance φ V(μ) / w of each row's own target."""
        return self.task.precision(self.weight, self.exposure)

    @cached_property
    def cluster(self) -> Ints | None:
        """Rows of one group, and copies of one row, are not independent."""
        return np.unique(numbers(self.frame[KEY]), return_inverse=True)[1] if KEY in self.frame.columns else None

    def where(self, rows: Mask) -> "Outcomes":
        return self if rows.all() else Outcomes(self.task, self.frame.filter(rows))

    def losses(self, mean: Floats) -> Floats:
        with np.errstate(all="ignore"):
            losses = self.task.family.loss(self.y, mean)
        return losses * self.exposure**power if (power := self.task.exposure_power) else losses

    def loss(self, mean: Floats) -> Estimate:
        return weighted_mean(self.losses(mean), self.weight, self.cluster)

    def gap(self, mean: Floats, other: Floats) -> Estimate:
        """By how much the loss of `mean` exceeds that of `other`, paired row by row."""
        return weighted_mean(self.losses(mean) - self.losses(_unless_same(other, mean)), self.weight, self.cluster)

    def skill(self, mean: Floats, baseline: Floats) -> Skill:
        return skill(self.losses(mean), self.losses(_unless_same(baseline, mean)), self.weight, self.cluster)

    def actual_to_expected(self, mean: Floats) -> Estimate:
        return ratio(self.weight * self.y, self.weight * mean, self.cluster)


def _unless_same(other: Floats, mean: Floats) -> Floats:
    """Two routes to one model differ by rounding, and over many rows even that could pass a paired test."""
    return (
        mean
        if np.allclose(other, mean, rtol=0, atol=1e-9 * np.nanstd(mean) + 1e-13 * np.nanmax(np.abs(mean)))
        else other
    )
