"""New responses, drawn from a fitted model."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from fitwell.assess.resampling.cross_validation import held_out
from fitwell.assess.resampling.refits import by_row
from fitwell.core.arrays import Floats
from fitwell.core.errors import FitwellError, require_whole, warn
from fitwell.core.words import counted
from fitwell.engine.resamples import stream
from fitwell.fitted.model import Model, unscored
from fitwell.fitted.model_of import model_of
from fitwell.fitted.outcomes import Outcomes
from fitwell.fitted.own_distribution import OwnDistribution, own_distribution
from fitwell.learn.estimator import Estimator
from fitwell.learn.training import Training
from fitwell.table.offending_rows import OffendingRows
from fitwell.table.source import collect, rows_of
from fitwell.table.values import numbers


@dataclass(frozen=True)
class ResponseSampler:
    """A fit's means for its training rows, and how the target scatters about them."""

    outcomes: Outcomes
    mean: Floats
    residuals: Floats
    dispersion: float
    own: OwnDistribution | None = None

    @classmethod
    def of(cls, fitted: Estimator, training: Training, seed: int = 0) -> "ResponseSampler":
        """φ is Pearson's χ² over its degrees of freedom for a linear model. A flexible model's own residuals are too
        small, so its residuals come from held-out rows.
        """
        model = fitted.model
        outcomes = Outcomes(model.task, training.frame())
        family = model.task.family
        mean = judge = model.mean(outcomes.frame)
        if lost := OffendingRows.of(outcomes.frame, unscored(mean)):
            raise FitwellError(f"The model cannot score {lost}, so nothing can be drawn for them. Leave them out.")
        if not family.estimates_dispersion:
            return cls(outcomes, mean, np.zeros(0), 1.0, own_distribution(model))
        spent: float = model.predictor.parameters if model.predictor.linear else len(mean)
        if fit := fitted._likelihood_fit():  # which counts a penalised coefficient in part
            spent = fit.rank
        if spent >= len(mean):
            judge = held_out(fitted, training, training.folds(5, seed)).means
            spent = 0
        residuals = (outcomes.y - judge) * np.sqrt(outcomes.precision / family.variance(judge))
        residuals = residuals[np.isfinite(residuals)]
        if not len(residuals):
            raise FitwellError("The model leaves no row from which to estimate the dispersion. Use fewer terms.")
        residuals *= np.sqrt(len(residuals) / (len(residuals) - spent))
        return cls(outcomes, mean, residuals - residuals.mean(), float(np.mean(residuals**2)))

    def about(self, model: Model) -> "ResponseSampler":
        """The same scatter, about another model's means."""
        mean = model.mean(self.outcomes.frame)
        if not model.task.family.accepts_mean(mean).all():
            raise FitwellError("Some rows got a mean that the family cannot have. Use its usual link.")
        return replace(self, mean=mean, own=own_distribution(model))

    def drawn(self, rng: np.random.Generator) -> Floats:
        """New responses from the family.

        Where its weights can be precisions, a row that stands for several gets their mean: a fit uses no more.
        """
        rows = self.outcomes
        precision = replace(rows.task, weight_kind="precision").precision(rows.weight, rows.exposure)
        if self.own:
            return self.own.distribution(rows.frame, self.mean, precision).sample(rng)
        return rows.task.family.distribution(self.mean, precision, self.dispersion).sample(rng)

    def resampled(self, rng: np.random.Generator) -> Floats:
        """New responses from the residuals, for a family of constant variance."""
        return np.asarray(self.mean + rng.choice(self.residuals, len(self.mean)) / np.sqrt(self.outcomes.precision))


def simulate(
    model: Estimator | Model, data: Any, draws: int = 1, *, dispersion: float | None = None, seed: int = 0
) -> pl.DataFrame:
    """Draw new responses for each row from a fitted model, whose coefficients are taken as known.

    Each has the row's mean and the variance φ V(μ) / weight, unless the weights are frequencies, which leave a draw
    alone. So a weighted count can be a rate, and a proportion's weight is its trials. Overdispersed quasi-Poisson
    counts are negative binomial.

    Parameters
    ----------
    model
        A fitted estimator, a frozen model or its file, or a study or its folder.
    data
        The rows. One that cannot be scored gets nulls, with a warning.
    draws
        How many responses for each row.
    dispersion
        By default the fit's own or, where the model keeps none, one estimated from the target in `data`.
    seed
        Seeds all that is random, so that the same seed gives the same result.

    Returns
    -------
    polars.DataFrame
        With columns `draw_1`, `draw_2` and so on. Classes come as their labels.

    Examples
    --------
    >>> fw.simulate(model, held_out, draws=3)
    """
    require_whole("draws", draws, 1)
    require_whole("seed", seed, 0)
    frozen = model_of(model)
    task = frozen.task
    mean = frozen.predict(data)
    own = own_distribution(frozen)
    if dispersion is None:
        dispersion = _dispersion(model, frozen, data, seed)
    if not 0 <= dispersion < np.inf:
        raise FitwellError(f"The dispersion must be a number from 0 up, not {dispersion}. Give it with `dispersion`.")
    if not task.family.estimates_dispersion:
        dispersion = 1.0
    weight = _column(frozen, data, None if task.weights_count_rows else task.weights, len(mean))
    precision = task.precision(weight, _column(frozen, data, task.exposure, len(mean)))
    known = ~unscored(mean) & (weight > 0)
    if lost := int((~(weight > 0)).sum()):
        warn(f"`{task.weights}` is missing or not positive in {counted(lost, 'row')}, whose draws are null.")
    # Without exposure the mean is 0, and so is the response.
    varies = known if task.family.has_classes else known & task.family.accepts_mean(mean)
    distribution = task.family.distribution(mean[varies], precision[varies], dispersion)
    if own:
        distribution = own.distribution(collect(frozen.rows(data)).filter(varies), mean[varies], precision[varies])
    columns = []
    for index in range(draws):
        values = np.where(known & (by_row(mean) == 0), 0.0, np.nan)
        values[varies] = distribution.sample(stream(seed, index))
        column = pl.Series(f"draw_{index + 1}", values, nan_to_null=True)
        labels = pl.Series(column.name, task.classes, pl.String)
        columns.append(labels.gather(column.cast(pl.UInt32)) if task.classes else column)
    return pl.DataFrame(columns)


def _column(model: Model, data: Any, name: str | None, rows: int) -> Floats:
    """The weights or the exposure, which are 1 if the model has none."""
    if name is None:
        return np.ones(rows)
    frame = model.inputs.read(data)
    located = model.inputs.locate([name], frame.columns, model.task.roles)
    return numbers(pl.DataFrame(model.inputs.conform(collect(rows_of(frame)), located))[name])


def _dispersion(source: Estimator | Model, model: Model, data: Any, seed: int) -> float:
    if not model.task.family.estimates_dispersion:
        return 1.0
    if not isinstance(source, Estimator):
        if model.profile and model.profile.performance:  # a study measured it, out of fold
            return model.profile.performance.dispersion
        raise FitwellError(f"A saved {model.task.family.name} model keeps no dispersion. Give it with `dispersion`.")
    if fit := source._likelihood_fit():
        return fit.dispersion
    return ResponseSampler.of(source, source.training(data), seed).dispersion
