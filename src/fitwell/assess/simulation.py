"""New responses, drawn from a fitted model."""

import numpy as np

from fitwell.core.arrays import Floats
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
from fitwell.fitted.outcomes import Outcomes
from fitwell.learn.estimator import Estimator


def draw(family: Family, mean: Floats, weight: Floats, dispersion: float, rng: np.random.Generator) -> Floats:
    """One response for each row, with that mean and the variance φ V(μ) / w.

    A weighted count is a rate over w units, and a binomial response a proportion of w trials. So for a yes/no target,
    pass the `precisions` of its Task, not its weights. A multinomial response is the index of a class.
    """
    if isinstance(family, Multinomial):
        return (rng.random((len(mean), 1)) > np.cumsum(mean, axis=1)[:, :-1]).sum(axis=1).astype(float)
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
    """The weights that shape a response's distribution. A row of a class target is one trial, whatever it weighs."""
    return np.ones(len(weight)) if task.classes else weight


def _proportions(mean: Floats, trials: Floats, rng: np.random.Generator) -> Floats:
    """Where the trials are not whole, a beta variable has the binomial's mean and variance."""
    whole = np.maximum(np.rint(trials), 1)
    result = rng.binomial(whole.astype(np.int64), mean) / whole
    broken = (trials > 1) & ~np.isclose(trials, whole) & (mean > 0) & (mean < 1)
    size = trials[broken] - 1
    result[broken] = rng.beta(mean[broken] * size, (1 - mean[broken]) * size)
    return result


def dispersion_of(estimator: Estimator, outcomes: Outcomes, mean: Floats) -> float:
    """The fit's own φ if it has one, and otherwise the mean squared Pearson residual of these rows."""
    family = outcomes.task.family
    if not family.estimates_dispersion:
        return 1.0
    own = float(getattr(getattr(estimator, "fit_", None), "dispersion", np.nan))
    if np.isfinite(own):
        return own
    return float(np.nanmean(outcomes.weight * (outcomes.y - mean) ** 2 / family.variance(mean)))
