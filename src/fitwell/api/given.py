"""The model and the table, in whatever form a user gives them."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from fitwell.api.saved import Study, load
from fitwell.fitted.holders import model_of
from fitwell.fitted.model import Model
from fitwell.table.reading.read import ReadOptions, Table, read_table

if TYPE_CHECKING:
    from fitwell.learn.estimator import Estimator


def loaded(given: Any) -> Model:
    """Of a study or its folder, the chosen model; of a fitted estimator, its own."""
    if isinstance(given, str | Path):
        return load(given)
    return given.load() if isinstance(given, Study) else model_of(given)


def as_estimator(given: Any) -> "Estimator | None":
    """What was given, if it can be fitted again. A saved model is told from one without importing scikit-learn."""
    if isinstance(given, str | Path | Study | Model):
        return None
    from fitwell.learn.estimator import Estimator

    return given if isinstance(given, Estimator) else None


def table_for(model: Model, data: Any, reading: ReadOptions | None = None) -> Table:
    """A table whose columns have the kinds that the model knows."""
    return read_table(data, reading or ReadOptions(), kinds=model.inputs.kinds, hints=model.inputs.hints)
