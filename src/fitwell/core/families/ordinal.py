"""Classes in an order, under the proportional odds model (McCullagh, 1980)."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Self

import numpy as np
from scipy.special import expit

from fitwell.core.arrays import Floats
from fitwell.core.families.family import Family
from fitwell.core.families.multinomial import Classes, Multinomial
from fitwell.core.links import CallBuilder, T, probability, probability_expression


@dataclass(frozen=True, kw_only=True)
class Ordinal(Classes):
    """logit P(y ≤ k) = θ_k - η, for rising `thresholds` θ. So a greater η means higher classes.

    A row has one η, and a probability for each class. Every fit estimates thresholds of its own. In a fitted model
    the first is 0, so that η is the log of the odds of a class above the lowest.
    """

    thresholds: tuple[float, ...] = ()

    name = "ordinal"
    links = ("logit",)
    targets = "classes in an order"
    is_ordered = True

    def __post_init__(self) -> None:
        if not (np.diff(self.thresholds) >= 0).all():
            raise ValueError("the thresholds must rise")

    def mean(self, eta: Floats) -> Floats:
        """P(y = k) = P(y ≤ k) P(y ≥ k) (1 - exp(θ_(k-1) - θ_k)). Unlike a difference, that loses no digits."""
        ends = np.r_[-np.inf, self.thresholds, np.inf] - np.asarray(eta)[..., None]
        return probability(expit(ends[..., 1:]) * expit(-ends[..., :-1]) * self._widths)

    def mean_expressions(self, call: CallBuilder[T], etas: Sequence[T]) -> list[T]:
        (eta,) = etas
        link = self.link_function
        at_most = [link.mean_expression(call, call("-", threshold, eta)) for threshold in self.thresholds]
        above = [link.mean_expression(call, call("-", eta, threshold)) for threshold in self.thresholds]
        middle = [
            probability_expression(call, call("*", call("*", upper, lower), float(width)))
            for upper, lower, width in zip(at_most[1:], above[:-1], self._widths[1:-1], strict=True)
        ]
        return [at_most[0], *middle, above[-1]]

    @property
    def _widths(self) -> Floats:
        return np.asarray(-np.expm1(-np.diff(np.r_[-np.inf, self.thresholds, np.inf])))

    def coefficient_count(self, columns: int, classes: int) -> int:
        return columns + classes - 2  # the intercept stands for the first threshold

    @property
    def parameters(self) -> dict[str, float]:
        return {}  # the thresholds are reported with the coefficients

    @property
    def pilot(self) -> Family:
        return replace(self, thresholds=())

    def with_thresholds(self, thresholds: Floats) -> Self:
        return replace(self, thresholds=tuple(thresholds.tolist()))

    @property
    def unordered(self) -> Family:
        return Multinomial(link="softmax")


def class_values(classes: Sequence[str]) -> Floats:
    """The numbers by which a mean class is taken: the labels if they are numbers, and otherwise 1, 2, 3 and so on."""
    try:
        return np.array(classes, float)
    except ValueError:
        return np.arange(1.0, len(classes) + 1)


def threshold_names(classes: Sequence[str]) -> list[str]:
    """Each is named after the two classes that it parts, as in R."""
    return [f"{lower}|{upper}" for lower, upper in pairwise(classes)]
