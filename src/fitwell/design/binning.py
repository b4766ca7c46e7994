"""Cutting rows into a few bands: numbers at their quantiles, and text by its largest levels."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from fitwell.core.arrays import Floats, Ints
from fitwell.core.pooling import pools
from fitwell.core.privacy import MIN_CELL
from fitwell.design.band_labels import band_labels, whole_range
from fitwell.design.preparation import MISSING, OTHER
from fitwell.design.rounding import shortened, value_text
from fitwell.table.schema import kind_of
from fitwell.table.values import coded, numbers


def quantile_bands(x: Floats, count: int, volume: Floats | None = None, min_rows: int = 1) -> Ints:
    """Each value's band, from 0, among at most `count` of about equal volume. A missing value has -1.

    Equal values share a band: the one that holds the middle of their volume, which by default is their number of rows.
    So a very common value has a band to itself, as every value has if there are no more than `count` of them. A
    band of under `min_rows` rows joins its neighbours.
    """
    known = ~np.isnan(x)
    values, rank, rows = np.unique(x[known], return_inverse=True, return_counts=True)
    part = np.arange(len(values))
    if len(values) > count:
        sizes = rows if volume is None else np.bincount(rank, volume[known])
        middles = (np.cumsum(sizes) - sizes / 2) / sizes.sum()
        part = np.minimum(middles * count, count - 1).astype(int)
    bands = np.full(len(x), -1)
    bands[known] = pools(np.bincount(part, rows), min_rows)[part][rank]
    return bands


def square_root_rule(x: Floats, max_bands: int) -> int:
    """A number of bands that grows as the square root of the number of known values."""
    return int(np.clip(np.sqrt(np.count_nonzero(~np.isnan(x))) / 2, 3, max_bands))


@dataclass(frozen=True, eq=False)
class Bands:
    """Each row's band in `index`, and the bands' `labels`.

    Bands of numbers come first, in order, and `starts` has the least value of each, as text. The missing follow.
    """

    index: Ints
    labels: tuple[str, ...]
    starts: tuple[str, ...] = ()

    @classmethod
    def of(
        cls,
        column: pl.Series,
        volume: Floats | None = None,
        max_bands: int = 10,
        max_levels: int = 20,
        min_rows: int = MIN_CELL,
        max_values: int = 0,
    ) -> "Bands":
        """Numbers and dates are cut by `quantile_bands`, but up to `max_values` distinct ones have a band each. Of
        text, the largest levels have a band each, and the rest share one.
        """
        kind = kind_of(column.name, column.dtype)
        if kind == "text":
            return _of_text(column, volume, max_levels, min_rows)
        x = numbers(column)
        has_few_values = max_values > 0 and len(np.unique(x[~np.isnan(x)])) <= max_values
        bands = quantile_bands(x, max_values if has_few_values else max_bands, volume, min_rows)
        return _of_numbers(x, bands, kind == "date")

    def sums(self, values: Floats | None = None) -> Floats:
        return np.bincount(self.index, values, len(self.labels)).astype(float)

    @property
    def shown(self) -> Ints:
        """The bands that are large enough to show. The small levels together, or the missing, may not be."""
        return np.flatnonzero(self.sums() >= MIN_CELL)


def _of_numbers(x: Floats, bands: Ints, dates: bool) -> Bands:
    """A band that holds one value is labelled with it."""
    known = bands >= 0
    if not known.any():
        return Bands(np.zeros(len(x), int), (MISSING,) if len(x) else ())
    values = np.sort(x[known])
    ends = np.cumsum(np.bincount(bands[known]))
    least = values[np.r_[0, ends[:-1]]]
    is_single = least == values[ends - 1]
    starts = shortened(least.tolist(), dates)
    texts = [value_text(start, dates) for start in starts]
    ranges = band_labels(starts[1:], dates, whole_range(values))
    labels = np.where(is_single, texts, ranges).tolist()
    missing = [] if known.all() else [MISSING]
    return Bands(np.where(known, bands, len(labels)), (*labels, *missing), tuple(texts))


def _of_text(column: pl.Series, volume: Floats | None, max_levels: int, min_rows: int) -> Bands:
    labels, places = coded(column)
    labels = [*labels, MISSING]
    sizes = np.bincount(places, volume)
    rows = np.bincount(places)
    present = sorted(np.flatnonzero(sizes).tolist(), key=lambda level: (-sizes[level], labels[level]))
    kept = [level for level in present if rows[level] >= min_rows]
    is_pooled = len(kept) < len(present) or len(kept) > max_levels
    if is_pooled:
        kept = kept[: max_levels - 1]
    is_ordered = isinstance(column.dtype, pl.Enum)
    kept.sort(key=None if is_ordered else lambda level: (labels[level] == MISSING, labels[level]))
    band = np.full(len(labels), len(kept))
    band[kept] = np.arange(len(kept))
    other = [OTHER] if is_pooled else []
    return Bands(band[places], (*(labels[level] for level in kept), *other))
