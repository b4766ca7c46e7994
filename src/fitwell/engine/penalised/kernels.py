"""The loops over rows of coded terms, and over the rows of a sparse matrix."""

import numpy as np

from fitwell.core.arrays import Floats, Ints
from fitwell.engine.kernels import kernel, summing_kernel


@kernel
def cells_of(x: Floats, cuts: Floats) -> Ints:
    """How many of the rising cuts each value has reached: a binary search with no branch to mispredict."""
    size = 1
    while size <= len(cuts):
        size *= 2
    padded = np.full(size, np.inf)
    for i, cut in enumerate(cuts):
        padded[i] = cut
    cells = np.zeros(len(x), np.uint32)
    for start in range(0, len(x), 1024):
        values = x[start : start + 1024]
        found = cells[start : start + 1024]
        step = np.uint32(size // 2)
        while step:
            for i in range(len(values)):
                found[i] += step * (values[i] >= padded[np.uint32(found[i] + step - 1)])
            step = np.uint32(step // 2)
    return cells


@kernel
def add_by_code(total: Floats, code: Ints, effects: Floats) -> None:
    """total[i] += effects[code[i]]."""
    for i in range(len(total)):
        total[i] += effects[code[i]]


@kernel
def code_sums(code: Ints, size: int, values: Floats) -> Floats:
    """The sum of the values at each code."""
    sums = np.zeros(size)
    for i in range(len(code)):
        sums[code[i]] += values[i]
    return sums


@kernel
def pair_sums(first: Ints, first_size: int, second: Ints, second_size: int, values: Floats) -> Floats:
    """The sum of the values at each pair of codes."""
    sums = np.zeros((first_size, second_size))
    for i in range(len(first)):
        sums[first[i], second[i]] += values[i]
    return sums


@kernel
def later_pair_sums(codes: Ints, starts: Ints, first: int, values: Floats) -> Floats:
    """`pair_sums` of the `first` column of `codes` with each later one, side by side.

    Each column's codes count on from its place in `starts`. Taking a row at a time keeps the additions independent.
    """
    sums = np.zeros((starts[first + 1] - starts[first], starts[-1]))
    for i in range(len(codes)):
        line = sums[codes[i, first] - starts[first]]
        value = values[i]
        for code in codes[i, first + 1 :]:
            line[code] += value
    return sums


@summing_kernel
def basis_sums(first: Ints, first_size: int, second: Ints, basis: Floats, values: Floats) -> Floats:
    """`pair_sums` times the second code's basis, without the table of pairs (Li and Wood, 2020)."""
    sums = np.zeros((first_size, basis.shape[1]))
    for i in range(len(first)):
        row = first[i]
        other = second[i]
        value = values[i]
        for j in range(basis.shape[1]):
            sums[row, j] += value * basis[other, j]
    return sums


@kernel
def subtract_squares(target: Floats, starts: Ints, columns: Ints, values: Floats) -> None:
    """target -= B'B, for B in compressed sparse rows."""
    for row in range(len(starts) - 1):
        for a in range(starts[row], starts[row + 1]):
            line = target[columns[a]]
            for b in range(starts[row], starts[row + 1]):
                line[columns[b]] -= values[a] * values[b]


@kernel
def block_forms(middle: Floats, starts: Ints, columns: Ints, values: Floats, size: int) -> Floats:
    """The blocks, of `size` rows each, on the diagonal of B `middle` B', for B in compressed sparse rows."""
    forms = np.zeros(((len(starts) - 1) // size, size, size))
    for row in range(len(starts) - 1):
        block = row // size
        for other in range(block * size, block * size + size):
            total = 0.0
            for a in range(starts[row], starts[row + 1]):
                line = middle[columns[a]]
                for b in range(starts[other], starts[other + 1]):
                    total += values[a] * values[b] * line[columns[b]]
            forms[block, row % size, other % size] = total
    return forms
