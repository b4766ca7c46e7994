"""Columns that are products of simple functions of binned variables, made a few rows at a time and never stored."""

from math import sqrt
from typing import NamedTuple

import numpy as np

from fitwell.core.arrays import Floats, Ints
from fitwell.engine.kernels import kernel

_CHUNK = 600  # rows whose columns stay in the second-level cache


class Products(NamedTuple):
    """Piece u reads variable `variable[u]`. It is `tables[start[u] + bin]` if `slope[u]` is 0, and otherwise
    (x - `origin[u]`) × `slope[u]` held between 0 and 1. Column j is the product of the pieces `parts[j]`, less any -1.
    """

    variable: Ints
    start: Ints
    origin: Floats
    slope: Floats
    tables: Floats
    parts: Ints


@kernel
def _fill(products: Products, bins: Ints, values: Floats, first: int, scale: Floats, pieces: Floats, x: Floats) -> None:
    """The columns of the rows from `first`, each row times its `scale`."""
    count = len(scale)
    for u in range(len(products.variable)):
        out, origin, slope = pieces[u], products.origin[u], products.slope[u]
        if slope == 0:
            table, codes = products.tables[products.start[u] :], bins[products.variable[u], first : first + count]
            for i in range(count):
                out[i] = table[codes[i]]
        else:
            numbers = values[products.variable[u], first : first + count]
            for i in range(count):
                out[i] = min(max((numbers[i] - origin) * slope, 0.0), 1.0)
    for j in range(len(products.parts)):
        out = x[j]
        for i in range(count):
            out[i] = scale[i]
        for u in products.parts[j]:
            if u >= 0:
                piece = pieces[u]
                for i in range(count):
                    out[i] *= piece[i]


@kernel
def times(products: Products, bins: Ints, values: Floats, beta: Floats) -> Floats:
    """Xβ."""
    eta, ones = np.empty(bins.shape[1]), np.ones(_CHUNK)
    pieces, x = np.empty((len(products.variable), _CHUNK)), np.zeros((len(beta), _CHUNK))
    for first in range(0, len(eta), _CHUNK):
        count = min(_CHUNK, len(eta) - first)
        _fill(products, bins, values, first, ones[:count], pieces, x)
        eta[first : first + count] = (beta @ x)[:count]
    return eta


class Moments(NamedTuple):
    """X'WX, X' score, and the variance of each column's score as the rows show it: Σ score² (x - mean x)²."""

    gram: Floats
    gradient: Floats
    scatter: Floats


def moments(products: Products, bins: Ints, values: Floats, score: Floats, weight: Floats) -> Moments:
    """The first column must be the constant."""
    width, root = len(products.parts), np.sqrt(np.maximum(weight, 1e-30 * weight.max()))
    gram, sums, residual = np.zeros((width, width)), np.zeros((3, width)), score / root
    pieces, x = np.empty((len(products.variable), _CHUNK)), np.empty((width, _CHUNK))
    for first in range(0, len(score), _CHUNK):
        rows = slice(first, first + _CHUNK)
        _fill(products, bins, values, first, root[rows], pieces, x)
        part, squares = x[:, : len(root[rows])], residual[rows] ** 2
        gram += part @ part.T
        sums += part @ residual[rows], part @ (squares * root[rows]), (part * part) @ squares
    mean = gram[0] / gram[0, 0]
    return Moments(gram, sums[0], sums[2] - 2 * mean * sums[1] + mean**2 * sums[2, 0])


@kernel
def bin_sums(bins: Ints, starts: Ints, score: Floats, weight: Floats) -> Floats:
    """Σ score and Σ weight in each bin of each variable, whose bins begin at `starts`."""
    sums = np.zeros((starts[-1], 2))
    for j in range(len(bins)):
        table, codes = sums[starts[j] :], bins[j]
        for i in range(len(score)):
            table[codes[i], 0] += score[i]
            table[codes[i], 1] += weight[i]
    return sums


@kernel
def crossed_sums(
    products: Products, bins: Ints, values: Floats, variables: Ints, starts: Ints, score: Floats, weight: Floats
) -> Floats:
    """Σ score × f, Σ weight × f and Σ weight × f² for each column f, side by side, in each bin of some variables.
    They only rank candidates, so single precision will do.
    """
    width = len(products.parts)
    sums, line = np.zeros((starts[-1], 3 * width), np.float32), np.empty(3 * width, np.float32)
    pieces, x, ones = np.empty((len(products.variable), _CHUNK)), np.empty((width, _CHUNK)), np.ones(_CHUNK)
    for first in range(0, len(score), _CHUNK):
        count = min(_CHUNK, len(score) - first)
        _fill(products, bins, values, first, ones[:count], pieces, x)
        for i in range(count):
            g, w = score[first + i], weight[first + i]
            for j in range(width):
                f = x[j, i]
                line[j], line[width + j], line[2 * width + j] = g * f, w * f, w * f * f
            for k in range(len(variables)):
                total = sums[starts[k] + bins[variables[k], first + i]]
                for j in range(len(line)):
                    total[j] += line[j]
    return sums.astype(np.float64)


@kernel
def pursue(
    shapes: Floats, entry: Floats, known: Floats, score: Floats, weight: Floats, support: float, most: int
) -> tuple[Ints, Floats]:
    """Greedily pick up to `most` of the `shapes`, which are functions of one variable's bins, to go with those that are
    `known`. Gives them with their z² over their `entry` price. A shape needs a variance of `support` rows.
    """
    count, size = shapes.shape
    basis, rank = np.zeros((1 + len(known) + most, size)), 0
    picked, ratios = np.zeros(most, np.int64), np.zeros(most)
    scores, spread = shapes @ score, (shapes * shapes) @ weight
    tiny, usable, picks = 1e-4 * spread + 1e-3, np.ones(count, np.bool_), 0
    for step in range(len(basis)):
        if step > len(known):
            merit = np.where(usable, scores * scores / (np.maximum(spread, 0) + tiny) / entry, 0)
            best = np.argmax(merit)
            picked[picks], ratios[picks], usable[best] = best, merit[best], False
            direction, picks = shapes[best].copy(), picks + 1
            if picks == most or merit[best] < 0.5:
                break
        else:
            direction = known[step - 1].copy() if step else np.ones(size)
        for earlier in basis[:rank]:
            direction -= (earlier * weight * direction).sum() * earlier
        norm = (weight * direction * direction).sum()
        if norm > 1e-6:
            basis[rank] = direction / sqrt(norm)
            overlap = shapes @ (weight * basis[rank])
            scores -= overlap * (score @ basis[rank])
            spread -= overlap * overlap
            rank += 1
        if step == 0:
            usable = spread >= support
    return picked[:picks], ratios[:picks]


@kernel
def ranked_groups(effect: Floats, score: Floats, weight: Floats) -> Floats:
    """Indicators of each level alone, and then of the lowest 2, 3 and so on, leaving 2. Levels are ranked by their
    `effect` so far plus their residual, shrunk by Bühlmann's credibility so that thin levels do not rank as extremes.
    """
    count, total = len(score), weight.sum() + 1e-9
    score = score - weight * score.sum() / total
    excess = (score * score / (weight + 1e-9)).sum() - (weight > 0).sum()
    order = np.argsort(effect + score / (weight + total / max(excess, 0.5 * count)), kind="mergesort")
    shapes = np.zeros((2 * count - 3, count))
    for rank, level in enumerate(order):
        shapes[level, level] = 1
        shapes[count + max(rank - 1, 0) :, level] = 1
    return shapes
