"""Sparse Bayesian selection on a quadratic: which columns earn their price, and how much each is shrunk.

Column i has a normal prior of precision α_i, which is infinite if it is left out. With s its information and q its
score once the other columns have been fitted, it is worth

    q² / (s + α) - price × log(1 + s / α) - toll.

At price 1 and no toll that is twice its log Bayes factor. The best α shrinks its estimate by the factor 1 - price / z²,
where z² = q² / s: a doubtful effect enters small, and a clear one is left nearly whole.
"""

from math import inf, log1p
from typing import NamedTuple

import numpy as np

from fitwell.core.arrays import Floats, Ints
from fitwell.engine.kernels import kernel

BARRED, FREE, HELD, FIXED = -1, 0, 1, 2  # a held column is in at any price; a fixed one also keeps its least precision

_SETTLED = 0.02  # the share of its price that a move must gain
_COLLINEAR = 1e-9
_HELD_PRICE = 4.0  # the most by which a held column is shrunk


class Terms(NamedTuple):
    """The terms on which each column may enter. `least` bounds its precision, and a `sign` of ±1 its coefficient."""

    price: Floats
    toll: Floats
    least: Floats
    sign: Floats
    status: Ints


class Selection(NamedTuple):
    """`evidence` is each column's z², signed as its estimate would be."""

    beta: Floats
    precision: Floats
    evidence: Floats


def select(gram: Floats, target: Floats, precision: Floats, terms: Terms, most: int) -> Selection:
    """Maximise 2 β'target - β'gram β less the columns' prices, by single moves and swaps from the columns whose
    `precision` is finite. At most `most` columns are kept.
    """
    swept, precision = np.c_[gram, target], precision.copy()
    evidence = _climb(swept, precision, terms.price, terms.toll, terms.least, terms.sign, terms.status.copy(), most)
    return Selection(np.where(precision < inf, swept[:, -1], 0), precision, evidence)


@kernel
def _climb(
    swept: Floats, alpha: Floats, price: Floats, toll: Floats, least: Floats, sign: Floats, status: Ints, most: int
) -> Floats:
    width = len(alpha)
    size, wanted, evidence, worths = np.diag(swept[:, :width]).copy(), alpha.copy(), np.zeros(width), np.zeros(width)
    alpha[:] = inf
    for i in range(width):
        if wanted[i] < inf and status[i] != BARRED and swept[i, i] + wanted[i] > _COLLINEAR * size[i]:
            _move(swept, alpha, i, wanted[i])
    moves = 0
    while True:
        count, chosen, best, to, weakest, weakness, wrong = (alpha < inf).sum(), -1, 0.0, inf, -1, inf, -1
        for i in range(width):
            inside, s, q = alpha[i] < inf, swept[i, i], swept[i, width]
            if inside:
                s, q = -1 / s - alpha[i], -q / s
            if status[i] == BARRED or (not inside and s <= _COLLINEAR * size[i]):
                continue
            s = max(s, _COLLINEAR * size[i] + 1e-300)
            evidence[i] = q * abs(q) / s
            if q * sign[i] < 0:
                wrong = i if inside else wrong
                continue
            ideal = _precision(s, q, price[i], least[i], status[i])
            worth = _worth(s, q, price[i], ideal) - toll[i]
            worths[i] = _worth(s, q, price[i], alpha[i]) - toll[i]
            if inside and status[i] != FIXED and i > 0 and worth + 1e30 * status[i] < weakness:
                weakest, weakness = i, worth + 1e30 * status[i]
            if not inside:
                gain = 1e30 if status[i] != FREE else worth if count < most else 0.0
            elif status[i] == FREE and worth < 0:
                gain, ideal = 1e20 - worth, inf
            else:
                gain = worth - worths[i] if status[i] == FREE else price[i] * (abs(ideal - alpha[i]) > 0.2 * ideal)
            if gain > max(best, _SETTLED * price[i]):
                chosen, best, to = i, gain, ideal
        moves += 1
        if wrong >= 0 or (count > most and weakest >= 0):
            leaving = wrong if wrong >= 0 else weakest
            status[leaving] = BARRED
            _move(swept, alpha, leaving, inf)
        elif moves > 5 * width + 20:
            return evidence
        elif chosen >= 0:
            _move(swept, alpha, chosen, to)
        elif not _swap(swept, alpha, worths, price, toll, least, sign, status):
            return evidence


@kernel
def _precision(s: float, q: float, price: float, least: float, status: int) -> float:
    if status == FIXED:
        return least
    price = min(price, _HELD_PRICE) if status == HELD else price
    alpha = price * s * s / (q * q - price * s) if q * q > price * s else inf
    return max(least, min(alpha, s) if status == HELD else alpha)


@kernel
def _worth(s: float, q: float, price: float, alpha: float) -> float:
    return q * q / (s + alpha) - price * log1p(s / alpha) if 0 < alpha < inf else 0.0


@kernel
def _swap(
    swept: Floats, alpha: Floats, worths: Floats, price: Floats, toll: Floats, least: Floats, sign: Floats, status: Ints
) -> bool:
    """Replace a column by a near copy that is worth more, though it would not earn its price beside it."""
    width, best, leaving, entering, to = len(alpha), 0.0, -1, -1, inf
    for j in range(width):
        if alpha[j] == inf or status[j] != FREE:
            continue
        for i in range(width):
            share = -swept[j, i] / swept[j, j]
            if alpha[i] < inf or status[i] != FREE or share * swept[j, i] <= max(0.3 * swept[i, i], 0):
                continue
            s, q = max(swept[i, i], 0) + share * swept[j, i], swept[i, width] + share * swept[j, width]
            ideal = _precision(s, q, price[i], least[i], FREE)
            gain = _worth(s, q, price[i], ideal) - toll[i] - worths[j]
            if ideal < inf and q * sign[i] >= 0 and gain > max(best, 5 * _SETTLED * price[i], 1e-7 * worths[j]):
                best, leaving, entering, to = gain, j, i, ideal
    if leaving >= 0:
        _move(swept, alpha, leaving, inf)
        _move(swept, alpha, entering, to)
    return leaving >= 0


@kernel
def _move(swept: Floats, alpha: Floats, k: int, to: float) -> None:
    """Give column k a new precision. The matrix stays swept on the columns that are in, so that its block for them is
    minus their covariance, and its last column holds their coefficients and the others' scores.
    """
    row, entering, leaving = swept[k].copy(), alpha[k] == inf, to == inf
    if entering or leaving:
        factor = -1 / (row[k] + to if entering else row[k])
    else:
        factor = (to - alpha[k]) / (1 - (to - alpha[k]) * row[k])
    for i in range(len(alpha)):
        line, scale = swept[i], factor * row[i]
        for j in range(len(row)):
            line[j] += scale * row[j]
    if entering or leaving:
        swept[k] = row * (-factor if entering else factor)
        swept[:, k] = swept[k, :-1]
        swept[k, k] = factor if entering else factor - alpha[k]
    alpha[k] = to
