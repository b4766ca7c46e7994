"""Each row's residuals, leverage and influence."""

import numpy as np
import polars as pl

from fitwell.fitted.model import Model
from fitwell.learn.inference.information import CERTAIN, Information
from fitwell.learn.inference.multinomial import multinomial_influence
from fitwell.learn.inference.rows import linear_of, require_one_mean
from fitwell.table.source import ROW, Rows


def influence(model: Model, rows: Rows) -> pl.DataFrame:
    """`row`, `observed`, `fitted`, `residual`, `pearson_residual`, `deviance_residual`, `standardized`, `studentized`,
    `leverage` and `cooks_distance`, for rows with outcomes.

    With h the leverage and d and p the deviance and Pearson residuals, the standardized residual is d / √(φ(1 - h)) and
    Cook's distance is p²h / (φ k (1 - h)²) for k coefficients. The studentized residual is ±√(d² + hp² / (1 - h)), over
    the residual standard deviation without that row outside the binomial and Poisson families. All three are null where
    h = 1.
    """
    if model.task.linear_predictors > 1:
        return multinomial_influence(linear_of(model), model.task.classes, rows)
    require_one_mean(model, "residuals")
    family = model.task.family
    information = Information.of(family, linear_of(model), rows)
    df = rows.reduce(len) - information.rank
    sums = information.sums
    dispersion = (sums.pearson / df if df > 0 else np.nan) if family.estimates_dispersion else 1.0

    def one(frame: pl.DataFrame) -> pl.DataFrame:
        x = information.matrix(frame)
        mu = family.mean(x.times(information.beta) + x.offset)
        h = information.working(x).weight * np.concatenate([(q**2).sum(axis=1) for _, q in information.whitened(x)])
        free = np.where(h < CERTAIN, 1 - h, np.nan)
        residual = x.y - mu
        with np.errstate(all="ignore"):
            p = residual * np.sqrt(x.weight / family.variance(mu))
            d = np.sign(residual) * np.sqrt(np.maximum(x.weight * family.unit_deviance(x.y, mu), 0))
            studentized = np.sign(d) * np.sqrt(d**2 + h * p**2 / free)
            if family.extra_parameters:
                studentized /= np.sqrt(np.maximum(sums.deviance - d**2 / free, 0) / (df - 1 if df > 1 else np.nan))
            columns = {
                "observed": x.y,
                "fitted": mu,
                "residual": residual,
                "pearson_residual": p,
                "deviance_residual": d,
                "standardized": d / np.sqrt(dispersion * free),
                "studentized": studentized,
                "leverage": np.where(h < CERTAIN, h, 1.0),
                "cooks_distance": (p / free) ** 2 * h / (dispersion * information.rank),
            }
        return pl.DataFrame({"row": frame[ROW].cast(pl.Int64)} | columns, nan_to_null=True)

    return pl.concat(rows.map(one), rechunk=True)
