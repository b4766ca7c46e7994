"""The gradients of a batch of reweighted fits in one pass. Every array has a column for each fit."""

from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.extending import intrinsic

from fitwell.core.arrays import Floats, Ints
from fitwell.core.block import Block
from fitwell.core.families import Family
from fitwell.engine.kernels import kernel
from fitwell.engine.matrix import Matrix
from fitwell.engine.vectors import exp

BATCH_SIZE = 16  # fits in one pass: 16 floats are two cache lines, and a whole number of vector registers
_CHUNK = 1536  # rows whose fits stay in the second-level cache beside the tables of effects


class BatchMatrix(Matrix):
    """A matrix that keeps its `block`, and the `units` by which its rows are resampled."""

    def __init__(self, block: Block, shift: Floats, units: Floats):
        super().__init__(block, shift)
        self.block = block
        self.units = units

    def gradients(self, family: Family, betas: Floats, counts: Ints) -> Floats:
        """X' score for each column of `betas`, with row i taken `counts[i, fit]` times. NaN if a mean is invalid."""
        assert betas.shape[1] == counts.shape[1] == BATCH_SIZE
        starts = self.joining.starts
        members = self.joining.members
        padded = np.vstack([betas, np.zeros(BATCH_SIZE)])
        # One table holds the effect of each joined level, and then the slope of each number.
        size = len(members) + len(self.columns)
        count = len(self)
        effects = _zeros(size)
        sums = _zeros(size)
        room = _zeros(_CHUNK)
        np.concatenate([padded[members].sum(axis=1), padded[self.columns]], out=effects)
        for start in range(0, count, _CHUNK):
            rows = slice(start, start + _CHUNK)
            eta = room[: count - start]
            _times(eta, self.offset, self.numbers, self.joined, start, starts, effects)
            score = _scores(family, self.y[rows], self.weight[rows], counts[rows], eta)
            _add_transposed(sums, np.ascontiguousarray(score), self.numbers, self.joined, start, starts)
        result = np.zeros_like(padded)
        _add_members(result, sums, members)
        result[self.columns] = sums[len(members) :]
        return result[:-1]


def _zeros(rows: int) -> Floats:
    """Zeros with a column for each fit, aligned to a cache line, so that no vector straddles two."""
    room = np.zeros(rows * BATCH_SIZE + 8)
    start = -room.ctypes.data % 64 // 8
    return room[start : start + rows * BATCH_SIZE].reshape(rows, BATCH_SIZE)


def _scores(family: Family, y: Floats, weight: Floats, counts: Ints, eta: Floats) -> Floats:
    """count × weight × (y - μ) μ' / V(μ). The shortcuts for the commonest families write it over `eta`."""
    power = family.log_linear_power
    if power == 1:
        _exp(eta.ravel(), 1.0)
    elif family.is_logistic:
        _exp(eta.ravel(), -1.0)
        np.reciprocal(np.add(eta, 1, out=eta), out=eta)
    elif power is not None:
        factor = eta.copy()
        _exp(factor.ravel(), 1 - power)
        _exp(eta.ravel(), 1.0)
        _residuals(y, weight, counts.ravel(), eta.ravel())
        return np.multiply(eta, factor, out=eta)
    elif not family.is_least_squares:
        mu = family.mean(eta)
        score = np.where(family.accepts_mean(mu), (y[:, None] - mu) * family.slope(eta) / family.variance(mu), np.nan)
        return np.where(counts > 0, counts * weight[:, None] * score, 0.0)
    _residuals(y, weight, counts.ravel(), eta.ravel())
    return eta


@intrinsic  # type: ignore[untyped-decorator]
def _add_row(typing: Any, target: Any, to: Any, source: Any, row: Any, factor: Any) -> Any:
    """`target[to] += factor * source[row]` in vector instructions, for C-ordered floats with BATCH_SIZE columns."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        vector_type = ir.VectorType(ir.DoubleType(), BATCH_SIZE)

        def place(kind: Any, array: Any, index: Any) -> Any:
            data = context.make_array(kind)(context, builder, array).data
            return builder.gep(builder.bitcast(data, vector_type.as_pointer()), [index])

        factors = ir.Constant(vector_type, None)
        for fit in range(BATCH_SIZE):
            factors = builder.insert_element(factors, arguments[4], ir.Constant(ir.IntType(32), fit))
        product = builder.fmul(builder.load(place(source, *arguments[2:4]), align=8), factors, flags=["contract"])
        total = place(target, *arguments[:2])
        builder.store(builder.fadd(builder.load(total, align=8), product, flags=["contract"]), total, align=8)

    return numba.void(target, numba.intp, source, numba.intp, numba.float64), build


@kernel
def _times(eta: Floats, offset: Floats, dense: Floats, joined: Ints, first: int, starts: Ints, effects: Floats) -> None:
    """η = offset + Xβ for every fit of the batch, in the rows from `first`."""
    slopes = starts[-1]
    for i in range(len(eta)):
        row = np.uint64(first + i)
        shift = offset[row]
        for fit in range(BATCH_SIZE):
            eta[i, fit] = shift
    for j in range(len(joined)):
        code = joined[j, first:]
        base = starts[j]
        for i in range(len(eta)):
            _add_row(eta, i, effects, base + code[i], 1.0)
    for k in range(len(dense)):
        x = dense[k, first:]
        for i in range(len(eta)):
            _add_row(eta, i, effects, slopes + k, x[i])


@kernel
def _add_transposed(sums: Floats, score: Floats, dense: Floats, joined: Ints, first: int, starts: Ints) -> None:
    """sums += X' score for every fit, by joined level and then by number, from the rows from `first`."""
    slopes = starts[-1]
    for i in range(len(score)):
        row = np.uint64(first + i)
        for j in range(len(joined)):
            _add_row(sums, starts[j] + joined[j, row], score, i, 1.0)
        for k in range(len(dense)):
            _add_row(sums, slopes + k, score, i, dense[k, row])


@kernel
def _add_members(result: Floats, sums: Floats, members: Ints) -> None:
    """From joined levels to columns: result[c] += sums[level] for each column c of the level."""
    for level in range(len(members)):
        for column in members[level]:
            _add_row(result, column, sums, level, 1.0)


@kernel
def _exp(values: Floats, factor: float) -> None:
    """values = exp(factor × values), in place."""
    for i in range(len(values)):
        values[i] = exp(factor * values[i])


@kernel
def _residuals(y: Floats, weight: Floats, counts: Ints, mu: Floats) -> None:
    """mu = weight × count × (y - mu), in place. `counts` and `mu` are flattened from rows × fits."""
    for i in range(len(y)):
        target = y[i]
        scale = weight[i]
        for fit in range(BATCH_SIZE):
            at = np.uint64(BATCH_SIZE * i + fit)
            mu[at] = scale * counts[at] * (target - mu[at])
