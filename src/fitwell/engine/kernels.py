"""Compiled loops for Xβ, X'r and X'WX, where X is held as numbers and level codes.

Several small factors share one joined code. `joined[j, i]` is row i's value of code j, `starts[j]` is where that code's
levels begin in a table of them all, and `members[level]` lists the columns of X that are 1 at a level. Codes are
unsigned, which spares numba a test for negative indices.

In a kernel, sorting or assigning an array to a slice adds seconds of compiling, so a plain loop is preferred.
"""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np

from fitwell.core.arrays import Floats, Ints
from fitwell.engine.vectors import add_four, pointer

F = TypeVar("F", bound=Callable[..., Any])

_CHUNK = 512  # rows whose numbers and weights stay in the first-level cache
_LINE = 8  # floats in a line of the cache


def kernel(function: F) -> F:
    """Compile a serial loop that releases the GIL, once for each installation."""
    return _compiled(function)


def summing_kernel(function: F) -> F:
    """A kernel whose sums may be taken in any order, and so in vector lanes. NaN and infinity keep their meaning."""
    return _compiled(function, fastmath={"reassoc", "contract"})


def _compiled(function: F, **options: Any) -> F:
    options |= {"nogil": True, "error_model": "numpy"}
    try:
        return cast(F, numba.njit(cache=True, **options)(function))
    except RuntimeError:  # numba has no folder to write in, as in a read-only container, so each process compiles
        return cast(F, numba.njit(**options)(function))


@kernel
def join(joined: Ints, code: Ints, size: int) -> None:
    """Append a code with `size` values to a joined code, as its last digit."""
    for i in range(len(joined)):
        joined[i] = joined[i] * size + code[i]


@kernel
def add_effects(eta: Floats, joined: Ints, starts: Ints, effects: Floats) -> None:
    """The factors' part of Xβ: eta[i] += Σ_j effects[starts[j] + joined[j, i]], three codes to a pass."""
    for j in range(0, len(joined) - 2, 3):
        p = joined[j]
        q = joined[j + 1]
        r = joined[j + 2]
        first = effects[starts[j] :]
        second = effects[starts[j + 1] :]
        third = effects[starts[j + 2] :]
        for i in range(len(eta)):
            eta[i] += first[p[i]] + second[q[i]] + third[r[i]]
    for j in range(len(joined) // 3 * 3, len(joined)):
        p = joined[j]
        first = effects[starts[j] :]
        for i in range(len(eta)):
            eta[i] += first[p[i]]


@kernel
def level_sums(values: Floats, joined: Ints, starts: Ints) -> Floats:
    """The factors' part of X'r: for each joined level, Σ values[i] over its rows."""
    sums = np.zeros(starts[-1])
    for j in range(len(joined)):
        code = joined[j]
        table = sums[starts[j] :]
        for i in range(len(values)):
            table[code[i]] += values[i]
    return sums


@kernel
def linear(addresses: Ints, shifts: Floats, slopes: Floats, rows: int) -> Floats:
    """slopes[0] + Σ slope × (number - shift), for the columns of numbers at these `addresses`.

    Numba would compile anew for each length of a tuple of arrays, and one array of them all would be a copy.
    """
    eta = np.full(rows, slopes[0])
    for start in range(0, rows, 4 * _CHUNK):
        out = eta[start : start + 4 * _CHUNK]
        for j, address in enumerate(addresses):
            x = numba.carray(pointer(address), rows)[start:]
            slope = slopes[j + 1]
            shift = shifts[j]
            for i in range(len(out) if slope else 0):
                out[i] += slope * (x[i] - shift)
    return eta


@kernel
def _chunk_of_ones(count: int) -> Floats:
    """So many rows, each starting on a line of the cache, since a vector that straddles two takes twice as long."""
    width = _CHUNK + _LINE  # rows exactly a page apart would compete for the same lines
    room = np.ones(count * width + _LINE)
    start = -np.intp(room.ctypes.data // 8) % _LINE
    return room[start : start + count * width].reshape(count, width)


@kernel
def _load(dense: Floats, addresses: Ints, shifts: Floats, start: int, stop: int) -> None:
    """dense[j + 1] = number j - shifts[j], for the rows from `start` to `stop`."""
    for j, address in enumerate(addresses):
        out = dense[j + 1]
        x = numba.carray(pointer(address), stop)[start:]
        shift = shifts[j]
        for i in range(stop - start):
            out[i] = x[i] - shift


@summing_kernel
def moments(
    score: Floats, weight: Floats, addresses: Ints, shifts: Floats, joined: Ints, starts: Ints, with_square: bool
) -> tuple[Floats, Floats]:
    """Sums of weight × (1, then each shifted number), and then of the score: times the same, and by joined level.

    These go four at a time. Four by two running sums fill the vector registers, and a level's four sums are one
    vector.
    """
    count = len(addresses) + 1
    rows = len(weight)
    groups = count // 4 + 1
    square = np.zeros((4 * groups, count + 1))
    by_level = np.zeros((groups, starts[-1], 4))
    dense = _chunk_of_ones(count)
    left = _chunk_of_ones(4)
    a0 = left[0]
    a1 = left[1]
    a2 = left[2]
    a3 = left[3]
    for start in range(0, rows, _CHUNK):
        stop = min(rows, start + _CHUNK)
        size = stop - start
        w = weight[start:stop]
        _load(dense, addresses, shifts, start, stop)
        for group in range(groups):
            top = 4 * group
            table = by_level[group]
            for k in range(min(4, count + 1 - top)):
                out = left[k]
                x = dense[top + k] if top + k < count else score[start:stop]
                for i in range(size):
                    out[i] = w[i] * x[i] if top + k < count else x[i]
            for j in range(0, len(joined) - 2, 3):  # three codes share the work of making a row's vector
                p = joined[j, start:stop]
                q = joined[j + 1, start:stop]
                r = joined[j + 2, start:stop]
                first = starts[j]
                second = starts[j + 1]
                third = starts[j + 2]
                for i in range(size):
                    a = a0[i]
                    b = a1[i]
                    c = a2[i]
                    d = a3[i]
                    add_four(table, first + p[i], a, b, c, d)
                    add_four(table, second + q[i], a, b, c, d)
                    add_four(table, third + r[i], a, b, c, d)
            for j in range(len(joined) // 3 * 3, len(joined)):
                p = joined[j, start:stop]
                first = starts[j]
                for i in range(size):
                    add_four(table, first + p[i], a0[i], a1[i], a2[i], a3[i])
            for j in range(0, min(top + 4, count) * with_square, 2):
                x = dense[j]
                y = dense[min(j + 1, count - 1)]
                x0 = x1 = x2 = x3 = y0 = y1 = y2 = y3 = 0.0
                for i in range(size):
                    x0 = x0 + a0[i] * x[i]
                    x1 = x1 + a1[i] * x[i]
                    x2 = x2 + a2[i] * x[i]
                    x3 = x3 + a3[i] * x[i]
                    y0 = y0 + a0[i] * y[i]
                    y1 = y1 + a1[i] * y[i]
                    y2 = y2 + a2[i] * y[i]
                    y3 = y3 + a3[i] * y[i]
                for k, total in enumerate((x0, x1, x2, x3, y0, y1, y2, y3)):
                    square[top + k % 4, j + k // 4] += total
    for row in range(count):
        for column in range(row):
            square[column, row] = square[row, column]
    return square, by_level


@kernel
def add_pairs(gram: Floats, weight: Floats, joined: Ints, starts: Ints, members: Ints) -> None:
    """Add to `gram` the weight that levels of different joined codes share, in the columns that they stand for."""
    for a in range(len(joined)):
        first = joined[a]
        rows = members[starts[a] : starts[a + 1]]
        for b in range(0, a, 2):  # two partners at a time, whose sums the processor can overlap
            c = min(b + 1, a - 1)
            second = joined[b]
            third = joined[c]
            one = np.zeros((len(rows), starts[b + 1] - starts[b]))
            two = np.zeros((len(rows) * (c > b), starts[c + 1] - starts[c]))
            for i in range(len(weight)):
                one[first[i], second[i]] += weight[i]
                if c > b:
                    two[first[i], third[i]] += weight[i]
            _spread(gram, one, rows, members[starts[b] : starts[b + 1]])
            _spread(gram, two, rows, members[starts[c] : starts[c + 1]])


@kernel
def _spread(gram: Floats, shared: Floats, rows: Ints, columns: Ints) -> None:
    """From pairs of joined levels to pairs of columns, one side at a time."""
    places = np.full(len(gram), -1)
    used = 0
    for level in range(len(shared)):
        for column in rows[level]:
            if column < len(gram) - 1 and places[column] < 0:
                places[column] = used
                used += 1
    folded = np.zeros((used, len(columns)))
    for level in range(len(shared)):
        for column in rows[level]:
            if places[column] >= 0:
                source = shared[level]
                target = folded[places[column]]
                for other in range(len(columns)):
                    target[other] += source[other]
    for column, place in enumerate(places):
        for other in range(len(columns) if place >= 0 else 0):
            for partner in columns[other]:
                gram[column, partner] += folded[place, other]


@kernel
def add_moments(gradient: Floats, gram: Floats, by_level: Floats, members: Ints, dense_columns: Ints) -> None:
    """Add what `moments` found by level. Half of the diagonal is added, since the caller adds the transpose."""
    for level in range(len(members)):
        for column in members[level]:
            gradient[column] += by_level[-1, level, len(dense_columns) % 4]
            for k, partner in enumerate(dense_columns):
                gram[column, partner] += by_level[k // 4, level, k % 4]
            for partner in members[level]:
                gram[column, partner] += by_level[0, level, 0] / 2
