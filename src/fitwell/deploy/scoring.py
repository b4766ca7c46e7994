"""Scoring a table: its own columns, then the prediction and what was unusual about each row."""

from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from fitwell.core.errors import FitwellError
from fitwell.fitted.model import Model
from fitwell.table.read import ReadOptions, read_table
from fitwell.table.source import rows_of
from fitwell.table.values import numbers


def score(model: Model, data: Any, options: ReadOptions | None = None) -> pl.DataFrame:
    """One row out for each row in, in order. The cells of a text file are kept as they were written."""
    options, inputs = options or ReadOptions(), model.inputs
    frame = read_table(data, options, kinds=inputs.kinds, hints=inputs.hints).frame
    located = model.locate(frame.columns)
    results = pl.concat(rows_of(frame).map(lambda block: scored(model, model.conform(block, located))))
    if isinstance(data, str | Path):
        frame = read_table(data, options, kinds=inputs.kinds, hints=inputs.hints, verbatim=True).frame
    return frame.rename({name: _free(name, frame.columns) for name in results.columns}, strict=False).hstack(results)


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
    marks["not scored"] = np.isnan(mean if mean.ndim == 1 else mean[:, 0])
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


def write_table(frame: pl.DataFrame, path: Path) -> None:
    """As Parquet, a workbook or CSV, by the ending. The file appears whole or not at all."""
    draft, ending = path.with_name(f".{path.name}.partial"), path.suffix.lower()
    try:
        with draft.open("wb") as file:
            if ending == ".parquet":
                frame.write_parquet(file)
            elif ending == ".xlsx":
                _write_workbook(frame, file)
            else:
                frame.write_csv(file, separator="\t" if ending == ".tsv" else ",")
        draft.replace(path)
    except OSError as error:
        raise FitwellError(f"`{path}` cannot be written: {error.strerror or error}.") from None
    finally:
        draft.unlink(missing_ok=True)


def _write_workbook(frame: pl.DataFrame, file: Any) -> None:
    from xlsxwriter import Workbook

    if len(frame) >= 2**20:
        raise FitwellError(f"A sheet holds at most 1,048,575 rows, and there are {len(frame):,}. Write CSV or Parquet.")
    with Workbook(file, {"strings_to_formulas": False, "strings_to_urls": False, "nan_inf_to_errors": True}) as book:
        frame.write_excel(book, dtype_formats={pl.Float64: "General", pl.Int64: "General"})
