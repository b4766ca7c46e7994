"""Seeded samples that are the same whatever the route and the partitioning."""

from collections.abc import Sequence

import polars as pl

from fitwell.core.arrays import Floats
from fitwell.table.keys import keys
from fitwell.table.source import KEY, ORDER, ROW, Local, Rows, collect, rows_of, where


def draws(frame: pl.DataFrame, seed: int, purpose: str = ROW) -> Floats:
    """A seeded number from 1 to 2 for each row. Those for another `purpose` are independent of them."""
    return keys([frame[ORDER if ORDER in frame.columns else ROW].alias(purpose)], seed)


def sampled(rows: Rows, size: int, seed: int = 0, by: str | None = None) -> Rows:
    """About so many rows, or all if there are no more. Rows that agree in `by` are taken or left together."""
    if rows.length <= size:
        return rows
    below = 1 + size / rows.length
    return where(rows, lambda frame: (draws(frame, seed) if by is None else keys([frame[by]], seed)) < below)


def ordered_by_value(rows: Rows, columns: Sequence[str]) -> Rows:
    """Keyed rows with an ORDER, so that no sample of them, and no fit to one, depends on how the table was sorted."""
    rows = rows.map(lambda frame: frame.with_columns(pl.Series(ORDER, keys(frame[[KEY, *columns]], 0))))
    return rows_of(collect(rows)) if isinstance(rows, Local) else rows.cache()


def has_distinct(rows: Rows, column: str, least: int) -> bool:
    """Whether a column has at least so many values. It reads no further than it must."""
    seen = set[object]()
    for some in rows.map(lambda frame: frame[column].unique().head(least)):
        seen.update(some)
        if len(seen) >= least:
            return True
    return False
