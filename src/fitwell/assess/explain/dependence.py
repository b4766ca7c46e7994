"""Partial dependence: the mean prediction when every row is given the same value of one or two columns."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import prod
from typing import Any

import numpy as np
import polars as pl
from scipy.sparse import csr_array

from fitwell.assess.explain.averages import Uncertainty, refits_of, uncertainty_of
from fitwell.assess.explain.probing import (
    Alteration,
    columns_read,
    predict_altered,
    predictors_named,
    reference_sample,
    rows_within_budget,
)
from fitwell.assess.inputs import Fitted, conformed
from fitwell.core.arrays import Floats, Ints
from fitwell.core.display import Result, View
from fitwell.core.errors import FitwellError, require_whole
from fitwell.core.privacy import MIN_CELL
from fitwell.core.task import Task
from fitwell.fitted.coefficients import critical
from fitwell.fitted.model import Model
from fitwell.fitted.model_of import model_of
from fitwell.fitted.outcomes import Outcomes
from fitwell.table.schema import kind_of
from fitwell.table.source import OFFSET
from fitwell.table.values import numbers

_WORK = 3e7  # steps down a tree for one curve or surface; a judgement of how long a user will wait
_MIN_ROWS = 50  # to average over, however costly the model; a judgement
_MAX_ROWS = 2000  # more would hardly move the average
_MAX_CURVES = 30  # of single rows (ICE curves); more would hide each other in a chart
_GRID_ROWS = 50_000  # enough to place the grid's quantiles


@dataclass(frozen=True, eq=False, repr=False)
class Dependence(Result):
    """Means per unit of exposure, averaged over `rows` rows by their weight and exposure.

    `mean` has an axis for each of the `grids`, and a last one for the classes if there are more than two. `curves`
    holds the same for some single rows, along a first axis. A value that the model cannot score has NaN.

    Along one column, a mean has its `std_error` if the model's uncertainty is known, and its 95% interval reaches so
    many of those (`reach`) to each side.
    """

    task: Task
    grids: tuple[pl.Series, ...]
    mean: Floats
    curves: Floats
    rows: int
    std_error: Floats | None = None
    reach: float = np.nan

    @property
    def bounds(self) -> tuple[Floats, Floats] | None:
        """The 95% interval of each mean, within what the target can be."""
        if self.std_error is None:
            return None
        support = self.task.family.marginal.support
        margin = self.reach * self.std_error
        return np.maximum(self.mean - margin, support.lower), np.minimum(self.mean + margin, support.upper)

    @property
    def columns(self) -> list[str]:
        return [grid.name for grid in self.grids]

    def table(self) -> pl.DataFrame:
        places = np.indices([len(grid) for grid in self.grids]).reshape(len(self.grids), -1)
        names = [f"probability_{name}" for name in self.task.classes] if self.task.outputs > 1 else ["prediction"]
        values = [self.mean]
        if self.std_error is not None and self.bounds is not None:
            prefixes = [f"{name}_" for name in names] if self.task.outputs > 1 else [""]
            names += [prefix + name for name in ("std_error", "conf_low", "conf_high") for prefix in prefixes]
            values += [self.std_error, *self.bounds]
        names = [f"({name})" if name in self.columns else name for name in names]
        cells = np.hstack([value.reshape(places.shape[1], -1) for value in values])
        means = pl.DataFrame(cells, names, orient="row").fill_nan(None)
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
    refits: Sequence[Model] = (),
) -> Dependence:
    """`frame` holds conformed rows with their weights. `refits` are the model without each fold, for the errors."""
    if len(frame) > _GRID_ROWS:
        frame = frame[
            np.random.default_rng(seed).choice(len(frame), max(_GRID_ROWS, min(rows or 0, len(frame))), False)
        ]
    volume = np.nan_to_num(Outcomes(model.task, frame).volume)
    grids = tuple(_grid(frame[name], volume, points or (20 if len(columns) == 1 else 10)) for name in columns)
    shape = [len(grid) for grid in grids]
    rows = rows or int(np.clip(rows_within_budget(model, effort * _WORK) // prod(shape), _MIN_ROWS, _MAX_ROWS))
    sample, volume = reference_sample(model, frame, rows, seed)
    row, *places = np.indices([len(sample), *shape]).reshape(len(shape) + 1, -1)
    values = {grid.name: grid[place] for grid, place in zip(grids, places, strict=True)}
    (means,) = predict_altered(model, sample, [Alteration(row, values)])
    means = means.reshape(len(sample), *shape, *means.shape[1:])
    mean = np.average(means, axis=0, weights=volume)
    result = Dependence(model.task, grids, mean, means[:_MAX_CURVES].copy(), len(sample))
    # Like the means, the errors stay on the formula's scale.
    uncertainty = uncertainty_of(replace(model, smearing=None), [replace(refit, smearing=None) for refit in refits])
    columns = columns_read(model, refits)
    if uncertainty is None or len(grids) > 1 or not set(columns) <= set(frame.columns):
        return result
    few = max(_MIN_ROWS, len(sample) // max(len(refits), 1))  # so that all the refits cost as much as the model
    errors = _errors(uncertainty, sample[:few][[*columns, OFFSET]], volume[:few], grids[0])
    errors = np.where(np.isnan(mean), np.nan, errors.reshape(mean.shape))
    return replace(result, std_error=errors, reach=critical(0.95, uncertainty.df))


def _errors(uncertainty: Uncertainty, frame: pl.DataFrame, volume: Floats, grid: pl.Series) -> Floats:
    point, row = np.indices([len(grid), len(frame)]).reshape(2, -1)
    weights = csr_array((volume[row] / volume.sum(), (point, np.arange(len(row)))))
    return uncertainty.errors(uncertainty.sensitivity(frame[row].with_columns(grid[point]), weights))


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
    model: Fitted,
    data: Any,
    *columns: str,
    points: int | None = None,
    rows: int | None = None,
    folds: int | None = None,
    seed: int = 0,
) -> Dependence:
    """Partial dependence: the mean prediction when every row is given the same value of one column, or of two.

    Where columns are closely related, some of the rows tried could not occur, so read the curve with care.

    Parameters
    ----------
    model
        A fitted estimator, a frozen model or its file, or a study or its folder.
    data
        The rows to average over. They need no target.
    columns
        One name, or two.
    points
        The most values of each to try.
    rows
        The size of the sample of rows. By default it follows the cost of scoring the model.
    folds
        Along one column the curve has a band, whose errors and `folds` are those of `marginal_effects`.
    seed
        Seeds all that is random, so that the same seed gives the same result.

    Returns
    -------
    Dependence
        With `table()`, and a chart in `plot.dependence`.

    Examples
    --------
    >>> fw.dependence(model, policies, "age").table()
    """
    for name, value in (("points", points), ("rows", rows)):
        require_whole(name, 2 if value is None else value, 2)
    require_whole("seed", seed, 0)
    frozen = model_of(model)
    names = predictors_named(frozen, columns)
    if len(names) not in (1, 2):
        raise FitwellError(f"Partial dependence takes one column or two, not {len(names)}.")
    refits = refits_of(model, data, folds, seed)
    frame = conformed(frozen, data, columns_read(frozen, refits))
    return dependence_of(frozen, frame, names, points=points, rows=rows, seed=seed, refits=refits)
