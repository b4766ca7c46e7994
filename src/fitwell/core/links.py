"""Links between the linear predictor η and the mean μ."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import ClassVar, Protocol, TypeVar

import numpy as np
from scipy import special

from fitwell.core.arrays import Floats

MIN_PROBABILITY = float(np.finfo(float).tiny) ** 0.25  # above 0, and so are its square and its cube
MAX_PROBABILITY = 1 - float(np.finfo(float).eps)  # below 1, since a certain event can have an infinite deviance
MAX_EXPONENT = 700  # exp overflows at 710

T = TypeVar("T")


class CallBuilder(Protocol[T]):
    """Builds the expression that applies a function to expressions and numbers, as `design.nodes.call` does.

    A link may use `+`, `-`, `*`, `/`, `**`, `<`, `min`, `max`, `abs`, `sqrt`, `exp`, `expm1`, `log`, `log1p`, `tan`,
    `atan`, `normal_cdf` and `normal_quantile`. Each is missing wherever an argument is, and so is 0 / 0.
    """

    def __call__(self, function: str, /, *arguments: T | float) -> T: ...


class Link(ABC):
    """A function g, with η = g(μ). It computes g and its inverse on arrays, and writes both out for the exports.

    Attributes
    ----------
    name : As users write it.
    families : The names of any families that can have it, beside those that list it themselves.
    gives_probability : Whether g⁻¹ is a distribution function, which rises from 0 to 1 and reaches neither.
    has_units : Whether η changes in scale with the units of the target.
    takes_exposure : Whether adding log e to η multiplies the mean, or the rate of events behind it, by e.
    """

    name: ClassVar[str]
    families: ClassVar[tuple[str, ...]] = ()
    gives_probability: ClassVar[bool] = False
    has_units: ClassVar[bool] = True
    takes_exposure: ClassVar[bool] = False

    @abstractmethod
    def eta(self, mu: Floats) -> Floats:
        """g(μ)."""

    @abstractmethod
    def mean(self, eta: Floats) -> Floats:
        """g⁻¹(η), or NaN where η has no mean."""

    @abstractmethod
    def slope(self, eta: Floats) -> Floats:
        """dμ/dη."""

    @abstractmethod
    def eta_expression(self, call: CallBuilder[T], mu: T) -> T:
        """`eta`, as an expression."""

    @abstractmethod
    def mean_expression(self, call: CallBuilder[T], eta: T) -> T:
        """`mean`, as an expression."""

    def mean_expressions(self, call: CallBuilder[T], etas: Sequence[T]) -> list[T]:
        """`mean` for a row's linear predictors, as an expression for each."""
        return [self.mean_expression(call, eta) for eta in etas]

    def mean_bounds(self, eta: Floats, margin: Floats) -> tuple[Floats, Floats]:
        """The least and the greatest mean within a margin of η."""
        ends = self.mean(eta - margin), self.mean(eta + margin)
        return np.minimum(*ends), np.maximum(*ends)

    def reaches(self, mu: float) -> bool:
        """Whether a finite η gives this bound of the means, which is 0 or 1."""
        with np.errstate(all="ignore"):
            return not self.gives_probability and bool(np.isfinite(self.eta(np.array(mu, float))))


class ProbabilityLink(Link):
    """The quantile function of some distribution."""

    gives_probability = True
    has_units = False


class ReciprocalLink(Link):
    """One whose mean falls as η rises, and has a pole at 0."""

    def mean_bounds(self, eta: Floats, margin: Floats) -> tuple[Floats, Floats]:
        least = np.where((eta < 0) & (eta + margin >= 0), -np.inf, self.mean(eta + margin))
        greatest = np.where((eta > 0) & (eta - margin <= 0), np.inf, self.mean(eta - margin))
        return least, greatest


def probability(values: Floats) -> Floats:
    """Values kept strictly between 0 and 1: rounding must not turn a likely event into a certain one."""
    return np.clip(values, MIN_PROBABILITY, MAX_PROBABILITY)


def probability_expression(call: CallBuilder[T], value: T) -> T:
    """`probability`, as an expression."""
    return call("min", call("max", value, MIN_PROBABILITY), MAX_PROBABILITY)


def _positive(eta: Floats) -> Floats:
    return np.where(eta > 0, eta, np.nan)


def _positive_expression(call: CallBuilder[T], eta: T) -> T:
    """η where it is positive. Elsewhere it is 0 / 0, which is missing."""
    return call("/", call("max", eta, 0), call("<", 0, eta))


class Identity(Link):
    """η = μ."""

    name = "identity"

    def eta(self, mu: Floats) -> Floats:
        return mu

    def mean(self, eta: Floats) -> Floats:
        return eta

    def slope(self, eta: Floats) -> Floats:
        return np.ones_like(eta)

    def eta_expression(self, call: CallBuilder[T], mu: T) -> T:
        return mu

    def mean_expression(self, call: CallBuilder[T], eta: T) -> T:
        return eta


class Log(Link):
    """η = log μ."""

    name = "log"
    has_units = False
    takes_exposure = True

    def eta(self, mu: Floats) -> Floats:
        return np.log(mu)

    def mean(self, eta: Floats) -> Floats:
        return np.exp(eta)

    def slope(self, eta: Floats) -> Floats:
        return np.exp(eta)

    def eta_expression(self, call: CallBuilder[T], mu: T) -> T:
        return call("log", mu)

    def mean_expression(self, call: CallBuilder[T], eta: T) -> T:
        return call("exp", eta)


class Logit(ProbabilityLink):
    """η = log(μ / (1 - μ))."""

    name = "logit"

    def eta(self, mu: Floats) -> Floats:
        return np.asarray(special.logit(mu))

    def mean(self, eta: Floats) -> Floats:
        return probability(special.expit(eta))

    def slope(self, eta: Floats) -> Floats:
        return np.asarray(special.expit(eta) * special.expit(-eta))

    def eta_expression(self, call: CallBuilder[T], mu: T) -> T:
        return call("log", call("/", mu, call("-", 1, mu)))

    def mean_expression(self, call: CallBuilder[T], eta: T) -> T:
        odds_against = call("exp", call("min", call("-", 0, eta), MAX_EXPONENT))
        return probability_expression(call, call("/", 1, call("+", 1, odds_against)))


class Probit(ProbabilityLink):
    """η = Φ⁻¹(μ), with Φ the standard normal distribution function."""

    name = "probit"

    def eta(self, mu: Floats) -> Floats:
        return np.asarray(special.ndtri(mu))

    def mean(self, eta: Floats) -> Floats:
        return probability(special.ndtr(eta))

    def slope(self, eta: Floats) -> Floats:
        return np.asarray(np.exp(-(eta**2) / 2) / np.sqrt(2 * np.pi))

    def eta_expression(self, call: CallBuilder[T], mu: T) -> T:
        return call("normal_quantile", mu)

    def mean_expression(self, call: CallBuilder[T], eta: T) -> T:
        return probability_expression(call, call("normal_cdf", eta))


class ComplementaryLogLog(ProbabilityLink):
    """η = log(-log(1 - μ)): μ is the chance of at least one event, when their Poisson rate is exp(η)."""

    name = "cloglog"
    takes_exposure = True

    def eta(self, mu: Floats) -> Floats:
        return np.log(-np.log1p(-mu))

    def mean(self, eta: Floats) -> Floats:
        return probability(-np.expm1(-np.exp(np.minimum(eta, MAX_EXPONENT))))

    def slope(self, eta: Floats) -> Floats:
        return np.exp(eta - np.exp(np.minimum(eta, MAX_EXPONENT)))

    def eta_expression(self, call: CallBuilder[T], mu: T) -> T:
        return call("log", call("-", 0, call("log1p", call("-", 0, mu))))

    def mean_expression(self, call: CallBuilder[T], eta: T) -> T:
        rate = call("exp", call("min", eta, MAX_EXPONENT))
        return probability_expression(call, call("-", 0, call("expm1", call("-", 0, rate))))


class Cauchit(ProbabilityLink):
    """η = tan(π (μ - ½)), the quantile function of the Cauchy distribution."""

    name = "cauchit"

    def eta(self, mu: Floats) -> Floats:
        return np.tan(np.pi * (mu - 0.5))

    def mean(self, eta: Floats) -> Floats:
        return probability(0.5 + np.arctan(eta) / np.pi)

    def slope(self, eta: Floats) -> Floats:
        return 1 / (np.pi * (1 + eta**2))

    def eta_expression(self, call: CallBuilder[T], mu: T) -> T:
        return call("tan", call("*", np.pi, call("-", mu, 0.5)))

    def mean_expression(self, call: CallBuilder[T], eta: T) -> T:
        return probability_expression(call, call("+", 0.5, call("/", call("atan", eta), np.pi)))


class SquareRoot(Link):
    """η = √μ."""

    name = "sqrt"

    def eta(self, mu: Floats) -> Floats:
        return np.sqrt(mu)

    def mean(self, eta: Floats) -> Floats:
        return _positive(eta) ** 2

    def slope(self, eta: Floats) -> Floats:
        return 2 * eta

    def eta_expression(self, call: CallBuilder[T], mu: T) -> T:
        return call("sqrt", mu)

    def mean_expression(self, call: CallBuilder[T], eta: T) -> T:
        root = _positive_expression(call, eta)
        return call("*", root, root)

    def mean_bounds(self, eta: Floats, margin: Floats) -> tuple[Floats, Floats]:
        return np.maximum(eta - margin, 0) ** 2, self.mean(eta + margin)


class Inverse(ReciprocalLink):
    """η = 1 / μ."""

    name = "inverse"

    def eta(self, mu: Floats) -> Floats:
        return 1 / mu

    def mean(self, eta: Floats) -> Floats:
        return 1 / eta

    def slope(self, eta: Floats) -> Floats:
        return -1 / eta**2

    def eta_expression(self, call: CallBuilder[T], mu: T) -> T:
        return call("/", 1, mu)

    def mean_expression(self, call: CallBuilder[T], eta: T) -> T:
        return call("/", 1, eta)


class InverseSquared(ReciprocalLink):
    """η = 1 / μ²."""

    name = "inverse_squared"

    def eta(self, mu: Floats) -> Floats:
        return 1 / mu**2

    def mean(self, eta: Floats) -> Floats:
        return _positive(eta) ** -0.5

    def slope(self, eta: Floats) -> Floats:
        return -0.5 * _positive(eta) ** -1.5

    def eta_expression(self, call: CallBuilder[T], mu: T) -> T:
        return call("/", 1, call("*", mu, mu))

    def mean_expression(self, call: CallBuilder[T], eta: T) -> T:
        return call("/", 1, call("sqrt", _positive_expression(call, eta)))


class Softmax(Link):
    """μ_k = exp(η_k) / Σ exp(η), with a column for each class k."""

    name = "softmax"
    has_units = False

    def eta(self, mu: Floats) -> Floats:
        return np.log(mu)

    def mean(self, eta: Floats) -> Floats:
        return probability(special.softmax(eta, axis=-1))

    def slope(self, eta: Floats) -> Floats:
        return np.ones_like(eta)

    def eta_expression(self, call: CallBuilder[T], mu: T) -> T:
        return call("log", mu)

    def mean_expression(self, call: CallBuilder[T], eta: T) -> T:
        raise TypeError("A class's probability depends on every linear predictor: use `mean_expressions`.")

    def mean_expressions(self, call: CallBuilder[T], etas: Sequence[T]) -> list[T]:
        greatest = _folded(call, "max", etas)  # taken from each η, so that nothing overflows
        odds = [call("exp", call("-", eta, greatest)) for eta in etas]
        total = _folded(call, "+", odds)
        return [probability_expression(call, call("/", part, total)) for part in odds]


def _folded(call: CallBuilder[T], function: str, values: Sequence[T]) -> T:
    """A function of two arguments over many values, by halves, so that the expression is shallow."""
    if len(values) == 1:
        return values[0]
    half = len(values) // 2
    return call(function, _folded(call, function, values[:half]), _folded(call, function, values[half:]))


# Every link, by the name that users give and saved models hold.
LINKS: dict[str, Link] = {
    link.name: link
    for link in (
        Identity(),
        Log(),
        Logit(),
        Probit(),
        ComplementaryLogLog(),
        Cauchit(),
        SquareRoot(),
        Inverse(),
        InverseSquared(),
        Softmax(),
    )
}
