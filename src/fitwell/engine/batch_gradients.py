"""The gradients of a batch of reweighted fits in one pass. Every array has a column for each fit."""

from collections.abc import Callable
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
from fitwell.engine.working import working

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
        members = self.joining.members
        padded = np.vstack([betas, np.zeros(BATCH_SIZE)])
        # One table holds the effect of each joined level, and then the slope of each number.
        effects = _zeros(len(members) + len(self.columns))
        np.concatenate([padded[members].sum(axis=1), padded[self.columns]], out=effects)

        def scores(rows: slice, room: Floats) -> Floats:
            _times(room, self.offset, self.numbers, self.joined, rows.start, self.joining.starts, effects)
            return _scores(family, self.y[rows], self.weight[rows], counts[rows], room)

        return self._summed(scores)

    def gradients_at(self, family: Family, beta: Floats, counts: Ints) -> Floats:
        """The same where all the fits have one β, and so share each row's score."""
        score = working(family, self.y, self.weight, self.times(beta) + self.offset).score
        return self._summed(lambda rows, room: np.multiply(counts[rows], score[rows, None], out=room))

    def _summed(self, scores: Callable[[slice, Floats], Floats]) -> Floats:
        """X' score. `scores` gives those of some rows, and may write in an array of their shape."""
        members = self.joining.members
        sums = _zeros(len(members) + len(self.columns))
        room = _zeros(_CHUNK)
        for start in range(0, len(self), _CHUNK):
            score = np.ascontiguousarray(scores(slice(start, start + _CHUNK), room[: len(self) - start]))
            _add_transposed(sums, score, self.numbers, self.joined, start, self.joining.starts)
        result = np.zeros((self.layout.width + 1, BATCH_SIZE))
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
        _residuals(y, weight, counts, eta)
        return np.multiply(eta, factor, out=eta)
    elif not family.is_least_squares:
        mu = family.mean(eta)
        score = np.where(family.accepts_mean(mu), (y[:, None] - mu) * family.slope(eta) / family.variance(mu), np.nan)
        return np.where(counts > 0, counts * weight[:, None] * score, 0.0)
    _residuals(y, weight, counts, eta)
    return eta


@intrinsic  # type: ignore[untyped-decorator]
def _add_rows(typing: Any, target: Any, to: Any, source: Any, rows: Any, factors: Any) -> Any:
    """`target[to] += factors @ source[rows]` in vector instructions, for C-ordered floats with BATCH_SIZE columns.

    `rows` and `factors` are tuples.
    """

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        vector_type = ir.VectorType(ir.DoubleType(), BATCH_SIZE)

        def place(kind: Any, array: Any, index: Any) -> Any:
            data = context.make_array(kind)(context, builder, array).data
            return builder.gep(builder.bitcast(data, vector_type.as_pointer()), [index])

        total = builder.load(place(target, *arguments[:2]), align=8)
        for term in range(len(rows)):
            factor = ir.Constant(vector_type, None)
            for fit in range(BATCH_SIZE):
                lane = ir.Constant(ir.IntType(32), fit)
                factor = builder.insert_element(factor, builder.extract_value(arguments[4], term), lane)
            row = builder.load(place(source, arguments[2], builder.extract_value(arguments[3], term)), align=8)
            total = builder.fadd(total, builder.fmul(row, factor, flags=["contract"]), flags=["contract"])
        builder.store(total, place(target, *arguments[:2]), align=8)

    places = numba.types.UniTuple(numba.intp, len(rows))
    return numba.void(target, numba.intp, source, places, factors), build


@kernel
def _times(eta: Floats, offset: Floats, dense: Floats, joined: Ints, first: int, starts: Ints, effects: Floats) -> None:
    """η = offset + Xβ for every fit of the batch, in the rows from `first`.

    Each write to η adds several terms. A term past the last repeats it, with a factor of 0.
    """
    slopes = starts[-1]
    for i in range(len(eta)):
        shift = offset[np.uint64(first + i)]
        for fit in range(BATCH_SIZE):
            eta[i, fit] = shift + effects[slopes, fit]
    for j in range(0, len(joined), 3):
        k = min(j + 1, len(joined) - 1)
        m = min(j + 2, len(joined) - 1)
        factors = (1.0, 1.0 * (k > j), 1.0 * (m > k))
        p = joined[j, first:]
        q = joined[k, first:]
        r = joined[m, first:]
        bases = (starts[j], starts[k], starts[m])
        for i in range(len(eta)):
            _add_rows(eta, i, effects, (bases[0] + p[i], bases[1] + q[i], bases[2] + r[i]), factors)
    for j in range(1, len(dense), 2):
        k = min(j + 1, len(dense) - 1)
        x = dense[j, first:]
        z = dense[k, first:]
        for i in range(len(eta)):
            _add_rows(eta, i, effects, (slopes + j, slopes + k), (x[i], z[i] * (k > j)))


@kernel
def _add_transposed(sums: Floats, score: Floats, dense: Floats, joined: Ints, first: int, starts: Ints) -> None:
    """sums += X' score for every fit, by joined level and then by number, from the rows from `first`.

    Each write to a number's sums adds four rows.
    """
    slopes = starts[-1]
    fours = len(score) // 4 * 4
    for j in range(len(joined)):
        code = joined[j, first:]
        base = starts[j]
        for i in range(len(score)):
            _add_rows(sums, base + code[i], score, (i,), (1.0,))
    for i in range(0, fours, 4):
        for k in range(len(dense)):
            x = dense[k, first + i :]
            _add_rows(sums, slopes + k, score, (i, i + 1, i + 2, i + 3), (x[0], x[1], x[2], x[3]))
    for i in range(fours, len(score)):
        for k in range(len(dense)):
            _add_rows(sums, slopes + k, score, (i,), (dense[k, first + i],))


@kernel
def _add_members(result: Floats, sums: Floats, members: Ints) -> None:
    """From joined levels to columns: result[c] += sums[level] for each column c of the level."""
    for level in range(len(members)):
        for column in members[level]:
            _add_rows(result, column, sums, (level,), (1.0,))


@kernel
def _exp(values: Floats, factor: float) -> None:
    """values = exp(factor × values), in place."""
    for i in range(len(values)):
        values[i] = exp(factor * values[i])


@kernel
def _residuals(y: Floats, weight: Floats, counts: Ints, mu: Floats) -> None:
    """mu = weight × count × (y - mu), in place. With a constant for its length, the inner loop would be unrolled and
    not vectorised.
    """
    for i in range(len(y)):
        target = y[i]
        scale = weight[i]
        for fit in range(mu.shape[1]):
            mu[i, fit] = scale * counts[i, fit] * (target - mu[i, fit])
