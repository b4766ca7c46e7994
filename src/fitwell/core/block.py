"""Encoded rows, as the solvers see them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fitwell.core.arrays import Floats, Ints, Mask


@dataclass(frozen=True)
class Layout:
    """Where a block's parts lie among the columns of the model matrix.

    The intercept, if any, is column 0. Number j is column `numbers[j]`. Code j spans the columns `codes[j]`: a row with
    code c > 0 has a 1 in column `codes[j][c - 1]`, and a row with code 0 (the reference) has none.
    """

    intercept: bool = True
    numbers: tuple[int, ...] = ()
    codes: tuple[range, ...] = ()

    @cached_property
    def width(self) -> int:
        return self.intercept + len(self.numbers) + sum(map(len, self.codes))


@dataclass(frozen=True)
class Block:
    """Rows with positive weight. Arrays may be views of the user's table, so nothing writes to them.

    `offset` includes the log of the exposure. `fold` is each row's fold, where a solver shares work between folds.
    """

    layout: Layout
    numbers: tuple[Floats, ...]
    codes: tuple[Ints, ...]
    y: Floats
    weight: Floats
    offset: Floats
    fold: Ints | None = None

    def __len__(self) -> int:
        return len(self.y)

    def take(self, rows: Ints | Mask | slice) -> "Block":
        return Block(
            self.layout,
            tuple(values[rows] for values in self.numbers),
            tuple(values[rows] for values in self.codes),
            self.y[rows],
            self.weight[rows],
            self.offset[rows],
            None if self.fold is None else self.fold[rows],
        )

    def dense(self) -> Floats:
        """The model matrix with its dummies written out, for the few methods that need it."""
        matrix = np.zeros((len(self), self.layout.width), order="F")
        matrix[:, : self.layout.intercept] = 1
        for column, values in zip(self.layout.numbers, self.numbers, strict=True):
            matrix[:, column] = values
        for columns, code in zip(self.layout.codes, self.codes, strict=True):
            rows = np.flatnonzero(code)
            matrix[rows, columns.start - 1 + code[rows].astype(np.intp)] = 1
        return matrix
