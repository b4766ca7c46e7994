"""Summaries of residuals whose size does not grow with the rows: what the checks test and the charts draw."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl
from scipy.special import betaincinv, ndtri
from scipy.stats import norm

from fitwell.assess.calibration import calibration
from fitwell.assess.diagnostics.residuals import QuantileResiduals
from fitwell.core.arrays import Floats, Ints
from fitwell.core.metrics import Z95
from fitwell.design.binning import Bands, quantile_bands, square_root_rule
from fitwell.table.schema import kind_of
from fitwell.table.values import numbers

MAX_BINS = 20  # more would crowd a small chart
MAX_LEVELS = 12  # their names must fit under one
MAX_LAGS = 30  # a month of days, or over two years of months
MAX_RANKED_ROWS = 50_000  # enough to tell which columns show a pattern


@dataclass(frozen=True)
class Bins:
    """Each row's bin, or -1 for a missing number. A bin of numbers has their mean as its place; one of text a label."""

    index: Ints
    places: Floats
    labels: tuple[str, ...] = ()

    @classmethod
    def of(cls, values: Floats, most: int | None = None) -> "Bins":
        """Bins of about equal size. Equal values share a bin."""
        index = quantile_bands(values, most or square_root_rule(values, MAX_BINS))
        known = index >= 0
        return cls(index, np.bincount(index[known], values[known]) / np.bincount(index[known]))

    @classmethod
    def of_column(cls, column: pl.Series, most: int | None = None) -> "Bins":
        """Of text, the largest levels have bins of their own, and the others share one."""
        if kind_of(column.name, column.dtype) != "text":
            return cls.of(numbers(column), most)
        bands = Bands.of(column, max_levels=most or MAX_LEVELS)
        return cls(bands.index, np.arange(len(bands.labels), dtype=float), bands.labels)

    def sums(self, values: Floats) -> Floats:
        return np.asarray(np.bincount(self.index + 1, values, len(self.places) + 1)[1:], float)

    @property
    def counts(self) -> Floats:
        return self.sums(np.ones(len(self.index)))


def binned(bins: Bins, values: Floats) -> pl.DataFrame:
    """For each bin: its `place`, `rows`, the `mean` of the values with its 95% `margin`, and four of their centiles."""
    ranked = values[np.argsort(bins.index, kind="stable")]
    ends = np.cumsum(np.bincount(bins.index + 1))
    parts = np.split(ranked, ends[:-1])[1:]
    rows = bins.counts
    centiles = np.array([np.percentile(part, [5, 25, 75, 95]) for part in parts]).reshape(-1, 4)
    return pl.DataFrame(
        {"place": bins.places, "rows": rows.astype(int), "mean": bins.sums(values) / rows}
        | {"margin": Z95 * np.maximum([part.std() for part in parts], values.std()) / np.sqrt(rows)}
        | dict(zip(("p5", "p25", "p75", "p95"), centiles.T, strict=True))
    )


def observed_and_predicted(residuals: QuantileResiduals) -> pl.DataFrame:
    """In bands of the prediction, per unit of exposure: both means, and the 95% interval of the observed one."""
    bands = calibration(residuals, residuals.mean, square_root_rule(residuals.mean, MAX_BINS))
    rows = [(band.rows, band.predicted, band.actual.value, band.actual.low, band.actual.high) for band in bands]
    schema = {"rows": int, "predicted": float, "observed": float, "conf_low": float, "conf_high": float}
    return pl.DataFrame(rows, schema, orient="row")


def normal_quantiles(values: Floats, most: int = 150) -> pl.DataFrame:
    """Ranked values against normal quantiles, with a pointwise 95% band: the k-th of n uniforms is Beta(k, n + 1 - k).

    Of many values, the ranks kept are evenly spread on the normal scale, so every one in the far tails is there.
    """
    count = len(values)
    ranks = np.arange(1, count + 1)
    expected = ndtri((ranks - 0.5) / count)
    if count > most:
        ranks = np.unique(np.searchsorted(expected, np.linspace(expected[0], expected[-1], most))) + 1
    low, high = (ndtri(betaincinv(ranks, count + 1 - ranks, share)) for share in (0.025, 0.975))
    observed = np.sort(values)[ranks - 1]
    return pl.DataFrame({"expected": expected[ranks - 1], "observed": observed, "low": low, "high": high})


def densities(values: Floats) -> tuple[Floats, Floats, pl.DataFrame]:
    """A histogram of the middle 99.9% of the values, as heights and edges, and a table of curves over it: a Gaussian
    `smooth` of the values, and the standard `normal` density.
    """
    low, high = np.quantile(values, [0.0005, 0.9995], method="inverted_cdf")
    span = (min(low, -3), max(high, 3))
    bins = int(np.clip(2 * len(values) ** (1 / 3), 10, 48))
    counts, edges = np.histogram(values, bins, span)
    fine, ends = np.histogram(values, 100, span)
    x = (ends[1:] + ends[:-1]) / 2
    width = edges[1] - edges[0]
    smooth = norm.pdf(x[:, None], x, 0.7 * width) @ fine / len(values)
    return counts / (len(values) * width), edges, pl.DataFrame({"x": x, "smooth": smooth, "normal": norm.pdf(x)})


def autocorrelations(residuals: QuantileResiduals) -> pl.DataFrame:
    """The correlation of residuals some rows apart in one series, the `pairs` behind it, and the 95% `margin` of noise.

    For one series this is the usual ACF. With several, each sum is scaled up for the pairs that their ends cut off.
    """
    rows, series = residuals.order
    values = residuals.normal[rows] - residuals.normal.mean()
    count = len(values)
    total = float(values @ values)
    found = []
    for lag in range(1, min(MAX_LAGS, max(count // 5, 1)) + 1):
        same = series[lag:] == series[:-lag]
        if (pairs := int(same.sum())) and total > 0:
            correlation = float((values[lag:] * same) @ values[:-lag]) / total * (count - lag) / pairs
            found.append((lag, pairs, correlation, Z95 / pairs**0.5))
    schema = {"lag": pl.Int64, "pairs": pl.Int64, "correlation": pl.Float64, "margin": pl.Float64}
    return pl.DataFrame(found, schema, orient="row")


def most_patterned(residuals: QuantileResiduals, names: Sequence[str], most: int) -> list[str]:
    """The columns whose bins differ most in their mean residual, beyond chance, in their given order."""
    if len(names) <= most:
        return list(names)
    rows = residuals.take(np.arange(0, len(residuals), len(residuals) // MAX_RANKED_ROWS + 1))

    def strength(name: str) -> float:
        bins = Bins.of_column(rows.frame[name])
        return float(np.sum(bins.sums(rows.pearson) ** 2 / bins.counts - 1) / np.sqrt(len(bins.places) + 1))

    leading = set(sorted(names, key=strength, reverse=True)[:most])
    return [name for name in names if name in leading]
