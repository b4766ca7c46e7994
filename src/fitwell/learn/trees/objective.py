"""A family's loss, in the terms that a booster or a network descends."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import softmax

from fitwell.core.arrays import Floats, Ints, Mask
from fitwell.core.families import Family
from fitwell.engine.cumulative import CumulativeLogit, class_totals
from fitwell.engine.working import working
from fitwell.fitted.outcomes import Outcomes
from fitwell.learn.trees.estimator import null_eta

SCORE_BINS = 200  # which place a threshold to within about a ten-thousandth of the scores' range


@dataclass(frozen=True, eq=False)
class Objective:
    """η = `unit` × the booster's score, which starts at (`base` + offset) / `unit`.

    The weights are divided by `scale`, which is their mean times the dispersion about one mean and, where η has the
    target's units, `unit` is its spread. So a penalty means the same whatever the units of the target, the exposure and
    the weights. `unit` is negative where the mean falls as η rises. `limits` hold η where the link could give a mean
    that the family cannot have. `classes` counts ordered classes, whose thresholds follow the scores round by round.
    """

    family: Family
    y: Floats
    weight: Floats
    offset: Floats
    base: Floats
    scale: float
    unit: float = 1.0
    limits: tuple[float, float] | None = None
    classes: int = 0

    @classmethod
    def of(cls, rows: Outcomes, family: Family) -> "Objective":
        y = np.array(rows.y)
        offset = np.array(rows.offset)
        scale = float(rows.weight.mean())
        weight = rows.weight / scale
        if family.link == "softmax":
            counts = np.maximum(np.bincount(y.astype(int), weight, len(rows.task.classes)), 0.5)
            return cls(family, y, weight, offset, np.log(counts / counts.sum()), scale)
        if family.is_ordered:
            return cls(family, y, weight, offset, np.zeros(1), scale, classes=rows.task.outputs)
        base = null_eta(family, y, weight, offset)
        mu = family.mean(base + offset)
        slope = family.slope(base + offset)
        if np.ptp(y) > 0 or np.ptp(offset) > 0:
            dispersion = float(np.mean(weight * (y - mu) ** 2 / family.variance(mu))) or 1.0
            weight /= dispersion
            scale *= dispersion
        unit = 1.0
        if family.link_function.has_units:
            unit = float(np.sign(slope[0]) / np.sqrt(np.mean(weight * slope**2 / family.variance(mu))))
        return cls(family, y, weight, offset, np.array([base]), scale, unit, _limits(family, y))

    def take(self, rows: Mask | Ints) -> "Objective":
        return replace(self, y=self.y[rows], weight=self.weight[rows], offset=self.offset[rows])

    def on(self, rows: Outcomes) -> "Objective":
        """The same loss, from the same start, on other rows."""
        return replace(self, y=np.array(rows.y), weight=rows.weight / self.scale, offset=np.array(rows.offset))

    @property
    def start(self) -> Floats:
        scores = (self.offset[:, None] + self.base) / self.unit
        return scores if len(self.base) > 1 else scores[:, 0]

    def eta(self, score: Floats) -> Floats:
        return score * self.unit if self.limits is None else np.clip(score * self.unit, *self.limits)

    def deviance(self, score: Floats) -> float:
        if self.family.link == "softmax":
            return float(self.weight @ self.family.unit_deviance(self.y, self.family.mean(np.asfortranarray(score))))
        return working(self._family_at(score), self.y, self.weight, self.eta(score)).deviance

    def derivatives(self, score: Floats) -> tuple[Floats, Floats]:
        """Each row's first and second derivative of half the deviance, by its score."""
        if self.family.link == "softmax":
            slope = softmax(np.asfortranarray(score), axis=1)  # NumPy is slow to sum along short rows
            weight = self.weight[:, None]
            # Friedman's factor K / (K - 1), since the K trees of a round all move at once.
            curvature = weight * slope * (1 - slope) * (len(self.base) / (len(self.base) - 1))
            slope[np.arange(len(slope)), self.y.astype(int)] -= 1
            return weight * slope, curvature
        _, rise, information = working(self._family_at(score), self.y, self.weight, self.eta(score))
        return -self.unit * rise, self.unit**2 * information

    def _family_at(self, score: Floats) -> Family:
        """With the thresholds at which these scores predict the rows' shares of any ordered classes."""
        if not self.classes:
            return self.family
        likelihood = CumulativeLogit.of(class_totals(self.y, self.weight, self.classes), len(self.y))
        bins = ((score - score.min()) * (SCORE_BINS / (np.ptp(score) or 1))).astype(np.intp)
        weights = np.bincount(bins, self.weight)
        filled = weights > 0
        means = np.bincount(bins, self.weight * score)[filled] / weights[filled]
        return self.family.with_thresholds(likelihood.balancing_thresholds(means, np.asarray(weights[filled], float)))


def _limits(family: Family, y: Floats) -> tuple[float, float] | None:
    if family.link_function.gives_probability:
        return None
    if family.support.is_proportion:
        means = [0.1 / len(y), 1 - 0.1 / len(y)]
    elif family.link == "log" or (family.support.is_real and (family.link == "identity" or y.min() <= 0)):
        return None
    else:
        means = [y.min() / 2 or y.mean() / 100, 2 * y.max()]
    low, high = np.sort(family.eta(np.array(means)))
    return float(low), float(high)
