"""Statistics of the training rows' columns. Each is a reduction, so it does not depend on the partitioning."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from math import inf, sqrt

import numpy as np
import polars as pl

from fitwell.core.arrays import Floats, Ints
from fitwell.design.nodes import Node, columns_of, evaluate
from fitwell.table.schema import kind_of
from fitwell.table.source import RESERVED, Rows, Source
from fitwell.table.value_counts import ValueCounts, quantiles, value_counts_of
from fitwell.table.values import level_counts

_GLIMPSE = 4096  # first rows, from which a column's number of levels is guessed; it affects only speed


@dataclass(frozen=True)
class Moments:
    """Of the values that are not missing. `squares` is their sum of squares about the mean."""

    count: int = 0
    mean: float = 0.0
    squares: float = 0.0
    least: float = inf
    most: float = -inf
    missing: int = 0

    @classmethod
    def of(cls, values: Floats) -> "Moments":
        known = values[~np.isnan(values)]
        if not len(known):
            return cls(missing=len(values))
        mean = float(known.mean())
        squares = float(np.square(known - mean).sum())
        return cls(len(known), mean, squares, float(known.min()), float(known.max()), len(values) - len(known))

    def __add__(self, other: "Moments") -> "Moments":
        count = self.count + other.count
        gap = other.mean - self.mean
        share = other.count / max(count, 1)
        return Moments(
            count,
            self.mean + share * gap,
            self.squares + other.squares + gap**2 * share * self.count,
            min(self.least, other.least),
            max(self.most, other.most),
            self.missing + other.missing,
        )

    @property
    def deviation(self) -> float:
        return sqrt(self.squares / max(self.count - 1, 1))


@dataclass(frozen=True, eq=False)
class ColumnStatistics:
    """Levels, moments and quantiles of `rows`. Small results are cached, since every model of a study needs them."""

    rows: Rows
    _moments: dict[Node, Moments] = field(default_factory=dict, init=False, repr=False)
    _medians: dict[Node, float] = field(default_factory=dict, init=False, repr=False)

    @cached_property
    def schema(self) -> pl.Schema:
        return self.rows.first().schema

    def is_text(self, column: str) -> bool:
        return kind_of(column, self.schema[column]) == "text"

    def levels(self, column: str) -> Counter[str | None]:
        """The rows of each level of a text column; `None` counts the missing."""
        if column not in self._levels:
            self._levels.update(self._counted([column]))
        return self._levels[column]

    def present(self, column: str) -> set[str]:
        """The levels that occur. If the first block shows all those of an Enum, no other need be read."""
        dtype = self.schema[column]
        if isinstance(dtype, pl.Enum):
            early = {level for level in level_counts(self.rows.first().get_column(column)) if level is not None}
            if len(early) == len(dtype.categories):
                return early
        return {level for level in self.levels(column) if level is not None}

    def moments(self, node: Node) -> Moments:
        if node not in self._moments:
            self._moments[node] = self._values(node).reduce(Moments.of)
        return self._moments[node]

    def median(self, node: Node) -> float:
        """The upper of the middle values, or 0 if there is no value."""
        if node not in self._medians:
            value_counts = self.value_counts(node)
            self._medians[node] = (
                float(value_counts.ranked(np.array([value_counts.total // 2]))[0]) if value_counts.total else 0.0
            )
        return self._medians[node]

    def value_counts(self, node: Node) -> ValueCounts:
        return value_counts_of(self._values(node), np.asarray)

    def value_counts_of(self, values: Callable[[pl.DataFrame], Floats]) -> ValueCounts:
        return value_counts_of(self.rows, values)

    def distinct(self, node: Node, most: int) -> tuple[Floats, Ints, int]:
        """The values in order, their counts, and the count of the missing. Past `most` values, only some are given."""

        def counts(values: Floats) -> pl.DataFrame:
            return merged(pl.DataFrame({"value": values + 0.0, "count": 1}, {"value": float, "count": int}))

        def merged(*parts: pl.DataFrame) -> pl.DataFrame:
            return pl.concat(parts).group_by("value").sum().head(most + 2)

        table = self._values(node).reduce(counts, merged).sort("value")
        known = table.filter(pl.col("value").is_not_nan())
        return (
            known["value"].to_numpy(),
            known["count"].to_numpy(),
            int(table["count"].sum()) - int(known["count"].sum()),
        )

    def quantiles(self, node: Node, shares: Floats) -> Floats:
        return quantiles(self._values(node), np.asarray, shares)

    def triangle(self, columns: Callable[[pl.DataFrame], Floats]) -> Floats:
        """R from the QR factors of a matrix, of which `columns` gives each block's rows."""

        def upper(*parts: Floats) -> Floats:
            return np.asarray(np.linalg.qr(np.vstack(parts), mode="r"))

        return self.rows.reduce(lambda frame: upper(columns(frame)), upper)

    def _values(self, node: Node) -> Source[Floats]:
        return self.rows.only(columns_of(node)).map(lambda frame: evaluate(node, frame))

    @cached_property
    def _levels(self) -> dict[str, Counter[str | None]]:
        """Text columns are counted in one pass, but for those with many labels: a group may have millions."""
        head = self.rows.first().head(_GLIMPSE)
        names = [name for name in self.schema if name not in RESERVED and self.is_text(name)]
        return self._counted([name for name in names if head.get_column(name).n_unique() <= _GLIMPSE // 16])

    def _counted(self, names: list[str]) -> dict[str, Counter[str | None]]:
        def add(total: list[Counter[str | None]], more: list[Counter[str | None]]) -> list[Counter[str | None]]:
            for counts, others in zip(total, more, strict=True):
                counts.update(others)
            return total

        counts = self.rows.only(names).reduce(
            lambda frame: [level_counts(frame.get_column(name)) for name in names], add
        )
        return dict(zip(names, counts, strict=True))
