"""The model and the table, in whatever form a user gives them."""

from pathlib import Path
from typing import Any

from fitwell.api.saved import Study, load
from fitwell.fitted.holders import model_of
from fitwell.fitted.model import Model
from fitwell.table.reading.read import ReadOptions, Table, read_table


def loaded(given: Any) -> Model:
    """Of a study or its folder, the chosen model; of a fitted estimator, its own."""
    if isinstance(given, str | Path):
        return load(given)
    return given.load() if isinstance(given, Study) else model_of(given)


def table_for(model: Model, data: Any, reading: ReadOptions | None = None) -> Table:
    """A table whose columns have the kinds that the model knows."""
    return read_table(data, reading or ReadOptions(), kinds=model.inputs.kinds, hints=model.inputs.hints)
