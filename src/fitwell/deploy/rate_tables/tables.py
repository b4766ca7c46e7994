"""A model's tables with a line for every case, so that rating a row takes look-ups and nothing else."""

from dataclasses import dataclass, replace
from functools import reduce
from math import prod

import numpy as np
import polars as pl

from fitwell.core.arrays import Floats
from fitwell.core.errors import FitwellError
from fitwell.core.task import Task
from fitwell.deploy.rate_tables.curves import banded, whole_numbers
from fitwell.deploy.rate_tables.sides import ExportedSide, Key, side_of
from fitwell.deploy.rate_tables.sources import SourceTable
from fitwell.fitted.dimensions import Dimension, look_up
from fitwell.fitted.model import Model
from fitwell.fitted.plan import measure_of

MAX_EXACT_LINES = 100_000  # of a table with a line for each whole number; a longer one gets wider bands
MAX_LINES = 2_000_000  # of one table, whose file is then about 100 MB
SPECIAL = "special"  # the column that marks the lines for missing and unseen values


@dataclass(frozen=True, eq=False)
class FlatTable:
    """`source` is the table as its lines have it, with any curve in bands. No effect is then off by more than `error`,
    on the scale of the link.
    """

    source: SourceTable
    keys: tuple[Key, ...]
    lines: pl.DataFrame
    error: float


def flat_table(source: SourceTable, model: Model, tolerance: float, is_exact: bool) -> FlatTable:
    """The `tolerance` is on the scale of the link. If it `is_exact`, a curve of whole numbers needs none."""
    curves = [axis for axis, dimension in enumerate(source.dimensions) if dimension.kind == "curve"]
    counts = [whole_numbers(one) if one.kind == "curve" else _count(one, model) for one in source.dimensions]
    is_exact = is_exact and prod(count or 1 / tolerance for count in counts) <= MAX_EXACT_LINES
    inexact = [axis for axis in curves if not (is_exact and counts[axis])]
    dimensions = list(source.dimensions)
    error = 0.0
    for axis in curves:
        share = tolerance / len(inexact) if axis in inexact else 0.0
        found = banded(dimensions[axis], np.moveaxis(source.effects, axis, 0), share)
        dimensions[axis] = found.dimension
        error += found.error
    sides = [side_of(dimension, model) for dimension in dimensions]
    if (count := prod(len(side.lines) for side in sides)) > MAX_LINES:
        raise FitwellError(
            f"The table `{source.name}` would have {count:,} lines, and the most is {MAX_LINES:,}. Give a larger "
            "--tolerance, or fit the model with fewer levels or with `bands_only`."
        )
    keys = tuple(key for side in sides for key in side.keys)
    lines = _lines(sides, source.effects, model.task)
    return FlatTable(replace(source, dimensions=tuple(dimensions)), keys, lines, error)


def figure_names(task: Task) -> list[str]:
    """The columns that hold a table's figures."""
    if task.linear_predictors > 1:
        return [f"effect_{name}" for name in task.classes]
    return [measure_of(task).replace(" ", "_")]


def figures_of(task: Task, effects: Floats) -> Floats:
    return effects if measure_of(task) == "effect" else np.exp(effects)


def _count(dimension: Dimension, model: Model) -> int:
    return len(side_of(dimension, model).lines)


def _lines(sides: list[ExportedSide], effects: Floats, task: Task) -> pl.DataFrame:
    """The longest side changes slowest, and special lines come last. A case that the model cannot score has no line."""
    ordered = sorted((side.lines for side in sides), key=len, reverse=True)
    grid = reduce(lambda left, right: left.join(right, how="cross", maintain_order="left_right"), ordered)
    plain = [side.plain for side in sides]
    found = look_up(plain, effects, grid)
    figures = pl.DataFrame(figures_of(task, found), figure_names(task), orient="row")
    keys = [key for side in sides for key in side.keys]

    columns: dict[str, pl.Series] = {}
    specials = [pl.lit(None, pl.String)]
    for key in keys:
        endings = ["_from", "_below"] if key.levels is None else [""]
        name = key.name
        while any(name + ending in (*columns, SPECIAL, *figures.columns) for ending in endings):
            name += "_"
        columns |= {name + ending: grid[key.column(ending[1:] or "level")] for ending in endings}
        specials.append(pl.lit(f"{name}: " if len(keys) > 1 else "") + pl.lit(grid[key.column(SPECIAL)]))
    special = pl.select(pl.concat_str(specials, separator="; ", ignore_nulls=True).replace("", None)).to_series()
    table = pl.DataFrame(columns | {SPECIAL: special}).hstack(figures).filter(np.isfinite(found.sum(axis=1)))
    return table.sort(pl.col(SPECIAL).is_not_null(), maintain_order=True)
