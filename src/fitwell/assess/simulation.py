"""New responses, drawn from a fitted model."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from fitwell.assess.resampling.cross_validation import held_out
from fitwell.assess.resampling.refits import by_row
from fitwell.core.arrays import Floats
from fitwell.core.errors import FitwellError, require_whole, warn
from fitwell.core.families import (
    Binomial,
    Family,
    Gamma,
    Gaussian,
    InverseGaussian,
    Multinomial,
    NegativeBinomial,
    Tweedie,
)
from fitwell.core.task import Task
from fitwell.core.words import counted
from fitwell.engine.resamples import stream
from fitwell.fitted.holders import model_of
from fitwell.fitted.model import Model, unscored, weights
from fitwell.fitted.outcomes import Outcomes
from fitwell.learn.estimator import Estimator
from fitwell.learn.training import Training
from fitwell.table.culprits import Culprits
from fitwell.table.source import collect, rows_of


def draw(family: Family, mean: Floats, weight: Floats, dispersion: float, rng: np.random.Generator) -> Floats:
    """One response for each row, with that mean and the variance φ V(μ) / w.

    A weighted count is a rate over w units, and a binomial response a proportion of w trials. So for a row's own
    response, pass the `precisions` of its Task, not its weights. A multinomial response is the index of a class.
    """
    if isinstance(family, Multinomial):
        return np.asarray((rng.random((len(mean), 1)) > np.cumsum(mean, axis=1)[:, :-1]).sum(axis=1), float)
    if isinstance(family, Binomial):
        return _proportions(mean, weight, rng)
    if isinstance(family, NegativeBinomial):
        return rng.poisson(rng.gamma(family.theta * weight, mean / family.theta)) / weight
    if family.estimates_dispersion and dispersion == 0:
        return mean.copy()
    scale = (dispersion if family.estimates_dispersion else 1.0) / weight
    if isinstance(family, Gaussian):
        return rng.normal(mean, np.sqrt(scale))
    if isinstance(family, Gamma):
        return np.maximum(rng.gamma(1 / scale, mean * scale), np.finfo(float).eps ** 4 * mean)  # never rounded to 0
    if isinstance(family, InverseGaussian):
        return rng.wald(mean, 1 / scale)
    if isinstance(family, Tweedie):
        a, b = family.power - 1, 2 - family.power
        return rng.gamma(rng.poisson(mean**b / (scale * b)) * b / a, scale * a * mean**a)
    if family.estimates_dispersion and dispersion > 1:  # a gamma mixture keeps overdispersed counts whole
        return rng.poisson(rng.gamma(mean * weight / (dispersion - 1), dispersion - 1)) / weight
    return rng.poisson(mean / scale) * scale


def precisions(task: Task, weight: Floats) -> Floats:
    """The weights that shape a response's distribution."""
    return np.ones(len(weight)) if task.weights_count_rows else weight


def _proportions(mean: Floats, trials: Floats, rng: np.random.Generator) -> Floats:
    """Where the trials are not whole, a beta variable has the binomial's mean and variance."""
    whole = np.maximum(np.rint(trials), 1)
    result = rng.binomial(whole.astype(np.int64), mean) / whole
    broken = (trials > 1) & ~np.isclose(trials, whole) & (mean > 0) & (mean < 1)
    size = trials[broken] - 1
    result[broken] = rng.beta(mean[broken] * size, (1 - mean[broken]) * size)
    return result


@dataclass(frozen=True)
class Noise:
    """A fit's means for its training rows, and how the target scatters about them."""

    outcomes: Outcomes
    mean: Floats
    residuals: Floats
    dispersion: float

    @classmethod
    def of(cls, fitted: Estimator, training: Training, seed: int = 0) -> "Noise":
        """φ is Pearson's χ² over its degrees of freedom for a linear model. A flexible model's own residuals are too
        small, so its residuals come from held-out rows.
        """
        model = fitted.model
        outcomes, family = Outcomes(model.task, training.frame()), model.task.family
        mean = judge = model.mean(outcomes.frame)
        if lost := Culprits.of(outcomes.frame, unscored(mean)):
            raise FitwellError(f"The model cannot score {lost}, so nothing can be drawn for them. Leave them out.")
        if not family.estimates_dispersion:
            return cls(outcomes, mean, np.zeros(0), 1.0)
        spent: float = model.predictor.parameters if model.predictor.linear else len(mean)
        if fit := fitted.likelihood_fit():  # which counts a penalised coefficient in part
            spent = fit.rank
        if spent >= len(mean):
            judge, spent = held_out(fitted, training, training.folds(5, seed)).means, 0
        residuals = (outcomes.y - judge) * np.sqrt(outcomes.weight / family.variance(judge))
        residuals = residuals[np.isfinite(residuals)]
        if not len(residuals):
            raise FitwellError("The model leaves no row from which to estimate the dispersion. Use fewer terms.")
        residuals *= np.sqrt(len(residuals) / (len(residuals) - spent))
        return cls(outcomes, mean, residuals - residuals.mean(), float(np.mean(residuals**2)))

    def about(self, model: Model) -> "Noise":
        """The same scatter, about another model's means."""
        mean = model.mean(self.outcomes.frame)
        if not model.task.family.accepts_mean(mean).all():
            raise FitwellError("Some rows got a mean that the family cannot have. Use its usual link.")
        return replace(self, mean=mean)

    def drawn(self, rng: np.random.Generator) -> Floats:
        """New responses from the family."""
        task = self.outcomes.task
        return draw(task.family, self.mean, precisions(task, self.outcomes.weight), self.dispersion, rng)

    def resampled(self, rng: np.random.Generator) -> Floats:
        """New responses from the residuals, for a family of constant variance."""
        return np.asarray(self.mean + rng.choice(self.residuals, len(self.mean)) / np.sqrt(self.outcomes.weight))


def simulate(
    model: Estimator | Model, data: Any, draws: int = 1, *, dispersion: float | None = None, seed: int = 0
) -> pl.DataFrame:
    """New responses for each row of `data`, in columns `draw_1`, `draw_2` and so on. Classes come as their labels.

    The coefficients are taken as known. The dispersion, unless given, is the fit's own or, where the model keeps none,
    is estimated from the target in `data`. A row that cannot be scored gets nulls, with a warning.
    """
    require_whole("draws", draws, 1)
    require_whole("seed", seed, 0)
    frozen = model_of(model)
    task, mean = frozen.task, frozen.predict(data)
    dispersion = _dispersion(model, frozen, data, seed) if dispersion is None else dispersion
    if not 0 <= dispersion < np.inf:
        raise FitwellError(f"The dispersion must be a number from 0 up, not {dispersion}. Give it with `dispersion`.")
    weight = _weights(frozen, data, len(mean))
    known = ~unscored(mean) & (weight > 0)
    if lost := int((~(weight > 0)).sum()):
        warn(f"`{task.weights}` is missing or not positive in {counted(lost, 'row')}, whose draws are null.")
    # Without exposure the mean is 0, and so is the response.
    varies = known if task.family.has_classes else known & task.family.accepts_mean(mean)
    columns = []
    for index in range(draws):
        values = np.where(known & (by_row(mean) == 0), 0.0, np.nan)
        rng = stream(seed, index)
        values[varies] = draw(task.family, mean[varies], weight[varies], dispersion, rng)
        column = pl.Series(f"draw_{index + 1}", values, nan_to_null=True)
        labels = pl.Series(column.name, task.classes, pl.String)
        columns.append(labels.gather(column.cast(pl.UInt32)) if task.classes else column)
    return pl.DataFrame(columns)


def _weights(model: Model, data: Any, rows: int) -> Floats:
    name = model.task.weights
    if name is None or model.task.weights_count_rows:
        return np.ones(rows)
    frame = model.inputs.read(data)
    located = model.inputs.locate([name], frame.columns, model.task.roles)
    return weights(model.task, pl.DataFrame(model.inputs.conform(collect(rows_of(frame)), located)))


def _dispersion(source: Estimator | Model, model: Model, data: Any, seed: int) -> float:
    if not model.task.family.estimates_dispersion:
        return 1.0
    if not isinstance(source, Estimator):
        raise FitwellError(f"A saved {model.task.family.name} model keeps no dispersion. Give it with `dispersion`.")
    if fit := source.likelihood_fit():
        return fit.dispersion
    return Noise.of(source, source.training(data), seed).dispersion
