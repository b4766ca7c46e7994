"""The table of coefficients."""

from collections.abc import Sequence
from math import inf

import numpy as np
import polars as pl
from scipy.special import stdtr, stdtrit

from fitwell.core.arrays import Floats
from fitwell.core.errors import FitwellError
from fitwell.fitted.linear import Linear


def coefficient_table(
    linear: Linear, df: float = inf, level: float = 0.95, classes: Sequence[str] = ()
) -> pl.DataFrame:
    """Estimates with Wald tests and intervals. What is aliased, or has no valid standard error, is null.

    Where each class has its own coefficients, a `class` column leads, and the first class, the reference, has no rows.
    """
    names, estimate = linear.design.names, linear.coefficients.copy()
    estimate[list(linear.aliased)] = np.nan
    labels = {"term": names}
    estimate = estimate.T.ravel()
    error = np.full_like(estimate, np.nan) if linear.root is None else np.linalg.norm(linear.root, axis=1)
    error[np.isnan(estimate)] = np.nan
    if linear.coefficients.ndim == 2:
        others = list(classes or map(str, range(linear.coefficients.shape[1])))[1:]
        labels = {"class": [label for label in others for _ in names], "term": names * len(others)}
        estimate, error = estimate[len(names) :], error[len(names) :]
    return pl.DataFrame(labels, dict.fromkeys(labels, pl.String)).hstack(wald_table(estimate, error, df, level))


def wald_table(estimate: Floats, error: Floats, df: float, level: float, null: Floats | float = 0.0) -> pl.DataFrame:
    """Two-sided tests that each estimate's true value is `null`, and intervals."""
    with np.errstate(all="ignore"):
        statistic, margin = (estimate - null) / error, critical(level, df) * error
    columns = {
        "estimate": estimate,
        "std_error": error,
        "statistic": statistic,
        "p_value": 2 * stdtr(df, -np.abs(statistic)),
        "conf_low": estimate - margin,
        "conf_high": estimate + margin,
    }
    return pl.DataFrame(columns, nan_to_null=True)


def critical(level: float, df: float = inf) -> float:
    """How many standard errors an interval reaches to each side."""
    if not 0 < level < 1:
        raise FitwellError(f"The confidence level must lie between 0 and 1, as 0.95 does, and {level} does not.")
    return float(stdtrit(df, (1 + level) / 2))
