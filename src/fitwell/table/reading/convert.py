"""A column as another kind, or in the notation that a model was trained on."""

from collections.abc import Collection

import polars as pl

from fitwell.core.finding import Finding
from fitwell.core.words import exact
from fitwell.table.reading.columns import type_columns
from fitwell.table.reading.float32 import widened
from fitwell.table.reading.hints import NO_HINTS, Hints, Notation
from fitwell.table.reading.layout import Grid
from fitwell.table.reading.levels import relabelled, tidy
from fitwell.table.reading.options import ReadOptions
from fitwell.table.reading.times import MICROSECONDS
from fitwell.table.schema import Kind, kind_of
from fitwell.table.source import Rows


def as_kind(series: pl.Series, kind: Kind, hints: Hints = NO_HINTS) -> pl.Series:
    """A column as the given kind: itself, if it has that kind.

    Text becomes numbers or dates by the rules for files, and what does not fit is missing. As text, 3.0 is "3".
    """
    return converted(series, kind, NO_HINTS, hints)[0]


def converted(series: pl.Series, kind: Kind, options: ReadOptions, hints: Hints) -> tuple[pl.Series, list[Finding]]:
    """`as_kind`, with what was lost or assumed."""
    if kind_of(series.name, series.dtype) == kind:
        return series, []
    if series.dtype == pl.Datetime and hints.notation(series.name).type == "time":
        return series.dt.time(), []  # of a program that has no type for a time alone
    text = as_text(series)
    if kind == "text":
        return text, []
    frame, findings, _ = type_columns(grid_of(text.to_frame()), options, {series.name: kind}, hints)
    return frame.to_series(), findings


def grid_of(texts: pl.DataFrame) -> Grid:
    """Columns of text from a table that stores its types, to be read as a file's cells are."""
    return Grid(texts, pl.int_range(1, len(texts) + 1, eager=True), line_word="row", favours_point=True)


def as_text(series: pl.Series) -> pl.Series:
    if series.dtype.is_float() or series.dtype.is_decimal():
        numbers = series.cast(pl.String).cast(pl.Float64).fill_nan(None)  # so that a Float32 0.1 stays 0.1
        distinct = numbers.drop_nulls().unique()
        labels = pl.Series([exact(number) for number in distinct], dtype=pl.String)
        return numbers.replace_strict(distinct, labels, default=None, return_dtype=pl.String)
    if series.dtype in (pl.Duration, pl.Time):
        return series.dt.to_string()
    return series.cast(pl.String)


def standardised(rows: Rows, names: Collection[str]) -> Rows:
    """Training rows with the values that a text file would give some columns: tidy text, and 0.7 for a Float32 0.7."""

    def standard(column: pl.Series) -> pl.Series:
        return relabelled(column, tidy) if kind_of(column.name, column.dtype) == "text" else widened(column)

    return rows.map(lambda frame: frame.with_columns(standard(frame.get_column(name)) for name in names))


def in_notation(column: pl.Series, notation: Notation) -> pl.Series:
    """Numbers or dates as training counted them: in its unit of time, and by the clock of its time zone, or UTC's."""
    dtype = column.dtype
    if isinstance(dtype, pl.Datetime) and dtype.time_zone:
        return column.dt.convert_time_zone(notation.zone or "UTC")
    if dtype in (pl.Duration, pl.Time) and notation.type in MICROSECONDS:
        microseconds = column.cast(pl.Duration("us")).to_physical().to_numpy()
        return pl.Series(column.name, microseconds / MICROSECONDS[notation.type], nan_to_null=True)
    return widened(column)
