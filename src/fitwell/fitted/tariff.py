"""A predictor that is a base value and rating tables, and nothing else."""

from dataclasses import dataclass, replace
from functools import cached_property
from math import prod
from typing import Literal

import numpy as np
import polars as pl

from fitwell.core.arrays import Floats
from fitwell.core.families import Family
from fitwell.design.graph import Graph
from fitwell.design.nodes import Node, reading_once
from fitwell.design.terms import Design, Term
from fitwell.fitted.contributions import Contributions
from fitwell.fitted.dimensions import look_up
from fitwell.fitted.linear import Linear
from fitwell.fitted.plan import Plan
from fitwell.fitted.predictor import Predictor


@dataclass(frozen=True, eq=False)
class Tariff(Predictor):
    """η is `base` plus a row's effect in each table of the `plan`.

    Each of `effects` has a row for each cell of its table, with the last dimension changing fastest. `errors` are their
    posterior standard deviations. Both, and `base`, have a column for each class if there are more than two, and
    otherwise one. A table of one variable is 0 on its base line.
    """

    plan: Plan
    base: Floats
    effects: tuple[Floats, ...]
    errors: tuple[Floats, ...]
    kind: Literal["tariff"] = "tariff"

    @cached_property
    def linear(self) -> Linear:
        """With a coefficient for each cell."""
        # A term's first variable changes fastest.
        terms = [
            Term(table.name, tuple(one.variable() for one in table.dimensions[::-1])) for table in self.plan.tables
        ]
        coefficients = np.vstack([self.base, *self.effects])
        return Linear(Design(tuple(terms)), coefficients if len(self.base) > 1 else coefficients[:, 0])

    @property
    def expressions(self) -> list[Node]:
        return self.linear.expressions

    @property
    def columns(self) -> list[str]:
        return self.linear.columns

    @property
    def parameters(self) -> int:
        return free_parameters([table.shape for table in self.plan.tables], len(self.base))

    @property
    def cost(self) -> float:
        return self.linear.cost

    def eta(self, frame: pl.DataFrame) -> Floats:
        eta = np.tile(self.base, (len(frame), 1))
        with reading_once(frame):
            for table, effects in zip(self.plan.tables, self.effects, strict=True):
                eta += look_up(table.dimensions, effects.reshape(*table.shape, -1), frame)
        return eta if len(self.base) > 1 else eta[:, 0]

    def contributions(self, frame: pl.DataFrame) -> Contributions:
        return self.linear.contributions(frame)

    def shifted(self, shift: Floats, stretch: float, family: Family) -> "Tariff":
        return replace(
            self,
            base=stretch * self.base + shift,
            effects=tuple(stretch * effect for effect in self.effects),
            errors=tuple(abs(stretch) * error for error in self.errors),
        )

    def lower(self, graph: Graph) -> list[Node]:
        return self.linear.lower(graph)


def free_parameters(shapes: list[tuple[int, ...]], columns: int) -> int:
    """Of a base and tables of these shapes. Each side loses one line to its mean, and the classes lose one."""
    return (1 + sum(prod(size - 1 for size in shape) for shape in shapes)) * max(columns - 1, 1)
