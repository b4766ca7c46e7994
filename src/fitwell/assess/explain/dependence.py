"""Partial dependence: the mean prediction when every row is given the same value of one or two columns."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np
import polars as pl

from fitwell.assess.explain.probing import affordable, altered, predictors_named, typical
from fitwell.assess.subject import Fitted, conformed
from fitwell.core.arrays import Floats, Ints
from fitwell.core.display import Result, View
from fitwell.core.errors import FitwellError, require_whole
from fitwell.core.privacy import MIN_CELL
from fitwell.core.task import Task
from fitwell.fitted.holders import model_of
from fitwell.fitted.model import Model
from fitwell.fitted.outcomes import Outcomes
from fitwell.table.schema import kind_of
from fitwell.table.values import numbers

_WORK, _FEWEST_ROWS, _MOST_ROWS, _MOST_CURVES, _GRID_ROWS = 3e7, 50, 2000, 30, 50_000


@dataclass(frozen=True, eq=False, repr=False)
class Dependence(Result):
    """Means per unit of exposure, averaged over `rows` rows by their weight and exposure.

    `mean` has an axis for each of the `grids`, and a last one for the classes if there are more than two. `curves`
    holds the same for some single rows, along a first axis. A value that the model cannot score has NaN.
    """

    task: Task
    grids: tuple[pl.Series, ...]
    mean: Floats
    curves: Floats
    rows: int

    @property
    def columns(self) -> list[str]:
        return [grid.name for grid in self.grids]

    def table(self) -> pl.DataFrame:
        places = np.indices([len(grid) for grid in self.grids]).reshape(len(self.grids), -1)
        names = [f"probability_{name}" for name in self.task.classes] if self.task.outputs > 1 else ["prediction"]
        names = [f"({name})" if name in self.columns else name for name in names]
        means = pl.DataFrame(self.mean.reshape(-1, len(names)), names, orient="row").fill_nan(None)
        return pl.DataFrame([grid[place] for grid, place in zip(self.grids, places, strict=True)]).hstack(means)

    def _view(self) -> View:
        return [self.table()]


def dependence_of(
    model: Model,
    frame: pl.DataFrame,
    columns: Sequence[str],
    *,
    points: int | None = None,
    rows: int | None = None,
    effort: float = 1.0,
    seed: int = 0,
) -> Dependence:
    """`frame` holds conformed rows with their weights."""
    if len(frame) > _GRID_ROWS:
        frame = frame[
            np.random.default_rng(seed).choice(len(frame), max(_GRID_ROWS, min(rows or 0, len(frame))), False)
        ]
    volume = np.nan_to_num(Outcomes(model.task, frame).volume)
    grids = tuple(_grid(frame[name], volume, points or (20 if len(columns) == 1 else 10)) for name in columns)
    shape = [len(grid) for grid in grids]
    rows = rows or int(np.clip(affordable(model, effort * _WORK) // prod(shape), _FEWEST_ROWS, _MOST_ROWS))
    sample, volume = typical(model, frame, rows, seed)
    row, *places = np.indices([len(sample), *shape]).reshape(len(shape) + 1, -1)
    means = altered(model, sample, row, {grid.name: grid[place] for grid, place in zip(grids, places, strict=True)})
    means = means.reshape(len(sample), *shape, *means.shape[1:])
    return Dependence(
        model.task, grids, np.average(means, axis=0, weights=volume), means[:_MOST_CURVES].copy(), len(sample)
    )


def _grid(column: pl.Series, volume: Floats, points: int) -> pl.Series:
    """Values that occur: the largest levels, or numbers at even quantiles from the 1st to the 99th percentile."""
    if kind_of(column.name, column.dtype) == "text":
        rows = pl.DataFrame({"level": column, "size": volume})
        sizes = rows.group_by("level").agg(pl.col("size").sum().cast(pl.Float32), pl.len())
        if sizes["len"].ge(MIN_CELL).any():
            sizes = sizes.filter(pl.col("len") >= MIN_CELL)
        largest = sizes.sort("size", "level", descending=[True, False])["level"].head(points)
        return largest.sort(nulls_last=True).alias(column.name)
    x = numbers(column)
    known = np.flatnonzero(np.isfinite(x))
    if not len(known):
        raise FitwellError(f"`{column.name}` is missing in all of these rows, so it has no values to try.")
    _, first, counts = np.unique(x[known], return_index=True, return_counts=True)
    kept: Ints = np.arange(len(first))
    if len(first) > points:
        kept = np.unique(np.searchsorted(np.cumsum(counts), np.linspace(0.01, 0.99, points) * len(known)))
        kept = (
            kept if len(kept) > 2 else np.linspace(0, len(first) - 1, points).astype(int)
        )  # one value fills the column
    return column[known[first[kept]]]


def dependence(
    model: Fitted, data: Any, *columns: str, points: int | None = None, rows: int | None = None, seed: int = 0
) -> Dependence:
    """How the prediction moves with one column or two, at up to so many `points` of each, over a sample of `rows`.

    Where columns are closely related, some of the rows tried could not occur, so read the curve with care.

        fw.plot.dependence(fw.dependence(model, data, "age"))
    """
    for name, value in (("points", points), ("rows", rows)):
        require_whole(name, 2 if value is None else value, 2)
    require_whole("seed", seed, 0)
    frozen = model_of(model)
    names = predictors_named(frozen, columns)
    if len(names) not in (1, 2):
        raise FitwellError(f"Partial dependence takes one column or two, not {len(names)}.")
    return dependence_of(frozen, conformed(frozen, data), names, points=points, rows=rows, seed=seed)
