"""The loops over level codes. Codes are unsigned, which spares numba a test for negative indices."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np

from fitwell.core.arrays import Floats, Ints

F = TypeVar("F", bound=Callable[..., Any])

_CHUNK = 1024  # rows whose numbers and weights stay in the first-level cache


def kernel(function: F) -> F:
    """Compile a serial loop that releases the GIL, once for each installation."""
    return cast(F, numba.njit(cache=True, nogil=True, error_model="numpy")(function))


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


@kernel
def level_moments(weight: Floats, dense: Floats, joined: Ints, starts: Ints) -> Floats:
    """For each joined level, the sum of weight × number for every row of `dense`.

    Numbers go four at a time, so that one load of a code serves four neighbouring sums.
    """
    count, rows = dense.shape
    sums = np.zeros(((count + 3) // 4, starts[-1], 4))
    weighted = np.zeros((_CHUNK, 4))
    for start in range(0, rows, _CHUNK):
        size = min(_CHUNK, rows - start)
        w = weight[start : start + size]
        for group in range(len(sums)):
            width = min(4, count - 4 * group)
            for k in range(width):
                x = dense[4 * group + k, start : start + size]
                for i in range(size):
                    weighted[i, k] = w[i] * x[i]
            for j in range(len(joined)):
                code, table = joined[j, start : start + size], sums[group, starts[j] :]
                if width == 1:
                    for i in range(size):
                        table[code[i], 0] += weighted[i, 0]
                    continue
                for i in range(size):
                    level = code[i]
                    for k in range(4):
                        table[level, k] += weighted[i, k]
    return sums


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
def add_moments(gram: Floats, moments: Floats, members: Ints, dense_columns: Ints) -> None:
    """Add to `gram` what `level_moments` found. Half of the diagonal is added, since the caller adds the transpose."""
    for level in range(len(members)):
        for column in members[level]:
            for k, partner in enumerate(dense_columns):
                gram[column, partner] += moments[k // 4, level, k % 4]
            for partner in members[level]:
                gram[column, partner] += moments[0, level, 0] / 2
