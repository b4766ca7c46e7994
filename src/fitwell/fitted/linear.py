"""A linear predictor: a design and its coefficients."""

from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np
import polars as pl

from fitwell.core.arrays import Floats
from fitwell.core.families import Family
from fitwell.design.graph import Graph
from fitwell.design.lowering import lower_product
from fitwell.design.nodes import Constant, Node, reading_once
from fitwell.design.terms import Design
from fitwell.fitted.contributions import Contributions
from fitwell.fitted.predictor import Predictor

ESTIMABLE = 1e-6  # how far a row may stray into the null space, as a share of its size
_COLUMN_COST = 5  # a number or a factor takes about as long to score as so many steps down a tree


@dataclass(frozen=True, eq=False)
class Linear(Predictor):
    """η = Xβ. For more than two classes, `coefficients` has a column per class.

    `root` is S with SS' the covariance of the coefficients, where they have a valid one. `aliased` columns have
    coefficient 0, and a row x has a prediction only if x'`null_space` = 0: any other would depend on which column was
    set aside.

    `dispersion` is what counts or proportions showed in training, whatever their family assumes. `robust_root` is the
    root of a sandwich covariance, if one was asked for or they were overdispersed. `threshold_root` has the further
    rows of S for the thresholds of ordered classes.
    """

    design: Design
    coefficients: Floats
    root: Floats | None = None
    aliased: tuple[int, ...] = ()
    null_space: Floats = field(default_factory=lambda: np.zeros((0, 0)))
    kind: Literal["linear"] = "linear"
    dispersion: float | None = None
    robust_root: Floats | None = None
    threshold_root: Floats | None = None

    @property
    def expressions(self) -> list[Node]:
        return self.design.expressions

    @property
    def columns(self) -> list[str]:
        return self.design.columns

    @property
    def parameters(self) -> int:
        return int(np.count_nonzero(self.coefficients))

    @property
    def linear(self) -> "Linear":
        return self

    @property
    def cost(self) -> float:
        return _COLUMN_COST * sum(1 if term.is_coded else term.width for term in self.design.terms)

    def eta(self, frame: pl.DataFrame) -> Floats:
        with reading_once(frame):
            eta = _product(self.design, frame, self.coefficients)
        if self.aliased:
            gap = np.abs(_product(self.design, frame, self.null_space))
            rows = np.flatnonzero((gap > 0).any(axis=1))
            size = _product(self.design, frame[rows], np.abs(self.null_space), absolute=True)
            eta[rows[(gap[rows] > ESTIMABLE * size).any(axis=1)]] = np.nan
        return eta

    def contributions(self, frame: pl.DataFrame) -> Contributions:
        parts: dict[str, Floats] = {}
        for term, span in self.design:
            parts[term.label] = parts.get(term.label, 0) + term.effect(frame, self.coefficients[span])
        base = np.sum(self.coefficients[: self.design.intercept], axis=0)
        return Contributions(base, parts, {term.label: term.columns for term in self.design.terms})

    def shifted(self, shift: Floats, stretch: float, family: Family) -> "Linear":
        linear = self if self.design.intercept else self._with_intercept()
        coefficients = stretch * linear.coefficients
        coefficients[0] += shift
        return replace(linear, coefficients=coefficients, root=None, threshold_root=None)

    def lower(self, graph: Graph) -> list[Node]:
        betas = self.coefficients.reshape(len(self.coefficients), -1).T
        etas = [lower_product(graph, self.design, beta) for beta in betas]
        return [graph.call("where", self.lower_estimable(graph), eta) for eta in etas] if self.aliased else etas

    def lower_estimable(self, graph: Graph) -> Node:
        """1 for a row whose prediction does not depend on which aliased columns were set aside, and otherwise 0."""
        strays = []
        for direction in self.null_space.T if self.aliased else ():
            gap = lower_product(graph, self.design, direction, sparse=True)
            size = lower_product(graph, self.design, ESTIMABLE * np.abs(direction), sparse=True, absolute=True)
            strays.append(graph.call("<", size, graph.call("abs", gap)))
        return graph.call("==", graph.sum(strays), 0) if strays else Constant(1.0)

    def _with_intercept(self) -> "Linear":
        return Linear(
            replace(self.design, intercept=True),
            np.insert(self.coefficients, 0, 0.0, axis=0),
            aliased=tuple(column + 1 for column in self.aliased),
            null_space=np.insert(self.null_space, 0, 0.0, axis=0),
        )


def _product(design: Design, frame: pl.DataFrame, coefficients: Floats, absolute: bool = False) -> Floats:
    total: Floats = np.zeros((len(frame), *coefficients.shape[1:])) + np.sum(coefficients[: design.intercept], axis=0)
    with np.errstate(invalid="ignore", over="ignore"):
        for term, span in design:
            total += term.effect(frame, coefficients[span.start : span.stop], absolute)
    return total
