"""Polynomial and spline bases, learned as R learns them and frozen as curves."""

from math import factorial, pi

import numpy as np
import polars as pl

from fitwell.core.arrays import Floats
from fitwell.core.errors import FitwellError
from fitwell.design.column_statistics import ColumnStatistics
from fitwell.design.nodes import Curve, Node, call, evaluate

MAX_DEGREE = 12  # a judgement: high powers lose accuracy once written out, and a spline serves better
MAX_DF = 200  # of one basis; a guard against a mistyped number


def poly(column_stats: ColumnStatistics, x: Node, degree: int) -> list[Node]:
    """Polynomials of degree 1 and up that are orthonormal over the training rows."""
    if not 1 <= degree <= min(MAX_DEGREE, len(column_stats.value_counts(x).values) - 1):
        raise FitwellError(f"the degree must be from 1 to {MAX_DEGREE}, and below the number of distinct values")
    moments = column_stats.moments(x)
    powers = np.arange(degree + 1)

    def monomials(frame: pl.DataFrame) -> Floats:
        z = (evaluate(x, frame) - moments.mean) / moments.deviation
        return np.vander(z[~np.isnan(z)], degree + 1, increasing=True)

    upper = column_stats.triangle(monomials)
    coefficients = np.linalg.inv(upper * np.sign(np.diag(upper))[:, None]) / moments.deviation ** powers[:, None]
    return [Curve(x, (), (moments.mean,), (tuple(coefficients[: k + 1, k].tolist()),)) for k in powers[1:]]


def bs(column_stats: ColumnStatistics, x: Node, df: int | None, knots: list[float] | None, degree: int) -> list[Node]:
    """B-splines without the first. Beyond the training range, the outer polynomials go on."""
    if not 1 <= degree <= 5:
        raise FitwellError("the degree must be from 1 to 5")
    edges = _knots(column_stats, x, knots, (degree if df is None else df) - degree, degree)
    origins = np.unique(edges[:-1][edges[:-1] < edges[-1]])
    return _curves(x, origins[1:], origins, _taylor(edges, degree, origins)[..., 1:])


def ns(column_stats: ColumnStatistics, x: Node, df: int | None, knots: list[float] | None) -> list[Node]:
    """Natural cubic splines, which are straight beyond the training range."""
    edges = _knots(column_stats, x, knots, (1 if df is None else df) - 1, 1)
    breaks = np.unique(edges)
    pieces = _taylor(edges, 3, np.r_[edges[0], breaks])[..., 1:]
    unbent = np.linalg.qr(pieces[[0, -1], 2].T, mode="complete")[0][:, 2:]
    pieces[[0, -1], 2:] = 0
    return _curves(x, breaks, np.r_[edges[0], breaks], pieces @ unbent)


def fourier(x: Node, period: float, k: int) -> list[Node]:
    """sin(2πjx / period) and cos(2πjx / period), in pairs, for j from 1 to k."""
    if period <= 0 or not 1 <= 2 * k <= MAX_DF:
        raise FitwellError(f"the period must be positive, and the number of pairs from 1 to {MAX_DF // 2}")
    angles = [call("*", x, 2 * pi * j / period) for j in range(1, k + 1)]
    return [call(wave, angle) for angle in angles for wave in ("sin", "cos")]


def _knots(column_stats: ColumnStatistics, x: Node, given: list[float] | None, inner: int, least_df: int) -> Floats:
    """The least value, the inner knots and the greatest value."""
    if not 0 <= (inner if given is None else len(given)) <= MAX_DF - least_df:
        raise FitwellError(f"df must be from {least_df} to {MAX_DF}")
    moments = column_stats.moments(x)
    if moments.least >= moments.most:
        raise FitwellError("a spline needs a column that varies")
    knots = column_stats.quantiles(x, np.arange(1, inner + 1) / (inner + 1)) if given is None else np.sort(given)
    inside = (knots > moments.least) & (knots < moments.most)
    if given is not None and not inside.all():
        raise FitwellError(f"the knots must lie between {moments.least:g} and {moments.most:g}")
    # Where many rows share an end value, quantiles fall on it. As in R, such knots move an eighth of the way inwards.
    inner_ends = (
        np.r_[knots[knots > moments.least], moments.most][0],
        np.r_[moments.least, knots[knots < moments.most]][-1],
    )
    for end, neighbour in zip((moments.least, moments.most), inner_ends, strict=True):
        knots = np.where(knots == end, end + (neighbour - end) / 8, knots)
    return np.concatenate([[moments.least], knots, [moments.most]])


def _taylor(edges: Floats, degree: int, origins: Floats) -> Floats:
    """Taylor coefficients of each B-spline, by origin, power and spline."""
    from scipy.interpolate import BSpline

    knots = np.r_[[edges[0]] * degree, edges, [edges[-1]] * degree]
    splines = BSpline(knots, np.eye(len(knots) - degree - 1), degree)
    return np.stack([splines(origins, nu=k) / factorial(k) for k in range(degree + 1)], axis=1)


def _curves(x: Node, breaks: Floats, origins: Floats, pieces: Floats) -> list[Node]:
    return [
        Curve(x, tuple(breaks.tolist()), tuple(origins.tolist()), tuple(map(tuple, spline.tolist())))
        for spline in np.moveaxis(pieces, -1, 0)
    ]
