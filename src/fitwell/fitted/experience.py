"""What the rows of each line of a table were like, and what a model made of them."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import prod

import numpy as np
import polars as pl

from fitwell.core.arrays import Floats
from fitwell.core.families.ordinal import class_values
from fitwell.core.metrics import Z95
from fitwell.core.privacy import MIN_CELL
from fitwell.core.task import Task
from fitwell.fitted.dimensions import Dimension
from fitwell.fitted.model import Model, by_class
from fitwell.fitted.outcomes import Outcomes
from fitwell.fitted.plan import measure_of
from fitwell.fitted.rating import RatingTable
from fitwell.table.samples import sampled
from fitwell.table.source import Rows, collect

CASES = 1000  # rows over which an effect is averaged, which leaves an error of 3% of its spread


@dataclass(frozen=True, eq=False)
class Experience:
    """Sums by cell. The `observed` and `fitted` totals have a leading axis for the classes, or one of length 1.

    Ordered classes share their tables, so theirs are the totals of the classes' numbers.
    """

    task: Task
    dimensions: tuple[Dimension, ...]
    rows: Floats
    exposure: Floats
    observed: Floats
    fitted: Floats

    def table(self, outcome: int, reference: tuple[int, ...], effect: Floats, error: Floats | float) -> RatingTable:
        """The table of one class, or of the whole model, with these effects and their standard errors."""
        exposure = np.where(self.exposure > 0, self.exposure, np.nan)
        return RatingTable(
            self.dimensions,
            measure_of(self.task),
            reference,
            effect,
            effect - Z95 * error,
            effect + Z95 * error,
            self.rows.astype(np.int64),
            self.exposure,
            np.where(self.rows >= MIN_CELL, self.observed[outcome] / exposure, np.nan),
            self.fitted[outcome] / exposure,
            self.task.classes[outcome] if self.task.linear_predictors > 1 else None,
        )


def experiences(model: Model, rows: Rows, tables: Sequence[tuple[Dimension, ...]]) -> list[Experience]:
    """Of tables with these dimensions, from one pass over the rows."""

    task = model.task

    def by_table(means: Floats) -> Floats:
        return by_class(means @ class_values(task.classes) if task.family.is_ordered else means)

    def totals(frame: pl.DataFrame) -> list[Floats]:
        known = Outcomes(task, frame)
        amounts = [
            None,
            known.volume,
            *(known.weight * by_table(known.observed).T),
            *(known.weight * by_table(model.mean(frame)).T),
        ]
        sums: list[Floats] = []
        for dimensions in tables:
            shape = [len(dimension.labels) for dimension in dimensions]
            cell = np.ravel_multi_index([dimension.nearest(frame) for dimension in dimensions], shape)
            sums.append(np.array([np.bincount(cell, one, prod(shape)) for one in amounts], float).reshape(-1, *shape))
        return sums

    reduced = rows.reduce(totals, lambda some, more: list(map(np.add, some, more)))
    return [
        Experience(model.task, dimensions, sums[0], sums[1], *np.split(sums[2:], 2))
        for dimensions, sums in zip(tables, reduced, strict=True)
    ]


def cases_of(model: Model, rows: Rows) -> pl.DataFrame:
    """Real rows, drawn in proportion to their exposure."""
    frame = collect(sampled(rows, 20 * CASES))
    volume = Outcomes(model.task, frame).volume.cumsum()
    return frame.select(pl.all().gather(np.searchsorted(volume, (np.arange(CASES) + 0.5) / CASES * volume[-1])))
