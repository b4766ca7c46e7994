"""Seeded samples that are the same whatever the route and the partitioning."""

from fitwell.table.keys import keys
from fitwell.table.source import ROW, Rows, where


def sampled(rows: Rows, size: int, seed: int = 0, by: str = ROW) -> Rows:
    """About so many rows, or all if there are no more. Rows that agree in `by` are taken or left together."""
    if rows.length <= size:
        return rows
    below = 1 + size / rows.length
    return where(rows, lambda frame: keys([frame[by]], seed) < below)


def has_distinct(rows: Rows, column: str, least: int) -> bool:
    """Whether a column has at least so many values. It reads no further than it must."""
    seen = set[object]()
    for some in rows.map(lambda frame: frame[column].unique().head(least)):
        seen.update(some)
        if len(seen) >= least:
            return True
    return False
