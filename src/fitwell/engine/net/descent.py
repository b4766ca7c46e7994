"""The loops of block coordinate descent. A `slope` is minus the gradient of the smooth loss.

Group g owns the columns from `starts[g]`, and has the penalty `l1[g]` × its norm. Column j adds `l2[j]` × its square /
2, and may not have the sign opposite to `signs[j]`.
"""

from math import sqrt

import numpy as np

from fitwell.core.arrays import Floats, Ints
from fitwell.engine.kernels import kernel, summing_kernel


@kernel
def violations(slope: Floats, b: Floats, starts: Ints, l1: Floats, l2: Floats, signs: Floats) -> Floats:
    """The KKT conditions: each group's distance from its slope to the penalty's subdifferential, 0 at the optimum.

    With r = slope - l2 b, that is ‖r - l1 b / ‖b‖‖ for a group that is not 0, and max(0, ‖r‖ - l1) for one that is.
    """
    gaps = np.empty(len(l1))
    for g in range(len(l1)):
        norm = total = 0.0
        for j in range(starts[g], starts[g + 1]):
            norm += b[j] * b[j]
        pull = l1[g] / sqrt(norm) if norm > 0 else 0.0
        for j in range(starts[g], starts[g + 1]):
            rest = slope[j] - (l2[j] + pull) * b[j]
            if b[j] != 0 or rest * signs[j] >= 0:
                total += rest * rest
        gaps[g] = sqrt(total) if norm > 0 else max(0.0, sqrt(total) - l1[g])
    return gaps


@kernel
def max_violation(slope: Floats, b: Floats, starts: Ints, l1: Floats, l2: Floats, signs: Floats) -> float:
    """The largest of the `violations`."""
    largest = 0.0
    for value in violations(slope, b, starts, l1, l2, signs):
        largest = max(largest, value)
    return largest


@kernel
def penalty_value(b: Floats, starts: Ints, l1: Floats, l2: Floats) -> float:
    """Σ_g l1[g] ‖b_g‖ + Σ_j l2[j] b_j² / 2."""
    total = 0.0
    for g in range(len(l1)):
        square = 0.0
        for j in range(starts[g], starts[g + 1]):
            square += b[j] * b[j]
            total += l2[j] * b[j] * b[j] / 2
        total += l1[g] * sqrt(square)
    return total


@kernel
def _shrink(z: Floats, depth: Floats, signs: Floats, first: int, end: int, l1: float) -> None:
    """Group soft thresholding: overwrite a group's z with the b that minimises Σ (depth b² / 2 - z b) + l1 ‖b‖.

    That is b = z ρ / (depth ρ + l1), where ρ = ‖b‖ solves ‖z / (depth ρ + l1)‖ = 1. Newton's method on the reciprocal
    rises to it from 0.
    """
    square = 0.0
    for j in range(first, end):
        if z[j] * signs[j] < 0 or depth[j] <= 0:
            z[j] = 0.0
        square += z[j] * z[j]
    rho = 0.0 if l1 > 0 else 1.0
    for _ in range(50 if square > l1 * l1 > 0 else 0):
        size = fall = 0.0
        for j in range(first, end):
            share = 1 / (depth[j] * rho + l1)
            size += (z[j] * share) ** 2
            fall += (z[j] * share) ** 2 * share * depth[j]
        step = size * (sqrt(size) - 1) / fall
        rho += step
        if step <= 1e-14 * rho:
            break
    for j in range(first, end):
        z[j] = z[j] * rho / (depth[j] * rho + l1) if z[j] != 0 and rho > 0 else 0.0


@kernel
def _shrunk(z: float, depth: float, sign: float, l1: float) -> float:
    """Soft thresholding, which is `_shrink` for a group of one: sign(z) max(|z| - l1, 0) / depth."""
    if abs(z) <= l1 or z * sign < 0 or depth <= 0:
        return 0.0
    return (z - l1 if z > 0 else z + l1) / depth


@kernel
def gram_sweeps(
    gram: Floats, slope: Floats, b: Floats, starts: Ints, l1: Floats, l2: Floats, signs: Floats, goal: float, most: int
) -> bool:
    """Coordinate descent with covariance updates, as in glmnet: after b_j moves by δ, slope -= δ gram[j].

    It changes `slope` and `b` in place, and says whether the violations met the goal within `most` sweeps.

    Within a group the Hessian is replaced by its absolute row sums, a diagonal that lies above it.
    """
    z = np.empty(len(b))
    bound = np.zeros(len(b))
    for g in range(len(l1)):
        for j in range(starts[g], starts[g + 1]):
            for k in range(starts[g], starts[g + 1]):
                bound[j] += abs(gram[j, k])
    depth = bound + l2
    for _ in range(most):
        for g in range(len(l1)):
            first = starts[g]
            end = starts[g + 1]
            if end - first == 1:
                z[first] = _shrunk(slope[first] + bound[first] * b[first], depth[first], signs[first], l1[g])
            else:
                for j in range(first, end):
                    z[j] = slope[j] + bound[j] * b[j]
                _shrink(z, depth, signs, first, end, l1[g])
            for j in range(first, end):
                if z[j] != b[j]:
                    move = z[j] - b[j]
                    b[j] = z[j]
                    for k in range(len(b)):
                        slope[k] -= move * gram[j, k]
        if max_violation(slope, b, starts, l1, l2, signs) <= goal:
            return True
    return False


Sparse = tuple[Ints, Ints, Floats]  # compressed columns: where each starts, and its entries' rows and values


@kernel
def column_bounds(x: Sparse, weight: Floats, scale: Floats, starts: Ints) -> Floats:
    """A diagonal above each group's block of the uncentred Hessian, exact for one column or a factor."""
    ends, rows, values = x
    bounds = np.zeros(len(scale))
    across = np.zeros(len(weight))
    for g in range(len(starts) - 1):
        for j in range(starts[g], starts[g + 1]):
            for k in range(ends[j], ends[j + 1]):
                across[rows[k]] += abs(values[k]) * scale[j]
        for j in range(starts[g], starts[g + 1]):
            for k in range(ends[j], ends[j + 1]):
                bounds[j] += weight[rows[k]] * abs(values[k]) * scale[j] * across[rows[k]]
        for k in range(ends[starts[g]], ends[starts[g + 1]]):
            across[rows[k]] = 0.0
    return bounds


@summing_kernel
def column_sweep(
    x: Sparse,
    weight: Floats,
    columns: Ints,
    shape: Floats,
    moved: Floats,
    b: Floats,
    starts: Ints,
    l1: Floats,
    l2: Floats,
    signs: Floats,
) -> float:
    """One sweep of a quadratic with Hessian A'WA - cc', where A is some `columns` of x, scaled. Gives the largest move,
    in units of slope.

    The rows of `shape` are each column's scale, c, bound and first slope. With δ the move so far, `moved` is kept at Aδ
    followed by c'δ.
    """
    ends, rows, values = x
    scale = shape[0]
    centre = shape[1]
    bound = shape[2]
    first_slope = shape[3]
    z = np.empty(len(b))
    depth = bound + l2
    largest = 0.0
    for g in range(len(l1)):
        first = starts[g]
        end = starts[g + 1]
        for j in range(first, end):
            here = rows[ends[columns[j]] : ends[columns[j] + 1]]
            entries = values[ends[columns[j]] :]
            total = 0.0
            for k in range(len(here)):
                total += entries[k] * weight[here[k]] * moved[here[k]]
            z[j] = first_slope[j] - scale[j] * total + centre[j] * moved[-1] + bound[j] * b[j]
        if end - first == 1:
            z[first] = _shrunk(z[first], depth[first], signs[first], l1[g])
        else:
            _shrink(z, depth, signs, first, end, l1[g])
        square = 0.0
        for j in range(first, end):
            if z[j] != b[j]:
                move = z[j] - b[j]
                b[j] = z[j]
                square += (move * depth[j]) ** 2
                moved[-1] += move * centre[j]
                here = rows[ends[columns[j]] : ends[columns[j] + 1]]
                entries = values[ends[columns[j]] :]
                move *= scale[j]
                for k in range(len(here)):
                    moved[here[k]] += move * entries[k]
        largest = max(largest, square)
    return sqrt(largest)
