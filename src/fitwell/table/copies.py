"""Identical rows: copies of one case, or different cases that happen to look alike?

Copies must stay on one side of every split, or a model is tested on rows that it has seen. But in a table of a few
coarse columns most rows have twins, and keeping twins together would hold out all of a cell's events while training on
all of its non-events.
"""

from collections.abc import Sequence
from itertools import pairwise, starmap

import numpy as np
import polars as pl

from fitwell.core.arrays import Floats
from fitwell.table.keys import keys
from fitwell.table.source import KEY, ROW, Rows

MOST_NUMBERED = 5_000_000
_SAMPLE, _KEYS_AT_ONCE = 500_000, 10_000_000
_FEW_DISTINCT_ROWS = 30


def copies_are_chance(rows: Rows, columns: Sequence[str], target: str) -> bool:
    """True if many rows share their predictors, and such rows differ in their target about as unrelated rows do."""
    predictors = [name for name in columns if name != target]
    if not predictors:
        return True
    below = 1 + _SAMPLE / max(rows.length, 1)

    def sample(frame: pl.DataFrame) -> pl.DataFrame:
        cells = pl.DataFrame({"x": keys(frame[predictors], 0), "y": keys([frame[target]], 0)})
        return cells.filter(pl.col("x") < below).group_by("x", "y").len()

    pairs = pl.concat(rows.map(sample)).group_by("x", "y").agg(pl.col("len").sum().cast(pl.Float64)).sort("x", "y")
    if len(pairs) < _FEW_DISTINCT_ROWS:
        return True
    same, total = pairs["len"].to_numpy(), float(pairs["len"].sum())
    cell, outcome = (pairs.select(pl.col("len").sum().over(name)).to_series().to_numpy() for name in ("x", "y"))
    twinned = cell > 1
    if same[twinned].sum() < 0.2 * total:
        return False
    differ = np.average(((cell - same) / np.maximum(cell - 1, 1))[twinned], weights=same[twinned])
    return bool(differ > 0.3 * np.average(1 - outcome / total, weights=same))


def numbered(rows: Rows, by_position: bool = False) -> Rows:
    """Give each copy of a row a key of its own. The nth copy always gets the same one, in any order of the rows.

    That takes memory for every row, so past `MOST_NUMBERED` rows the key comes from the row's position instead.
    """
    if by_position:
        return rows.map(lambda frame: frame.with_columns(pl.Series(KEY, keys([frame[KEY], frame[ROW]], 0))))
    table = pl.concat(rows.map(lambda frame: frame[[ROW, KEY]]))
    copy = table.select(copy=pl.int_range(pl.len()).over(KEY)).to_series()
    fresh: Floats = keys([table[KEY], copy], 0)
    return rows.map(lambda frame: frame.with_columns(pl.Series(KEY, fresh[table[ROW].search_sorted(frame[ROW])])))


def count_copies(rows: Rows, columns: Sequence[str]) -> int:
    """How many rows repeat an earlier one in these columns. A large table's keys are counted a range at a time."""
    hashed, count = rows.map(lambda frame: np.unique(keys(frame[list(columns)], 0))).cache(), rows.length

    def distinct(low: float, high: float) -> int:
        found = np.concatenate(list(hashed.map(lambda key: key[slice(*np.searchsorted(key, [low, high]))].copy())))
        found.sort()
        return len(found) - int(np.count_nonzero(found[1:] == found[:-1]))

    return count - sum(starmap(distinct, pairwise(np.linspace(1, 2, 2 + count // _KEYS_AT_ONCE))))
