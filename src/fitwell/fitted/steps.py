"""One row's way through the rating tables."""

from dataclasses import dataclass

import polars as pl

from fitwell.core.words import exact
from fitwell.design.nodes import columns_of
from fitwell.design.rounding import value_text
from fitwell.fitted.dimensions import Dimension
from fitwell.fitted.rating import Rating
from fitwell.table.values import numbers


@dataclass(frozen=True)
class RatingStep:
    """The row's `values` of some `variables`, the `line` that they are on, and its effect on each linear predictor."""

    variables: tuple[str, ...]
    values: str
    line: str
    effects: tuple[float, ...]


def steps_of(rating: Rating, row: pl.DataFrame, outcome: int = 0) -> list[RatingStep]:
    """For one conformed row, in the order of one class's tables."""
    effects: dict[str, list[float]] = {}
    for table in rating.tables:
        own = effects.setdefault(table.name, [0.0] * len(rating.base))
        own[rating.column(table)] = float(table.look_up(row)[0])
    return [
        RatingStep(
            tuple(side.name for side in table.dimensions),
            ", ".join(cell_text(row[name], side.dates) for side in table.dimensions for name in columns_of(side.value)),
            "; ".join(_line(side, row) for side in table.dimensions),
            tuple(effects[table.name]),
        )
        for table in rating.tables
        if rating.column(table) == outcome
    ]


def base_case(rating: Rating) -> dict[str, str]:
    """The line of each variable on which its own table has no effect."""
    singles = [table for table in rating.tables if len(table.dimensions) == 1 and not table.effect[table.reference]]
    return {table.name: table.dimensions[0].labels[table.reference[0]] for table in singles}


def cell_text(column: pl.Series, is_date: bool = False) -> str:
    """The value of a column of one row."""
    if column.has_nulls() or (column.dtype.is_float() and column.is_nan().any()):
        return "no value"
    if not (column.dtype.is_numeric() or column.dtype.is_temporal()):
        return str(column[0])
    value = float(numbers(column)[0])
    return value_text(value, True) if is_date or column.dtype.is_temporal() else exact(float(f"{value:.7g}"))


def _line(side: Dimension, row: pl.DataFrame) -> str:
    (line,), (share,) = side.locate(row)
    if 0 < share < 1:
        return f"{share:.0%} of the way from {side.labels[line]} to {side.labels[line + 1]}"
    return side.labels[int(side.nearest(row)[0])]
