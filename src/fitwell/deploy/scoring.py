"""Scoring a table: its own columns, then the prediction and what was unusual about each row."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import polars as pl

from fitwell.core.finding import announce
from fitwell.design.nodes import Node
from fitwell.design.underlying import written as as_formula
from fitwell.fitted.flags import flag_column, needs_cells, reading_findings
from fitwell.fitted.lowering import Outputs
from fitwell.fitted.model import Model, unscored
from fitwell.fitted.retransformation import transform_of
from fitwell.table.reading.read import ReadOptions
from fitwell.table.source import Rows


def score(model: Model, data: Any, options: ReadOptions | None = None) -> pl.DataFrame:
    """One row out for each row in, in order. The cells of a text file are kept as they were written."""
    return pl.concat(score_blocks(model, data, options))


def score_blocks(model: Model, data: Any, options: ReadOptions | None = None) -> Rows:
    """The rows of `score`, made block by block as they are read."""
    table = model.inputs.open(data, options or ReadOptions())
    located = model.locate(list(table.schema))
    announce([*reading_findings(table, located), *model.sealed_rows(table)])
    flags_cells = needs_cells(table)

    def joined(pair: tuple[pl.DataFrame, pl.DataFrame]) -> pl.DataFrame:
        cells, block = pair
        written = {name: (cells if flags_cells else block).get_column(found) for name, found in located.items()}
        results = scored(model, model.conform(model.precoded(block, located), located), written)
        return with_input_columns(cells, results)

    return table.beside_cells().map(joined)


def with_input_columns(cells: pl.DataFrame, results: pl.DataFrame) -> pl.DataFrame:
    """A table's own columns, renamed where they have the name of one of the results, and then those."""
    clashes = {name: free_name(name, cells.columns) for name in results.columns if name in cells.columns}
    return (cells.rename(clashes) if clashes else cells).hstack(results)


def scored(model: Model, frame: pl.DataFrame, written: Mapping[str, pl.Series]) -> pl.DataFrame:
    """The prediction and flags of conformed rows. `written` has the model's columns as they were before."""
    mean = model.mean(frame)
    columns: dict[str, Any] = {"prediction": model.retransformed(mean)}
    if model.task.outputs > 1:
        likeliest = pl.Series(np.where(np.isnan(mean[:, 0]), np.nan, mean.argmax(axis=1)), nan_to_null=True)
        columns = {"prediction": pl.Series(model.task.classes).gather(likeliest.cast(pl.UInt32))}
        columns |= {f"probability_{name}": mean[:, place] for place, name in enumerate(model.task.classes)}
    elif model.cutoff is not None:
        event = pl.Series(mean, nan_to_null=True) >= model.cutoff
        columns["predicted_class"] = pl.Series(class_labels(model)).gather(event.cast(pl.UInt32))
    elif transformed := transformed_column(model):
        columns[transformed] = mean
    flags = flag_column(model.flagger.marks(frame, written), unscored(mean))
    return pl.DataFrame(columns | {"flags": flags}, nan_to_null=True)


def titled_outputs(model: Model, outputs: Outputs) -> dict[str, Node]:
    """The columns of `scored`, but for the flags, as values of the model's graph."""
    if outputs.chosen and model.task.outputs > 1:
        probabilities = zip(model.task.classes, outputs.means, strict=True)
        return {"prediction": outputs.chosen} | {f"probability_{name}": value for name, value in probabilities}
    (mean,) = outputs.means
    if outputs.chosen:
        return {"prediction": mean, "predicted_class": outputs.chosen}
    if outputs.retransformed and (transformed := transformed_column(model)):
        return {"prediction": outputs.retransformed, transformed: mean}
    return {"prediction": mean}


def class_labels(model: Model) -> tuple[str, ...]:
    return model.task.classes or ("0", "1")


def predicted_quantity(model: Model) -> str:
    """What `prediction` is the mean of: `charges`, for a model of `log(charges)` that can be taken back."""
    if survival := model.task.survival:
        return f"{model.task.target} = {survival.event} {survival.by_horizon}".replace("`", "")
    transform = transform_of(model.response)
    return model.task.target if transform is None or model.smearing is None else as_formula(transform.argument)


def transformed_column(model: Model) -> str | None:
    """The name for the prediction on the formula's scale, where that is not the scale of `prediction`."""
    return None if model.smearing is None else f"predicted_{model.task.target}"


def free_name(name: str, taken: list[str]) -> str:
    """A name for a column of the user's that has the name of one of ours."""
    name += "_input"
    return free_name(name, taken) if name in taken else name
