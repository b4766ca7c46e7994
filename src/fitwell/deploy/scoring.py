"""Scoring a table: its own columns, then the prediction and what was unusual about each row."""

from typing import Any

import numpy as np
import polars as pl

from fitwell.fitted.model import Model, unscored
from fitwell.table.read import ReadOptions
from fitwell.table.scan import open_table
from fitwell.table.source import Rows
from fitwell.table.values import numbers


def score(model: Model, data: Any, options: ReadOptions | None = None) -> pl.DataFrame:
    """One row out for each row in, in order. The cells of a text file are kept as they were written."""
    return pl.concat(score_blocks(model, data, options))


def score_blocks(model: Model, data: Any, options: ReadOptions | None = None) -> Rows:
    """The rows of `score`, made block by block as they are read."""
    inputs = model.inputs
    table = open_table(data, options or ReadOptions(), kinds=inputs.kinds, hints=inputs.hints)
    located = model.locate(list(table.schema))

    def joined(pair: tuple[pl.DataFrame, pl.DataFrame]) -> pl.DataFrame:
        cells, results = pair[0], scored(model, model.conform(pair[1], located))
        clashes = {name: _free(name, cells.columns) for name in results.columns if name in cells.columns}
        return (cells.rename(clashes) if clashes else cells).hstack(results)

    return table.beside_cells().map(joined)


def scored(model: Model, frame: pl.DataFrame) -> pl.DataFrame:
    """The prediction and flags of conformed rows."""
    mean = model.mean(frame)
    columns: dict[str, Any] = {"prediction": mean}
    if model.task.is_multiclass:
        likeliest = pl.Series(np.where(np.isnan(mean[:, 0]), np.nan, mean.argmax(axis=1)), nan_to_null=True)
        columns = {"prediction": pl.Series(model.task.classes).gather(likeliest.cast(pl.UInt32))}
        columns |= {f"probability_{name}": mean[:, place] for place, name in enumerate(model.task.classes)}
    elif model.cutoff is not None:
        event = pl.Series(mean, nan_to_null=True) >= model.cutoff
        columns["predicted_class"] = pl.Series(model.task.classes or ("0", "1")).gather(event.cast(pl.UInt32))
    return pl.DataFrame(columns | {"flags": _flags(model, frame, mean)}, nan_to_null=True)


def _flags(model: Model, frame: pl.DataFrame, mean: Any) -> pl.Series:
    """Such as "missing: age; unseen level: region", and null for an ordinary row."""
    marks: dict[str, Any] = {}
    for name in model.columns:
        column, seen = frame[name], model.profile.columns.get(name) if model.profile else None
        if seen:
            marks |= {f"{kind}: {name}": rows for kind, rows in seen.flags(column).items()}
        else:
            text = model.inputs.kinds[name] == "text"
            marks[f"missing: {name}"] = column.is_null().to_numpy() if text else np.isnan(numbers(column))
    marks["not scored"] = unscored(mean)
    # Rows share few combinations of flags, so each row holds only the number of its combination.
    texts, combination = [""], np.zeros(len(frame), np.uint32)
    for label, rows in marks.items():
        if rows.any():
            before, place = np.unique(combination[rows], return_inverse=True)
            combination[rows] = len(texts) + place
            texts += [f"{texts[old]}; {label}" if old else label for old in before]
    return pl.Series([None, *texts[1:]], dtype=pl.String).gather(combination)


def _free(name: str, taken: list[str]) -> str:
    """A name for a column of the user's that has the name of one of ours."""
    name += "_input"
    return _free(name, taken) if name in taken else name
