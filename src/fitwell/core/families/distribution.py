"""The distribution that a model gives each row's target."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from scipy.special import ndtr

from fitwell.core.arrays import Floats

FAR_TAIL = 1e-6  # below this, 1 - cdf has lost too many digits
WHOLE_TOLERANCE = 1e-3  # a rate that a file has rounded still gives back its count


class Tails(NamedTuple):
    """P(Y < y), P(Y = y) and P(Y > y), each accurate where it is tiny."""

    below: Floats
    at: Floats
    above: Floats


@dataclass(frozen=True, eq=False)
class Distribution(ABC):
    """A distribution for each row, given by its mean and its variance.

    `weight` is the row's precision. It matters to a discrete target, which is a number of events divided by it.
    """

    mean: Floats
    variance: Floats
    weight: Floats

    is_continuous: ClassVar[bool] = False

    @abstractmethod
    def tails(self, y: Floats) -> Tails:
        """The chances of a value below y, of y, and of one above."""

    @abstractmethod
    def quantile(self, p: float) -> Floats:
        """The least y with P(Y ≤ y) ≥ p."""

    @abstractmethod
    def log_density(self, y: Floats) -> Floats:
        """The log of the density or, where y has a chance of its own, of that chance."""

    @abstractmethod
    def draw(self, rng: np.random.Generator) -> Floats:
        """`sample`, where there is some variance."""

    def can_give(self, y: Floats) -> bool:
        """Whether `tails` and `log_density` mean anything for these targets, which the family accepts."""
        return True

    def sample(self, rng: np.random.Generator) -> Floats:
        """One value for each row."""
        return self.draw(rng) if self.variance.any() else self.mean.copy()

    def interval(self, z: float) -> tuple[Floats, Floats]:
        """The quantiles that are to this distribution what -z and z are to the standard normal."""
        return self.quantile(float(ndtr(-z))), self.quantile(float(ndtr(z)))

    def widened(self, variance: Floats) -> Self:
        """With a further variance, such as that of an estimated mean."""
        return replace(self, variance=self.variance + variance)


class Continuous(Distribution):
    """One of SciPy's continuous distributions."""

    is_continuous = True

    @abstractmethod
    def law(self) -> Any:
        """The frozen distribution of `scipy.stats`, with parameters for each row."""

    def tails(self, y: Floats) -> Tails:
        return Tails(self.law().cdf(y), np.zeros(len(y)), self.law().sf(y))

    def quantile(self, p: float) -> Floats:
        return np.asarray(self.law().ppf(p))

    def log_density(self, y: Floats) -> Floats:
        return np.asarray(self.law().logpdf(y))

    def draw(self, rng: np.random.Generator) -> Floats:
        return np.asarray(self.law().rvs(self.mean.shape, random_state=rng))


class Discrete(Distribution):
    """A number of events with one of SciPy's discrete distributions, divided by the weight."""

    @abstractmethod
    def law(self) -> Any:
        """The frozen distribution of `scipy.stats` for the number of events, with parameters for each row."""

    def can_give(self, y: Floats) -> bool:
        return is_whole(y * self.weight)

    def tails(self, y: Floats) -> Tails:
        law = self.law()
        events = np.rint(y * self.weight)
        below = law.cdf(events - 1)
        at = law.pmf(events)
        above = 1 - below - at
        far = above < FAR_TAIL
        above[far] = law.dist.sf(events[far], *(parameter[far] for parameter in law.args))
        return Tails(below, at, above)

    def quantile(self, p: float) -> Floats:
        return np.asarray(self.law().ppf(p) / self.weight)

    def log_density(self, y: Floats) -> Floats:
        return np.asarray(self.law().logpmf(np.rint(y * self.weight)))

    def draw(self, rng: np.random.Generator) -> Floats:
        return np.asarray(self.law().rvs(self.mean.shape, random_state=rng) / self.weight)


def is_whole(values: Floats) -> bool:
    return bool((np.abs(values - np.rint(values)) < WHOLE_TOLERANCE).all())
