"""Identical rows: copies of one case, or different cases that happen to look alike?

Copies must stay on one side of every split, or a model is tested on rows that it has seen. But different cases can
share a profile, which is a row's predictors: in a table of a few coarse columns most do, and in any table so may the
accounts that are dormant or the applicants with no record. Keeping those together would hold out all of a profile's
events while training on all of its non-events.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise, starmap

import numpy as np
import polars as pl

from fitwell.core.arrays import Floats, Mask
from fitwell.table.keys import keys
from fitwell.table.source import KEY, ROW, Rows

MAX_NUMBERED = 5_000_000  # numbering takes about 50 bytes a row
_SAMPLE_ROWS = 500_000  # enough to tell the share of rows with a twin to a fraction of a percent
_KEYS_AT_ONCE = 10_000_000  # 80 MB
_MIN_DISTINCT_ROWS = 30  # a table with fewer is a list of cells, whatever else it shows
_MIN_TWINNED = 0.2  # the share of rows with a twin from which the whole table counts as coarse
_MIN_DISAGREEMENT = 0.3  # among twins, as a share of that among all rows; copies never disagree
_MIN_PROFILE_SHARE = 1 / 2000  # a rarer profile cannot move a score, and so at most 2,000 are stored
_TIMES_USUAL = 5  # a profile with this many times the usual number of copies was not copied with the others
_MIN_PROFILE_ROWS = 10  # fewer rows that agree even in their outcome are more likely one case


@dataclass(frozen=True)
class Lookalikes:
    """Identical rows that are different cases: those `everywhere` in a coarse table, or else those of some profiles."""

    everywhere: bool = False
    profiles: tuple[float, ...] = ()


def profile_keys(frame: pl.DataFrame, columns: Sequence[str], target: str) -> Floats:
    return keys(frame[[name for name in columns if name != target]], 0)


def find_lookalikes(rows: Rows, columns: Sequence[str], target: str) -> Lookalikes:
    if not set(columns) - {target}:
        return Lookalikes(everywhere=True)

    def hashed(frame: pl.DataFrame) -> pl.DataFrame:
        return pl.DataFrame({"x": profile_keys(frame, columns, target), "y": keys([frame[target]], 0)})

    pairs = rows.map(hashed).cache()
    sample = _counted(pairs, pl.col("x") < 1 + _SAMPLE_ROWS / max(rows.length, 1))
    if _is_coarse(sample):
        return Lookalikes(everywhere=True)
    # A profile that has some share of the table has at least that share of some block.
    is_frequent = pl.len().over("x") >= _MIN_PROFILE_SHARE * pl.len()
    frequent = pl.concat(pairs.map(lambda frame: frame.filter(is_frequent)["x"].unique()))
    return Lookalikes(profiles=_shared(_counted(pairs, pl.col("x").is_in(frequent.implode())), sample, rows.length))


def _counted(pairs: Rows, wanted: pl.Expr) -> pl.DataFrame:
    """The `len` of each combination of a profile `x` and an outcome `y`."""
    counts = pl.concat(pairs.map(lambda frame: frame.filter(wanted).group_by("x", "y").len()))
    return counts.group_by("x", "y").agg(pl.col("len").sum().cast(pl.Float64)).sort("x", "y")


def _is_coarse(counts: pl.DataFrame) -> bool:
    """Whether many rows share their profile, and such rows differ in their outcome about as unrelated rows do."""
    if len(counts) < _MIN_DISTINCT_ROWS:
        return True
    identical = counts["len"].to_numpy()
    same_profile = counts.select(pl.col("len").sum().over("x")).to_series().to_numpy()
    same_outcome = counts.select(pl.col("len").sum().over("y")).to_series().to_numpy()
    # One large profile does not make a table coarse, so each counts for no more than a few rows.
    weight = identical * np.minimum(1, _MIN_PROFILE_ROWS / same_profile)
    twinned = same_profile > 1
    if weight[twinned].sum() < _MIN_TWINNED * weight.sum():
        return False
    disagreeing = (same_profile - identical) / np.maximum(same_profile - 1, 1)
    among_twins = np.average(disagreeing[twinned], weights=weight[twinned])
    among_all = np.average(1 - same_outcome / identical.sum(), weights=identical)
    return bool(among_twins > _MIN_DISAGREEMENT * among_all)


def _shared(frequent: pl.DataFrame, sample: pl.DataFrame, rows: int) -> tuple[float, ...]:
    """The profiles that are far commoner than usual, and whose rows differ in their outcome or would unbalance a split.

    If each of a table's n rows has k copies, chance moves √(nk) / 2 rows from one side of an even split to the other.
    A larger group unbalances it. The usual k is taken by class, since a rare class is often copied on purpose.
    """
    by_class = sample.group_by("y").agg(usual=pl.col("len").median(), distinct=pl.len())
    by_class = by_class.filter(pl.col("distinct") >= _MIN_PROFILE_ROWS)
    usual = pl.col("usual").fill_null(sample["len"].median()).max()
    profiles = (
        frequent.join(by_class, on="y", how="left")
        .group_by("x")
        .agg(size=pl.col("len").sum(), outcomes=pl.len(), usual=usual)
    )
    size = pl.col("size")
    unbalances = (size > (rows * pl.col("usual")).sqrt() / 2) & (size >= _MIN_PROFILE_ROWS)
    shared = profiles.filter(
        size > pl.col("outcomes"),
        size >= _MIN_PROFILE_SHARE * rows,
        size >= _TIMES_USUAL * pl.col("usual"),
        (pl.col("outcomes") > 1) | unbalances,
    )
    return tuple(shared["x"].sort())


def numbered(rows: Rows, among: Callable[[pl.DataFrame], Mask], by_position: bool = False) -> Rows:
    """Give each copy `among` some rows a key of its own. The nth copy gets the same one in any order of the rows.

    That takes memory for each of them, so in a very large table the key comes from the row's position instead.
    """
    if not by_position:
        table = pl.concat(rows.map(lambda frame: frame[[ROW, KEY]].filter(among(frame))))
        copy = table.select(copy=pl.int_range(pl.len()).over(KEY)).to_series()
        fresh = keys([table[KEY], copy], 0)

    def rekeyed(frame: pl.DataFrame) -> pl.DataFrame:
        chosen = among(frame)
        some = frame[[ROW, KEY]].filter(chosen)
        key = frame[KEY].to_numpy().copy()
        key[chosen] = keys([some[KEY], some[ROW]], 0) if by_position else fresh[table[ROW].search_sorted(some[ROW])]
        return frame.with_columns(pl.Series(KEY, key))

    return rows.map(rekeyed)


def count_copies(rows: Rows, columns: Sequence[str]) -> int:
    """How many rows repeat an earlier one in these columns. A large table's keys are counted a range at a time."""
    hashed = rows.map(lambda frame: np.unique(keys(frame[list(columns)], 0))).cache()
    count = rows.length

    def distinct(low: float, high: float) -> int:
        found = np.concatenate(list(hashed.map(lambda key: key[slice(*np.searchsorted(key, [low, high]))].copy())))
        found.sort()
        return len(found) - int(np.count_nonzero(found[1:] == found[:-1]))

    return count - sum(starmap(distinct, pairwise(np.linspace(1, 2, 2 + count // _KEYS_AT_ONCE))))
