"""Test results, and their adjustment for being many."""

from collections.abc import Mapping
from dataclasses import astuple, dataclass
from math import inf, nan

import numpy as np
import polars as pl
from scipy.special import chdtrc, fdtrc

from fitwell.core.arrays import Floats
from fitwell.core.errors import require_choice


@dataclass(frozen=True)
class Test:
    """`df_residual` is the second degrees of freedom of an F statistic."""

    statistic: float
    p_value: float
    df: float = nan
    df_residual: float = nan

    @classmethod
    def of(cls, chi_square: float, df: float, df_residual: float = inf) -> "Test":
        """A χ² test or, where its scale was estimated on `df_residual` degrees of freedom, the F test of χ² / df."""
        if df < 1 or df_residual < 1:
            return cls(nan, nan, df)
        chi_square = float(np.maximum(chi_square, 0))
        if df_residual == inf:
            return cls(chi_square, float(chdtrc(df, chi_square)), df)
        return cls(chi_square / df, float(fdtrc(df, df_residual, chi_square / df)), df, df_residual)


def results_table(tests: Mapping[str, Test], key: str = "test") -> pl.DataFrame:
    """The `key`, `statistic`, `df`, `df_residual` and `p_value`, with null for what does not apply."""
    statistic, p_value, df, df_residual = np.array([astuple(test) for test in tests.values()], float).reshape(-1, 4).T
    columns = {"statistic": statistic, "df": df, "df_residual": df_residual, "p_value": p_value}
    table = pl.DataFrame({key: pl.Series(list(tests), dtype=pl.String)} | columns, nan_to_null=True)
    return table.cast({"df": pl.Int64, "df_residual": pl.Int64})


def adjusted(p_values: Floats, method: str) -> Floats:
    """Holm's or Bonferroni's adjustment bounds the chance of any false rejection, and Benjamini and Hochberg's ("bh")
    their expected share. Missing p-values stay missing, and do not count.
    """
    method = str(method).lower()
    require_choice("adjustment", method, ("holm", "bh", "bonferroni"))
    order = np.argsort(p_values)[: np.count_nonzero(~np.isnan(p_values))]
    rising = p_values[order]
    count = len(order)
    result = np.full(len(p_values), nan)
    if method == "holm":
        result[order] = np.maximum.accumulate(rising * np.arange(count, 0, -1))
    elif method == "bh":
        result[order] = np.minimum.accumulate((rising * count / np.arange(1, count + 1))[::-1])[::-1]
    else:
        result[order] = rising * count
    return result.clip(max=1)
