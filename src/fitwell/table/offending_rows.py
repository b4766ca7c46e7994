"""The rows that break a rule, for messages."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from fitwell.core.arrays import Mask
from fitwell.core.words import counted, listed
from fitwell.table.source import ROW

_NAMED = 3  # rows in a message: enough to find the fault by


@dataclass(frozen=True)
class OffendingRows:
    """How many rows, and the numbers of the first few. They add over blocks, and read as "2 rows (7 and 31)"."""

    count: int = 0
    first: tuple[int, ...] = ()

    @classmethod
    def of(cls, frame: pl.DataFrame, offends: Mask) -> "OffendingRows":
        places = np.flatnonzero(offends)
        if not len(places):
            return cls()
        return cls(len(places), tuple(frame.get_column(ROW).gather(places).bottom_k(_NAMED).sort()))

    def __add__(self, other: "OffendingRows") -> "OffendingRows":
        return OffendingRows(self.count + other.count, tuple(sorted(self.first + other.first)[:_NAMED]))

    def __bool__(self) -> bool:
        return self.count > 0

    def __str__(self) -> str:
        numbers = listed([*self.first, *(["others"] if self.count > _NAMED else [])], quote="")
        return f"{counted(self.count, 'row')} ({'row' if self.count == 1 else 'rows'} {numbers})"
