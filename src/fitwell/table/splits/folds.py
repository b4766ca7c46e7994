"""Folds as rules, which give a row its fold from its own values alone."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from fitwell.core.arrays import Floats, Ints, Mask
from fitwell.core.errors import FitwellError
from fitwell.table.keys import keys
from fitwell.table.source import KEY, ROW, WHEN, Rows, Y
from fitwell.table.value_counts import ValueCounts, collected, merged, value_counts_of
from fitwell.table.values import numbers, reached

_MAX_SINGLE_STRATA = 50  # classes that get a stratum each: as many as a target may have


@dataclass(frozen=True)
class Folds:
    """`count` folds. If `forward`, they follow each other in time, and the earliest rows (fold -1) are never tested."""

    count: int
    of: Callable[[pl.DataFrame], Ints]
    forward: bool = False

    def trains(self, fold: int, labels: Ints) -> Mask:
        """Which rows, given their folds, train the model that `fold` tests."""
        return labels < fold if self.forward else np.not_equal(labels, fold)

    def trainers(self, labels: Ints) -> Ints:
        """For each row, one fold whose model it trains: the next. In time, the last fold's rows have none."""
        return labels + 1 if self.forward else (labels + 1) % self.count


def strata_edges(target: ValueCounts, classes: bool = False) -> Floats:
    """Where a target is cut into strata: between classes, or else at its quintiles and above its least value."""
    if classes and len(target.values) <= _MAX_SINGLE_STRATA:
        return target.values[1:]
    return np.union1d(target.cuts(np.arange(1, 5) / 5), target.values[1:2] if target.counts[0] > 1 else [])


def counts_by_stratum(
    rows: Rows, split: Callable[[pl.DataFrame], tuple[Ints, Floats]], strata: int
) -> list[ValueCounts]:
    """The keys of each stratum. `split` gives each row's stratum and key."""

    def value_counts(frame: pl.DataFrame) -> list[list[ValueCounts]]:
        stratum, key = split(frame)
        return [[ValueCounts.of(key[stratum == index])] for index in range(strata)]

    return [merged(pile) for pile in rows.reduce(value_counts, lambda a, b: list(map(collected, a, b)))]


def place(stratum: Ints, key: Floats, cuts: Sequence[Floats]) -> Ints:
    """For each row, how many of its stratum's cuts its key has reached."""
    places = np.zeros(len(key), np.int32)
    for index, here in enumerate(cuts):
        rows = np.flatnonzero(stratum == index)
        places[rows] = reached(key[rows], here)
    return places


def random_folds(rows: Rows, count: int, seed: int, edges: Floats) -> Folds:
    """Folds that share out the strata of the target evenly. Rows with one key fall in one fold."""

    def split(frame: pl.DataFrame) -> tuple[Ints, Floats]:
        stratum = reached(numbers(frame[Y]), edges)
        return stratum, keys([frame[KEY if KEY in frame.columns else ROW]], seed)

    cuts = []
    dealt = 0
    for value_counts in counts_by_stratum(rows, split, len(edges) + 1):
        # Deal the keys round the folds as cards are dealt, going on from where the last stratum ended.
        sizes = np.bincount(np.arange(dealt, dealt := dealt + len(value_counts.values)) % count, minlength=count)
        cuts.append(np.r_[value_counts.values, np.inf][np.cumsum(sizes[:-1])])
    if dealt < count:
        raise FitwellError(
            f"{count} folds need {count} separate rows or groups, and there are only {dealt}. Use fewer folds."
        )
    return Folds(count, lambda frame: place(*split(frame), cuts))


def chance_folds(count: int, seed: int) -> Folds:
    """Each row's fold is drawn alone, which takes no pass over the rows."""
    return Folds(count, lambda frame: ((keys([frame[ROW]], seed) - 1) * count).astype(np.int32))


def forward_folds(rows: Rows, count: int) -> Folds:
    """Up to `count` folds that follow each other in time. Rows of one moment fall in one fold, so it takes two."""
    times = value_counts_of(rows, lambda frame: numbers(frame[WHEN]))
    cuts = times.values[1:] if len(times.values) <= count + 1 else times.cuts(np.arange(1, count + 1) / (count + 1))
    if not len(cuts):  # nearly all the rows are of the first moment
        cuts = times.values[1:2]
    return Folds(len(cuts), lambda frame: np.searchsorted(cuts, numbers(frame[WHEN]), side="right") - 1, forward=True)
