"""The table of coefficients."""

from collections.abc import Mapping, Sequence
from math import inf

import numpy as np
import polars as pl
from scipy.special import stdtr, stdtrit

from fitwell.core.arrays import Floats
from fitwell.core.errors import require_level
from fitwell.core.families.ordinal import threshold_names
from fitwell.core.task import Task
from fitwell.design.terms import Factor
from fitwell.fitted.linear import Linear


def coefficient_table(
    linear: Linear, df: float = inf, level: float = 0.95, classes: Sequence[str] = ()
) -> pl.DataFrame:
    """Estimates with Wald tests and intervals. What is aliased, or has no valid standard error, is null.

    Where each class has its own coefficients, a `class` column leads, and the first class, the reference, has no rows.
    """
    names = linear.design.names
    estimate = linear.coefficients.copy()
    if estimate.ndim == 2:
        estimate -= linear.coefficients[:, :1]
    estimate[list(linear.aliased)] = np.nan
    labels = {"term": names}
    estimate = estimate.T.ravel()
    error = np.full_like(estimate, np.nan) if linear.root is None else np.linalg.norm(linear.root, axis=1)
    error[np.isnan(estimate)] = np.nan
    if linear.coefficients.ndim == 2:
        others = list(classes or map(str, range(linear.coefficients.shape[1])))[1:]
        labels = {"class": [label for label in others for _ in names], "term": names * len(others)}
        estimate = estimate[len(names) :]
        error = error[len(names) :]
    return pl.DataFrame(labels, dict.fromkeys(labels, pl.String)).hstack(wald_table(estimate, error, df, level))


def reported_table(linear: Linear, task: Task, df: float = inf, level: float = 0.95) -> pl.DataFrame:
    """`coefficient_table`, but that ordered classes have their thresholds at the end, in place of the intercept."""
    table = coefficient_table(linear, df, level, task.classes)
    if not task.family.is_ordered:
        return table
    thresholds = np.array(task.family.thresholds) - linear.coefficients[0]
    errors = np.full(len(thresholds), np.nan)
    if linear.root is not None and linear.threshold_root is not None:
        errors = np.linalg.norm(linear.threshold_root - linear.root[0], axis=1)
    rows = wald_table(thresholds, errors, df, level).insert_column(0, pl.Series("term", threshold_names(task.classes)))
    return pl.concat([table[1:], rows])


def table_by_part(parts: Mapping[str, Linear], level: float) -> pl.DataFrame:
    """The coefficients of several linear predictors, led by a column `part`."""
    tables = {name: coefficient_table(linear, level=level) for name, linear in parts.items()}
    return pl.concat(table.select(pl.lit(name).alias("part"), "*") for name, table in tables.items())


def ratio_table(linear: Linear, table: pl.DataFrame, name: str, scale: float = 1.0) -> pl.DataFrame:
    """exp(`scale` × estimate) and its interval, from a table of coefficients. Reference levels join it, with 1."""
    design = linear.design
    rows: list[tuple[str, int | None]] = [("Intercept", 0)] if design.intercept else []
    for term, span in design:
        start = len(rows)
        factor = term.variables[0]
        rows += zip(term.names, span, strict=True)
        if len(term.variables) == 1 and isinstance(factor, Factor) and factor.reference is not None:
            rows.insert(start + factor.reference, (f"{factor.label}[{factor.levels[factor.reference]}]", None))
    terms = pl.Series("term", [row[0] for row in rows])
    places = pl.Series([row[1] for row in rows], dtype=pl.Int64)
    ratios = (pl.col("estimate", "conf_low", "conf_high") * scale).exp()

    def one(part: pl.DataFrame) -> pl.DataFrame:
        values = part.select(ratios, "p_value").select(pl.all().gather(places))
        estimate = pl.when(places.is_null()).then(1.0).otherwise("estimate").alias(name)
        labels = [pl.lit(part["class"][0]).alias("class")] if "class" in part.columns else []
        return values.select(*labels, terms, estimate, "conf_low", "conf_high", "p_value")

    return pl.concat(map(one, table.iter_slices(design.layout.width)))


def wald_table(
    estimate: Floats, error: Floats, df: Floats | float, level: float, null: Floats | float = 0.0
) -> pl.DataFrame:
    """Two-sided tests that each estimate's true value is `null`, and intervals."""
    with np.errstate(all="ignore"):
        statistic = (estimate - null) / error
        margin = np.vectorize(critical, [float])(level, df) * error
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
    require_level(level)
    return float(stdtrit(df, (1 + level) / 2))
