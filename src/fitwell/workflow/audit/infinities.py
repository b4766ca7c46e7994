"""Infinite numbers, which a division by 0 or the log of 0 leaves behind."""

from collections import Counter
from collections.abc import Sequence

import polars as pl

from fitwell.core.finding import Finding
from fitwell.core.words import counted
from fitwell.table.source import Rows


def infinities(rows: Rows, names: Sequence[str]) -> list[Finding]:
    """A finding for each column that has any. Sealed rows count too, since the models must score them."""
    schema = rows.first().schema
    floats = [name for name in names if schema[name].is_float()]
    if not floats:
        return []

    def count(frame: pl.DataFrame) -> Counter[str]:
        return Counter({name: int(frame.get_column(name).is_infinite().sum()) for name in floats})

    counts = rows.only(floats).reduce(count)
    return [_infinite(name, counts[name]) for name in floats if counts[name]]


def _infinite(name: str, rows: int) -> Finding:
    message = f"`{name}` is infinite in {counted(rows, 'row')}, and that is read as missing."
    remedy = "New rows are read in the same way. If it stands for a large value, put that in its place."
    return Finding("infinite", "warning", message, remedy, (name,), {"rows": rows})
