"""What each row gives a Newton step, as a function of its linear predictor."""

from math import exp, inf, log, log1p
from typing import NamedTuple

import numpy as np

from fitwell.core.arrays import Floats
from fitwell.core.families import Binomial, Family, Gamma, NegativeBinomial, Poisson, QuasiPoisson, Tweedie
from fitwell.engine.kernels import kernel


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
    score, information = np.empty(len(y)), np.empty(len(y))
    if family.link == "log" and isinstance(family, Poisson | QuasiPoisson):
        deviance = _poisson(y, weight, eta, score, information)
    elif family.link == "log" and isinstance(family, Gamma | Tweedie):
        deviance = _power(y, weight, eta, family.power, observed, score, information)
    elif family.link == "logit" and isinstance(family, Binomial):
        deviance = _logistic(y, weight, eta, score, information)
    else:
        return general(family, y, weight, eta, observed)
    return Working(deviance if deviance < inf else inf, score, information)


def has_observed(family: Family) -> bool:
    """Whether `working` gives other weights when asked for the observed information."""
    return family.link == "log" and isinstance(family, Gamma | Tweedie | NegativeBinomial)


def general(family: Family, y: Floats, weight: Floats, eta: Floats, observed: bool = False) -> Working:
    """Any family and link, from their definitions. The kernels below are shortcuts for the commonest."""
    with np.errstate(all="ignore"):
        mu, slope = family.mean(eta), family.slope(eta)
        deviance = float(weight @ family.unit_deviance(y, mu))
        ratio = weight * slope / family.variance(mu)
        score, information = ratio * (y - mu), ratio * slope
        if observed and isinstance(family, NegativeBinomial) and family.link == "log":
            information *= (y + family.theta) / (mu + family.theta)
        valid = deviance < inf and family.accepts_mean(mu).all()
    return Working(deviance if valid else inf, score, information)


@kernel
def _poisson(y: Floats, weight: Floats, eta: Floats, score: Floats, information: Floats) -> float:
    half = 0.0
    for i in range(len(y)):
        information[i] = exp(eta[i])
    for i in range(len(y)):
        mu = information[i]
        score[i], information[i] = weight[i] * (y[i] - mu), weight[i] * mu
        log_y = 0.0 if y[i] * (y[i] - 1) == 0 else log(y[i])  # one test for 0 and 1, which the processor can foresee
        half += weight[i] * (y[i] * (log_y - eta[i]) - (y[i] - mu))
    return 2 * half


@kernel
def _power(
    y: Floats, weight: Floats, eta: Floats, power: float, observed: bool, score: Floats, information: Floats
) -> float:
    half, a, b = 0.0, 1 - power, 2 - power
    for i in range(len(y)):
        if b == 0:
            y_term, mu_term = y[i] * exp(-eta[i]), 1.0
            half += weight[i] * (y_term - 1 - log(y_term))
        else:
            y_term, mu_term = y[i] * exp(a * eta[i]) if y[i] > 0 else 0.0, exp(b * eta[i])
            half += weight[i] * ((y[i] ** b / (a * b) if y[i] > 0 else 0.0) - y_term / a + mu_term / b)
        score[i] = weight[i] * (y_term - mu_term)
        information[i] = weight[i] * (b * mu_term - a * y_term if observed else mu_term)
    return 2 * half


@kernel
def _logistic(y: Floats, weight: Floats, eta: Floats, score: Floats, information: Floats) -> float:
    half = 0.0
    for i in range(len(y)):
        odds = exp(-abs(eta[i]))  # of the less likely class, so that nothing overflows or cancels
        lesser = odds / (1 + odds)
        surprise = 1 - y[i] if eta[i] > 0 else y[i]
        score[i] = weight[i] * (lesser - surprise if eta[i] > 0 else surprise - lesser)
        information[i] = weight[i] * lesser * (1 - lesser)
        loss = log1p(odds) + surprise * abs(eta[i])
        if y[i] * (1 - y[i]) > 0:
            loss += y[i] * log(y[i]) + (1 - y[i]) * log1p(-y[i])
        half += weight[i] * loss
    return 2 * half
