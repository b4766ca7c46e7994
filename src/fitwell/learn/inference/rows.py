"""A table's rows as a frozen regression saw them when it was fitted."""

from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from fitwell.core.errors import FitwellError
from fitwell.design.formula import Formula
from fitwell.fitted.linear import Linear
from fitwell.fitted.model import Model
from fitwell.learn.training import Training
from fitwell.table.culprits import Culprits
from fitwell.table.schema import find_column, kind_of, match_column
from fitwell.table.source import OFFSET, WEIGHT, Rows, Y, rows_of


def linear_of(model: Model) -> Linear:
    if not isinstance(model.predictor, Linear):
        raise FitwellError("This needs a model with coefficients, such as fw.GLM.")
    return model.predictor


def require_one_mean(model: Model, what: str) -> None:
    if model.task.is_multiclass:
        raise FitwellError(f"A target of more than two classes has no {what}. Model one class with `positive`.")


def usable_rows(model: Model, data: Any, complete: bool = True) -> Rows:
    """Conformed rows that have a target, a positive weight and a prediction, with every column known to the model.

    If they must be `complete`, they also have a value in each of those columns, even one that selection has dropped.
    """
    task, inputs = model.task, model.inputs
    frame = inputs.read(data)
    others = {name: found for name in inputs.kinds if (found := match_column(name, frame.columns))}
    located = others | model.locate(frame.columns, outcomes=True)
    required = [name for name in located if complete or name in task.roles.values()]

    def usable(block: pl.DataFrame) -> pl.DataFrame:
        block = model.conform(block, located, outcomes=True)
        y, eta = block[Y].to_numpy(), model.predictor.eta(block)
        keep = np.isfinite(y + block[OFFSET].to_numpy() + (eta.sum(axis=1) if task.is_multiclass else eta))
        keep &= block[WEIGHT].to_numpy() > 0
        for column in map(block.get_column, required):
            keep &= (column.fill_nan(None) if column.dtype.is_float() else column).is_not_null().to_numpy()
        if wrong := Culprits.of(block, keep & ~task.family.accepts(y)):
            raise FitwellError(
                f"The {task.family.name} family models {task.family.targets}, and the target `{task.target}` is none "
                f"of these in {wrong}. Correct them, or leave them out."
            )
        return block.filter(keep)

    rows = rows_of(frame).map(usable).cache()
    if not rows.reduce(len):
        raise FitwellError("No row has both a target and a prediction. Give the rows that the model was fitted to.")
    return rows


def with_column(model: Model, data: Any, name: str) -> tuple[Model, str]:
    """A model whose `usable_rows` keep one more column of a table, and that column's name."""
    schema = model.inputs.read(data).schema
    found = find_column(name, schema)
    name = match_column(found, model.inputs.kinds) or found
    kinds = {name: kind_of(found, schema[found])} | model.inputs.kinds
    return replace(model, inputs=replace(model.inputs, kinds=kinds)), name


def training_of(model: Model, rows: Rows) -> Training:
    """Rows to which parts of the model's frozen design can be fitted again."""
    return Training(model.task, Formula(None, ()), model.inputs, model.response, rows)
