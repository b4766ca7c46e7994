"""The mean of counts whose zeros have a model of their own."""

from abc import abstractmethod
from dataclasses import dataclass, replace
from typing import Any, Literal, Self

import numpy as np
import polars as pl

from fitwell.core.arrays import Floats
from fitwell.core.families import Family, StoredFamily
from fitwell.core.families.poisson import CountDistribution
from fitwell.core.families.zero_modified import ZeroModified
from fitwell.core.links import LINKS, CallBuilder, T
from fitwell.design.graph import Graph
from fitwell.design.nodes import FUNCTIONS, Constant, Node, columns_of, evaluate
from fitwell.fitted.contributions import Contributions
from fitwell.fitted.linear import Linear
from fitwell.fitted.predictor import Predictor
from fitwell.table.source import OFFSET
from fitwell.table.values import numbers

MIN_OFFSET = -30.0  # at which a hurdle's rate has reached its limit, so that no exposure gives a mean of 0 and not NaN
NO_OFFSET = Constant(0.0)  # of a zero part that takes no exposure


@dataclass(frozen=True, eq=False)
class TwoPart(Predictor):
    """η is the log of the mean: `shift`, and a function of each part's own linear predictor.

    `family` is that of the `count` part. `offset` computes the Task's, where the mean is not proportional to its exp.
    """

    count: Linear
    zero: Linear
    family: StoredFamily
    offset: Node = NO_OFFSET
    shift: float = 0.0

    @abstractmethod
    def _of_count(self, call: CallBuilder[T], eta: T, offset: T) -> T:
        """What the count part adds to η."""

    @abstractmethod
    def _of_zero(self, call: CallBuilder[T], eta: T, offset: T) -> T:
        """What the zero part adds."""

    @property
    def linear_parts(self) -> dict[str, Linear]:
        return {"count": self.count, "zero": self.zero}

    @property
    def children(self) -> tuple[Predictor, ...]:
        return (self.count, self.zero)

    @property
    def expressions(self) -> list[Node]:
        return [*self.extrapolated, self.offset]

    @property
    def extrapolated(self) -> list[Node]:
        return [*self.count.expressions, *self.zero.expressions]

    @property
    def parameters(self) -> int:
        return self.count.parameters + self.zero.parameters

    @property
    def cost(self) -> float:
        return self.count.cost + self.zero.cost

    def eta(self, frame: pl.DataFrame) -> Floats:
        offset = np.maximum(evaluate(self.offset, frame), MIN_OFFSET)
        of_count = self._of_count(_computed, self.count.eta(frame), offset)
        return np.asarray(of_count + self._of_zero(_computed, self.zero.eta(frame), offset) + self.shift)

    def contributions(self, frame: pl.DataFrame) -> Contributions:
        """A term's part is the sum of what it does through the counts and through the zeros."""
        rows = len(frame)
        count = self.count.contributions(frame).through(lambda eta: self._of_count(_computed, eta, 0.0), rows)
        zero = self.zero.contributions(frame).through(lambda eta: self._of_zero(_computed, eta, 0.0), rows)
        base = count.base + zero.base + self.shift
        columns = count.columns | zero.columns
        parts = {label: count.parts.get(label, 0) + zero.parts.get(label, np.zeros(rows)) for label in columns}
        if names := columns_of(self.offset):
            label = f"offset({', '.join(names)})"
            parts[label] = self.eta(frame) - base - sum(parts.values())
            columns[label] = names
        return Contributions(base, parts, columns)

    def shifted(self, shift: Floats, stretch: float, family: Family) -> Self:
        assert stretch == 1
        return replace(self, shift=self.shift + float(shift))

    def lower(self, graph: Graph) -> list[Node]:
        (count,) = self.count.lower(graph)
        (zero,) = self.zero.lower(graph)
        offset = graph.call("max", self.offset, MIN_OFFSET)
        parts = [self._of_count(graph.call, count, offset), self._of_zero(graph.call, zero, offset)]
        return [graph.sum(parts, constant=self.shift)]

    def distribution(self, frame: pl.DataFrame, mean: Floats, precision: Floats) -> ZeroModified:
        """Of conformed rows with these means."""
        mu = np.exp(self.count.eta(frame) + numbers(frame[OFFSET]))
        return ZeroModified.of(CountDistribution(mu, self.family.variance(mu), np.ones(len(mu))), mean)


@dataclass(frozen=True, eq=False)
class HurdleMean(TwoPart):
    """P(y > 0) × μ / (1 - f(0)), for the chance f(0) that the count part would give to 0.

    With an offset, the zero part has the cloglog link, under which it too is a rate.
    """

    kind: Literal["hurdle"] = "hurdle"

    @staticmethod
    def link_for(offset: Node) -> str:
        return "logit" if offset == NO_OFFSET else "cloglog"

    def _of_count(self, call: CallBuilder[T], eta: T, offset: T) -> T:
        mu = call("exp", call("+", eta, offset))
        theta = self.family.parameters.get("theta")
        log_none = call("*", -1, mu) if theta is None else call("*", -theta, call("log1p", call("/", mu, theta)))
        return call("-", eta, call("log", call("-", 0, call("expm1", log_none))))

    def _of_zero(self, call: CallBuilder[T], eta: T, offset: T) -> T:
        return call("log", LINKS[self.link_for(self.offset)].mean_expression(call, call("+", eta, offset)))


@dataclass(frozen=True, eq=False)
class InflatedMean(TwoPart):
    """(1 - π) × μ, for the chance π of a certain 0."""

    kind: Literal["zero_inflated"] = "zero_inflated"

    def _of_count(self, call: CallBuilder[T], eta: T, offset: T) -> T:
        return eta

    def _of_zero(self, call: CallBuilder[T], eta: T, offset: T) -> T:
        return call("log", LINKS["logit"].mean_expression(call, call("-", 0, eta)))


def _computed(function: str, /, *arguments: Any) -> Any:
    """In NumPy, what a graph's `call` writes as a step."""
    with np.errstate(all="ignore"):
        return FUNCTIONS[function](*arguments)
