"""The model and the table, in whatever form a user gives them."""

from pathlib import Path
from typing import Any

from fitwell.api.saved import Study, load
from fitwell.core.errors import FitwellError
from fitwell.fitted.model import Model
from fitwell.table.read import ReadOptions, Table, read_table


def model_of(given: Any) -> Model:
    """Of a study or its folder, the chosen model; of a fitted estimator, its own."""
    if isinstance(given, str | Path):
        return load(given)
    if isinstance(given, Study):
        return given.load()
    model = given.model if hasattr(type(given), "model") else given  # so that an unfitted estimator says that it is
    if not isinstance(model, Model):
        raise FitwellError(f"This {type(given).__name__} is not a model. Give a fitted estimator, or use fw.load.")
    return model


def table_for(model: Model, data: Any, reading: ReadOptions | None = None) -> Table:
    """A table whose columns have the kinds that the model knows."""
    return read_table(data, reading or ReadOptions(), kinds=model.inputs.kinds, hints=model.inputs.hints)
