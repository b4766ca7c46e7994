"""Intervals for the mean of new rows and for their outcomes, and the mean behind a logged target."""

from collections.abc import Callable
from math import inf
from typing import Any

import numpy as np
import polars as pl
from scipy.special import ndtr

from fitwell.core.arrays import Floats
from fitwell.core.errors import FitwellError, require_choice
from fitwell.core.families import Family, Gaussian
from fitwell.fitted.coefficients import critical
from fitwell.fitted.model import Model
from fitwell.fitted.retransformation import Logarithm
from fitwell.fitted.statistics import Fit
from fitwell.fitted.wald import roots
from fitwell.learn.inference.quantiles import outcome_quantile
from fitwell.learn.inference.rows import linear_of, require_one_mean
from fitwell.table.reading.convert import as_kind
from fitwell.table.schema import match_column
from fitwell.table.source import OFFSET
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
    linear, family, reach = linear_of(model), model.task.family, critical(level, fit.test_df)
    frame = model.inputs.read(data)
    step = max(256, 250_000 // (width or linear.design.layout.width))

    def stored(part: pl.DataFrame) -> Floats:
        return np.asarray(np.linalg.norm(roots(linear, np.nan_to_num(linear.design.matrix(part))), axis=1))

    def one(block: pl.DataFrame) -> Floats:
        parts = (block.slice(start, step) for start in range(0, max(len(block), 1), step))
        errors = list(map(errors_of or stored, parts))
        return np.array([linear.eta(block) + numbers(block[OFFSET]), np.concatenate(errors)])

    mu, (eta, error) = model.predict(frame), np.hstack(list(model.rows(frame).map(one)))
    error[np.isnan(mu)] = np.nan
    with np.errstate(all="ignore"):
        if kind == "confidence":
            lower, upper = _mean_bounds(family, eta, reach * error)
        else:
            doubt, scale = (error * family.slope(eta)) ** 2, _weights(model, frame)
            tails = float(ndtr(-reach)), float(ndtr(reach))
            if isinstance(family, Gaussian):
                lower, upper = mu + np.outer([-reach, reach], np.sqrt(doubt + fit.dispersion / scale))
            else:
                lower, upper = (outcome_quantile(family, tail, mu, doubt, scale, fit.dispersion) for tail in tails)
    return pl.DataFrame({"prediction": mu, "lower": lower, "upper": upper}, nan_to_null=True)


def _mean_bounds(family: Family, eta: Floats, margin: Floats) -> tuple[Floats, Floats]:
    low, high = eta - margin, eta + margin
    if family.link in ("inverse", "inverse_squared"):  # falling, with a pole at 0
        lower = np.where((eta < 0) & (high >= 0), -inf, family.mean(high))
        return lower, np.where((eta > 0) & (low <= 0), inf, family.mean(low))
    lower = np.where((low <= 0) & (family.link == "sqrt"), 0, family.mean(low))
    least, most = -inf if isinstance(family, Gaussian) else 0, 1 if family.has_classes else inf
    return np.clip(lower, least, most), np.clip(family.mean(high), least, most)


def _weights(model: Model, frame: pl.DataFrame) -> Floats:
    """The new rows' own weights, on which the spread of their outcomes depends."""
    name = model.task.weights
    if name is None or model.task.weights_count_rows:
        return np.ones(len(frame))
    if (found := match_column(name, frame.columns)) is None:
        raise FitwellError(f"An outcome's spread depends on its weight, and the table lacks `{name}`. Add it.")
    weights = numbers(as_kind(frame[found], "number", model.inputs.hints))
    return np.where(weights > 0, weights, np.nan)


def unlogged_mean(model: Model, fit: Fit, logged: Logarithm, data: Any) -> Floats:
    """With weights, rows differ in variance and no one factor serves, so each takes the normal's, exp(φ / 2w)."""
    if not model.task.weights:
        return model.predict_mean(data)
    frame = model.inputs.read(data)
    return logged.mean(model.predict(frame), np.exp(logged.scale**2 * fit.dispersion / (2 * _weights(model, frame))))
