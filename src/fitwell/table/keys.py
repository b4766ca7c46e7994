"""Seeded hashes of rows that are the same on every machine and in every version of every library."""

from collections.abc import Iterable
from functools import reduce
from hashlib import blake2b
from operator import iadd

import numpy as np
import polars as pl
from numpy.typing import NDArray

from fitwell.core.arrays import Floats
from fitwell.table.schema import kind_of
from fitwell.table.values import coded, numbers

_Hashes = NDArray[np.uint64]


def keys(columns: Iterable[pl.Series], seed: int) -> Floats:
    """A number for each row, uniform from 1 to 2, that depends only on the seed and the row's values.

    Each value is hashed with its column's name, and the hashes are added, so the order of the columns does not
    matter. Nor does a number's type: 3 and 3.0 hash alike.
    """
    total = reduce(iadd, (_hashed(column, _digest(f"{seed}:{column.name}")) for column in columns))
    return ((_mix(total) >> np.uint64(12)) | np.uint64(1023 << 52)).view(np.float64)


def _hashed(column: pl.Series, salt: np.uint64) -> _Hashes:
    missing = _digest("missing")
    if kind_of(column.name, column.dtype) == "text":
        labels, places = coded(column)
        return _mix(np.array([*(_digest(f"={label}") for label in labels), missing], np.uint64) ^ salt).take(places)
    values = numbers(column) + 0.0
    bits = values.view(np.uint64)
    bits[np.isnan(values)] = missing
    return _mix(bits ^ salt)


def _digest(text: str) -> np.uint64:
    return np.uint64(int.from_bytes(blake2b(text.encode(), digest_size=8).digest(), "little"))


def _mix(x: _Hashes) -> _Hashes:
    """The finaliser of SplitMix64, in place: each input bit flips each output bit about half the time."""
    x ^= x >> np.uint64(30)
    x *= np.uint64(0xBF58476D1CE4E5B9)
    x ^= x >> np.uint64(27)
    x *= np.uint64(0x94D049BB133111EB)
    x ^= x >> np.uint64(31)
    return x
