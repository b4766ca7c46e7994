"""Cutting rows into labelled bands of about equal exposure."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from fitwell.assess.cuts import even_parts, largest_levels
from fitwell.core.arrays import Floats, Ints
from fitwell.core.pooling import pools
from fitwell.core.privacy import MIN_CELL
from fitwell.core.words import exact
from fitwell.design.preparation import MISSING
from fitwell.table.schema import kind_of
from fitwell.table.values import numbers


@dataclass(frozen=True, eq=False)
class Bands:
    """Each row's band. Bands of numbers come first, in order, with their values' `ends`; the missing are last."""

    index: Ints
    labels: tuple[str, ...]
    ends: tuple[tuple[str, str], ...] = ()

    @classmethod
    def of(cls, column: pl.Series, volume: Floats, most: int = 10, most_levels: int = 20) -> "Bands":
        """Equal values share a band, and values that few rows have join their neighbours. Of text, the largest levels
        have their own, and the rest share one.
        """
        kind = kind_of(column.name, column.dtype)
        if kind == "text":
            return cls(*largest_levels(column, volume, most_levels))
        x = numbers(column)
        known = ~np.isnan(x)
        values, rank = np.unique(x[known], return_inverse=True)
        band = even_parts(rank, volume[known], most) if len(values) > most else pools(np.bincount(rank), MIN_CELL)
        first = np.unique(band, return_index=True)[1]
        index = np.full(len(x), len(first))
        index[known] = band[rank]
        words = _words(np.c_[values[first], values[np.roll(first, -1) - 1]].ravel(), kind == "date")
        ends = tuple(zip(words[::2], words[1::2], strict=True))
        labels = [low if low == high else f"{low} to {high}" for low, high in ends]
        return cls(index, (*labels, *[MISSING] * (not known.all())), ends)

    def sums(self, values: Floats | None = None) -> Floats:
        return np.bincount(self.index, values, len(self.labels)).astype(float)

    @property
    def shown(self) -> Ints:
        """The bands that are large enough to show. The small levels together, or the missing, may not be."""
        return np.flatnonzero(self.sums() >= MIN_CELL)


def _words(values: Floats, dates: bool) -> list[str]:
    """Numbers in as few digits as tell bands apart."""
    if dates:
        moments = np.round(values * 86_400).astype("datetime64[s]")
        days = np.datetime_as_string(moments, "D").tolist()
        return list(days if len(set(days[::2])) == len(days[::2]) else np.datetime_as_string(moments).tolist())
    for digits in range(3, 18):
        words = [exact(value if value.is_integer() else float(f"{value:.{digits}g}")) for value in values.tolist()]
        if len(set(words[::2])) == len(words[::2]):
            break
    return words
