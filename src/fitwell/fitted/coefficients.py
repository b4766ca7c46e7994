"""The table of coefficients."""

from math import inf

import numpy as np
import polars as pl
from scipy.special import stdtr, stdtrit

from fitwell.core.errors import FitwellError
from fitwell.fitted.linear import Linear


def coefficient_table(linear: Linear, df: float = inf, level: float = 0.95) -> pl.DataFrame:
    """Estimates with Wald tests and intervals. What is aliased, or has no valid standard error, is null."""
    if not 0 < level < 1:
        raise FitwellError(f"The confidence level must lie between 0 and 1, as 0.95 does, and {level} does not.")
    estimate = linear.coefficients.copy()
    error = np.full_like(estimate, np.nan) if linear.root is None else np.linalg.norm(linear.root, axis=1)
    estimate[list(linear.aliased)] = error[list(linear.aliased)] = np.nan
    with np.errstate(all="ignore"):
        statistic, margin = estimate / error, stdtrit(df, (1 + level) / 2) * error
    columns = {
        "estimate": estimate,
        "std_error": error,
        "statistic": statistic,
        "p_value": 2 * stdtr(df, -np.abs(statistic)),
        "conf_low": estimate - margin,
        "conf_high": estimate + margin,
    }
    return pl.DataFrame({"term": pl.Series(linear.design.names, dtype=pl.String)} | columns, nan_to_null=True)
