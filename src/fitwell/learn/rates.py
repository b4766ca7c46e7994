"""The target with its offset taken out, so that a model which only averages can honour exposure."""

from dataclasses import dataclass

import numpy as np

from fitwell.core.arrays import Floats, Ints
from fitwell.core.errors import FitwellError
from fitwell.core.families import Family, Gaussian, Poisson
from fitwell.engine.working import working
from fitwell.fitted.outcomes import Outcomes
from fitwell.learn.trees.estimator import null_eta

_PRIOR = 0.2  # the precision that holds a leaf's η near the overall one, where its rows all have one outcome
_MAX_STEPS = 30  # a guard: Newton's method in one unknown usually needs far fewer


@dataclass(frozen=True, eq=False)
class Rates:
    """Values whose weighted mean over any rows is those rows' maximum-likelihood mean at offset 0.

    Under the log link with variance μ^p, they are y / e^offset with weights w e^((2 - p) offset); under the identity,
    y - offset. `family` measures their loss, and its link turns a mean of them into η.

    A probability with an offset has no such values. It is `linearised`: the values are the working response about one
    mean, which can choose splits, and `leaf_etas` then gives each leaf its η.
    """

    family: Family
    y: Floats
    weight: Floats
    width: int = 1  # the number of classes, if more than two
    linearised: bool = False

    @classmethod
    def of(cls, rows: Outcomes) -> "Rates":
        family = rows.task.family
        y = np.array(rows.y)
        weight = np.array(rows.weight)
        offset = rows.offset
        if rows.task.outputs > 1:
            return cls(family, y, weight, rows.task.outputs)
        if family.variance_power is None and not family.support.is_proportion:
            # Splits are scored by a power's deviance. Under any power, the means are consistent for the family's.
            family = Gaussian(link=family.link) if family.support.is_real else Poisson(link=family.link)
        if not offset.any():
            return cls(family, y, weight)
        if family.is_least_squares:
            return cls(family, y - offset, weight)
        if family.link_function.gives_probability:
            base = null_eta(family, y, weight, offset)
            _, score, information = working(family, y, weight, base + offset)
            information = np.maximum(information, 1e-6 * information.mean())
            return cls(Gaussian(link="identity"), base + score / information, information, linearised=True)
        if family.link == "log" and family.variance_power is not None:
            return cls(family, y * np.exp(-offset), weight * np.exp((2 - family.variance_power) * offset))
        raise FitwellError(
            f"This model cannot take an offset or exposure with the {family.name} family's {family.link} link. Use "
            f"the {'cloglog' if family.support.is_proportion else family.links[0]} link, or fw.Boosting."
        )

    @property
    def columns(self) -> Floats:
        """The values as a column, or an indicator for each of more than two classes."""
        return np.eye(self.width)[self.y.astype(int)] if self.width > 1 else self.y[:, None]

    @property
    def is_positive(self) -> bool:
        """Whether a mean must be above 0."""
        return not self.family.support.is_real or self.family.link == "log"

    def overall(self) -> Floats:
        """The mean of all rows, as one row of `inside`."""
        codes = self.y.astype(int) if self.width > 1 else np.zeros(len(self.y), int)
        sums = np.bincount(codes, self.weight * (1 if self.width > 1 else self.y), self.width)
        return np.asarray(self.inside(np.asarray(sums, float)[None], np.array([self.weight.sum()]))[0])

    def inside(self, sums: Floats, weights: Floats) -> Floats:
        """The means `sums / weights` of groups of rows, of which the first is all rows.

        A group with no events, or none of some class, would have an infinite loss on meeting one. Its mean is taken as
        if half an event had been seen, in the further weight where the overall mean expects that half.
        """
        means = sums / weights[:, None]
        total = weights[:, None]
        if not self.is_positive:
            return means
        is_proportion = self.family.support.is_proportion
        binary = is_proportion and self.width == 1
        shares = np.c_[means, 1 - means] if binary else means
        half = float(self.weight.mean()) / 2
        if is_proportion:
            half = min(half, 0.5)  # a weight may count trials
        elif (amounts := np.abs(self.weight * self.y)).any():
            half = float(amounts[amounts > 0].mean()) / 2
        prior = np.where(shares[0] > 1e-12 * binary, shares[0], half / (total[0] + 2 * half))
        shares = np.where(shares > 1e-12 * binary, shares, half / (total + half / prior))
        if is_proportion:
            shares /= shares.sum(axis=1, keepdims=True)
        return shares[:, : self.width]

    def losses(self, means: Floats) -> Floats:
        """Each row's unit deviance, given its row of means."""
        return self.family.unit_deviance(self.y, means if self.width > 1 else means[:, 0])


def leaf_etas(rows: Outcomes, weight: Floats, leaf: Ints, count: int, base: float) -> Floats:
    """The η of each of `count` leaves with the rows' offsets, by Newton steps under a weak normal prior at `base`."""
    eta = np.full(count, base)
    y = np.array(rows.y)
    offset = rows.offset
    prior = _PRIOR * min(1.0, float(rows.weight.mean()))
    for turn in range(_MAX_STEPS):
        _, score, information = working(rows.task.family, y, weight, eta[leaf] + offset)
        rise = np.bincount(leaf, score, count)
        curvature = np.bincount(leaf, information, count)
        step = np.clip((rise - prior * (eta - base)) / (curvature + prior), -(0.9**turn), 0.9**turn)
        eta += step
        if np.abs(step).max() < 1e-4:
            break
    return eta
