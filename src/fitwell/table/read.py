"""Any table that a user has, as a Polars frame with the right column types."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import polars as pl

from fitwell.core.errors import FitwellError
from fitwell.core.finding import Finding, announce
from fitwell.core.words import exact, listed
from fitwell.table.files.columns import type_columns
from fitwell.table.files.containers import open_file
from fitwell.table.files.delimited import read_delimited
from fitwell.table.files.frames import as_frame
from fitwell.table.files.layout import Grid, trim
from fitwell.table.files.limits import require_width
from fitwell.table.files.listing import File, several_files
from fitwell.table.files.options import ReadOptions
from fitwell.table.files.parquet_parts import ParquetFiles
from fitwell.table.files.parts import Opened, Start
from fitwell.table.files.raw import bytes_of
from fitwell.table.files.stored import read_stored
from fitwell.table.files.text_parts import open_text
from fitwell.table.files.workbook import read_workbook
from fitwell.table.resources import current
from fitwell.table.schema import Kind, kind_of, literal_name, matched_kinds
from fitwell.table.source import Local

__all__ = ["ReadOptions", "Table", "as_kind", "open_files", "read", "read_table", "with_dates"]

_NO_OPTIONS = ReadOptions()
_ISO_DATE = r"^\d{4}-\d\d-\d\d(?:[T ].+)?$"


@dataclass(frozen=True)
class Table:
    """The rows, what was changed or left out in reading them, and the options with what the file itself proved."""

    frame: pl.DataFrame
    findings: tuple[Finding, ...]
    options: ReadOptions


def read(
    data: Any,
    *,
    sheet: str | None = None,
    separator: str | None = None,
    encoding: str | None = None,
    decimal: str | None = None,
    dates: str | None = None,
    header_line: int | None = None,
    missing: str | None = None,
    ragged: str | None = None,
    extra_rows: str | None = None,
) -> pl.DataFrame:
    """Read a text, Parquet, Arrow, Excel, SAS, Stata or SPSS file, which may be compressed, or a table in memory.
    A folder or a pattern of Parquet or text files is read as one table.

    The layout and the types are worked out from the file. Where it could be read in two ways, a `FitwellError` names
    the option that settles it, and values that had to be blanked give a `FitwellWarning`. `ReadOptions` describes
    the options.
    """
    options = ReadOptions(sheet, separator, encoding, decimal, dates, header_line, missing, ragged, extra_rows)
    table = read_table(data, options)
    announce(table.findings)
    return table.frame


def read_table(
    data: Any,
    options: ReadOptions = _NO_OPTIONS,
    *,
    kinds: Mapping[str, Kind] | None = None,
    hints: ReadOptions | None = None,
    verbatim: bool = False,
) -> Table:
    """Read a table, with its findings.

    Args:
        data: A path, a Polars or pandas frame, a dictionary of columns, or an array with two dimensions.
        options: What the user says of the file.
        kinds: The kinds to read these columns as, such as a model's. A value that does not fit is missing.
        hints: The decimal mark and order of dates to assume where the file does not show its own.
        verbatim: Give the same rows, but with the cells as they were written.
    """
    if isinstance(data, Table):
        return data
    hints = hints or _NO_OPTIONS
    if not isinstance(data, str | PathLike):
        frame = as_frame(data)
    elif files := several_files(data):
        parquet = ParquetFiles.of(files) if files[0].format == "Parquet" else None
        opened = open_files(parquet or files, Local, options, kinds, hints)
        if verbatim:
            return Table(pl.concat(cells for cells, _ in opened.beside_cells()), opened.findings, options)
        frame = pl.concat(opened.rows(names := list(opened.schema)), rechunk=True)[names]
        if not parquet:
            return Table(frame, opened.findings, opened.options)
    elif (content := open_file(data if isinstance(data, str) else Path(data))).format in ("text", "workbook"):
        is_text = content.format == "text"
        if is_text:
            grid = read_delimited(
                bytes_of(content.source), options, mark_bare_na=not verbatim, numbers=not (verbatim or kinds)
            )
        else:
            grid = read_workbook(content.read(), options)
        grid = trim(grid, options)
        if verbatim:
            return Table(grid.cells if is_text else _as_in_sheet(grid.cells), grid.findings, options)
        frame, findings, options = type_columns(grid, options, matched_kinds(kinds, grid.cells.columns), hints)
        return Table(frame, (*grid.findings, *findings), options)
    elif (frame := read_stored(content, options.encoding)).is_empty():
        raise FitwellError("The file has no rows. Give one with rows of data.")
    require_width(frame.width)
    if (names := list(map(literal_name, frame.columns))) != frame.columns:
        frame = pl.DataFrame([column.alias(name) for column, name in zip(frame, names, strict=True)])
    if verbatim or not kinds:
        return Table(frame, (), options)
    wanted = {n: kind for n, kind in matched_kinds(kinds, frame.columns).items() if kind_of(n, frame[n].dtype) != kind}
    if not wanted:
        return Table(frame, (), options)
    converted = {name: _convert(frame[name], kind, options, hints) for name, kind in wanted.items()}
    frame = pl.DataFrame([converted[column.name][0] if column.name in converted else column for column in frame])
    return Table(frame, tuple(finding for _, found in converted.values() for finding in found), options)


def with_dates(data: Any) -> Any:
    """A table in memory, with each column of text that holds nothing but ISO dates read as dates, since that is how
    other readers of CSV leave them. Files and queries are given back as they are.
    """
    if isinstance(data, str | PathLike | pl.LazyFrame | Table | Opened):
        return data
    frame = read_table(data).frame
    texts = [column for column in frame if column.dtype == pl.String and column.count()]
    alike = [text for text in texts if all(part.str.contains(_ISO_DATE).all() for part in (text.head(100), text))]
    dates = [date for text in alike if (date := as_kind(text, "date")).count() == text.count()]
    names = tuple(date.name for date in dates)
    finding = Finding("text-dates", "info", f"Read the text in {listed(names)} as dates.", "", names)
    return Table(frame.with_columns(dates), (finding,) if dates else (), _NO_OPTIONS)


def open_files(
    files: ParquetFiles | Sequence[File],
    start: Start,
    options: ReadOptions,
    kinds: Mapping[str, Kind] | None,
    hints: ReadOptions | None,
) -> Opened:
    if isinstance(files, ParquetFiles):
        return files.opened(start, current().part, options)
    return open_text(files, start, current().part, options, kinds or {}, hints or _NO_OPTIONS)


def as_kind(series: pl.Series, kind: Kind, hints: ReadOptions | None = None) -> pl.Series:
    """A column as the given kind: itself, if it has that kind.

    Text becomes numbers or dates by the rules for files, and what does not fit is missing. As text, 3.0 is "3".
    """
    return _convert(series, kind, _NO_OPTIONS, hints or _NO_OPTIONS)[0]


def _convert(
    series: pl.Series, kind: Kind, options: ReadOptions, hints: ReadOptions
) -> tuple[pl.Series, list[Finding]]:
    if kind_of(series.name, series.dtype) == kind:
        return series, []
    text = _as_text(series)
    if kind == "text":
        return text, []
    grid = Grid(text.to_frame(), pl.int_range(1, len(text) + 1, eager=True), line_word="row", favours_point=True)
    frame, findings, _ = type_columns(grid, options, {series.name: kind}, hints)
    return frame.to_series(), findings


def _as_text(series: pl.Series) -> pl.Series:
    if series.dtype.is_float() or series.dtype.is_decimal():
        # Through its shortest spelling, so that a Float32 0.1 does not become 0.10000000149.
        numbers = series.cast(pl.String).cast(pl.Float64).fill_nan(None)
        distinct = numbers.drop_nulls().unique()
        labels = pl.Series([exact(number) for number in distinct], dtype=pl.String)
        return numbers.replace_strict(distinct, labels, default=None, return_dtype=pl.String)
    return series.dt.to_string() if series.dtype == pl.Duration else series.cast(pl.String)


def _as_in_sheet(cells: pl.DataFrame) -> pl.DataFrame:
    """A sheet's columns, with numbers and dates as such wherever that changes no cell."""

    def restored(text: pl.Series) -> pl.Series:
        readings = [text.cast(pl.Int64, strict=False), text.cast(pl.Float64, strict=False)]
        readings.append(text.str.to_date("%Y-%m-%d", strict=False))
        return next((reading for reading in readings if _as_text(reading).equals(text)), text)

    return pl.DataFrame([restored(column) for column in cells])
