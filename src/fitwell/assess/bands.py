"""Cutting rows into labelled bands of about equal exposure, and the noise in a band's total."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from fitwell.assess.cuts import even_parts, largest_levels
from fitwell.assess.simulation import precisions
from fitwell.core.arrays import Floats, Ints
from fitwell.core.words import exact
from fitwell.design.preparation import MISSING
from fitwell.fitted.outcomes import Outcomes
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
        """Equal values share a band. Of text, the largest levels have their own, and the rest share one."""
        kind = kind_of(column.name, column.dtype)
        if kind == "text":
            return cls(*largest_levels(column, volume, most_levels))
        x = numbers(column)
        known = ~np.isnan(x)
        values, rank = np.unique(x[known], return_inverse=True)
        band: Ints = np.arange(len(values))
        if len(values) > most:
            band = even_parts(np.bincount(rank, volume[known]) / volume[known].sum(), most)
        _, first, band = np.unique(band, return_index=True, return_inverse=True)
        index = np.full(len(x), len(first))
        index[known] = band[rank]
        words = _words(np.c_[values[first], values[np.roll(first, -1) - 1]].ravel(), kind == "date")
        ends = tuple(zip(words[::2], words[1::2], strict=True))
        labels = [low if low == high else f"{low} to {high}" for low, high in ends]
        return cls(index, (*labels, *[MISSING] * (not known.all())), ends)

    def sums(self, values: Floats | None = None) -> Floats:
        return np.bincount(self.index, values, len(self.labels)).astype(float)

    def errors(self, misses: Floats, variance: Floats, cluster: Ints | None) -> Floats:
        """The standard error of each band's total miss: the larger of that seen and that which `variance` gives.

        A small band with no events shows almost no spread, and would otherwise seem to be known exactly.
        """
        index = self.index
        if cluster is not None:
            cells, cell = np.unique(cluster * len(self.labels) + index, return_inverse=True)
            index, misses = cells % len(self.labels), np.bincount(cell, misses).astype(float)
        draws = np.maximum(np.bincount(index), 1)
        seen = np.bincount(index, (misses - (np.bincount(index, misses) / draws)[index]) ** 2)
        return np.asarray(np.sqrt(np.maximum(seen * draws / np.maximum(draws - 1, 1), self.sums(variance))))


def miss_variance(outcomes: Outcomes, mean: Floats) -> Floats:
    """The variance of each row's w (y - μ): the family's, scaled so that its total is the one seen."""
    weight = outcomes.weight
    shape = np.abs(outcomes.task.family.variance(np.abs(mean))) * weight**2 / precisions(outcomes.task, weight)
    return np.asarray(shape * np.sum((weight * (outcomes.y - mean)) ** 2) / (shape.sum() or 1))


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
