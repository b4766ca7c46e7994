"""One row, rated by hand from the tables."""

import numpy as np
import polars as pl

from fitwell.core.words import exact, figure
from fitwell.design.nodes import columns_of
from fitwell.design.rounding import value_text
from fitwell.fitted.dimensions import Dimension
from fitwell.fitted.rating import Rating, RatingTable
from fitwell.report.labels import label
from fitwell.report.page import Table
from fitwell.table.values import numbers

_MAX_OPEN = 14  # steps, past which the example is folded away


def worked_example(rating: Rating, row: pl.DataFrame) -> Table:
    """With more than two classes, it works out the score of the likeliest or, if they are ordered, the first odds."""
    task = rating.task
    eta = np.reshape(rating.eta(row), -1)
    outcome = int(eta.argmax())
    tables = [table for table in rating.tables if rating.column(table) == outcome]
    effects = np.array([rating.base[outcome], *(table.look_up(row)[0] for table in tables)])
    shown = tables[0].shown
    steps = {
        "table": ["base value", *(" × ".join(label(side.name) for side in table.dimensions) for table in tables)],
        "the row has": [None, *(_values(table, row) for table in tables)],
        "line": [None, *("; ".join(_line(side, row) for side in table.dimensions) for table in tables)],
        tables[0].measure: shown(effects),
        "so far": shown(effects.cumsum()),
    }
    means = task.family.mean(eta).ravel()
    mean = figure(float(means[outcome]), 4)
    result = f"the prediction is {mean}" + (f" for one unit of `{task.exposure}`" if task.exposure else "")
    if task.family.is_ordered:
        odds = figure(float(np.exp(eta[0])), 4)
        result = f"the odds of a class above `{task.classes[0]}` are {odds}, so that class has a chance of {mean}"
    elif task.classes:
        result = f"the chance of `{task.classes[outcome if len(eta) > 1 else -1]}` is {mean}"
    caption = f"A worked example, for a made-up row of usual values: {result}."
    if len(tables) > _MAX_OPEN:
        return Table(pl.DataFrame(steps), fold=caption.replace("`", ""), whole=True)
    return Table(pl.DataFrame(steps), caption=caption)


def _values(table: RatingTable, row: pl.DataFrame) -> str:
    def text(column: pl.Series, side: Dimension) -> str:
        if column.has_nulls() or not (column.dtype.is_numeric() or column.dtype.is_temporal()):
            return "no value" if column.has_nulls() else str(column[0])
        value = float(numbers(column)[0])
        is_date = side.dates or column.dtype.is_temporal()
        return value_text(value, True) if is_date else exact(float(f"{value:.7g}"))

    return ", ".join(text(row[name], side) for side in table.dimensions for name in columns_of(side.value))


def _line(side: Dimension, row: pl.DataFrame) -> str:
    (line,), (share,) = side.locate(row)
    if 0 < share < 1:
        return f"{share:.0%} of the way from {side.labels[line]} to {side.labels[line + 1]}"
    return side.labels[int(side.nearest(row)[0])]
