"""Any table that a user has, as a Polars frame with the right column types."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any

import polars as pl

from fitwell.core.errors import FitwellError
from fitwell.core.finding import Finding, announce
from fitwell.table.reading.columns import type_columns
from fitwell.table.reading.containers import Content, open_file
from fitwell.table.reading.convert import as_kind, as_text, converted
from fitwell.table.reading.delimited import read_delimited
from fitwell.table.reading.frames import as_frame, with_index
from fitwell.table.reading.hints import NO_HINTS, Hints, Notation
from fitwell.table.reading.layout import trim
from fitwell.table.reading.limits import require_width
from fitwell.table.reading.listing import File, several_files
from fitwell.table.reading.options import ReadOptions
from fitwell.table.reading.parquet_parts import ParquetFiles
from fitwell.table.reading.parts import OpenedTable, Start
from fitwell.table.reading.stored import Labels, as_factor, as_levels, read_stored
from fitwell.table.reading.stored_text import parsed
from fitwell.table.reading.text_parts import open_text
from fitwell.table.reading.times import parse_times
from fitwell.table.reading.workbook import read_workbook
from fitwell.table.scale.budget import current_budget
from fitwell.table.schema import Kind, kind_of, matched, with_usable_names
from fitwell.table.source import Local

__all__ = ["ReadOptions", "ReadResult", "as_kind", "open_files", "read", "read_table"]

_NO_OPTIONS = ReadOptions()  # the default, under which everything is worked out from the file


@dataclass(frozen=True)
class ReadResult:
    """The rows, what was changed or left out in reading them, and the options with what the file itself proved."""

    frame: pl.DataFrame
    findings: tuple[Finding, ...]
    options: Hints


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
    text: str | None = None,
) -> pl.DataFrame:
    """Read a text, Parquet, Arrow, Excel, SAS, Stata or SPSS file, which may be compressed, or a table in memory.

    The layout and the types are worked out from the file. Where it could be read in two ways, a `FitwellError` names
    the option that settles it, and values that had to be blanked give a `FitwellWarning`.

    Parameters
    ----------
    data
        A frame or a file. A folder or a pattern of Parquet or text files is read as one table.
    sheet
        A workbook's sheet, by name or by position from 1.
    separator
        The character between fields, or "tab", or "space" for runs of blanks.
    encoding
        A Python codec's name, such as "cp1252".
    decimal
        The decimal mark, "." or ",".
    dates
        "day-first" or "month-first", for dates such as 01/02/2024.
    header_line
        The line or sheet row, from 1, that names the columns; 0 if none does.
    missing
        The words that stand for a missing value in text columns, with commas between them; "" for none.
    ragged
        "pad" fills short rows with missing values, and "skip" leaves out rows that are too short or too long.
    extra_rows
        "keep" reads totals, units and empty rows as data; "drop" also leaves out a doubtful totals row.
    text
        The columns to read as text, whatever they look like, with commas between them.

    Returns
    -------
    polars.DataFrame

    Examples
    --------
    >>> fw.read("policies.csv", dates="day-first")
    """
    options = ReadOptions(sheet, separator, encoding, decimal, dates, header_line, missing, ragged, extra_rows, text)
    table = read_table(data, options)
    announce(table.findings)
    return table.frame


def read_table(
    data: Any,
    options: ReadOptions = _NO_OPTIONS,
    *,
    kinds: Mapping[str, Kind] | None = None,
    hints: Hints = NO_HINTS,
    verbatim: bool = False,
    parse_text: bool = False,
) -> ReadResult:
    """Read a table, with its findings.

    Args:
        data: A path, a Polars or pandas frame, a dictionary of columns, or an array with two dimensions.
        options: What the user says of the file.
        kinds: The kinds to read these columns as, such as a model's. A value that does not fit is missing.
        hints: What the training table showed, which settles whatever this one leaves open.
        verbatim: Give the same rows, but with the cells as they were written.
        parse_text: Read dates, times and amounts that a frame or a typed file holds as text.
    """
    if isinstance(data, ReadResult):
        return data
    kinds = kinds or {}
    labels: dict[str, Labels] = {}
    if not isinstance(data, str | PathLike):
        frame = as_frame(with_index(data, kinds))
    elif files := several_files(data):
        parquet = ParquetFiles.of(files) if files[0].format == "Parquet" else None
        opened = open_files(parquet or files, Local, options, kinds, hints)
        if verbatim:
            return ReadResult(pl.concat(cells for cells, _ in opened.beside_cells()), opened.findings, opened.options)
        frame = pl.concat(opened.rows(names := list(opened.schema)), rechunk=True)[names]
        if not parquet:
            return ReadResult(frame, opened.findings, opened.options)
    elif (content := open_file(data if isinstance(data, str) else Path(data))).format in ("text", "workbook"):
        return _read_cells(content, options, kinds, hints, verbatim)
    else:
        frame, labels = read_stored(content, options.encoding)
        if frame.is_empty():
            raise FitwellError("The file has no rows. Give one with rows of data.")
    require_width(frame.width)
    table = ReadResult(with_usable_names(frame), (), Hints.of(options))
    kinds = {} if verbatim else matched(kinds, table.frame.columns)
    hints = hints.for_columns(table.frame.columns)
    if labels:
        table = _with_labels(table, labels, kinds, hints)
    if parse_text:
        frame, findings, proved = parsed(table.frame, table.options)
        table = ReadResult(frame, tuple(findings), proved)
    return _with_kinds(table, kinds, hints)


def open_files(
    files: ParquetFiles | Sequence[File],
    start: Start,
    options: ReadOptions,
    kinds: Mapping[str, Kind] | None,
    hints: Hints,
) -> OpenedTable:
    if isinstance(files, ParquetFiles):
        return files.opened(start, current_budget().part, options)
    return open_text(files, start, current_budget().part, options, kinds or {}, hints)


def _read_cells(
    content: Content, options: ReadOptions, kinds: Mapping[str, Kind], hints: Hints, verbatim: bool
) -> ReadResult:
    """A text file or a sheet, whose types are not stored."""
    is_text = content.format == "text"
    if is_text:
        grid = trim(read_delimited(content.read(), options, not verbatim, hints), options)
    else:
        grid = read_workbook(content.read(), options)
    if verbatim:
        return ReadResult(grid.cells if is_text else _as_in_sheet(grid.cells), grid.findings, Hints.of(options))
    names = grid.cells.columns
    frame, findings, proved = type_columns(grid, options, matched(kinds, names), hints.for_columns(names))
    return ReadResult(frame, (*grid.findings, *findings), proved)


def _with_labels(
    table: ReadResult, labels: Mapping[str, Labels], kinds: Mapping[str, Kind], hints: Hints
) -> ReadResult:
    """Whether a model's column shows its codes or their labels depends on the model, and not on the other rows."""
    columns = []
    notations = {}
    for name, by_code in labels.items():
        if name not in kinds:
            column, levels = as_factor(table.frame[name], by_code)
            columns.append(column)
            notations[name] = Notation(labels=levels)
        elif kinds[name] == "text":
            columns.append(as_levels(table.frame[name], by_code, hints.notation(name)))
    return ReadResult(table.frame.with_columns(columns), (), replace(table.options, notations=notations))


def _with_kinds(table: ReadResult, kinds: Mapping[str, Kind], hints: Hints) -> ReadResult:
    frame = table.frame
    others = {name: kind for name, kind in kinds.items() if kind_of(name, frame.get_column(name).dtype) != kind}
    results = [converted(frame[name], kind, table.options, hints) for name, kind in others.items()]
    findings = tuple(finding for _, found in results for finding in found)
    return (
        ReadResult(frame.with_columns(column for column, _ in results), findings, table.options) if results else table
    )


def _as_in_sheet(cells: pl.DataFrame) -> pl.DataFrame:
    """A sheet's columns, with numbers and dates as such wherever that changes no cell."""

    def restored(text: pl.Series) -> pl.Series:
        readings = [text.cast(pl.Int64, strict=False), text.cast(pl.Float64, strict=False)]
        readings.append(text.str.to_date("%Y-%m-%d", strict=False))
        if text.str.starts_with("P").all():
            readings.append(parse_times(text).alias(text.name))
        return next((reading for reading in readings if as_text(reading).equals(text)), text)

    return pl.DataFrame([restored(column) for column in cells])
