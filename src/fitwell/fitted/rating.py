"""Rating tables: a linear model as a base value and a table for each variable and each interaction."""

from dataclasses import dataclass, field, replace
from itertools import product
from typing import Literal

import numpy as np
import polars as pl

from fitwell.core.arrays import Floats, Ints, Mask
from fitwell.core.display import Result, View
from fitwell.core.errors import FitwellError, suggestion
from fitwell.core.task import Task
from fitwell.core.words import counted
from fitwell.fitted.dimensions import Dimension, look_up
from fitwell.fitted.plan import LevelEffects, Measure

Intervals = Literal["posterior", "wald", "none", "refits"]  # only format 1 has the last, a jackknife


@dataclass(frozen=True, eq=False)
class RatingTable:
    """Each array has an axis for each of the `dimensions`.

    `effect` is on the scale of the link, and for one variable is 0 on its `reference` line. `low` and `high` bound it
    at 95%, or are NaN. `observed` and `fitted` are means for each unit of `exposure`, which is the rows' weight ×
    exposure; on a curve a row counts for its nearest point.

    `outcome` is the class whose table it is, if there are more than two. In a GLM, a variable that interacts has this
    effect only where its partners are on their reference lines, so it also has one that is `averaged` over them, with
    its margin. One class's effect says little alone, since the others' move too. So its leading tables have `chances`:
    the class's mean probability if every row were on each line.

    Only the readable model's tables have the rest. `held` cells have values that the analyst gave. `chosen` counts the
    rating's refits that have this table. `levels` has a category's or a place's own estimates. For a pair of variables,
    `alone` has each one's own effect on its lines. The effects of frequency and severity are a product's `parts`.
    """

    dimensions: tuple[Dimension, ...]
    measure: Measure
    reference: tuple[int, ...]
    effect: Floats
    low: Floats
    high: Floats
    rows: Ints
    exposure: Floats
    observed: Floats
    fitted: Floats
    outcome: str | None = None
    averaged: tuple[Floats, Floats] | None = None
    chances: Floats | None = None
    chosen: int | None = None
    levels: LevelEffects | None = None
    alone: tuple[Floats, ...] = ()
    held: tuple[int, ...] = ()
    parts: dict[str, Floats] = field(default_factory=dict)

    @property
    def on_average(self) -> "RatingTable":
        """With the effects that the variable has over all rows. They describe the model, and do not rate a row."""
        if self.averaged is None:
            return self
        effect, margin = self.averaged
        return replace(self, effect=effect, low=effect - margin, high=effect + margin)

    @property
    def name(self) -> str:
        return ":".join(dimension.name for dimension in self.dimensions)

    @property
    def exact(self) -> bool:
        return all(dimension.exact for dimension in self.dimensions)

    @property
    def importance(self) -> float:
        """The standard deviation of the effect over the exposure."""
        shares = self.exposure / self.exposure.sum()
        return float(np.sqrt((shares * (self.effect - (shares * self.effect).sum()) ** 2).sum()))

    @property
    def vague(self) -> Mask:
        """The cells whose ratio might be 1, or 100 times what it seems, so that its interval tells nothing."""
        is_wide = (self.high - self.effect > np.log(100)) & (self.measure != "effect")
        return np.asarray(is_wide & (self.low <= 0) & (self.high >= 0))

    def shown(self, effect: Floats) -> Floats:
        """Effects as the table's `measure`."""
        with np.errstate(over="ignore"):
            return effect if self.measure == "effect" else np.exp(effect)

    def frame(self) -> pl.DataFrame:
        """A row for each cell. A variable whose name is that of a column of figures gets a trailing underscore."""
        figures = {"rows": self.rows, "exposure": self.exposure, "observed": self.observed, "fitted": self.fitted}
        figures |= {self.measure.replace(" ", "_"): self.shown(self.effect)}
        figures |= {"low": self.shown(self.low), "high": self.shown(self.high)}
        figures |= {name: self.shown(effect) for name, effect in self.parts.items()}
        lines = zip(*product(*(dimension.labels for dimension in self.dimensions)), strict=True)
        names = [f"{one.name}_" if one.name in (*figures, "covers") else one.name for one in self.dimensions]
        labels = dict(zip(names, map(list, lines), strict=True))
        if len(self.dimensions) == 1 and self.dimensions[0].covers:
            labels["covers"] = list(self.dimensions[0].covers)
        return pl.DataFrame(labels | {name: values.ravel() for name, values in figures.items()}).fill_nan(None)

    def look_up(self, frame: pl.DataFrame) -> Floats:
        """Each conformed row's effect, read off the table."""
        return look_up(self.dimensions, self.effect, frame)


@dataclass(frozen=True, eq=False, repr=False)
class Rating(Result):
    """η, without the offset, is a row's `base` plus its effect in each table. `base` has an entry for each class if
    there are more than two. The tables of single variables come first, and then each kind by importance.
    """

    task: Task
    base: tuple[float, ...]
    tables: tuple[RatingTable, ...]
    intervals: Intervals = "none"
    refits: int = 0

    @property
    def base_value(self) -> Floats:
        """The mean that the tables adjust, for one unit of exposure, or the probability of each class."""
        return self.task.family.mean(np.array(self.base))

    @property
    def size(self) -> tuple[int, int]:
        """The numbers of tables and of lines. Classes that share a table's lines count them once."""
        lines = {table.name: table.effect.size for table in self.tables}
        return len(lines), sum(lines.values())

    def _view(self) -> View:
        tables, lines = self.size
        rows = [(table.name, table.outcome, table.effect.size, table.importance, table.chosen) for table in self.tables]
        schema = {
            "table": pl.String,
            "outcome": pl.String,
            "lines": pl.Int64,
            "importance": pl.Float64,
            "chosen": pl.Int64,
        }
        frame = pl.DataFrame(rows, schema, orient="row")
        filled = [column.name for column in frame if column.count()]
        return [
            f"Rating of `{self.task.target}`: {counted(tables, 'table')} of {counted(lines, 'line')}",
            frame[filled],
        ]

    def table(self, name: str, outcome: str | None = None) -> RatingTable:
        mine = {table.name: table for table in self.tables if table.outcome == outcome}
        if outcome is None and self.task.linear_predictors > 1:
            raise FitwellError("Each class has its own tables, so name one as the `outcome`.")
        if name not in mine:
            raise FitwellError(f"The model has no table `{name}`. {suggestion(name, list(mine))}")
        return mine[name]

    def column(self, table: RatingTable) -> int:
        """The place of a table's class."""
        return 0 if table.outcome is None else self.task.classes.index(table.outcome)

    def __getitem__(self, name: str) -> pl.DataFrame:
        return self.table(name).frame()

    def eta(self, frame: pl.DataFrame) -> Floats:
        """The linear predictor of conformed rows, from the tables alone."""
        eta = np.tile(self.base, (len(frame), 1))
        for table in self.tables:
            eta[:, self.column(table)] += table.look_up(frame)
        return eta if self.task.linear_predictors > 1 else eta[:, 0]
