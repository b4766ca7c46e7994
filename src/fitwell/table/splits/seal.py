"""The rule that sets test rows aside.

A row is sealed if its key, a seeded hash of its group or of its values, is below its stratum's threshold; or, with a
time, if it is not earlier than a date. The rule reads nothing but the row, so it survives reordering, partitioning,
and new rows or columns.
"""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from fitwell.core.arrays import Floats, Ints, Mask
from fitwell.core.errors import FitwellError
from fitwell.core.privacy import MIN_CELL
from fitwell.table.keys import keys
from fitwell.table.schema import kind_of
from fitwell.table.source import KEY, WHEN, Rows
from fitwell.table.splits.copies import MAX_NUMBERED, find_lookalikes, numbered, profile_keys
from fitwell.table.splits.folds import counts_by_stratum, strata_edges
from fitwell.table.splits.timeline import with_times
from fitwell.table.value_counts import ValueCounts, value_counts_of
from fitwell.table.values import coded, level_counts, numbers

_MAX_CLASSES = 50  # as many as a model may have


@dataclass(frozen=True)
class Seal:
    """`columns` are keyed. The strata are the `classes` of a text `target` (with one more for all others), or the bands
    of a number between `edges`. `start` is the first sealed time. With `separate_copies`, identical rows are numbered
    before they are keyed, or in a very large table told apart `by_position`. Without, only those of the
    `shared_profiles` are.
    """

    share: float
    seed: int
    target: str
    columns: tuple[str, ...]
    group: str | None = None
    time: str | None = None
    separate_copies: bool = False
    by_position: bool = False
    shared_profiles: tuple[float, ...] = ()
    classes: tuple[str, ...] = ()
    edges: tuple[float, ...] = ()
    thresholds: tuple[float, ...] = ()
    start: float | None = None
    times_by_group: bool | None = None

    def keyed(self, rows: Rows) -> Rows:
        """The rows with their KEY and, if there is a time, their WHEN."""
        rows = rows.map(lambda frame: frame.with_columns(pl.Series(KEY, keys(frame[list(self.columns)], self.seed))))
        if self.separate_copies or self.shared_profiles:
            rows = numbered(rows, self.are_lookalikes, self.by_position)
        return (with_times(rows, self.time, self.group, self.times_by_group)[0] if self.time else rows).cache()

    def are_lookalikes(self, frame: pl.DataFrame) -> Mask:
        """Which rows are cases of their own, whatever other rows are identical to them."""
        if not self.shared_profiles:
            return np.full(len(frame), self.separate_copies)
        return np.isin(profile_keys(frame, self.columns, self.target), self.shared_profiles)

    def holds(self, frame: pl.DataFrame) -> Mask:
        """Which of the keyed rows are sealed."""
        if self.start is not None:
            return numbers(frame[WHEN]) >= self.start
        if not self.thresholds:
            return np.zeros(len(frame), bool)
        return np.asarray(numbers(frame[KEY]) < np.take(self.thresholds, self._strata(frame)))

    def _strata(self, frame: pl.DataFrame) -> Ints:
        if self.classes:
            labels, places = coded(frame[self.target])
            stratum = {name: i for i, name in enumerate(self.classes)}
            return np.array([*(stratum.get(label, len(stratum)) for label in labels), len(stratum)]).take(places)
        if self.edges:
            return np.searchsorted(self.edges, numbers(frame[self.target]), side="right")
        return np.zeros(len(frame), int)


def learn_seal(rows: Rows, wanted: Seal) -> tuple[Seal, Rows]:
    """Set the thresholds of a seal so that its share is met. Gives it with the keyed rows."""
    seal = wanted
    if not seal.group:
        seal = with_lookalikes(rows, seal)
    if seal.time:
        seal = replace(seal, times_by_group=with_times(rows, seal.time, seal.group)[1])
    rows = seal.keyed(rows)
    if not seal.share:
        return seal, rows
    if seal.time:
        return replace(seal, start=latest_start(rows, seal)), rows
    if not seal.group:
        seal = _with_strata(rows, seal)

    def split(frame: pl.DataFrame) -> tuple[Ints, Floats]:
        return seal._strata(frame), numbers(frame[KEY])

    all_counts = counts_by_stratum(rows, split, max(len(seal.classes), len(seal.edges)) + 1)
    return replace(seal, thresholds=tuple(_threshold(value_counts, seal.share) for value_counts in all_counts)), rows


def with_lookalikes(rows: Rows, seal: Seal) -> Seal:
    found = find_lookalikes(rows, seal.columns, seal.target)
    seal = replace(seal, separate_copies=found.everywhere, shared_profiles=found.profiles)
    if rows.length <= MAX_NUMBERED:
        return seal
    return replace(seal, by_position=rows.reduce(lambda frame: int(seal.are_lookalikes(frame).sum())) > MAX_NUMBERED)


def _with_strata(rows: Rows, seal: Seal) -> Seal:
    if kind_of(seal.target, rows.first().schema[seal.target]) == "text":
        counts = rows.reduce(lambda frame: level_counts(frame[seal.target]))
        named = [(-count, level) for level, count in counts.items() if level is not None and count >= MIN_CELL]
        largest = sorted(named)[:_MAX_CLASSES]
        return replace(seal, classes=tuple(level for _, level in largest))
    value_counts = value_counts_of(rows, lambda frame: numbers(frame[seal.target]))
    return replace(seal, edges=tuple(strata_edges(value_counts, classes=len(value_counts.values) <= 10).tolist()))


def _threshold(keys: ValueCounts, share: float) -> float:
    """Halfway between two keys, with as near the share of rows below it as can be, and at least one key above."""
    if not len(keys.values):
        return 1 + share
    sealed = int(np.argmin(np.abs(np.cumsum(keys.counts) - keys.counts - share * keys.total)))
    return float(keys.values[sealed] + (keys.values[sealed - 1] if sealed else 1)) / 2


def latest_start(rows: Rows, seal: Seal) -> float:
    """The time from which the keyed rows make up the seal's share."""
    times = value_counts_of(rows, lambda frame: numbers(frame[WHEN]))
    if len(times.values) < 2:
        raise FitwellError(f"The time `{seal.time}` has a single value, so no rows are the latest. Leave it out.")
    earlier = np.cumsum(times.counts)[:-1]
    return float(times.values[1 + np.argmin(np.abs(earlier - (1 - seal.share) * times.total))])
