"""Tests that a smooth is 0 everywhere, as in mgcv's summary."""

from math import floor, sqrt

import numpy as np
import polars as pl
from scipy.optimize import brentq
from scipy.special import ndtr

from fitwell.core.arrays import Floats, Ints
from fitwell.fitted.hypotheses import Test
from fitwell.learn.penalised.fitting import PenalisedModelFit

_MAX_DF = 1e8  # of a dispersion, which is then as good as known
_WHOLE = 1e-3  # a rank so little above a whole number is that number


def smooth_table(fitted: PenalisedModelFit, test_df: float) -> pl.DataFrame:
    rows = []
    for smooth in fitted.design.smooths:
        for label, span in smooth.copies.items():
            columns = fitted.design.in_every_predictor(fitted.design.spans[smooth][span])
            test = _test(fitted, columns[fitted.posterior.quadratic.kept[columns]], test_df)
            edf = max(float(fitted.freedom[columns].sum()), 0.0)
            rows.append((label, edf, len(columns), test.statistic, test.df, test.p_value))
    schema = {"term": str, "edf": float, "max_df": int, "statistic": float, "df": float, "p_value": float}
    return pl.DataFrame(rows, schema, orient="row").fill_nan(None)


def _test(fitted: PenalisedModelFit, columns: Ints, test_df: float) -> Test:
    """The degrees of freedom are tr(2F - F²), where F = H⁻¹X'WX. That allows for the bias of smoothing."""
    posterior = fitted.posterior
    square = np.ix_(columns, columns)
    information = posterior.quadratic.gram.dense[square]
    if not (information.any() and fitted.dispersion > 0):
        return Test(np.nan, np.nan)
    inverse = posterior.factors.dense_inverse[square]
    roots = np.sqrt(posterior.pull(np.ones(len(posterior.beta)))[columns])
    shrinkage, directions = np.linalg.eigh(roots[:, None] * inverse * roots)
    df = max(float(np.sum(1 - shrinkage**2)), 1)
    beta = fitted.fit.beta[columns] / sqrt(fitted.dispersion)
    if roots.all():
        statistic, p_value = _variance_test((roots * beta) @ directions, shrinkage, test_df)
    else:
        statistic, p_value = _wald_test(beta, inverse, information, df, test_df)
    return Test(statistic / df if test_df < np.inf else statistic, p_value, df)


def _wald_test(beta: Floats, inverse: Floats, information: Floats, rank: float, test_df: float) -> tuple[float, float]:
    """Of the smooth's values in the rows, on so many of their leading components, the last of them in part.

    Wood (2013), "On p-values for smooth components of an extended generalized additive model".
    """
    values, vectors = np.linalg.eigh(information)
    root = (vectors * np.sqrt(np.maximum(values, 0))).T
    variances, components = np.linalg.eigh(root @ inverse @ root.T)
    with np.errstate(all="ignore"):
        scores = ((root @ beta) @ components / np.sqrt(variances))[::-1]
    whole = floor(rank + _WHOLE)
    part = rank - whole
    statistic = float(np.sum(scores[:whole] ** 2))
    if part < _WHOLE:
        return statistic, Test.of(statistic, whole, test_df).p_value
    statistic += part * scores[whole] ** 2
    mixed = sqrt(2 * part * (1 - part)) * scores[whole - 1] * scores[whole]  # whose sign is arbitrary
    larger = (1 + part + sqrt(1 - part**2)) / 2
    weights = np.r_[np.ones(whole - 1), larger, 1 + part - larger]
    return statistic, sum(weighted_tail(statistic + side, weights, test_df) for side in (mixed, -mixed)) / 2


def _variance_test(scores: Floats, shrinkage: Floats, test_df: float) -> tuple[float, float]:
    """For a smooth that is wholly penalised: the likelihood ratio of its fit, with its distribution under 0.

    Wood (2013), "A simple test for random effects in regression models". `scores` are S^½ β in the eigenvectors of
    S^½ H⁻¹ S^½, and `shrinkage` has the eigenvalues.
    """
    shrinkage = np.clip(shrinkage, np.finfo(float).eps, 1)
    statistic = float(np.sum(scores**2 * (1 - shrinkage) / shrinkage))
    return statistic, weighted_tail(statistic, (1 - shrinkage) ** 2, test_df)


def weighted_tail(value: float, weights: Floats, df: float) -> float:
    """P(Σ weights × χ²₁ > value × χ²_df / df), by Kuonen's (1999) saddlepoint approximation."""
    if np.isnan(value) or df < 1:
        return np.nan
    if not value > 1e-12 * weights.sum() > 0:
        return 1.0
    df = min(df, _MAX_DF)
    weights = np.r_[weights, -value / df] / weights.max()
    counts = np.r_[np.ones(len(weights) - 1), df]

    def slope(t: float) -> float:
        return float(counts @ (weights / (1 - 2 * weights * t)))

    t = brentq(slope, (1 - 1e-12) / (2 * weights[-1]), (1 - 1e-12) / 2, maxiter=500)
    if abs(t) < 1e-5:  # at the mean, the formula is 0 / 0
        return float(ndtr(-np.sqrt(2) * (counts @ weights**3) / (3 * (counts @ weights**2) ** 1.5)))
    root = np.sign(t) * sqrt(counts @ np.log1p(-2 * weights * t))
    curvature = 2 * counts @ (weights / (1 - 2 * weights * t)) ** 2
    return float(ndtr(-root - np.log(t * sqrt(curvature) / root) / root))
