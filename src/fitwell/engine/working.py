"""What each row gives a Newton step, as a function of its linear predictor."""

from math import inf
from typing import NamedTuple

import numpy as np

from fitwell.core.arrays import Floats
from fitwell.core.families import Family
from fitwell.engine.cumulative import RowTerms
from fitwell.engine.kernels import kernel, summing_kernel
from fitwell.engine.vectors import exp, log


class Working(NamedTuple):
    """The deviance, and each row's first (`score`) and second (`weight`) derivative of half of it, with signs such that
    the step solves X'WX step = X' score. The deviance is infinite if a mean is one that the family cannot have.
    """

    deviance: float
    score: Floats
    weight: Floats


def working(family: Family, y: Floats, weight: Floats, eta: Floats, observed: bool = False) -> Working:
    """The weights are the expected information, or the `observed` one where that differs and is never negative."""
    if family.is_least_squares:
        residual = y - eta
        score = weight * residual
        return Working(float(score @ residual), score, weight)
    if family.is_ordered:
        terms = RowTerms.of(np.array(family.thresholds), y.astype(np.intp), eta)
        return Working(
            -2 * float(weight @ terms.log_likelihood), weight * terms.score, weight * sum(terms.informations)
        )
    power = family.log_linear_power
    if power == 1:
        deviance, score, information = _poisson(y, weight, eta, exponentials(eta, 1.0))
    elif power is not None:
        powers = exponentials(eta, 1 - power), exponentials(eta, 2 - power)
        deviance, score, information = _power(y, weight, *powers, power, observed)
    elif family.is_logistic:
        deviance, score, information = _logistic(y, weight, eta, exponentials(np.abs(eta), -1.0))
    else:
        return general_working(family, y, weight, eta, observed)
    return Working(deviance if deviance < inf else inf, score, information)


def general_working(family: Family, y: Floats, weight: Floats, eta: Floats, observed: bool = False) -> Working:
    """Any family and link, from their definitions. The kernels below are shortcuts for the commonest."""
    with np.errstate(all="ignore"):
        mu = family.mean(eta)
        slope = family.slope(eta)
        deviance = float(weight @ family.unit_deviance(y, mu))
        ratio = weight * slope / family.variance(mu)
        score = ratio * (y - mu)
        information = ratio * slope
        if observed and family.has_observed_information:
            information *= family.information_ratio(y, mu)
        valid = deviance < inf and family.accepts_mean(mu).all()
    return Working(deviance if valid else inf, score, information)


@kernel
def exponentials(values: Floats, factor: float) -> Floats:
    """exp(factor × values), vectorised."""
    out = np.empty(len(values))
    for i in range(len(values)):
        out[i] = exp(factor * values[i])
    return out


@summing_kernel
def _total(terms: Floats) -> float:
    """Apart from the loops that make the terms, in which rearranged sums would cancel badly."""
    total = 0.0
    for i in range(len(terms)):
        total += terms[i]
    return total


@kernel
def _poisson(y: Floats, weight: Floats, eta: Floats, mu: Floats) -> tuple[float, Floats, Floats]:
    """Poisson with a log link: the deviance 2 Σ w (y log(y / μ) - y + μ), the scores w (y - μ) and the weights wμ.

    Like the kernels below, it writes its results over the exponentials that it is given.
    """
    terms = np.empty(len(y))
    score = np.empty(len(y))
    for i in range(len(y)):
        score[i] = weight[i] * (y[i] - mu[i])
        terms[i] = weight[i] * y[i] * (log(y[i]) - eta[i]) - score[i]
        mu[i] *= weight[i]
    return 2 * _total(terms), score, mu


@kernel
def _power(
    y: Floats, weight: Floats, mu_a: Floats, mu_b: Floats, power: float, observed: bool
) -> tuple[float, Floats, Floats]:
    """Variance μ^p with a log link: the deviance, the scores w (y - μ) μ^(1 - p) and the weights w μ^(2 - p).

    If `observed`, the weights are the second derivatives instead. `mu_a` is μ^(1 - p), and `mu_b` is μ^(2 - p).
    """
    terms = np.empty(len(y))
    a = 1 - power
    b = 2 - power
    for i in range(len(y)):
        y_term = y[i] * mu_a[i]
        mu_term = mu_b[i]
        if b == 0:
            terms[i] = weight[i] * (y_term - 1 - log(y_term))
        else:
            terms[i] = weight[i] * ((y[i] > 0) * exp(b * log(y[i])) / (a * b) - y_term / a + mu_term / b)
        mu_a[i] = weight[i] * (y_term - mu_term)
        mu_b[i] = weight[i] * (b * mu_term - a * y_term if observed else mu_term)
    return 2 * _total(terms), mu_a, mu_b


@kernel
def _logistic(y: Floats, weight: Floats, eta: Floats, odds: Floats) -> tuple[float, Floats, Floats]:
    """Binomial with a logit link: the deviance, the scores w (y - μ) and the weights w μ (1 - μ).

    `odds` are those of the less likely class, so that nothing overflows or cancels.
    """
    terms = np.empty(len(y))
    score = np.empty(len(y))
    for i in range(len(y)):
        whole = 1 + odds[i]
        lesser = odds[i] / whole
        surprise = 1 - y[i] if eta[i] > 0 else y[i]
        lost = odds[i] - (whole - 1)  # to rounding, which matters where the odds are tiny
        loss = log(whole) + lost + surprise * abs(eta[i])
        terms[i] = weight[i] * (loss + y[i] * log(y[i]) + (1 - y[i]) * log(1 - y[i]))
        score[i] = weight[i] * (lesser - surprise if eta[i] > 0 else surprise - lesser)
        odds[i] = weight[i] * lesser * (1 - lesser)
    return 2 * _total(terms), score, odds
