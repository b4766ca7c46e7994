"""Any table that a user has, as a Polars frame."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl

from fitwell.core.errors import FitwellError
from fitwell.core.finding import Finding
from fitwell.table.files.options import ReadOptions
from fitwell.table.schema import Kind, kind_of

__all__ = ["ReadOptions", "Table", "as_kind", "read", "read_table"]


@dataclass(frozen=True)
class Table:
    frame: pl.DataFrame
    findings: tuple[Finding, ...]
    options: ReadOptions


def read_table(
    data: Any,
    options: ReadOptions = ReadOptions(),
    *,
    kinds: Mapping[str, Kind] | None = None,
    hints: ReadOptions | None = None,
    verbatim: bool = False,
) -> Table:
    if isinstance(data, str | Path):
        if not Path(data).is_file():
            raise FitwellError(f"There is no file at `{data}`.")
        if Path(data).suffix == ".parquet":
            data = pl.read_parquet(data, glob=False)
        else:
            text = {name: pl.String for name, kind in (kinds or {}).items() if kind == "text"}
            data = pl.read_csv(data, infer_schema_length=0 if verbatim else None, schema_overrides=text, glob=False)
    elif type(data).__module__.startswith("pandas"):
        data = pl.from_pandas(data)
    elif type(data).__module__ == "numpy":
        data = pl.DataFrame(data, schema=[f"x{i}" for i in range(data.shape[1])], orient="row")
    return Table(data if isinstance(data, pl.DataFrame) else pl.DataFrame(data), (), options)


def read(data: Any, **options: Any) -> pl.DataFrame:
    return read_table(data, ReadOptions(**options)).frame


def as_kind(series: pl.Series, kind: Kind, hints: ReadOptions | None = None) -> pl.Series:
    if kind_of(series.name, series.dtype) == kind:
        return series
    return series.cast({"number": pl.Float64, "text": pl.String, "date": pl.Date}[kind], strict=False)
