"""The two ways in which rows are cut into a few parts: ranked values by their volume, and levels by their size."""

import numpy as np
import polars as pl

from fitwell.core.arrays import Floats, Ints
from fitwell.design.preparation import MISSING, OTHER
from fitwell.table.values import coded

_FEWEST_ROWS = 3  # the outcome of a level with fewer would give a row away


def even_parts(shares: Floats, count: int) -> Ints:
    """For ranked values with these shares of the volume, which of `count` equal parts holds the middle of each."""
    return np.asarray(np.minimum((np.cumsum(shares) - shares / 2) * count, count - 1).astype(int))


def largest_levels(column: pl.Series, volume: Floats | None, most: int) -> tuple[Ints, tuple[str, ...]]:
    """Each row's part, and the parts' labels. The largest levels have their own, and the rest share the last."""
    labels, places = coded(column)
    labels, sizes = [*labels, MISSING], np.bincount(places, volume)
    present = sorted(np.flatnonzero(sizes).tolist(), key=lambda level: (-sizes[level], labels[level]))
    rows = np.bincount(places)
    kept = [level for level in present if rows[level] >= _FEWEST_ROWS]
    kept = kept if len(kept) == len(present) <= most else kept[: most - 1]
    kept = sorted(kept, key=None if isinstance(column.dtype, pl.Enum) else labels.__getitem__)
    table = np.full(len(labels), len(kept))
    table[kept] = np.arange(len(kept))
    return table[places], (*(labels[level] for level in kept), *[OTHER] * (len(kept) < len(present)))
