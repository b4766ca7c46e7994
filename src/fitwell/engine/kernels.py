"""The loops over level codes. Codes are unsigned, which spares numba a test for negative indices."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np

from fitwell.core.arrays import Floats, Ints
from fitwell.engine.vectors import add_four

F = TypeVar("F", bound=Callable[..., Any])

_CHUNK = 512  # rows whose numbers and weights stay in the first-level cache


def kernel(function: F) -> F:
    """Compile a serial loop that releases the GIL, once for each installation."""
    return cast(F, numba.njit(cache=True, nogil=True, error_model="numpy")(function))


def summing_kernel(function: F) -> F:
    """A kernel whose sums may be taken in any order, and so in vector lanes. NaN and infinity keep their meaning."""
    return cast(F, numba.njit(cache=True, nogil=True, error_model="numpy", fastmath={"reassoc", "contract"})(function))


@kernel
def join(joined: Ints, code: Ints, size: int) -> None:
    """Append a code with `size` values to a joined code, as its last digit."""
    for i in range(len(joined)):
        joined[i] = joined[i] * size + code[i]


@kernel
def add_effects(eta: Floats, joined: Ints, starts: Ints, effects: Floats) -> None:
    for j in range(len(joined)):
        code, table = joined[j], effects[starts[j] :]
        for i in range(len(eta)):
            eta[i] += table[code[i]]


@kernel
def level_sums(values: Floats, joined: Ints, starts: Ints) -> Floats:
    sums = np.zeros(starts[-1])
    for j in range(len(joined)):
        code, table = joined[j], sums[starts[j] :]
        for i in range(len(values)):
            table[code[i]] += values[i]
    return sums


@summing_kernel
def moments(
    score: Floats, weight: Floats, dense: Floats, joined: Ints, starts: Ints, with_square: bool
) -> tuple[Floats, Floats]:
    """Sums of the score and of weight × each row of `dense`: times each row of `dense`, and by joined level.

    These go four at a time. Four by two running sums fill the vector registers, and a level's four sums are one
    vector. Only the first row and the lower triangle of the square are complete.
    """
    count, rows = dense.shape
    groups = count // 4 + 1
    square, by_level = np.zeros((4 * groups, count + 1)), np.zeros((groups, starts[-1], 4))
    left = np.zeros((4, _CHUNK + 8))  # rows a page apart would compete for the same lines of the cache
    a0, a1, a2, a3 = left[0], left[1], left[2], left[3]
    for start in range(0, rows, _CHUNK):
        stop = min(rows, start + _CHUNK)
        size, w, codes = stop - start, weight[start:stop], joined[:, start:stop]
        for group in range(groups):
            top = 4 * group
            for k in range(min(4, count + 1 - top)):
                out, x = left[k], dense[top + k - 1, start:stop] if top + k else score[start:stop]
                for i in range(size):
                    out[i] = w[i] * x[i] if top + k else x[i]
            table = by_level[group]
            for j in range(len(joined)):
                code, base = codes[j], starts[j]
                for i in range(size):
                    add_four(table, base + code[i], a0[i], a1[i], a2[i], a3[i])
            for c in range(0, (min(top + 3, count) if top else count) * with_square, 2):
                x, y = dense[c, start:stop], dense[min(c + 1, count - 1), start:stop]
                x0 = x1 = x2 = x3 = y0 = y1 = y2 = y3 = 0.0
                for i in range(size):
                    x0, x1, x2, x3 = x0 + a0[i] * x[i], x1 + a1[i] * x[i], x2 + a2[i] * x[i], x3 + a3[i] * x[i]
                    y0, y1, y2, y3 = y0 + a0[i] * y[i], y1 + a1[i] * y[i], y2 + a2[i] * y[i], y3 + a3[i] * y[i]
                for k, total in enumerate((x0, x1, x2, x3, y0, y1, y2, y3)):
                    square[top + k % 4, c + k // 4] += total
    return square, by_level


@kernel
def add_pairs(gram: Floats, weight: Floats, joined: Ints, starts: Ints, members: Ints) -> None:
    """Add to `gram` the weight that levels of different joined codes share, in the columns that they stand for."""
    for a in range(len(joined)):
        for b in range(a):
            first, second = joined[a], joined[b]
            rows, columns = members[starts[a] : starts[a + 1]], members[starts[b] : starts[b + 1]]
            shared = np.zeros((len(rows), len(columns)))
            for i in range(len(weight)):
                shared[first[i], second[i]] += weight[i]
            used = np.unique(rows)
            folded = np.zeros((len(used), len(columns)))
            for level in range(len(rows)):
                source = shared[level]
                for column in rows[level]:
                    if column < len(gram) - 1:
                        target = folded[np.searchsorted(used, column)]
                        for other in range(len(columns)):
                            target[other] += source[other]
            for place, column in enumerate(used):
                for other in range(len(columns)):
                    for partner in columns[other]:
                        gram[column, partner] += folded[place, other]


@kernel
def add_moments(gradient: Floats, gram: Floats, by_level: Floats, members: Ints, dense_columns: Ints) -> None:
    """Add what `moments` found by level. Half of the diagonal is added, since the caller adds the transpose."""
    for level in range(len(members)):
        for column in members[level]:
            gradient[column] += by_level[0, level, 0]
            for k, partner in enumerate(dense_columns):
                gram[column, partner] += by_level[(k + 1) // 4, level, (k + 1) % 4]
            for partner in members[level]:
                gram[column, partner] += by_level[0, level, 1] / 2
