"""Rows whose columns are those of a sparse matrix, which is never written out."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fitwell.core.arrays import Floats, Ints, Mask
from fitwell.core.block import Block, Layout
from fitwell.engine.net.fold_sorted_block import FoldSortedBlock


@dataclass(frozen=True)
class SparseLayout(Layout):
    """An intercept and so many `columns`, which are neither numbers nor codes."""

    columns: int = 0

    @property
    def width(self) -> int:
        return 1 + self.columns


@dataclass(frozen=True)
class SparseBlock(Block):
    """`matrix` has compressed rows, and starts with a column of ones."""

    matrix: Any = None

    def take(self, rows: Ints | Mask | slice) -> "SparseBlock":
        return SparseBlock(**vars(super().take(rows)), matrix=self.matrix[rows])


@dataclass(frozen=True)
class SortedSparseBlock(FoldSortedBlock):
    """The columns are not centred, since that would fill them."""

    block: SparseBlock

    @classmethod
    def of(cls, block: Block, shift: Floats, folds: int) -> "SortedSparseBlock":
        assert isinstance(block, SparseBlock)
        part = np.zeros(len(block), int) if block.fold is None else block.fold + 1
        edges = [0, *np.bincount(part, minlength=folds + 1).cumsum().tolist()]
        return cls(block.take(np.argsort(part, kind="stable")), np.ones((1, len(block))), edges)

    def times(self, betas: Floats) -> Floats:
        return np.ascontiguousarray(betas @ self.block.matrix.T)

    def transposed_times(self, values: Floats) -> Floats:
        return np.asarray(values @ self.block.matrix)

    def sandwich(self, weight: Floats, rows: slice = slice(None)) -> Floats:
        x = self.block.matrix[rows]
        return np.asarray(((x.T * weight[rows]) @ x).toarray())

    def moments(self) -> Floats:
        x = self.block.matrix
        weight = self.block.weight
        return np.array([[weight[rows] @ values[rows] for rows in self.parts] for values in (x, x**2)])

    def sparse(self) -> Any:
        return self.block.matrix.tocsc()
