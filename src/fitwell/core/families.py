"""Distributions of the target, each with its link."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, Literal, get_args

import numpy as np
from scipy.special import betaln, gammaln, xlog1py, xlogy

from fitwell.core.arrays import Floats, Mask
from fitwell.core.errors import FitwellError, require_choice
from fitwell.core.links import LINKS
from fitwell.core.words import listed


@dataclass(frozen=True, kw_only=True)
class BaseFamily(ABC):
    """A distribution whose variance is φ V(μ) / w, with dispersion φ and prior weight w."""

    link: str

    links: ClassVar[tuple[str, ...]]  # the default comes first
    targets: ClassVar[str]  # the values that it can model, in words
    canonical_link: ClassVar[str | None] = None
    estimates_dispersion: ClassVar[bool] = True
    has_likelihood: ClassVar[bool] = True
    has_classes: ClassVar[bool] = False

    @abstractmethod
    def variance(self, mu: Floats) -> Floats:
        """V(μ)."""

    @abstractmethod
    def unit_deviance(self, y: Floats, mu: Floats) -> Floats:
        """Twice the log-likelihood that a row of weight 1 loses by having mean μ instead of y, at φ = 1."""

    @abstractmethod
    def accepts(self, y: Floats) -> Mask:
        """Which values of the target the distribution can produce."""

    def accepts_mean(self, mu: Floats) -> Mask:
        return mu > 0

    def saturated(self, y: Floats, weight: Floats, dispersion: float) -> Floats:
        """Each row's log-likelihood at μ = y. A model's log-likelihood is their sum less deviance / 2φ."""
        raise FitwellError("This family has no likelihood.")

    def likelihood_dispersion(self, deviance: float, rows: int, weight: float) -> float:
        """The φ at which the likelihood is taken."""
        return deviance / weight if self.estimates_dispersion else 1.0

    @property
    def extra_parameters(self) -> int:
        """What AIC counts beside the coefficients."""
        return int(self.estimates_dispersion)

    @property
    def is_least_squares(self) -> bool:
        return isinstance(self, Gaussian) and self.link == "identity"

    @property
    def is_canonical(self) -> bool:
        """Whether the link is the one under which a fit with an intercept predicts exactly the actual total."""
        return self.link == self.canonical_link

    def mean(self, eta: Floats) -> Floats:
        return LINKS[self.link].mean(eta)

    def eta(self, mu: Floats) -> Floats:
        return LINKS[self.link].eta(mu)

    def slope(self, eta: Floats) -> Floats:
        """dμ/dη."""
        return LINKS[self.link].slope(eta)

    def loss(self, y: Floats, mu: Floats) -> Floats:
        """Each row's loss: its unit deviance or, for classes, its log loss."""
        return self.unit_deviance(y, mu)


@dataclass(frozen=True, kw_only=True)
class Gaussian(BaseFamily):
    name: Literal["gaussian"] = "gaussian"
    links = ("identity", "log", "inverse")
    canonical_link = "identity"
    targets = "numbers"
    power: ClassVar[float] = 0.0

    def variance(self, mu: Floats) -> Floats:
        return np.ones_like(mu)

    def unit_deviance(self, y: Floats, mu: Floats) -> Floats:
        return (y - mu) ** 2

    def accepts(self, y: Floats) -> Mask:
        return np.isfinite(y)

    def accepts_mean(self, mu: Floats) -> Mask:
        return np.isfinite(mu)

    def saturated(self, y: Floats, weight: Floats, dispersion: float) -> Floats:
        logs = np.log(weight) if (weight != 1).any() else np.zeros(len(y))
        return np.asarray((logs - np.log(2 * np.pi * dispersion)) / 2)

    def likelihood_dispersion(self, deviance: float, rows: int, weight: float) -> float:
        return deviance / rows


@dataclass(frozen=True, kw_only=True)
class Binomial(BaseFamily):
    name: Literal["binomial"] = "binomial"
    links = ("logit", "probit", "cloglog", "cauchit", "log", "identity")
    canonical_link = "logit"
    targets = "two classes, or proportions from 0 to 1 with their trials as weights"
    estimates_dispersion = False
    has_classes = True

    def variance(self, mu: Floats) -> Floats:
        return mu * (1 - mu)

    def unit_deviance(self, y: Floats, mu: Floats) -> Floats:
        return 2 * (self.loss(y, mu) - self.loss(y, y))

    def loss(self, y: Floats, mu: Floats) -> Floats:
        return np.asarray(-(xlogy(y, mu) + xlog1py(1 - y, -mu)))

    def accepts(self, y: Floats) -> Mask:
        return (y >= 0) & (y <= 1)

    def accepts_mean(self, mu: Floats) -> Mask:
        return (mu > 0) & (mu < 1)

    def saturated(self, y: Floats, weight: Floats, dispersion: float) -> Floats:
        result, mixed = np.zeros_like(y), (y > 0) & (y < 1)
        y, trials = y[mixed], weight[mixed]
        ways = -np.log1p(trials) - betaln(trials * y + 1, trials * (1 - y) + 1)
        result[mixed] = ways - trials * self.loss(y, y)
        return result


@dataclass(frozen=True, kw_only=True)
class _Counts(BaseFamily):
    links = ("log", "sqrt", "identity")
    canonical_link: ClassVar[str | None] = "log"
    targets = "counts or rates, from 0 up"
    power: ClassVar[float] = 1.0

    def variance(self, mu: Floats) -> Floats:
        return mu

    def unit_deviance(self, y: Floats, mu: Floats) -> Floats:
        return np.asarray(2 * (xlogy(y, y / mu) - (y - mu)))

    def accepts(self, y: Floats) -> Mask:
        return y >= 0


@dataclass(frozen=True, kw_only=True)
class Poisson(_Counts):
    name: Literal["poisson"] = "poisson"
    estimates_dispersion = False

    def saturated(self, y: Floats, weight: Floats, dispersion: float) -> Floats:
        result, some = np.zeros_like(y), np.flatnonzero(y > 0)  # most counts are often 0, whose term is 0
        y = y[some]
        result[some] = weight[some] * (y * np.log(y) - y - gammaln(y + 1))
        return result


@dataclass(frozen=True, kw_only=True)
class QuasiPoisson(_Counts):
    name: Literal["quasipoisson"] = "quasipoisson"
    has_likelihood = False


@dataclass(frozen=True, kw_only=True)
class NegativeBinomial(_Counts):
    """V(μ) = μ + μ² / θ. A fit replaces `theta` with its maximum-likelihood value."""

    name: Literal["negative_binomial"] = "negative_binomial"
    theta: float = 1.0
    canonical_link = None
    estimates_dispersion = False

    @property
    def extra_parameters(self) -> int:
        return 1

    def variance(self, mu: Floats) -> Floats:
        return mu + mu**2 / self.theta

    def unit_deviance(self, y: Floats, mu: Floats) -> Floats:
        return np.asarray(2 * (xlogy(y, y / mu) - (y + self.theta) * np.log1p((y - mu) / (mu + self.theta))))

    def saturated(self, y: Floats, weight: Floats, dispersion: float) -> Floats:
        ways = -np.log(y + self.theta) - betaln(self.theta, y + 1)
        return np.asarray(weight * (ways + xlogy(y, y / (y + self.theta)) - self.theta * np.log1p(y / self.theta)))


@dataclass(frozen=True, kw_only=True)
class Gamma(BaseFamily):
    name: Literal["gamma"] = "gamma"
    links = ("log", "inverse", "identity")
    canonical_link = "inverse"
    targets = "amounts above 0 (for amounts with zeros, use the tweedie family)"
    power: ClassVar[float] = 2.0

    def variance(self, mu: Floats) -> Floats:
        return mu**2

    def unit_deviance(self, y: Floats, mu: Floats) -> Floats:
        return np.asarray(2 * (y / mu - 1 - np.log(y / mu)))

    def accepts(self, y: Floats) -> Mask:
        return y > 0

    def saturated(self, y: Floats, weight: Floats, dispersion: float) -> Floats:
        shape = 1 / dispersion
        return np.asarray(weight * (shape * np.log(shape) - shape - gammaln(shape) - np.log(y)))


@dataclass(frozen=True, kw_only=True)
class InverseGaussian(BaseFamily):
    name: Literal["inverse_gaussian"] = "inverse_gaussian"
    links = ("log", "inverse_squared", "inverse", "identity")
    canonical_link = "inverse_squared"
    targets = Gamma.targets
    power: ClassVar[float] = 3.0

    def variance(self, mu: Floats) -> Floats:
        return mu**3

    def unit_deviance(self, y: Floats, mu: Floats) -> Floats:
        return (y - mu) ** 2 / (y * mu**2)

    def accepts(self, y: Floats) -> Mask:
        return y > 0

    def saturated(self, y: Floats, weight: Floats, dispersion: float) -> Floats:
        return np.asarray(-0.5 * weight * (np.log(2 * np.pi * dispersion) + 3 * np.log(y)))


@dataclass(frozen=True, kw_only=True)
class Tweedie(BaseFamily):
    """V(μ) = μ^power, for a power between 1 and 2: a Poisson number of gamma amounts."""

    name: Literal["tweedie"] = "tweedie"
    power: float = 1.5
    links = ("log", "sqrt", "identity")
    targets = "amounts from 0 up"
    has_likelihood = False

    def variance(self, mu: Floats) -> Floats:
        return mu**self.power

    def unit_deviance(self, y: Floats, mu: Floats) -> Floats:
        a, b = 1 - self.power, 2 - self.power
        return 2 * (y**b / (a * b) - mu**a * (y / a - mu / b))

    def accepts(self, y: Floats) -> Mask:
        return y >= 0


@dataclass(frozen=True, kw_only=True)
class Multinomial(BaseFamily):
    """More than two classes. y is the index of a row's class; η and μ have a column per class."""

    name: Literal["multinomial"] = "multinomial"
    links = ("softmax",)
    canonical_link = "softmax"
    targets = "classes"
    estimates_dispersion = False
    has_classes = True

    def variance(self, mu: Floats) -> Floats:
        return mu * (1 - mu)

    def unit_deviance(self, y: Floats, mu: Floats) -> Floats:
        return 2 * self.loss(y, mu)

    def loss(self, y: Floats, mu: Floats) -> Floats:
        return np.asarray(-np.log(mu[np.arange(len(y)), y.astype(int)]))

    def accepts(self, y: Floats) -> Mask:
        return y >= 0

    def saturated(self, y: Floats, weight: Floats, dispersion: float) -> Floats:
        return np.zeros_like(y)


Family = (
    Gaussian | Binomial | Poisson | QuasiPoisson | NegativeBinomial | Gamma | InverseGaussian | Tweedie | Multinomial
)
FAMILIES: dict[str, type[Family]] = {kind.name: kind for kind in get_args(Family)}


def family_named(name: str, link: str | None = None, power: float | None = None) -> Family:
    """The family that a user asked for, with its usual link unless another is given."""
    name = str(name).lower().replace("-", "_")
    require_choice("family", name, FAMILIES)
    kind = FAMILIES[name]
    if link is not None and link not in kind.links:
        raise FitwellError(f"The {name} family has no `{link}` link. Choose from {listed(kind.links)}.")
    if power is None:
        return kind(link=link or kind.links[0])
    if kind is not Tweedie:
        raise FitwellError(f"`power` belongs to the tweedie family, not to {name}. Leave it out, or use tweedie.")
    if not 1 < power < 2:
        raise FitwellError(f"The Tweedie power must lie between 1 (poisson) and 2 (gamma), and {power} does not.")
    return Tweedie(link=link or kind.links[0], power=float(power))
