"""What every family says about itself, so that no other code need ask which one it has."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from typing import ClassVar, Literal, Protocol, Self

from fitwell.core.arrays import Floats, Mask
from fitwell.core.errors import FitwellError
from fitwell.core.families.distribution import Distribution
from fitwell.core.families.support import Support
from fitwell.core.finding import Finding
from fitwell.core.links import LINKS, CallBuilder, Link, T

WeightKind = Literal["precision", "frequency"]

RELATIVE_STEP = 1e-3  # of the differences that give V's derivatives, which are exact where V is a quadratic


class FittedRows(Protocol):
    """Blocks of targets, weights and means."""

    def reduce(self, function: Callable[[tuple[Floats, Floats, Floats]], float], /) -> float:
        """The sum of a function over the blocks."""


class WeightedRows(Protocol):
    """Blocks of targets and weights."""

    def reduce(self, function: Callable[[tuple[Floats, Floats]], Floats], /) -> Floats:
        """The sum of a function over the blocks."""


@dataclass(frozen=True, kw_only=True)
class Family(ABC):
    """Distributions with mean μ = g⁻¹(η) and variance φ V(μ) / w, for a link g, a dispersion φ and a precision w.

    A family gives `name`, `links`, `support`, `targets`, `variance`, `unit_deviance` and `distribution`, and
    `saturated` if it has a likelihood. The rest has defaults. A field beside `link` is a parameter, and is saved.

    Attributes
    ----------
    name : As users write it.
    links : The names of its links, the default first.
    support : The values that its targets and means can take.
    targets : Those targets, in words.
    canonical_link : The link whose derivative is 1 / V(μ), if it has that one.
    estimates_dispersion : Whether φ is estimated. Otherwise it is 1.
    estimates_parameter : Whether every fit estimates its parameters, by `estimated`.
    has_likelihood : Whether the deviance gives the log-likelihood. If not, `profile_log_likelihood` may.
    has_classes : Whether the target can be labels, whose probabilities are then the means.
    is_ordered : Whether the classes have an order, and `thresholds` on one η part them.
    takes_offset : Whether an offset or an exposure can be added to η.
    weight_kinds : What weights can mean for a target of numbers, the usual meaning first.
    loss_name : What the mean of `loss` is called.
    quasi_name : The family with the same V(μ) and an estimated dispersion, if there is one.
    """

    link: str

    name: ClassVar[str]
    links: ClassVar[tuple[str, ...]]
    support: ClassVar[Support]
    targets: ClassVar[str]
    canonical_link: ClassVar[str | None] = None
    estimates_dispersion: ClassVar[bool] = True
    estimates_parameter: ClassVar[bool] = False
    has_likelihood: ClassVar[bool] = True
    has_classes: ClassVar[bool] = False
    is_ordered: ClassVar[bool] = False
    takes_offset: ClassVar[bool] = True
    weight_kinds: ClassVar[tuple[WeightKind, ...]] = ("precision",)
    loss_name: ClassVar[str] = "mean deviance"
    quasi_name: ClassVar[str | None] = None

    # The target's distribution

    @abstractmethod
    def variance(self, mu: Floats) -> Floats:
        """V(μ)."""

    @abstractmethod
    def distribution(self, mu: Floats, weight: Floats, dispersion: float) -> Distribution:
        """Of each row's target, with the variance φ V(μ) / w. That holds at any φ, though fits may take it as 1."""

    @property
    def variance_power(self) -> float | None:
        """p, if V(μ) = μ^p."""
        return None

    @property
    def has_constant_variance(self) -> bool:
        return self.variance_power == 0

    def excess_kurtosis(self, mu: Floats) -> Floats:
        """V'' + V'² / V, for φ / w = 1. It is proportional to φ / w."""
        step = RELATIVE_STEP * mu
        before, at, after = (self.variance(mu + side * step) for side in (-1, 0, 1))
        return ((after - 2 * at + before) + (after - before) ** 2 / (4 * at)) / step**2

    def accepts(self, y: Floats) -> Mask:
        """Which values of the target it can model."""
        return self.support.contains(y)

    def accepts_mean(self, mu: Floats) -> Mask:
        return self.support.surrounds(mu)

    # The likelihood

    @abstractmethod
    def unit_deviance(self, y: Floats, mu: Floats) -> Floats:
        """Twice the log-likelihood that a row of weight 1 loses by having mean μ instead of y, at φ = 1."""

    def loss(self, y: Floats, mu: Floats) -> Floats:
        """Each row's loss: its unit deviance or, for classes, its log loss."""
        return self.unit_deviance(y, mu)

    def saturated(self, y: Floats, weight: Floats, dispersion: float) -> Floats:
        """Each row's log-likelihood at μ = y. A model's log-likelihood is their sum less deviance / 2φ."""
        raise FitwellError(f"The {self.name} family has no likelihood.")

    def profile_log_likelihood(self, rows: WeightedRows, deviance: float) -> float | None:
        """That of a fit with this deviance at its likeliest φ, if there is one though not `has_likelihood`."""
        return None

    def likelihood_dispersion(self, deviance: float, rows: int, weight: float) -> float:
        """The φ at which the likelihood is taken."""
        return deviance / weight if self.estimates_dispersion else 1.0

    @property
    def has_observed_information(self) -> bool:
        """Whether the observed information differs from the expected, and is never negative."""
        return self.log_linear_power is not None and self.log_linear_power > 1

    def information_ratio(self, y: Floats, mu: Floats) -> Floats:
        """The observed information over the expected, where the family `has_observed_information`."""
        assert self.variance_power is not None
        return 1 + (self.variance_power - 1) * (y / mu - 1)

    # The link

    @property
    def link_function(self) -> Link:
        return LINKS[self.link]

    def mean(self, eta: Floats) -> Floats:
        return self.link_function.mean(eta)

    def mean_expressions(self, call: CallBuilder[T], etas: Sequence[T]) -> list[T]:
        """`mean` for a row's linear predictors, as an expression for each output."""
        return self.link_function.mean_expressions(call, etas)

    def eta(self, mu: Floats) -> Floats:
        return self.link_function.eta(mu)

    def slope(self, eta: Floats) -> Floats:
        """dμ/dη."""
        return self.link_function.slope(eta)

    @property
    def is_least_squares(self) -> bool:
        return self.has_constant_variance and self.link == "identity"

    @property
    def is_canonical(self) -> bool:
        """Whether the link is the one under which a fit with an intercept predicts exactly the actual total."""
        return self.link == self.canonical_link

    @property
    def is_logistic(self) -> bool:
        """Whether it has the logit link and the binomial's variance."""
        return self.link == "logit" and self.is_canonical

    @property
    def log_linear_power(self) -> float | None:
        """p, if the link is log and V(μ) = μ^p with p from 1 to 2. The deviance is then convex in η."""
        power = self.variance_power
        return power if self.link == "log" and power is not None and 1 <= power <= 2 else None

    # The shapes of η and μ

    def linear_predictors(self, classes: int) -> int:
        """How many values of η a row has, for a target of so many classes."""
        return 1

    def free_predictors(self, classes: int) -> int:
        """How many of the linear predictors have coefficients to estimate."""
        return self.linear_predictors(classes)

    def coefficient_count(self, columns: int, classes: int) -> int:
        """How many coefficients a linear model of so many columns estimates."""
        return columns * self.free_predictors(classes)

    def outputs(self, classes: int) -> int:
        """How many means a row has."""
        return 1

    @property
    def is_binary(self) -> bool:
        """Whether its one output is the probability of an event."""
        return False

    @property
    def marginal(self) -> "Family":
        """The family of one output, taken alone."""
        return self

    # Ordered classes

    @property
    def thresholds(self) -> tuple[float, ...]:
        """The η at which each class and those below it are as likely as all above, once they have been fitted."""
        return ()

    def with_thresholds(self, thresholds: Floats) -> Self:
        return self

    @property
    def unordered(self) -> "Family":
        """The family with the same outputs and loss, in which any means have an η. Models are blended in it."""
        return self

    # Parameters beside the coefficients and the dispersion

    @property
    def parameters(self) -> dict[str, float]:
        return {name: value for name, value in asdict(self).items() if name != "link"}

    @property
    def extra_parameters(self) -> int:
        """How many parameters every fit estimates beside the coefficients, as AIC counts them."""
        return self.estimates_dispersion + (len(self.parameters) if self.estimates_parameter else 0)

    @property
    def pilot(self) -> "Family":
        """The family whose fit gives means to estimate the parameters from. It estimates none itself."""
        return self

    def estimated(self, rows: FittedRows, leverage: float = 0.0) -> Self:
        """With the parameters that are likeliest at the rows' means, which were fitted with a mean `leverage`."""
        return self

    @property
    def tolerance(self) -> float:
        """The relative change within which an estimate of the parameters has settled."""
        return 1e-6

    def change_from(self, other: "Family") -> float:
        """The greatest relative change in a parameter."""
        return max((abs(value / other.parameters[name] - 1) for name, value in self.parameters.items()), default=0.0)

    def findings(self) -> list[Finding]:
        """What there is to say about its parameters, once they have been estimated."""
        return []

    def with_power(self, power: float) -> Self:
        """With the variance power that a user gave."""
        raise FitwellError(f"`power` belongs to the tweedie family, not to {self.name}. Leave it out, or use tweedie.")
