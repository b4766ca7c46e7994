"""The gradients of many reweighted fits in one pass. Each fit is a lane: a column of every array, side by side."""

from math import factorial

import numpy as np

from fitwell.core.arrays import Floats, Ints
from fitwell.core.block import Block
from fitwell.core.families import Binomial, Family, Gamma, Poisson, QuasiPoisson
from fitwell.engine.kernels import kernel
from fitwell.engine.matrix import Matrix

_CHUNK_CELLS = 16_384  # rows × lanes that stay in the second-level cache beside the tables of effects
_TAYLOR = tuple(1 / factorial(n) for n in range(13))
_ROUNDER = 1.5 * 2.0**52  # adding it rounds to a whole number, which is left in the lowest bits
_LOG2_E, _LN2_HIGH, _LN2_LOW = 1.4426950408889634, 0.6931471803691238, 1.9082149292705877e-10


class LaneMatrix(Matrix):
    """A matrix that keeps its `block`, and the `units` by which its rows are resampled."""

    def __init__(self, block: Block, shift: Floats, units: Floats):
        super().__init__(block, shift)
        self.block, self.units = block, units

    def gradients(self, family: Family, betas: Floats, counts: Ints) -> Floats:
        """X' score for each column of `betas`, with row i taken `counts[i, lane]` times. NaN if a mean is invalid."""
        lanes, starts, members = betas.shape[1], self._joining.starts, self._joining.members
        padded = np.vstack([betas, np.zeros(lanes)])
        slopes, effects = padded[self._columns], padded[members].sum(axis=1)
        by_level, by_number = np.zeros_like(effects), np.zeros_like(slopes)
        step = _CHUNK_CELLS // lanes
        room = np.empty((step, lanes))
        for start in range(0, len(self), step):
            rows = slice(start, start + step)
            numbers = self._dense[:, rows]
            eta = np.matmul(numbers.T, slopes, out=room[: numbers.shape[1]])
            _add_effects(eta, self.offset[rows], self._joined, start, starts, effects)
            score = _scores(family, self.y[rows], self.weight[rows], counts[rows], eta)
            by_number += numbers @ score
            _add_scores(by_level, score, self._joined, start, starts)
        result = np.zeros_like(padded)
        for columns in members.T:
            np.add.at(result, columns, by_level)
        result[self._columns] = by_number
        return result[:-1]


def _scores(family: Family, y: Floats, weight: Floats, counts: Ints, eta: Floats) -> Floats:
    """count × weight × (y - μ) μ' / V(μ). The kernels, which are shortcuts, write it over `eta`."""
    if family.link == "log" and isinstance(family, Poisson | QuasiPoisson):
        _exp(eta.ravel(), 1.0)
        _residuals(y, weight, counts, eta)
    elif family.link == "logit" and isinstance(family, Binomial):
        _exp(eta.ravel(), -1.0)
        _residuals(y, weight, counts, np.reciprocal(np.add(eta, 1, out=eta), out=eta))
    elif family.link == "log" and isinstance(family, Gamma):
        _exp(eta.ravel(), -1.0)
        _residuals(np.ones(len(y)), -weight, counts, np.multiply(eta, y[:, None], out=eta))
    elif family.is_least_squares:
        _residuals(y, weight, counts, eta)
    else:
        mu = family.mean(eta)
        score = np.where(family.accepts_mean(mu), (y[:, None] - mu) * family.slope(eta) / family.variance(mu), np.nan)
        return np.where(counts > 0, counts * weight[:, None] * score, 0.0)
    return eta


@kernel
def _exp(values: Floats, sign: float) -> None:
    """exp(sign × x) = 2ᵏ exp(r) with |r| ≤ ln 2 / 2. Unlike the C library's, it compiles to vector instructions."""
    c = _TAYLOR
    for i in range(len(values)):
        x = sign * values[i]
        x = 700.0 if x > 700.0 else x
        x = -700.0 if x < -700.0 else x
        rounded = x * _LOG2_E + _ROUNDER
        k = rounded - _ROUNDER
        r = x - k * _LN2_HIGH - k * _LN2_LOW
        r2 = r * r
        r4 = r2 * r2
        low = c[0] + r + r2 * (c[2] + c[3] * r)
        middle = c[4] + c[5] * r + r2 * (c[6] + c[7] * r)
        high = c[8] + c[9] * r + r2 * (c[10] + c[11] * r) + r4 * c[12]
        power = np.int64((np.float64(rounded).view(np.int64) + 1023) << 52).view(np.float64)
        values[i] = (low + r4 * (middle + r4 * high)) * power


@kernel
def _residuals(y: Floats, weight: Floats, counts: Ints, mu: Floats) -> None:
    for i in range(len(y)):
        target, scale = y[i], weight[i]
        for lane in range(mu.shape[1]):
            mu[i, lane] = scale * counts[i, lane] * (target - mu[i, lane])


@kernel
def _add_effects(eta: Floats, offset: Floats, joined: Ints, first: int, starts: Ints, effects: Floats) -> None:
    for i in range(len(eta)):
        shift = offset[i]
        for lane in range(eta.shape[1]):
            eta[i, lane] += shift
    for j in range(len(joined)):
        code, table = joined[j, first:], effects[starts[j] :]
        for i in range(len(eta)):
            level = code[i]
            for lane in range(eta.shape[1]):
                eta[i, lane] += table[level, lane]


@kernel
def _add_scores(sums: Floats, score: Floats, joined: Ints, first: int, starts: Ints) -> None:
    for j in range(len(joined)):
        code, table = joined[j, first:], sums[starts[j] :]
        for i in range(len(score)):
            level = code[i]
            for lane in range(score.shape[1]):
                table[level, lane] += score[i, lane]
