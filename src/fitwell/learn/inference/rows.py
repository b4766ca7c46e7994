"""A table's rows as a frozen regression saw them when it was fitted."""

from dataclasses import replace
from typing import Any

import polars as pl

from fitwell.core.arrays import Floats
from fitwell.core.errors import FitwellError, warn
from fitwell.core.words import counted
from fitwell.design.formula import Formula
from fitwell.fitted.linear import Linear
from fitwell.fitted.model import Model, require_possible
from fitwell.learn.training import Training
from fitwell.table.schema import find_column, kind_of, match_column
from fitwell.table.source import Rows, Y, collect, rows_of


def linear_of(model: Model) -> Linear:
    linear = model.predictor.linear
    if linear is None:
        raise FitwellError("This needs a model with coefficients, such as fw.GLM.")
    return linear


def require_one_mean(model: Model, what: str) -> None:
    if model.task.outputs > 1:
        raise FitwellError(f"A target of more than two classes has no {what}. Model one class with `positive`.")


def usable_rows(model: Model, data: Any, complete: bool = True) -> Rows:
    """Conformed rows that have a target, a positive weight and a prediction, with every column known to the model.

    If they must be `complete`, they also have a value in each of those columns, even one that selection has dropped.
    """
    task = model.task
    inputs = model.inputs
    frame = inputs.read(data)
    others = {name: found for name in inputs.kinds if (found := match_column(name, frame.columns))}
    located = others | model.locate(frame.columns, outcomes=True)
    required = [name for name in located if complete or name in task.roles.values()]

    def usable(block: pl.DataFrame) -> pl.DataFrame:
        block = model.conform(block, located, outcomes=True)
        keep = model.scorable(block)
        for column in map(block.get_column, required):
            keep &= (column.fill_nan(None) if column.dtype.is_float() else column).is_not_null().to_numpy()
        require_possible(task, block, block[Y].to_numpy(), keep)
        return block.filter(keep)

    rows = rows_of(frame).map(usable).cache()
    if not rows.reduce(len):
        raise FitwellError("No row has both a target and a prediction. Give the rows that the model was fitted to.")
    return rows


def scored_rows(model: Model, table: pl.DataFrame) -> tuple[pl.DataFrame, Floats]:
    """The rows that have an outcome and a prediction, and their means. Any others are left out with a warning."""
    frame = collect(usable_rows(model, table, complete=False))
    if lost := len(table) - len(frame):
        warn(
            f"Left out {counted(lost, 'row')} of {len(table):,} with no prediction, no weight or exposure, or a "
            f"missing or unknown `{model.task.target}`. Correct them to have them counted."
        )
    return frame, model.mean(frame)


def with_column(model: Model, data: Any, name: str) -> tuple[Model, str]:
    """A model whose `usable_rows` keep one more column of a table, and that column's name."""
    schema = model.inputs.read(data).schema
    found = find_column(name, schema)
    name = match_column(found, model.inputs.kinds) or found
    kinds = {name: kind_of(found, schema[found])} | model.inputs.kinds
    return replace(model, inputs=replace(model.inputs, kinds=kinds)), name


def frozen_training(model: Model, rows: Rows) -> Training:
    """Rows to which parts of the model's frozen design can be fitted again."""
    return Training(model.task, Formula(None, ()), model.inputs, model.response, rows)
