"""The two ways in which rows are cut into a few parts: ranked values by their volume, and levels by their size."""

import numpy as np
import polars as pl

from fitwell.core.arrays import Floats, Ints
from fitwell.core.pooling import pools
from fitwell.core.privacy import MIN_CELL
from fitwell.design.preparation import MISSING, OTHER
from fitwell.table.values import coded


def even_parts(rank: Ints, volume: Floats, count: int) -> Ints:
    """For each rank that rows have, its part from 0: the one of `count` equal parts of the volume that holds its
    middle. Parts of fewer than `MIN_CELL` rows join their neighbours.
    """
    shares = np.bincount(rank, volume) / volume.sum()
    part = np.minimum((np.cumsum(shares) - shares / 2) * count, count - 1).astype(int)
    return np.asarray(pools(np.bincount(part[rank]), MIN_CELL)[part])


def largest_levels(column: pl.Series, volume: Floats | None, most: int) -> tuple[Ints, tuple[str, ...]]:
    """Each row's part, and the parts' labels. The largest levels have their own, and the rest share the last."""
    labels, places = coded(column)
    labels, sizes = [*labels, MISSING], np.bincount(places, volume)
    present = sorted(np.flatnonzero(sizes).tolist(), key=lambda level: (-sizes[level], labels[level]))
    rows = np.bincount(places)
    kept = [level for level in present if rows[level] >= MIN_CELL]
    kept = kept if len(kept) == len(present) <= most else kept[: most - 1]
    kept = sorted(kept, key=None if isinstance(column.dtype, pl.Enum) else labels.__getitem__)
    table = np.full(len(labels), len(kept))
    table[kept] = np.arange(len(kept))
    return table[places], (*(labels[level] for level in kept), *[OTHER] * (len(kept) < len(present)))
