"""The distribution of a column, in bounded memory and whatever the partitioning."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from fitwell.core.arrays import Floats, Ints
from fitwell.table.source import Source

T = TypeVar("T")

_MAX_VALUES = 65_536  # which bounds a column's values and counts at 1 MB


@dataclass(frozen=True)
class ValueCounts:
    """Distinct values in order, with their counts. Those of two blocks add with `+`.

    Past 65,536 distinct values, the last `dropped` bits of each are cleared: the fewest that meet that limit.
    That number depends only on the whole column, so any partitioning gives the same counts.
    """

    values: Floats
    counts: Ints
    missing: int = 0
    dropped: int = 0

    @classmethod
    def of(cls, values: Floats) -> "ValueCounts":
        known = values[~np.isnan(values)] + 0.0  # the sum turns -0.0 into 0.0
        return _bounded(*np.unique(known, return_counts=True), len(values) - len(known), 0)

    def __add__(self, other: "ValueCounts") -> "ValueCounts":
        return merged([self, other])

    @property
    def total(self) -> int:
        return int(self.counts.sum())

    def ranked(self, ranks: Ints) -> Floats:
        """The values at these places, from 0, of the sorted column."""
        return self.values[np.searchsorted(np.cumsum(self.counts), ranks, side="right")]

    def cuts(self, shares: Floats) -> Floats:
        """Distinct values of the column with about these shares of the rows below them, none being the least value."""
        found = np.unique(self.ranked(np.minimum(shares * self.total, self.total - 1).astype(int)))
        return np.asarray(found[found > self.values[0]])


def merged(all_counts: list[ValueCounts]) -> ValueCounts:
    values = np.concatenate([one.values for one in all_counts])
    counts = np.concatenate([one.counts for one in all_counts])
    order = np.argsort(values, kind="stable")
    missing = sum(one.missing for one in all_counts)
    return _bounded(values[order], counts[order], missing, max(one.dropped for one in all_counts))


def collected(some: list[ValueCounts], more: list[ValueCounts]) -> list[ValueCounts]:
    """Joins lists of value counts in a reduction. Merging many at once is much less work than merging each as it
    comes.
    """
    joined = some + more
    return [merged(joined)] if len(joined) > 64 or sum(len(one.values) for one in joined) > 4 * _MAX_VALUES else joined


def value_counts_of(source: Source[T], values: Callable[[T], Floats]) -> ValueCounts:
    return merged(source.reduce(lambda block: [ValueCounts.of(values(block))], collected))


def quantiles(source: Source[T], values: Callable[[T], Floats], shares: Floats) -> Floats:
    """Quantiles as R and NumPy define them by default. A column too varied to count exactly takes a second pass."""
    value_counts = value_counts_of(source, values)
    places = shares * (value_counts.total - 1)
    ranks = np.r_[np.floor(places), np.ceil(places)].astype(int)
    found = value_counts.ranked(ranks)
    if value_counts.dropped:
        near = np.isin(value_counts.values, found)
        wanted = value_counts.values[near]
        dropped = value_counts.dropped
        finer = value_counts_of(source.map(values), lambda x: x[np.isin(_cleared(x, dropped), wanted)])
        skipped = np.cumsum(np.where(near, 0, value_counts.counts))[np.searchsorted(value_counts.values, found)]
        found = finer.ranked(ranks - skipped)
    low, high = np.split(found, 2)
    return low + (high - low) * (places % 1)


def _cleared(values: Floats, bits: int) -> Floats:
    return (values.view(np.int64) & ~np.int64((1 << bits) - 1)).view(np.float64) + 0.0


def _bounded(values: Floats, counts: Ints, missing: int, dropped: int) -> ValueCounts:
    """Merge equal neighbours of sorted values, clearing more bits until few enough are left."""
    if not len(values):
        return ValueCounts(values, counts, missing, dropped)
    bits = (values + 0.0).view(np.uint64)
    changes = bits[1:] ^ bits[:-1]  # neighbours stay apart until the highest bit in which they differ is cleared
    if len(changes) >= _MAX_VALUES:
        dropped = max(dropped, int(np.partition(changes, -_MAX_VALUES)[-_MAX_VALUES]).bit_length())
    ends = np.flatnonzero(np.append(changes >= np.uint64(1 << dropped), True))
    if len(ends) < len(values):
        values = values[ends]
        counts = np.diff(np.cumsum(counts)[ends], prepend=0)
    return ValueCounts(_cleared(values, dropped), counts, missing, dropped)
