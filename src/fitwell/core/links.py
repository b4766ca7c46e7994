"""Links between the linear predictor η and the mean μ."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import special

from fitwell.core.arrays import Floats

_Function = Callable[[Floats], Floats]
_EPSILON = float(np.finfo(float).eps)


@dataclass(frozen=True)
class Link:
    """`eta` is g(μ), `mean` its inverse, and `slope` dμ/dη as a function of η. The mean is NaN where η has none."""

    eta: _Function
    mean: _Function
    slope: _Function


def _probability(values: Floats) -> Floats:
    """Rounding must not turn a likely event into a certain one, whose deviance would be infinite."""
    return np.clip(values, np.finfo(float).tiny ** 0.25, 1 - _EPSILON)


def _positive(eta: Floats) -> Floats:
    return np.where(eta > 0, eta, np.nan)


LINKS = {
    "identity": Link(lambda mu: mu, lambda eta: eta, np.ones_like),
    "log": Link(np.log, np.exp, np.exp),
    "logit": Link(
        special.logit,
        lambda eta: _probability(special.expit(eta)),
        lambda eta: special.expit(eta) * special.expit(-eta),
    ),
    "probit": Link(
        special.ndtri,
        lambda eta: _probability(special.ndtr(eta)),
        lambda eta: np.exp(-(eta**2) / 2) / np.sqrt(2 * np.pi),
    ),
    "cloglog": Link(
        lambda mu: np.log(-np.log1p(-mu)),
        lambda eta: _probability(-np.expm1(-np.exp(np.minimum(eta, 700)))),
        lambda eta: np.exp(eta - np.exp(np.minimum(eta, 700))),
    ),
    "cauchit": Link(
        lambda mu: np.tan(np.pi * (mu - 0.5)),
        lambda eta: _probability(0.5 + np.arctan(eta) / np.pi),
        lambda eta: 1 / (np.pi * (1 + eta**2)),
    ),
    "sqrt": Link(np.sqrt, lambda eta: _positive(eta) ** 2, lambda eta: 2 * eta),
    "inverse": Link(lambda mu: 1 / mu, lambda eta: 1 / eta, lambda eta: -1 / eta**2),
    "inverse_squared": Link(
        lambda mu: 1 / mu**2, lambda eta: _positive(eta) ** -0.5, lambda eta: -0.5 * _positive(eta) ** -1.5
    ),
    "softmax": Link(np.log, lambda eta: _probability(special.softmax(eta, axis=-1)), np.ones_like),
}
