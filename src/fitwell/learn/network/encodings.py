"""How a feature enters a network: its position in a table of embeddings, and the basis in which that is learned."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from fitwell.core.arrays import Floats
from fitwell.core.privacy import MIN_CELL
from fitwell.design.nodes import Curve, Node, call
from fitwell.design.rounding import shortened
from fitwell.design.terms import Factor, Variable

RAMP_SCALE = 1.4  # of all of a number's ramps, beside its line's 1, so that it bends only as far as the rows insist
ROUGH_SCALE = 3.5  # the further scale of those that start at random, by which near values are told apart from the start
CLIP = 3  # interquartile ranges, towards which RealMLP bends the linear part
LEVEL_SCALE = 0.4  # of a common level's first embedding, beside a number's 1
COMMON_SHARE = 0.05  # of the rows; a rarer level starts nearer to 0, since training would never undo its noise


@dataclass(frozen=True, eq=False)
class Encoding:
    """A feature's table is `basis` @ coefficients, which start as normal draws with the deviations in `spread`.

    `shares` are those of the training rows in each row of the table. A level, or the missing value, that has fewer than
    `MIN_CELL` rows has no coefficient, so nothing about it is learned or stored.
    """

    position: Node
    basis: sparse.csr_array
    spread: Floats
    shares: Floats
    is_number: bool

    @classmethod
    def of(cls, variable: Variable, x: Floats, knots: int, roughness: float) -> "Encoding":
        """`x` is the variable's column of a `feature_matrix`. The other arguments are for a number."""
        if isinstance(variable, Factor):
            return _of_factor(variable, x)
        return _of_number(variable.nodes[0], x, _knots(x[np.isfinite(x)], knots - 1), roughness)


def _of_factor(factor: Factor, codes: Floats) -> Encoding:
    last = len(factor.levels)
    counts = np.bincount(np.nan_to_num(codes, nan=last).astype(int), minlength=last + 1)
    shares = counts / len(codes)
    basis = sparse.diags_array((counts >= MIN_CELL).astype(float), format="csr")
    spread = LEVEL_SCALE * np.sqrt(np.minimum(shares / COMMON_SHARE, 1))
    return Encoding(call("fill", factor.code, last), basis, spread, shares, is_number=False)


def _of_number(node: Node, x: Floats, knots: Floats, roughness: float) -> Encoding:
    """A robustly scaled line, as in RealMLP, and a ramp between each two knots (Gorishniy and others, 2022)."""
    known = x[~np.isnan(x)]
    count = len(knots)
    places = np.interp(known, knots, np.arange(count))
    below = places.astype(int)
    rows = np.bincount(below, 1 - places % 1, count + 1) + np.bincount(below + 1, places % 1, count + 1)
    rows[-1] = len(x) - len(known)

    basis = np.zeros((count + 1, count + 1))
    basis[-1, -1] = rows[-1] >= MIN_CELL
    if count > 1:
        weights = rows[:-1] / rows[:-1].sum()
        ramps = np.tri(count, count - 1, -1)
        basis[:-1, 0] = _line(knots, weights)
        basis[:-1, 1:-1] = (RAMP_SCALE + roughness * ROUGH_SCALE) / np.sqrt(count - 1) * (ramps - weights @ ramps)
    spread = np.r_[1.0, np.full(count - 1, roughness), 0.0]
    return Encoding(_position(node, knots), sparse.csr_array(basis), spread, rows / len(x), is_number=True)


def _knots(x: Floats, pieces: int) -> Floats:
    """Rounded quantiles, in which no one value counts for more than a piece. At least `MIN_CELL` rows lie at or beyond
    each end, so that no outlier is stored.
    """
    if len(x) < MIN_CELL:
        return np.zeros(1)
    x = np.sort(x)
    low, high = sorted([x[MIN_CELL - 1], x[-MIN_CELL]])
    values, counts = np.unique(np.clip(x, low, high), return_counts=True)
    if len(values) > pieces + 1:
        weights = np.minimum(counts, len(x) / pieces)
        values = np.unique(np.quantile(values, np.linspace(0, 1, pieces + 1), method="inverted_cdf", weights=weights))
    return np.array(shortened(values.tolist()))


def _line(knots: Floats, weights: Floats) -> Floats:
    """The knots, scaled by their quartiles, smoothly clipped and standardised."""
    low, middle, high = np.quantile(knots, [0.25, 0.5, 0.75], method="inverted_cdf", weights=weights)
    z = (knots - middle) / (high - low or np.ptp(knots) / 2)
    z = z / np.hypot(1, z / CLIP)
    z -= weights @ z
    return np.asarray(z / (np.sqrt(weights @ z**2) or 1))


def _position(node: Node, knots: Floats) -> Node:
    """It is k at knot k, linear between knots and flat beyond them, and one more than the last for a missing value."""
    origins = tuple(knots.tolist())
    slopes = [*(1 / np.diff(knots)).tolist(), 0.0]
    pieces = tuple((float(place), slope) for place, slope in enumerate(slopes))
    held = call("min", call("max", node, origins[0]), origins[-1])
    return call("fill", Curve(held, origins[1:], origins, pieces), len(knots))
