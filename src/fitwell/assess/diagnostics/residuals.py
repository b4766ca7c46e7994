"""Residuals that are standard normal under a right model, whatever its family."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl
from scipy.special import ndtri

from fitwell.assess.inputs import Fitted, outcomes_and_means
from fitwell.core.arrays import Floats, Ints
from fitwell.core.errors import FitwellError, require_whole
from fitwell.core.families.distribution import Distribution
from fitwell.fitted.model_of import model_of
from fitwell.fitted.outcomes import Outcomes
from fitwell.fitted.own_distribution import OwnDistribution, own_distribution
from fitwell.learn.estimator import Estimator
from fitwell.learn.training import Training
from fitwell.table.samples import draws
from fitwell.table.source import ROW
from fitwell.table.values import numbers

_MAX_ROWS = 1_000_000  # held in memory; a chart of more would look the same
_MAX_CELLS = 40_000_000  # the same for a wide table: about 320 MB


@dataclass(frozen=True, eq=False)
class QuantileResiduals(Outcomes):
    """Rows with their means. `total` is how many rows there were before any sampling.

    A model that has a distribution of its `own` is judged by that, and not by its family's.
    """

    mean: Floats
    dispersion: float
    total: int
    seed: int = 0
    own: OwnDistribution | None = None

    @classmethod
    def of(cls, estimator: Estimator, training: Training, seed: int = 0) -> "QuantileResiduals":
        """Of the rows that the fitted estimator can score, or of a seeded sample if they are very many."""
        frame = training.sample(min(_MAX_ROWS, _MAX_CELLS // len(training.column_stats.schema)), seed).frame()
        return replace(cls.about(estimator.model.mean(frame), estimator, frame, seed), total=training.count)

    @classmethod
    def about(cls, mean: Floats, estimator: Estimator, frame: pl.DataFrame, seed: int = 0) -> "QuantileResiduals":
        """With the fitted estimator's Task, and its dispersion if it has one."""
        fit = estimator._likelihood_fit()
        rows = cls.of_means(Outcomes(estimator.model.task, frame), mean, seed, fit.dispersion if fit else np.nan)
        return replace(rows, own=own_distribution(estimator.model))

    @classmethod
    def of_means(cls, rows: Outcomes, mean: Floats, seed: int = 0, dispersion: float = np.nan) -> "QuantileResiduals":
        """A dispersion that the family leaves free, and that is not given, is the mean squared Pearson residual."""
        task = rows.task
        if task.outputs > 1:
            raise FitwellError(
                f"The target `{task.target}` has more than two classes, and such a target has no residuals. Fit one "
                "class against the rest, with family='binomial' and `positive`."
            )
        if not (scored := np.isfinite(mean)).any():
            raise FitwellError("The model can score none of these rows. Give the table that it was fitted to.")
        known = rows if scored.all() else Outcomes(task, rows.frame.filter(scored))
        mean = mean[scored]
        if not task.family.estimates_dispersion:
            dispersion = 1.0
        elif not np.isfinite(dispersion):
            dispersion = float(np.nanmean(known.precision * (known.y - mean) ** 2 / task.family.variance(mean)))
        return cls(task, known.frame, mean, dispersion, len(rows.frame), seed)

    def __len__(self) -> int:
        return len(self.mean)

    def take(self, rows: Ints) -> "QuantileResiduals":
        return replace(self, frame=self.frame[rows], mean=self.mean[rows])

    @property
    def row(self) -> Ints:
        """Each row's place in the user's table, from 1."""
        return self.frame[ROW].to_numpy()

    @property
    def variance(self) -> Floats:
        if self.own:
            return self.distribution.variance
        return self.dispersion * self.task.family.variance(self.mean) / self.precision

    @cached_property
    def is_exact(self) -> bool:
        """Whether the model leaves nothing but rounding errors."""
        return bool(np.abs(self.y - self.mean).max() <= 1e-11 * np.abs(self.y).max()) or not self.dispersion > 0

    @cached_property
    def pearson(self) -> Floats:
        """(y - μ) / √(φ V(μ) / w)."""
        return np.zeros(len(self)) if self.is_exact else (self.y - self.mean) / np.sqrt(self.variance)

    @cached_property
    def distribution(self) -> Distribution:
        if self.own:
            return self.own.distribution(self.frame, self.mean, self.precision)
        return self.task.family.distribution(self.mean, self.precision, self.dispersion)

    @cached_property
    def kind(self) -> str:
        """What `normal` holds."""
        if self.task.family.has_constant_variance or self.is_exact:
            return "standardised residual"
        return "quantile residual" if self.distribution.can_give(self.y) else "deviance residual"

    @cached_property
    def normal(self) -> Floats:
        """Dunn and Smyth's randomised quantile residuals: Φ⁻¹(u), with u uniform from P(Y < y) to P(Y ≤ y).

        Where the family gives the target no distribution, as for counts that are not whole, scaled deviance residuals
        stand in, and they need not look normal.
        """
        if self.kind == "standardised residual":
            return self.pearson
        if self.kind == "deviance residual":
            deviance = self.precision * np.maximum(self.task.family.unit_deviance(self.y, self.mean), 0)
            return np.sign(self.y - self.mean) * np.sqrt(deviance / self.dispersion)
        below, at, above = self.distribution.tails(self.y)
        share = draws(self.frame, self.seed, "jitter") - 1
        lower = below + share * at
        upper = above + (1 - share) * at
        return np.asarray(np.sign(upper - lower) * ndtri(np.clip(np.minimum(lower, upper), 1e-300, 0.5)))

    @cached_property
    def order(self) -> tuple[Ints, Ints]:
        """The rows in order of time, or else as in the table, and the series that each of those is in: its group."""
        series = self.cluster if self.task.group and self.cluster is not None else np.zeros(len(self), int)
        when = numbers(self.frame[self.task.time]) if self.task.time else self.row
        rows = np.lexsort((self.row, when, series))
        return rows, series[rows]


def residuals_of(model: Fitted, data: Any, seed: int = 0) -> QuantileResiduals:
    """The residuals of a model or a fitted estimator on a table that has the target."""
    require_whole("seed", seed, 0)
    if isinstance(model, Estimator):
        return QuantileResiduals.of(model, fitted_training(model, data), seed)
    rows = QuantileResiduals.of_means(*frozen_outcomes(model, data), seed)
    return replace(rows, own=own_distribution(model_of(model)))


def frozen_outcomes(model: Fitted, data: Any) -> tuple[Outcomes, Floats]:
    """Rows and their means. Scoring needs no time or group, so their Task has those only if the table does."""
    outcomes, mean = outcomes_and_means(model, data)
    task = outcomes.task
    time = task.time if task.time in outcomes.frame.columns else None
    group = task.group if task.group in outcomes.frame.columns else None
    return replace(outcomes, task=replace(task, time=time, group=group)), mean


def fitted_training(model: Estimator, data: Any) -> Training:
    """A table's rows as a fitted estimator takes them. Their Task is the model's, with any estimated theta."""
    task = model.model.task
    training = data if isinstance(data, Training) else model.training(data)
    return training if training.task == task else replace(training, task=task)
