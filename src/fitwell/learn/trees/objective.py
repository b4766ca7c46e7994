"""A family's loss, in the terms that a booster descends."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import softmax

from fitwell.core.arrays import Floats, Mask
from fitwell.core.families import Family
from fitwell.engine.working import working
from fitwell.fitted.outcomes import Outcomes
from fitwell.learn.trees.estimator import null_eta


@dataclass(frozen=True, eq=False)
class Objective:
    """η = `unit` × the booster's score, which starts at (`base` + offset) / `unit`.

    The weights are divided by `scale`, which is their mean times the dispersion about one mean and, where η has the
    target's units, `unit` is its spread. So a penalty means the same whatever the units of the target, the exposure and
    the weights. `unit` is negative where the mean falls as η rises. `limits` hold η where the link could give a mean
    that the family cannot have.
    """

    family: Family
    y: Floats
    weight: Floats
    offset: Floats
    base: Floats
    scale: float
    unit: float = 1.0
    limits: tuple[float, float] | None = None

    @classmethod
    def of(cls, rows: Outcomes, family: Family) -> "Objective":
        y = np.array(rows.y)
        offset = np.array(rows.offset)
        scale = float(rows.weight.mean())
        weight = rows.weight / scale
        if family.link == "softmax":
            counts = np.maximum(np.bincount(y.astype(int), weight, len(rows.task.classes)), 0.5)
            return cls(family, y, weight, offset, np.log(counts / counts.sum()), scale)
        base = null_eta(family, y, weight, offset)
        mu, slope = family.mean(base + offset), family.slope(base + offset)
        if np.ptp(y) > 0 or np.ptp(offset) > 0:
            dispersion = float(np.mean(weight * (y - mu) ** 2 / family.variance(mu))) or 1.0
            weight /= dispersion
            scale *= dispersion
        unit = 1.0
        if family.link_function.has_units:
            unit = float(np.sign(slope[0]) / np.sqrt(np.mean(weight * slope**2 / family.variance(mu))))
        return cls(family, y, weight, offset, np.array([base]), scale, unit, _limits(family, y))

    def take(self, rows: Mask) -> "Objective":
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
            return float(self.weight @ self.family.unit_deviance(self.y, self.family.mean(score)))
        return working(self.family, self.y, self.weight, self.eta(score)).deviance

    def derivatives(self, score: Floats) -> tuple[Floats, Floats]:
        """Each row's first and second derivative of half the deviance, by its score."""
        if self.family.link == "softmax":
            slope, weight = softmax(score, axis=1), self.weight[:, None]
            # Friedman's factor K / (K - 1), since the K trees of a round all move at once.
            curvature = weight * slope * (1 - slope) * (len(self.base) / (len(self.base) - 1))
            slope[np.arange(len(slope)), self.y.astype(int)] -= 1
            return weight * slope, curvature
        _, rise, information = working(self.family, self.y, self.weight, self.eta(score))
        return -self.unit * rise, self.unit**2 * information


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
