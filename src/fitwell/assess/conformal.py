"""Split-conformal prediction: ranges that hold a stated share of new outcomes, whether or not the model is right."""

from dataclasses import dataclass
from math import ceil, log
from typing import Any, Literal

import numpy as np
import polars as pl

from fitwell.assess.classification import class_shares, every_class
from fitwell.assess.held_out import cross_validated, refuse_training_rows, was_fitted_to
from fitwell.assess.inputs import Fitted, conformed, outcomes_and_means
from fitwell.assess.resampling.refits import training_of
from fitwell.core.arrays import Floats, Mask
from fitwell.core.display import Result, View
from fitwell.core.errors import FitwellError, require_level, require_whole, warn
from fitwell.core.families import Family
from fitwell.core.metrics import Estimate, weighted_mean
from fitwell.core.words import counted
from fitwell.fitted.model import Model
from fitwell.fitted.model_of import model_of
from fitwell.fitted.outcomes import Outcomes
from fitwell.learn.estimator import Estimator

HALVINGS = 60  # of a bisection, which then has all the digits of a float


@dataclass(frozen=True, eq=False, repr=False)
class Conformal(Result):
    """A row's interval holds the y whose weighted deviance w d(y, μ) is at most `limit`, so it follows the family's
    spread and skew at the row's own mean and exposure. For classes, its set holds those with 1 - p at most `limit`.

    `limit` is the ⌈level (n + 1)⌉-th least such score of n held-out rows. So a new row exchangeable with them is
    covered with a chance of at least `level`. `whole` says whether y, or y times its weight, is a whole number.
    """

    model: Model
    level: float
    limit: float
    rows: int
    dispersion: float = 1.0
    whole: Literal["no", "target", "total"] = "no"

    _internal = ("bounds", "coverage_of", "sets")

    def predict(self, data: Any) -> pl.DataFrame:
        """`prediction`, `low` and `high`; or for classes the likeliest as `prediction`, and the list `classes`."""
        task = self.model.task
        frame = conformed(self.model, data)
        mean = self.model.predict(data)
        if task.classes:
            names = np.array(task.classes)
            chances = every_class(mean)
            sets = self.sets(mean)
            likeliest = [task.classes[int(row.argmax())] if row.max() > 0 else None for row in chances]
            columns = {"prediction": likeliest, "classes": [names[row].tolist() or None for row in sets]}
            return pl.DataFrame(columns, {"prediction": pl.String, "classes": pl.List(pl.String)})
        if task.weights and not task.weights_count_rows and task.weights not in frame.columns:
            warn(f"The table has no weights `{task.weights}`, so these intervals are for a weight of 1. Add them.")
        low, high = self.bounds(mean, Outcomes(task, frame).precision)
        return pl.DataFrame({"prediction": mean, "low": low, "high": high}, nan_to_null=True)

    def coverage(self, data: Any) -> Estimate:
        """The share of a table's rows whose outcome is covered."""
        return self.coverage_of(*outcomes_and_means(self.model, data))

    def coverage_of(self, outcomes: Outcomes, mean: Floats) -> Estimate:
        if outcomes.task.classes:
            covered = (self.sets(mean) * class_shares(outcomes)).sum(axis=1)
        else:
            low, high = self.bounds(mean, outcomes.precision)
            y = outcomes.y
            covered = (low <= y + 1e-12 * np.abs(y)) & (y - 1e-12 * np.abs(y) <= high)
        return weighted_mean(covered.astype(float), np.ones(len(covered)), outcomes.cluster)

    def sets(self, mean: Floats) -> Mask:
        """For each row and class, whether it is in the set. The likeliest always is."""
        chances = every_class(mean)
        return np.asarray((1 - chances <= self.limit) | (chances == chances.max(axis=1, keepdims=True)))

    def bounds(self, mean: Floats, precision: Floats) -> tuple[Floats, Floats]:
        """Of rows with these means, and these w in their variances φ V(μ) / w."""
        family = self.model.task.family
        support = family.support
        with np.errstate(all="ignore"):
            weight = np.where(precision > 0, precision, np.where(mean == 0, 1, np.nan))  # 0 with no exposure
            reach = self.limit / weight
            mean = np.where(np.isnan(weight), np.nan, mean)
            if family.has_constant_variance:
                return mean - np.sqrt(reach), mean + np.sqrt(reach)
            low = _edge(family, mean, support.lower, reach)
            high = _edge(family, mean, support.upper, reach)
            if support.has_zeros:
                # P(y = 0) = exp(-w d(0, μ) / 2φ). With many 0s the limit is small, and would shut likely ones out.
                likely = weight * family.unit_deviance(0 * mean, mean) <= 2 * self.dispersion * log(
                    2 / (1 - self.level)
                )
                low = np.where(likely, 0.0, low)
            if self.whole == "no":
                return low, high
            steps = weight if self.whole == "total" else 1.0
            usual = np.floor(mean * steps)  # so that no interval is empty
            low = np.ceil(low * steps - 1e-9)
            high = np.floor(high * steps + 1e-9)
            return np.minimum(low, usual) / steps + 0.0, np.maximum(high, usual) / steps

    def _view(self) -> View:
        return [f"Conformal prediction at {100 * self.level:g}%, from {counted(self.rows, 'held-out row')}"]


def conformal_of(model: Model, outcomes: Outcomes, mean: Floats, level: float = 0.9) -> Conformal:
    """`mean` holds predictions of rows that they were not learned from: the model's own, or out-of-fold ones."""
    require_level(level)
    family = model.task.family
    y = outcomes.y
    weight = outcomes.precision
    rank = ceil(level * (len(y) + 1) - 1e-9)
    if rank > len(y):
        raise FitwellError(
            f"A level of {level:g} needs at least {ceil(level / (1 - level) - 1e-9):,} held-out rows, and there are "
            f"{len(y):,}. Give more, or lower the level."
        )
    if model.task.classes:
        scores = 1 - (every_class(mean) * class_shares(outcomes)).sum(axis=1)
        return Conformal(model, level, float(np.sort(scores)[rank - 1]), len(y))
    if impossible := int(np.count_nonzero(~family.accepts_mean(mean))):
        raise FitwellError(f"The model gives {counted(impossible, 'row')} an impossible mean. Use the usual link.")
    limit = max(float(np.sort(weight * family.unit_deviance(y, mean))[rank - 1]), 0.0)
    dispersion = float(np.mean(weight * (y - mean) ** 2 / family.variance(mean)))
    whole: Literal["no", "target", "total"] = "no"
    if family.support.is_discrete and y.any():
        whole = "total" if _is_whole(y * weight) else "target" if _is_whole(y) else "no"
    return Conformal(model, level, limit, len(y), dispersion, whole)


def conformal(model: Fitted, held_out: Any, level: float = 0.9, *, folds: int = 5, seed: int = 0) -> Conformal:
    """Split-conformal prediction intervals, or sets of classes, set on rows that the model was not fitted to.

    Parameters
    ----------
    model
        A fitted estimator, a frozen model or its file, or a study or its folder.
    held_out
        Rows with their outcomes. If they hold its training rows, an estimator is cross-validated on them, and a frozen
        model refuses.
    level
        The share of new outcomes to cover. It needs level / (1 - level) rows or more: 9 for 0.9.
    folds, seed
        Of that cross-validation.

    Returns
    -------
    Conformal
        With `predict(data)` and `coverage(data)`.

    Examples
    --------
    >>> fw.conformal(model, held_out, level=0.9).predict(held_out)
    """
    frozen = model_of(model)
    outcomes, mean = outcomes_and_means(frozen, held_out)
    if not isinstance(model, Estimator):
        refuse_training_rows(frozen, outcomes, "the intervals would be too narrow")
    elif was_fitted_to(frozen, outcomes):
        require_whole("folds", folds, 2)
        outcomes, mean = cross_validated(model, training_of(model, held_out, None, seed), folds, seed)
    return conformal_of(frozen, outcomes, mean, level)


def _edge(family: Family, mean: Floats, bound: float, reach: Floats) -> Floats:
    """The y between the mean and a `bound` of the support at which the deviance passes `reach`, or else that bound."""
    far = np.full_like(mean, bound)
    if np.isinf(bound):
        far = mean + np.sign(bound) * np.sqrt(family.variance(mean))
        while (inside := family.unit_deviance(far, mean) < reach).any():
            far = np.where(inside, mean + 4 * (far - mean), far)
    near = mean
    for _ in range(HALVINGS):
        middle = (near + far) / 2
        inside = family.unit_deviance(middle, mean) <= reach
        near = np.where(inside, middle, near)
        far = np.where(inside, far, middle)
    return np.where(family.accepts_mean(mean) | (mean == 0), far, np.nan)  # with no exposure, the mean is 0


def _is_whole(values: Floats) -> bool:
    return bool(np.abs(values - np.rint(values)).max() < 1e-9)
