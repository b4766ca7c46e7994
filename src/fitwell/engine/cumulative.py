"""The likelihood of ordered classes under the cumulative logit, and its derivatives.

A row of class k has the log-likelihood log F(θ_k - η) + log F(η - θ_(k-1)) + log(1 - exp(θ_(k-1) - θ_k)), with F the
logistic function. That is two logistic terms, and one that no row's η enters. It is concave in η and θ together.
"""

from collections.abc import Callable
from dataclasses import dataclass
from math import inf
from typing import NamedTuple, Protocol

import numpy as np
import scipy
from scipy.special import expit, log_expit, logit

from fitwell.core.arrays import Floats, Ints

EMPTY_CLASS_ROWS = 0.5  # that a class with no row is taken to have, so that its thresholds stay finite and apart


class Observed(Protocol):
    """Rows of a model matrix X, with the index of each one's class."""

    y: Floats
    weight: Floats

    def transposed_times(self, values: Floats) -> Floats: ...


class RowTerms(NamedTuple):
    """Each row's log-likelihood, and its chances of a class `above` and `below` its own."""

    log_likelihood: Floats
    above: Floats
    below: Floats

    @classmethod
    def of(cls, thresholds: Floats, classes: Ints, eta: Floats) -> "RowTerms":
        ends = np.r_[-inf, thresholds, inf]
        log_at_most = log_expit(ends[1:].take(classes) - eta)
        log_at_least = log_expit(eta - ends[:-1].take(classes))
        log_widths = np.log(-np.expm1(-np.diff(ends)))
        total = log_at_most + log_at_least + log_widths.take(classes)
        return cls(total, -np.expm1(log_at_most), -np.expm1(log_at_least))

    @property
    def score(self) -> Floats:
        """The derivative of the log-likelihood by η."""
        return self.below - self.above

    @property
    def informations(self) -> tuple[Floats, Floats]:
        """Of the terms for the upper threshold and for the lower. Their sum is the observed information for η."""
        return self.above * (1 - self.above), self.below * (1 - self.below)


class Derivatives(NamedTuple):
    """Of half the deviance, with signs as in `Working`.

    `score` and `weight` are by each row's η. `gradient` and `gram` are by the thresholds, and `cross` has a row for
    each threshold and a column for each of X's.
    """

    deviance: float
    score: Floats
    weight: Floats
    gradient: Floats
    gram: Floats
    cross: Floats


@dataclass(frozen=True)
class CumulativeLogit:
    """`shares` are the classes' shares of the weight. Those that are `absent` have theirs spread over all the rows."""

    shares: Floats
    absent: tuple[int, ...]

    @classmethod
    def of(cls, totals: Floats, rows: int) -> "CumulativeLogit":
        """From each class's weight in so many rows."""
        shares = np.where(totals > 0, totals / totals.sum(), EMPTY_CLASS_ROWS / rows)
        return cls(shares / shares.sum(), tuple(np.flatnonzero(totals == 0).tolist()))

    @property
    def null_thresholds(self) -> Floats:
        """Those that give the `shares` at η = 0."""
        return np.asarray(logit(np.cumsum(self.shares)[:-1]))

    def derivatives(self, x: Observed, eta: Floats, thresholds: Floats) -> Derivatives:
        """At rising thresholds."""
        parts = [_derivatives(x.transposed_times, x.y.astype(np.intp), x.weight, eta, thresholds)]
        for absent in self.absent:
            classes = np.full(len(eta), absent)
            parts.append(_derivatives(x.transposed_times, classes, self.shares[absent] * x.weight, eta, thresholds))
        return Derivatives(*map(sum, zip(*parts, strict=True)))  # type: ignore[arg-type]

    def balancing_thresholds(self, eta: Floats, weight: Floats) -> Floats:
        """Those at which the mean probabilities of rows with these η are the `shares`.

        They depend on how η is spread and not on which row has which class, so an overfitted η does not bias them.
        """
        weight = weight / weight.sum()

        def solved(null: float) -> float:
            def miss(threshold: float) -> float:
                return float(weight @ expit(threshold - eta) - expit(null))

            return float(scipy.optimize.brentq(miss, null + eta.min() - 1, null + eta.max() + 1))

        return np.array([solved(null) for null in self.null_thresholds])


def class_totals(y: Floats, weight: Floats, classes: int) -> Floats:
    return np.asarray(np.bincount(y.astype(np.intp), weight, classes), float)


def _derivatives(
    transposed_times: Callable[[Floats], Floats], classes: Ints, weight: Floats, eta: Floats, thresholds: Floats
) -> Derivatives:
    terms = RowTerms.of(thresholds, classes, eta)
    upper, lower = (weight * information for information in terms.informations)

    def by_class(values: Floats) -> Floats:
        return np.asarray(np.bincount(classes, values, len(thresholds) + 1), float)

    # The first and second derivatives of each class's term for its width, which are 0 for the two outer classes.
    with np.errstate(over="ignore"):
        slopes = 1 / np.expm1(np.diff(np.r_[-inf, thresholds, inf]))
    push = by_class(weight) * slopes
    bend = push * (1 + slopes)
    gradient = (by_class(weight * terms.above) + push)[:-1] - (by_class(weight * terms.below) + push)[1:]
    diagonal = (by_class(upper) + bend)[:-1] + (by_class(lower) + bend)[1:]
    gram = np.diag(diagonal) - np.diag(bend[1:-1], 1) - np.diag(bend[1:-1], -1)
    cross = [-transposed_times(upper * (classes == k) + lower * (classes == k + 1)) for k in range(len(thresholds))]
    deviance = -2 * float(weight @ terms.log_likelihood)
    return Derivatives(deviance, weight * terms.score, upper + lower, gradient, gram, np.array(cross))
