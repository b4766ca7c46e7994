"""X'WX of a model with large random effects, and the factors of that matrix plus a penalty.

No row has two levels of one factor, so the factor's own part of X'WX has only a small block for each level. The
largest factor's columns come last, and are eliminated first, as in the blocked Cholesky factor of MixedModels.jl. A
factor in which it is nested keeps its blocks, and can go next. What is left, the Schur complement, is dense and much
smaller.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg import cho_solve, lapack

from fitwell.core.arrays import Floats, Ints, Mask
from fitwell.engine.penalised import kernels

Sparse = Any  # scipy.sparse.csr_array


@dataclass(frozen=True)
class Border:
    """The rows of X'WX, up to its diagonal, for a random effect that is set apart.

    They are `cross` in the leading columns, `sparse` in those of other random effects, and then a block for each level.
    """

    cross: Floats
    sparse: Sparse
    blocks: Floats

    @property
    def span(self) -> slice:
        """Its own columns."""
        start = self.cross.shape[1] + self.sparse.shape[1]
        return slice(start, start + len(self.cross))

    def __add__(self, other: "Border") -> "Border":
        return Border(self.cross + other.cross, self.sparse + other.sparse, self.blocks + other.blocks)

    def times(self, right: Floats) -> Floats:
        """B times the part of `right` before its own columns, where B is `cross` beside `sparse`."""
        leading = self.cross.shape[1]
        return np.asarray(self.cross @ right[:leading] + self.sparse @ right[leading : self.span.start])

    def transposed_times(self, own: Floats) -> Floats:
        return np.concatenate([self.cross.T @ own, self.sparse.T @ own])

    def whitened(self) -> "Border":
        """WB beside W, where W'W is the inverse of the blocks."""
        whitener = block_whitener(self.blocks)
        others = _block_diagonal(whitener) @ self.sparse if self.sparse.nnz else self.sparse
        return Border(by_blocks(whitener, self.cross), others, whitener)

    def without(self, nested: "Border") -> "Border":
        """What is left once the whitened border of a factor nested in this one has been eliminated."""
        before = self.sparse.shape[1]
        shared = nested.sparse[:, before : before + len(self.cross)]
        square = (shared.T @ shared).tocoo()
        size = self.blocks.shape[1]
        blocks = self.blocks.copy()
        blocks[square.row // size, square.row % size, square.col % size] -= square.data
        others = sparse.csr_array(self.sparse - shared.T @ nested.sparse[:, :before])
        return Border(self.cross - shared.T @ nested.cross, others, blocks)


@dataclass(frozen=True)
class Gram:
    """`dense` is the square of the first columns, and the `borders` follow. Each is nested in the one before."""

    dense: Floats
    borders: tuple[Border, ...] = ()

    def __add__(self, other: "Gram") -> "Gram":
        return Gram(self.dense + other.dense, tuple(a + b for a, b in zip(self.borders, other.borders, strict=True)))

    def __matmul__(self, right: Floats) -> Floats:
        result = np.zeros(right.shape)
        result[: len(self.dense)] = self.dense @ right[: len(self.dense)]
        for border in self.borders:
            own = right[border.span]
            result[: border.span.start] += border.transposed_times(own)
            result[border.span] = border.times(right) + by_blocks(border.blocks, own)
        return result

    def diagonal_blocks(self, columns: Ints) -> Floats:
        """The square of each row of `columns`, which are all of one border's or none of any."""
        place = _place(self.borders, columns)
        return self.dense[block_index(columns)] if place is None else self.borders[place].blocks


class NotPositiveError(ArithmeticError):
    """Rounding has left the penalised X'WX without a Cholesky factor."""


class Factors:
    """Of H = X'WX + S, for a penalty S given as (columns, blocks) pairs. Columns that are not `kept` stay at 0.

    The `borders` are whitened. With A the dense square, `upper` is the Cholesky factor of A - Σ (WB)'(WB).
    """

    def __init__(self, gram: Gram, penalties: list[tuple[Ints, Floats]], kept: Mask):
        schur = gram.dense.copy()
        waiting = list(gram.borders)
        for columns, penalty in penalties:
            if (place := _place(waiting, columns)) is None:
                schur[block_index(columns)] += penalty
            else:
                waiting[place] = replace(waiting[place], blocks=waiting[place].blocks + penalty)
        self.kept = kept
        self.borders: list[Border] = []
        while waiting:
            last = waiting.pop().whitened()
            _eliminate(last, schur)
            waiting = [border.without(last) for border in waiting]
            self.borders.insert(0, last)
        dropped = np.flatnonzero(~kept)
        schur[dropped] = 0
        schur[:, dropped] = 0
        schur[dropped, dropped] = 1
        # The lower triangle of the transpose is the upper one, and LAPACK takes it without a copy.
        lower, failed = lapack.dpotrf(schur.T, lower=True, overwrite_a=True)
        if failed:
            raise NotPositiveError
        self.upper = lower.T

    @property
    def log_determinant(self) -> float:
        whitened = sum(np.log(np.diagonal(border.blocks, axis1=1, axis2=2)).sum() for border in self.borders)
        return float(2 * (np.log(np.diag(self.upper)).sum() - whitened))

    def solve(self, right: Floats) -> Floats:
        """H⁻¹ times a vector, or times each column of a matrix."""
        result = np.array(right, float)
        for border in reversed(self.borders):
            result[border.span] = by_blocks(border.blocks, result[border.span])
            result[: border.span.start] -= border.transposed_times(result[border.span])
        head = result[: len(self.upper)]
        head[~self.kept] = 0
        head[:] = cho_solve((self.upper.T, True), head, check_finite=False)
        for border in self.borders:
            left = result[border.span] - border.times(result)
            result[border.span] = by_blocks(border.blocks.transpose(0, 2, 1), left)
        return result

    @cached_property
    def dense_inverse(self) -> Floats:
        """The part of H⁻¹ for all but the borders' columns."""
        if not len(self.upper):  # which LAPACK refuses
            return np.zeros((0, 0))
        half = lapack.dpotri(self.upper.T, lower=True)[0].T
        inverse: Floats = half + half.T
        np.fill_diagonal(inverse, np.diag(half) * self.kept)
        return inverse

    def inverse_blocks(self, columns: Ints) -> Floats:
        """The blocks on the diagonal of H⁻¹ for each row of `columns`."""
        if (place := _place(self.borders, columns)) is None:
            return self.dense_inverse[block_index(columns)]
        border = self.borders[place]
        size = columns.shape[1]
        forms = np.eye(size) + self._forms(border.cross, border.sparse, size, self.borders[:place])
        return np.asarray(np.einsum("lba,lbc,lcd->lad", border.blocks, forms, border.blocks))

    def quadratic_forms(self, rows: Sparse) -> Floats:
        """x'H⁻¹x for each row x of a sparse matrix."""
        leading = self.borders[0].cross.shape[1] if self.borders else len(self.upper)
        return self._forms(rows[:, :leading].toarray(), rows[:, leading:], 1, self.borders).ravel()

    def _forms(self, cross: Floats, others: Sparse, size: int, borders: Sequence[Border]) -> Floats:
        """The blocks on the diagonal of BH⁻¹B'. B is `cross` beside `others`, and ends with the `borders`."""
        leading = cross.shape[1]
        forms = np.zeros((len(cross) // size, size, size))
        for border in reversed(borders):
            before = border.sparse.shape[1]
            own = others[:, before:] @ _block_diagonal(border.blocks).T
            for a, b in np.ndindex(size, size):
                forms[:, a, b] += (own[a::size] * own[b::size]).sum(axis=1)
            cross = cross - own @ border.cross
            others = others[:, :before] - own @ border.sparse
        inverse = self.dense_inverse
        left = cross @ inverse[:leading, :leading]
        if others.nnz:
            left += 2 * (others @ inverse[leading:, :leading])
            forms += kernels.block_forms(inverse[leading:, leading:], *_arrays(others), size)
        shape = len(forms), size, leading
        mixed = np.einsum("lap,lbp->lab", left.reshape(shape), cross.reshape(shape))
        return np.asarray(forms + (mixed + mixed.transpose(0, 2, 1)) / 2)


def _eliminate(whitened: Border, schur: Floats) -> None:
    """Take (WB)'(WB) off the upper triangle of the dense square."""
    leading = whitened.cross.shape[1]
    schur[:leading, :leading] -= whitened.cross.T @ whitened.cross
    if len(schur) > leading:
        others = whitened.sparse[:, : len(schur) - leading]
        schur[:leading, leading:] -= (others.T @ whitened.cross).T
        kernels.subtract_squares(schur[leading:, leading:], *_arrays(others))


def _place(borders: Sequence[Border], columns: Ints) -> int | None:
    """Which border has these columns, if any."""
    return next((place for place, border in enumerate(borders) if border.span.start == columns.flat[0]), None)


def _block_diagonal(blocks: Floats) -> Sparse:
    levels = np.arange(len(blocks) + 1)
    return sparse.bsr_array((blocks, levels[:-1], levels)).tocsr()


def block_index(columns: Ints) -> tuple[Ints, Ints]:
    """Indexes the square block of a matrix that each row of `columns` spans."""
    return columns[:, :, None], columns[:, None, :]


def by_blocks(blocks: Floats, right: Floats) -> Floats:
    """A block-diagonal matrix times a vector or a matrix. A single block stands for any number of its like."""
    if not right.size:
        return right
    stacked = right.reshape(len(right) // blocks.shape[1], blocks.shape[1], -1)
    return np.asarray(blocks * stacked if blocks.shape[1] == 1 else blocks @ stacked).reshape(right.shape)


def block_whitener(blocks: Floats) -> Floats:
    """For each block D, the lower triangle W with W'W = D⁻¹."""
    if blocks.shape[1] == 1:  # NumPy's loop over matrices would take most of the time
        return np.asarray(blocks**-0.5)
    try:
        return np.asarray(np.linalg.inv(np.linalg.cholesky(blocks)))
    except np.linalg.LinAlgError:
        raise NotPositiveError from None


def block_inverse(blocks: Floats) -> Floats:
    whitener = block_whitener(blocks)
    return np.asarray(np.einsum("lba,lbc->lac", whitener, whitener))


def _arrays(matrix: Sparse) -> tuple[Ints, Ints, Floats]:
    return matrix.indptr.astype(np.int64), matrix.indices.astype(np.uint32), matrix.data
