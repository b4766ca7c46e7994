"""Intervals for the mean of new rows and for their outcomes, and the mean behind a transformed target."""

from collections.abc import Callable
from typing import Any

import numpy as np
import polars as pl

from fitwell.core.arrays import Floats
from fitwell.core.errors import FitwellError, require_choice
from fitwell.core.families import Family
from fitwell.fitted.coefficients import critical
from fitwell.fitted.model import Model
from fitwell.fitted.outcomes import Outcomes
from fitwell.fitted.retransformation import LogTransform, SquareRootTransform
from fitwell.fitted.statistics import Fit
from fitwell.fitted.wald import roots
from fitwell.learn.inference.rows import linear_of, require_one_mean
from fitwell.table.reading.convert import as_kind
from fitwell.table.schema import match_column
from fitwell.table.values import numbers


def intervals(
    model: Model,
    fit: Fit,
    data: Any,
    kind: str,
    level: float,
    errors_of: Callable[[pl.DataFrame], Floats] | None = None,
    width: int | None = None,
) -> pl.DataFrame:
    """`prediction`, `lower` and `upper`, one row out for each row in.

    A confidence interval is made on the link's scale. A prediction interval takes the family's quantiles, widened for
    the errors in the mean and in the dispersion. `errors_of` gives the errors of rows' η, from so wide a matrix, for a
    model that does not store its whole covariance.
    """
    require_choice("kind of interval", kind, ("confidence", "prediction"))
    require_one_mean(model, "intervals for its predictions")
    linear = linear_of(model)
    family = model.task.family
    reach = critical(level, fit.test_df)
    frame = model.inputs.read(data)
    step = max(256, 250_000 // (width or linear.design.layout.width))

    def stored(part: pl.DataFrame) -> Floats:
        return np.asarray(np.linalg.norm(roots(linear, np.nan_to_num(linear.design.matrix(part))), axis=1))

    def one(block: pl.DataFrame) -> Floats:
        parts = (block.slice(start, step) for start in range(0, max(len(block), 1), step))
        errors = list(map(errors_of or stored, parts))
        rows = Outcomes(model.task, block)
        return np.array([linear.eta(block) + rows.offset, np.concatenate(errors), rows.exposure])

    mu = model.predict(frame)
    eta, error, exposure = np.hstack(list(model.rows(frame).map(one)))
    error[np.isnan(mu)] = np.nan
    with np.errstate(all="ignore"):
        if kind == "confidence":
            bounds = family.link_function.mean_bounds(eta, reach * error)
            lower, upper = np.clip(bounds, family.support.lower, family.support.upper)
        else:
            mean_variance = (error * family.slope(eta)) ** 2
            precision = model.task.precision(_weights(model, frame), exposure)
            lower, upper = _outcome_bounds(family, mu, mean_variance, precision, fit.dispersion, reach)
    return pl.DataFrame({"prediction": mu, "lower": lower, "upper": upper}, nan_to_null=True)


def _outcome_bounds(
    family: Family, mu: Floats, mean_variance: Floats, precision: Floats, dispersion: float, reach: float
) -> Floats:
    """Lower and upper, from the family's distribution with its variance raised by that of the estimated mean."""
    variance = dispersion * family.variance(mu) / precision + mean_variance
    is_certain = (variance == 0) | ((mu == family.support.lower) & ~np.isnan(precision))  # exact, or no exposure
    bounds = np.where(is_certain, [mu, mu], np.nan)
    varies = np.isfinite(variance) & (variance > 0) & family.accepts_mean(mu)
    distribution = family.distribution(mu[varies], precision[varies], dispersion)
    bounds[:, varies] = distribution.widened(mean_variance[varies]).interval(reach)
    return bounds


def _weights(model: Model, frame: pl.DataFrame) -> Floats:
    """The new rows' own weights, on which the spread of their outcomes depends."""
    name = model.task.weights
    if name is None or model.task.weights_count_rows:
        return np.ones(len(frame))
    if (found := match_column(name, frame.columns)) is None:
        raise FitwellError(f"An outcome's spread depends on its weight, and the table lacks `{name}`. Add it.")
    weights = numbers(as_kind(frame[found], "number", model.inputs.hints))
    return np.where(weights > 0, weights, np.nan)


def weighted_retransformed(model: Model, fit: Fit, transform: LogTransform | SquareRootTransform, data: Any) -> Floats:
    """With weights, rows differ in variance and no one estimate serves, so each takes the normal's, at φ / w."""
    frame = model.inputs.read(data)
    return transform.mean(model.predict(frame), transform.normal_smearing(fit.dispersion / _weights(model, frame)))
