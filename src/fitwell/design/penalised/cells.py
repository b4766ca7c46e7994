"""The cells by which a term's rows are coded: the distinct values of its variables or, if those are many, a grid.

The fit treats a row as if it lay at its cell's mean. Predictions use the row's own values.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from math import prod

import numpy as np
import polars as pl

from fitwell.core.arrays import Floats, Ints
from fitwell.design.column_statistics import ColumnStatistics
from fitwell.design.nodes import Node, evaluate
from fitwell.engine.penalised.kernels import cells_of
from fitwell.table.value_counts import ValueCounts

_MAX_VALUES = 5000  # of one variable that are kept as they are
_GRID = 512  # cells for one variable with more, which moves a straight line by under a thousandth of its range
_MAX_CELLS = 30_000  # of several variables together; a basis of 100 columns then takes 24 MB
_EVEN_SHARE = 0.25  # of a grid's cuts are evenly spaced, so that a long tail is not left as one cell


@dataclass(frozen=True, eq=False)
class VariableCells:
    """One variable's cells, with the mean value and the rows of each."""

    node: Node
    cuts: Floats
    values: Floats
    counts: Ints

    @classmethod
    def of(cls, node: Node, value_counts: ValueCounts, most: int) -> "VariableCells":
        if len(value_counts.values) <= most:
            return cls(node, value_counts.values[1:], value_counts.values, value_counts.counts)
        even = np.linspace(value_counts.values[0], value_counts.values[-1], int(_EVEN_SHARE * most))[1:-1]
        quantiles = value_counts.cuts(np.linspace(0, 1, int((1 - _EVEN_SHARE) * most))[1:-1])
        starts = np.unique(np.r_[0, np.searchsorted(value_counts.values, np.r_[even, quantiles])])
        counts = np.add.reduceat(value_counts.counts, starts)
        means = np.add.reduceat(value_counts.values * value_counts.counts, starts) / counts
        return cls(node, value_counts.values[starts[1:]], means, counts)

    def code(self, frame: pl.DataFrame) -> Ints:
        return cells_of(np.require(evaluate(self.node, frame), float, ["C", "W"]), self.cuts)


@dataclass(frozen=True, eq=False)
class Cells:
    """The combinations of the axes' cells that rows have, as rising `keys`, with their `counts`."""

    axes: tuple[VariableCells, ...]
    keys: Floats
    counts: Ints

    @classmethod
    def of(
        cls,
        column_stats: ColumnStatistics,
        numbers: Sequence[Node],
        all_counts: Sequence[ValueCounts],
        factor: Node | None,
    ) -> "Cells":
        """The cells of some numbers, and then of a factor's code if there is one."""
        if len(numbers) == 1 and factor is None:
            axis = VariableCells.of(
                numbers[0], all_counts[0], _MAX_VALUES if len(all_counts[0].values) <= _MAX_VALUES else _GRID
            )
            return cls((axis,), np.arange(len(axis.values), dtype=float), axis.counts)
        last = () if factor is None else (VariableCells.of(factor, column_stats.value_counts(factor), _MAX_CELLS),)

        def crossed(most: int) -> "Cells | None":
            axes = (
                *(
                    VariableCells.of(node, value_counts, most)
                    for node, value_counts in zip(numbers, all_counts, strict=True)
                ),
                *last,
            )
            found = column_stats.value_counts_of(lambda frame: _keys(axes, frame))
            is_few = not found.dropped and len(found.values) <= _MAX_CELLS
            return cls(axes, found.values, found.counts) if is_few else None

        cells = (
            crossed(_MAX_CELLS) if all(len(value_counts.values) <= _MAX_CELLS for value_counts in all_counts) else None
        )
        side = (_MAX_CELLS / prod(len(axis.values) for axis in last)) ** (1 / len(numbers))
        cells = cells or crossed(min(int(side), _GRID))
        assert cells is not None
        return cells

    @property
    def places(self) -> tuple[Ints, ...]:
        """Each cell's place on each axis."""
        return np.unravel_index(self.keys.astype(np.int64), [len(axis.values) for axis in self.axes])

    def code(self, frame: pl.DataFrame) -> Ints:
        return self.axes[0].code(frame) if len(self.axes) == 1 else cells_of(_keys(self.axes, frame), self.keys[1:])


def _keys(axes: Sequence[VariableCells], frame: pl.DataFrame) -> Floats:
    keys = np.zeros(len(frame))
    for axis in axes:
        keys *= len(axis.values)
        keys += axis.code(frame)
    return keys
