"""A sketch of a model's training rows, by which a table that holds many of them is recognised, but no single row.

It is a count sketch (Charikar, Chen and Farach-Colton, 2002): a row's hash picks a bucket and a sign, and each bucket
keeps only the sum of its signs. The inner product of two sketches estimates how many rows they share.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from fitwell.core.arrays import Floats, Ints
from fitwell.core.privacy import MIN_CELL
from fitwell.table.keys import keys
from fitwell.table.source import Rows, Y

MAX_ROWS = 4096  # those with the least hashes; enough to notice a twentieth of the training rows
MIN_BUCKETS = 64  # with fewer, even all the rows of a small table could match by chance
MIN_Z = 3.5  # so that about 1 table of new rows in 4,000 is mistaken

_Counted = tuple[Floats, Floats]


@dataclass(frozen=True, eq=False)
class Sketch:
    """Of those of the `rows` whose hash is at most `limit`: the `sums` of the `singles`, which had no twin.

    By Good and Turing's estimate, a new row equals one of them with the chance 2 `pairs` / `rows`.
    """

    rows: int
    limit: float
    sums: Ints
    singles: int
    pairs: int

    @classmethod
    def of(cls, rows: Rows, columns: Sequence[str]) -> "Sketch":
        def counted(frame: pl.DataFrame) -> _Counted:
            return _least((_hashes(frame, columns), np.ones(len(frame))))

        hashes, counts = rows.only([Y, *columns]).reduce(counted, _least)
        singles = hashes[counts == 1]
        size = max(len(singles) // MIN_CELL, MIN_BUCKETS)
        sums = np.bincount(*_places(singles, size), size).astype(int)
        return cls(rows.length, float(hashes[-1]), sums, len(singles), int(np.sum(counts == 2)))

    def is_in(self, frame: pl.DataFrame, columns: Sequence[str]) -> bool:
        """Whether conformed rows, with their outcomes, share more rows with training than chance explains."""
        if not self.singles:
            return False
        hashes, counts = np.unique(_hashes(frame, columns), return_counts=True)
        buckets, signs = _places(hashes[(counts == 1) & (hashes <= self.limit)], len(self.sums))
        matches = signs * self.sums[buckets]
        # A single that is expected t times among new rows is met just once with the chance t / e^t, at most 1 / e.
        expected = min(len(frame) * 2 * self.pairs / self.rows / self.singles, 1)
        by_chance = self.singles * expected * np.exp(-expected)
        variance = matches @ matches + by_chance  # of the sketch, and of a count
        return bool(matches.sum() - by_chance > MIN_Z * np.sqrt(variance))


def _hashes(frame: pl.DataFrame, columns: Sequence[str]) -> Floats:
    return keys([frame[name] for name in (Y, *columns)], 0)


def _least(*parts: _Counted) -> _Counted:
    """The least distinct hashes, with their counts."""
    hashes, places = np.unique(np.concatenate([hashes for hashes, _ in parts]), return_inverse=True)
    counts = np.bincount(places, np.concatenate([counts for _, counts in parts])).astype(float)
    return hashes[:MAX_ROWS], counts[:MAX_ROWS]


def _places(hashes: Floats, size: int) -> tuple[Ints, Floats]:
    """Buckets and signs, from the last bits of the hashes, which have no part in their being the least."""
    bits = hashes.view(np.int64) % 2**24
    return (bits // 2) % size, 2.0 * (bits % 2) - 1
