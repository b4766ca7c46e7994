"""A table that is read in parts."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import polars as pl

from fitwell.core.finding import Finding
from fitwell.table.reading.hints import NO_HINTS, Hints
from fitwell.table.source import ROW, Rows, Source

Start = Callable[[Sequence[Any]], Source[Any]]  # makes the source on which parts are read: here, or on a cluster


@dataclass(frozen=True)
class OpenedTable:
    """A table whose size and column types are known.

    `rows(names)` gives those columns, with ROW. `beside_cells()` gives each block twice: with all its cells as they
    were written, and typed and numbered as `rows` has it.
    """

    schema: pl.Schema
    count: int
    rows: Callable[[list[str]], Rows]
    beside_cells: Callable[[], Source[tuple[pl.DataFrame, pl.DataFrame]]]
    findings: tuple[Finding, ...] = ()
    options: Hints = NO_HINTS


def with_numbers(frame: pl.DataFrame, before: int, total: int) -> pl.DataFrame:
    """Number the rows of a part, which has so many `before` it in a table of `total`."""
    if ROW in frame.columns:
        return frame
    numbers = pl.int_range(
        before + 1, before + 1 + len(frame), dtype=pl.UInt32 if total < 2**32 - 1 else pl.Int64, eager=True
    )
    return frame.hstack([numbers.alias(ROW)])


def row_bytes(schema: pl.Schema) -> int:
    """About what a row takes once its numbers are floats."""
    return max(8, sum(24 if dtype in (pl.String, pl.Binary) or dtype.is_nested() else 8 for dtype in schema.values()))


def part_rows(size: int, row: int) -> int:
    """The rows in a part of about this size: a power of two, as the row groups of Parquet files mostly are."""
    return 1 << min(18, max(8, round((size / row) * 1.5).bit_length() - 1))


def common_type(dtypes: Sequence[pl.DataType]) -> pl.DataType:
    """The type that holds the values of them all."""
    distinct = list(dict.fromkeys(dtype for dtype in dtypes if dtype != pl.Null)) or dtypes[:1]
    if len(distinct) > 1 and all(dtype in (pl.String, pl.Categorical, pl.Enum) for dtype in distinct):
        return pl.String()
    if len(distinct) > 1 and (durations := [dtype for dtype in distinct if dtype == pl.Duration]):
        distinct = [durations[0] if dtype == pl.Time else dtype for dtype in distinct]
    return pl.concat([pl.DataFrame(schema={"x": dtype}) for dtype in distinct], how="vertical_relaxed").dtypes[0]


def as_schema(frame: pl.DataFrame, schema: dict[str, pl.DataType]) -> pl.DataFrame:
    columns = ((frame.get_column(name), dtype) for name, dtype in schema.items())
    return pl.DataFrame([column if column.dtype == dtype else column.cast(dtype) for column, dtype in columns])


def merged(findings: Iterable[tuple[str, Finding]]) -> list[Finding]:
    """One finding for each code and column, with the count over all the parts. Each comes with its part's name."""
    alike: dict[tuple[str, tuple[str, ...]], list[tuple[str, Finding]]] = {}
    for place, finding in findings:
        alike.setdefault((finding.code, finding.columns), []).append((place, finding))
    results = []
    for (place, first), *others in alike.values():
        message = f"In {place}: {first.message}"
        evidence = first.evidence
        if others and "count" in evidence and first.code != "unnamed-columns":
            evidence = {"count": evidence["count"] + sum(one.evidence["count"] for _, one in others)}
            message += f" With later rows and files, there are {evidence['count']:,.0f} in all."
        results.append(replace(first, message=message, evidence=evidence))
    return results
