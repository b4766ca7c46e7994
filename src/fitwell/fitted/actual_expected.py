"""Actual against expected totals in bands of rows, with intervals and tests that hold where events are few.

A band's total T has the variance c V(T), where V(T) is T for counts and amounts, T (1 - T / W) for shares of a weight
W, and 1 for other numbers. The dispersion c is the larger of the band's own and the model's: the first fails where
events are few, and the second where one claim is huge. T / c is then the effective number of events, and gets an exact
interval: Fay and Feuer's (1997) gamma interval for counts and amounts, and Korn and Graubard's (1998) beta interval for
shares. For plain counts and yes/no outcomes these are Garwood's, and Clopper and Pearson's.
"""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from scipy.special import betainc, betaincinv, gammainc, gammaincc, gammaincinv, ndtri

from fitwell.core.arrays import Floats, Ints, Mask
from fitwell.core.metrics import Z95
from fitwell.core.task import Task
from fitwell.fitted.outcomes import Outcomes

# The last two get a normal interval, which for "non-negative" numbers stops at 0.
Support = Literal["share", "amount", "non-negative", "real"]

TAIL = 0.025  # of a 95% interval
MIN_MEAN = 1e-9  # a mean of exactly 0, or a chance of exactly 1, would leave no variance to scale
MAX_EVENTS = 1e10  # a model that fits exactly has no dispersion, and its residuals are only rounding


@dataclass(frozen=True)
class Interval:
    """An estimate with a 95% interval, which need not be symmetric. `se` is the error of its gap from the expected."""

    value: float
    se: float
    low: float
    high: float


@dataclass(frozen=True, eq=False)
class Totals:
    """By band: Σw, Σwy, Σwμ, and the variance of the last two's difference."""

    support: Support
    weight: Floats
    actual: Floats
    expected: Floats
    variance: Floats

    @classmethod
    def of(cls, support: Support, sums: Floats, dispersion: float = 1.0) -> "Totals":
        """From `ActualExpectedRows.terms` summed by band. The model's variance is multiplied by `dispersion`."""
        weight, actual, expected = sums[1:4]
        own, model = _dispersions(support, sums)
        larger = np.maximum(own, dispersion * model)
        return cls(support, weight, actual, expected, larger * _larger_shape(support, weight, actual, expected))

    def limits(self) -> tuple[Floats, Floats]:
        """The ends of the 95% intervals of the actual totals."""
        if self.support in ("non-negative", "real"):
            least = -np.inf if self.support == "real" else 0.0
            margin = Z95 * np.sqrt(self.variance)
            return np.maximum(self.actual - margin, least), self.actual + margin
        size, events, others = self._effective()
        if self.support == "amount":
            low = size * gammaincinv(events, TAIL)
            high = size * gammaincinv(events + 1, 1 - TAIL)
        else:
            low = self.weight * betaincinv(events, others + 1, TAIL)
            high = self.weight * np.where(others > 0, betaincinv(events + 1, others, 1 - TAIL), 1)
        return np.where(events > 0, low, 0), high

    def intervals(self, per: Floats) -> list[Interval]:
        """The actual totals divided by `per`: by the exposure for rates, or by the expected totals for ratios."""
        figures = np.array([self.actual, np.sqrt(self.variance), *self.limits()]) / np.where(per > 0, per, np.nan)
        return [Interval(*band) for band in figures.T.tolist()]

    def z(self) -> Floats:
        """Each gap's normal score, by the test that the interval inverts: beyond ±1.96, expected is outside it."""
        gap = self.actual - self.expected
        wald = _over(gap, np.sqrt(self.variance))
        if self.support in ("non-negative", "real"):
            return wald
        size, events, others = self._effective()
        if self.support == "amount":
            so_many = gammainc(events, self.expected / size)
            so_few = gammaincc(events + 1, self.expected / size)
        else:
            share = _over(self.expected, self.weight)
            so_many = betainc(events, others + 1, share)
            so_few = betainc(others, events + 1, 1 - share)
        tail = np.fmin(np.where(gap > 0, so_many, so_few), 0.5)
        return np.where(tail > 0, -np.sign(gap) * ndtri(np.where(tail > 0, tail, 0.5)), wald)

    def _effective(self) -> tuple[Floats, Floats, Floats]:
        """What one event adds to a total, and the effective numbers of events and of non-events."""
        size = _over(self.variance, _larger_shape(self.support, self.weight, self.actual, self.expected))
        size = np.maximum(size, np.maximum(self.actual, self.expected) / MAX_EVENTS + np.finfo(float).tiny)
        return size, self.actual / size, np.maximum(self.weight - self.actual, 0) / size


@dataclass(frozen=True, eq=False)
class ActualExpectedRows:
    """By row: w, wy, wμ, and the model's variance of wy. The rows of one `cluster` count as one draw."""

    support: Support
    weight: Floats
    actual: Floats
    expected: Floats
    variance: Floats
    cluster: Ints | None = None

    @classmethod
    def of(cls, outcomes: Outcomes, mean: Floats) -> "ActualExpectedRows":
        """With the dispersion that these rows show. More than two classes have a column each."""
        task = outcomes.task
        rows = cls.by_family(task, outcomes.observed, outcomes.weight, mean, outcomes.exposure)
        rows = replace(rows, cluster=outcomes.cluster)
        if task.classes:
            return rows
        if rows.support == "real" and outcomes.y.min() >= 0:
            rows = replace(rows, support="non-negative")
        dispersion = dispersion_of(rows.support, rows.terms().sum(axis=1))
        if not task.family.estimates_dispersion:
            dispersion = dispersion or 1.0
        elif rows.support == "amount" and not rows.actual.any():
            # Nothing shows the size of an event, so one is taken to be as large as all that was expected.
            dispersion = rows.expected.sum() ** 2 / rows.variance.sum()
        return replace(rows, variance=dispersion * rows.variance)

    @classmethod
    def by_family(
        cls, task: Task, observed: Floats, weight: Floats, mean: Floats, exposure: Floats
    ) -> "ActualExpectedRows":
        """With the family's variance at a dispersion of 1. `observed` has the shape of `mean`."""
        support = support_of(task)
        if support != "real":
            mean = np.clip(mean, MIN_MEAN, 1 - MIN_MEAN if support == "share" else None)
        variance = (task.variance_weight(weight, exposure) * task.family.variance(mean).T).T
        if mean.ndim == 2:
            weight = np.broadcast_to(weight[:, None], mean.shape)
        return cls(support, weight, weight * observed, weight * mean, variance)

    def take(self, rows: Ints | Mask) -> "ActualExpectedRows":
        cluster = None if self.cluster is None else self.cluster[rows]
        weight, actual, expected, variance = (values[rows] for values in self._values)
        return ActualExpectedRows(self.support, weight, actual, expected, variance, cluster)

    def by_row_and_class(self) -> "ActualExpectedRows":
        """With a row for each pair of a row and a class. The pairs of one row are one draw."""
        rows, classes = self.actual.shape
        cluster = np.repeat(np.arange(rows) if self.cluster is None else self.cluster, classes)
        weight, actual, expected, variance = (values.ravel() for values in self._values)
        return ActualExpectedRows(self.support, weight, actual, expected, variance, cluster)

    def terms(self) -> Floats:
        """What is summed over a band's draws, here single rows. Sums over blocks of rows add up."""
        residual = self.actual - self.expected
        unit = self.expected if self.support == "amount" else self.weight
        return np.array([np.ones_like(residual), *self._values, residual**2, residual * unit, unit**2])

    def totals(self, band: Ints | None = None) -> Totals:
        """Of all the rows, or of each `band`, from 0."""
        band = np.zeros(len(self.weight), int) if band is None else band
        count = int(band.max(initial=-1)) + 1
        draws = self
        if self.cluster is not None:
            cells, cell = np.unique(self.cluster * count + band, return_inverse=True)
            weight, actual, expected, variance = (np.bincount(cell, values).astype(float) for values in self._values)
            draws = ActualExpectedRows(self.support, weight, actual, expected, variance)
            band = cells % count
        return Totals.of(self.support, np.array([np.bincount(band, term, count) for term in draws.terms()], float))

    @property
    def _values(self) -> tuple[Floats, Floats, Floats, Floats]:
        return self.weight, self.actual, self.expected, self.variance


def support_of(task: Task) -> Support:
    if task.family.support.is_proportion:
        return "share"
    return "real" if task.family.support.is_real else "amount"


def dispersion_of(support: Support, sums: Floats) -> float:
    """The variance that one band's rows show over the model's, from their summed terms. It is 0 without events."""
    own, model = _dispersions(support, sums)
    return float(_over(own.sum(), model.sum()))


def _dispersions(support: Support, sums: Floats) -> tuple[Floats, Floats]:
    """Each band's own dispersion and the model's. The band's gap is first spread over its draws, as it is no noise."""
    draws, weight, actual, expected, variance, squares, products, units = sums
    slope = _over(actual - expected, expected if support == "amount" else weight)
    seen = np.maximum(squares - 2 * slope * products + slope**2 * units, 0) * draws / np.maximum(draws - 1, 1)
    return _over(seen, _shape(support, weight, actual)), _over(variance, _shape(support, weight, expected))


def _shape(support: Support, weight: Floats, total: Floats) -> Floats:
    """V(T)."""
    if support == "share":
        return total * np.maximum(1 - _over(total, weight), 0)
    return total if support == "amount" else np.ones_like(total)


def _larger_shape(support: Support, weight: Floats, actual: Floats, expected: Floats) -> Floats:
    return np.maximum(_shape(support, weight, actual), _shape(support, weight, expected))


def _over(top: Floats, bottom: Floats) -> Floats:
    """A ratio, or 0 where there is nothing to divide by."""
    return np.asarray(np.divide(top, bottom, out=np.zeros(np.shape(top)), where=bottom > 0))
