"""Compiled loops for a network's passes: those between the products of matrices, which BLAS takes."""

import numpy as np

from fitwell.core.arrays import Ints
from fitwell.engine.kernels import kernel
from fitwell.engine.soap import Singles

HALF = np.float32(0.5)  # a Python float would take the loops to double precision
ONE = np.float32(1)  # likewise


@kernel
def embedded(tables: Singles, below: Ints, fractions: Singles) -> Singles:
    """For each row and feature, the row `below` of the `tables`, moved by its fraction of the way to the next."""
    rows, features = below.shape
    result = np.empty((rows, features, tables.shape[1]), tables.dtype)
    for i in range(rows):
        for j in range(features):
            low = below[i, j]
            fraction = fractions[i, j]
            high = low + np.uint32(fraction > 0)
            for k in range(tables.shape[1]):
                result[i, j, k] = tables[low, k] + fraction * (tables[high, k] - tables[low, k])
    return result


@kernel
def add_embedded(by_table: Singles, slope: Singles, below: Ints, fractions: Singles) -> None:
    """Add the gradient by the tables, from the `slope` by what `embedded` gave."""
    rows, features = below.shape
    for i in range(rows):
        for j in range(features):
            low = below[i, j]
            fraction = fractions[i, j]
            high = low + np.uint32(fraction > 0)
            for k in range(by_table.shape[1]):
                by_table[low, k] += (ONE - fraction) * slope[i, j, k]
                by_table[high, k] += fraction * slope[i, j, k]


@kernel
def activate(sums: Singles, biases: Singles) -> Singles:
    """Overwrite `sums` with the activation of `sums` + `biases`, and give its slope."""
    slopes = np.empty_like(sums)
    for i in range(len(sums)):
        for k in range(len(biases)):
            z = sums[i, k] + biases[k]
            inverse = ONE / np.sqrt(ONE + z * z)
            gate = HALF + HALF * z * inverse
            sums[i, k] = z * gate
            slopes[i, k] = gate + HALF * z * inverse * inverse * inverse
    return slopes
