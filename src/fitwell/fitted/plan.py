"""A readable model's structure as plain data. The search finds one, an edit changes one, and one function fits it."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np
import polars as pl

from fitwell.core.arrays import Floats, Ints
from fitwell.core.errors import FitwellError, suggestion
from fitwell.core.task import Task
from fitwell.fitted.dimensions import Dimension

Measure = Literal["relativity", "odds ratio", "hazard ratio", "effect"]


@dataclass(frozen=True, eq=False)
class LevelEffects:
    """Each level of a category, or each area of a place, before they were grouped.

    `effect` is its credible estimate on the scale of the link, with a column for each class, and `line` its group.
    `places` holds the longitude and latitude of an area. `rows` is 0 where they are too few to be shown.
    """

    labels: tuple[str, ...]
    line: Ints
    rows: Ints
    effect: Floats
    credibility: Floats
    places: Floats = field(default_factory=lambda: np.zeros((0, 2)))

    def frame(self, dimension: Dimension, task: Task) -> pl.DataFrame:
        """A row for each level. Its estimate is against the average row, and is a ratio if the tables hold ratios."""
        measure = measure_of(task)
        columns: dict[str, Any] = {"level": self.labels}
        if len(self.places):
            columns |= {"longitude": self.places[:, 0], "latitude": self.places[:, 1]}
        columns |= {"line": [dimension.labels[line] for line in self.line], "rows": self.rows}
        names = (
            [f"effect_{label}" for label in task.classes] if task.linear_predictors > 1 else [measure.replace(" ", "_")]
        )
        columns |= zip(names, (self.effect if measure == "effect" else np.exp(self.effect)).T, strict=True)
        return pl.DataFrame(columns | {"credibility": self.credibility})


def measure_of(task: Task) -> Measure:
    """What a task's tables hold."""
    measures: dict[str, Measure] = {"log": "relativity", "logit": "odds ratio"}
    return "hazard ratio" if task.survival else measures.get(task.family.link, "effect")


@dataclass(frozen=True, eq=False)
class PlannedTable:
    """A table's lines, and the prior of its cells' effects: normal, with the covariance φ × `prior` `prior`'.

    The prior leaves a table of one variable no level of its own, and an interaction nothing that smaller tables could
    hold. `base` is the line that the others are compared with. `directions` has, for each dimension, 1 if the effect
    must rise along it, -1 if it must fall, and otherwise 0. They are `imposed` if the analyst gave them. `inflation` is
    the design effect of groups of rows. A curve's `approximation_variances` are the variances that its points have for
    being so few. `freedom` counts the degrees of freedom that the data gave it, those that chose its lines included.

    What the analyst has set is `fixed`: it is added to the effects, and has a column for each class. The cells that are
    `held` then have no other effect against the base.
    """

    dimensions: tuple[Dimension, ...]
    prior: Floats
    base: tuple[int, ...]
    directions: tuple[int, ...]
    inflation: float = 1.0
    levels: LevelEffects | None = None
    imposed: bool = False
    approximation_variances: Floats = field(default_factory=lambda: np.zeros(0))
    freedom: float = 0.0
    fixed: Floats | None = None
    held: tuple[int, ...] = ()

    @property
    def name(self) -> str:
        return ":".join(dimension.name for dimension in self.dimensions)

    @cached_property
    def shape(self) -> tuple[int, ...]:
        return tuple(len(dimension.labels) for dimension in self.dimensions)

    @property
    def is_place(self) -> bool:
        return self.levels is not None and len(self.levels.places) > 0

    def level_frame(self, task: Task) -> pl.DataFrame:
        if self.levels is None:
            raise FitwellError(f"The table `{self.name}` has no levels or areas of its own.")
        return self.levels.frame(self.dimensions[0], task)


@dataclass(frozen=True, eq=False)
class Plan:
    """`dispersion` is φ, as the search measured it. `controls` are fitted with the tables, and then left out."""

    tables: tuple[PlannedTable, ...]
    dispersion: float = 1.0
    controls: tuple[PlannedTable, ...] = ()

    def rescaled(self) -> "Plan":
        """The same priors, for a dispersion of 1."""

        def scaled(tables: tuple[PlannedTable, ...]) -> tuple[PlannedTable, ...]:
            return tuple(replace(table, prior=table.prior * np.sqrt(self.dispersion)) for table in tables)

        return Plan(scaled(self.tables), 1.0, scaled(self.controls))

    def table(self, name: str) -> PlannedTable:
        tables = {table.name: table for table in self.tables}
        if name not in tables:
            raise FitwellError(f"The model has no table `{name}`. {suggestion(name, list(tables))}")
        return tables[name]
