"""X'WX of a model with a large random effect, and the factors of that matrix plus a penalty.

No row has two levels of one factor, so the factor's own part of X'WX has only a small block for each level. The
largest factor's columns come last, and are eliminated first, as in the blocked Cholesky factor of MixedModels.jl. What
is left, the Schur complement, is dense and much smaller.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg import cho_solve, lapack

from fitwell.core.arrays import Floats, Ints, Mask
from fitwell.engine.penalised import kernels

Sparse = Any  # scipy.sparse.csr_array


@dataclass(frozen=True)
class Gram:
    """`dense` is the square of all but the last factor's columns, and `blocks` has that factor's block for each level.

    Its products with the other columns are `cross`, for the leading ones, and then `sparse`, for other random effects.
    """

    dense: Floats
    blocks: Floats
    cross: Floats
    sparse: Sparse

    @classmethod
    def of(cls, dense: Floats) -> "Gram":
        """With no factor set apart."""
        return cls(dense, np.zeros((0, 1, 1)), np.zeros((0, len(dense))), sparse.csr_array((0, 0)))

    def __add__(self, other: "Gram") -> "Gram":
        return Gram(
            self.dense + other.dense, self.blocks + other.blocks, self.cross + other.cross, self.sparse + other.sparse
        )

    def __matmul__(self, vector: Floats) -> Floats:
        head, tail = np.split(vector, [len(self.dense)])
        leading = self.cross.shape[1]
        upper = self.dense @ head + np.r_[tail @ self.cross, tail @ self.sparse]
        lower = by_blocks(self.blocks, tail) + self.cross @ head[:leading] + self.sparse @ head[leading:]
        return np.concatenate([upper, lower])

    def diagonal_blocks(self, columns: Ints) -> Floats:
        """The square of each row of `columns`, which are all of the last factor's or none of them."""
        return self.blocks if columns.flat[0] >= len(self.dense) else self.dense[block_index(columns)]


class NotPositiveError(ArithmeticError):
    """Rounding has left the penalised X'WX without a Cholesky factor."""


class Factors:
    """Of H = X'WX + S, for a penalty S given as (columns, blocks) pairs. Columns that are not `kept` stay at 0.

    With D the last factor's blocks, B its products with the other columns and A their square, `whitener` W has
    W'W = D⁻¹, and `upper` is the Cholesky factor of A - (WB)'(WB).
    """

    def __init__(self, gram: Gram, penalties: list[tuple[Ints, Floats]], kept: Mask):
        schur = gram.dense.copy()
        blocks = gram.blocks
        for columns, penalty in penalties:
            if columns.flat[0] >= len(schur):
                blocks = blocks + penalty
            else:
                schur[block_index(columns)] += penalty
        self.kept = kept
        self.whitener = block_whitener(blocks)
        self.cross = by_blocks(self.whitener, gram.cross)
        self.sparse = gram.sparse
        leading = self.cross.shape[1]
        if len(blocks):
            schur[:leading, :leading] -= self.cross.T @ self.cross
        if gram.sparse.nnz:
            levels = np.arange(len(blocks) + 1)
            self.sparse = sparse.bsr_array((self.whitener, levels[:-1], levels)).tocsr() @ gram.sparse
            schur[:leading, leading:] -= (self.sparse.T @ self.cross).T
            kernels.subtract_squares(schur[leading:, leading:], *_arrays(self.sparse))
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
        whitened = np.log(np.diagonal(self.whitener, axis1=1, axis2=2)).sum()
        return float(2 * (np.log(np.diag(self.upper)).sum() - whitened))

    def solve(self, right: Floats) -> Floats:
        """H⁻¹ times a vector, or times each column of a matrix."""
        head, tail = self._reduced(right)
        head = cho_solve((self.upper.T, True), head, check_finite=False)
        leading = self.cross.shape[1]
        tail = tail - self.cross @ head[:leading] - self.sparse @ head[leading:]
        return np.concatenate([head, by_blocks(self.whitener.transpose(0, 2, 1), tail)])

    @cached_property
    def dense_inverse(self) -> Floats:
        """The part of H⁻¹ for all but the last factor's columns."""
        half = lapack.dpotri(self.upper.T, lower=True)[0].T
        inverse: Floats = half + half.T
        np.fill_diagonal(inverse, np.diag(half) * self.kept)
        return inverse

    def inverse_blocks(self, columns: Ints) -> Floats:
        """The blocks on the diagonal of H⁻¹ for each row of `columns`."""
        inverse = self.dense_inverse
        if columns.flat[0] < len(inverse):
            return inverse[block_index(columns)]
        levels, size = columns.shape
        leading = self.cross.shape[1]
        left = self.cross @ inverse[:leading, :leading]
        forms = np.broadcast_to(np.eye(size), (levels, size, size))
        if self.sparse.nnz:
            left += 2 * (self.sparse @ inverse[leading:, :leading])
            forms = forms + kernels.block_forms(inverse[leading:, leading:], *_arrays(self.sparse), size)
        mixed = np.einsum("lap,lbp->lab", left.reshape(levels, size, -1), self.cross.reshape(levels, size, -1))
        forms = forms + (mixed + mixed.transpose(0, 2, 1)) / 2
        return np.asarray(np.einsum("lba,lbc,lcd->lad", self.whitener, forms, self.whitener))

    def quadratic_forms(self, rows: Sparse) -> Floats:
        """x'H⁻¹x for each row x of a sparse matrix."""
        width = len(self.upper)
        head = rows[:, :width].toarray()
        own = np.zeros(len(head))
        if len(self.whitener):
            levels = np.arange(len(self.whitener) + 1)
            tail = rows[:, width:] @ sparse.bsr_array((self.whitener, levels[:-1], levels)).T.tocsr()
            head -= np.hstack([tail @ self.cross, (tail @ self.sparse).toarray()])
            own = tail.power(2).sum(axis=1)
        return np.asarray(own + np.einsum("ij,ij->i", head @ self.dense_inverse, head))

    def _reduced(self, right: Floats) -> tuple[Floats, Floats]:
        head, tail = np.split(right, [len(self.upper)])
        tail = by_blocks(self.whitener, tail)
        head = head - np.concatenate([self.cross.T @ tail, self.sparse.T @ tail])
        head[~self.kept] = 0
        return head, tail


def block_index(columns: Ints) -> tuple[Ints, Ints]:
    """Indexes the square block of a matrix that each row of `columns` spans."""
    return columns[:, :, None], columns[:, None, :]


def by_blocks(blocks: Floats, right: Floats) -> Floats:
    """A block-diagonal matrix times a vector or a matrix. A single block stands for any number of its like."""
    if not len(right):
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
