"""What a feature must earn to enter the model, and how hard the search looks."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fitwell.core.arrays import Floats
from fitwell.learn.readable.tune import T


@dataclass(frozen=True)
class Effort:
    """A round crosses so many `parents` with so many `axes`, and tries the best `places` exactly. Each price gets up to
    `rounds` of them, and the `prices` are in units of the dispersion. The search reads at most `rows` rows, and its
    folds, from 2 up to `folds`, stop once they have tested `tested` rows.
    """

    prices: tuple[float, ...]
    rounds: int
    places: int
    parents: int
    axes: int
    folds: int
    tested: int
    rows: int


EFFORTS = {
    "quick": Effort((512, 96, 24, 10, 5.5, 3.5, 2.3, 1.5), 2, 10, 32, 12, 3, 3000, 60_000),
    "normal": Effort((1024, 256, 80, 32, 16, 10, 7, 5, 3.7, 2.8, 2.1, 1.6, 1.2), 3, 14, 64, 20, 5, 30_000, 300_000),
    "thorough": Effort(
        tuple(1024 / 2**k for k in range(6)) + tuple(22 / 1.25**k for k in range(15)),
        4,
        28,
        160,
        40,
        8,
        300_000,
        500_000,
    ),
}


def opening(order: int) -> float:
    """The toll for a new table: a reader pays for tables more than for lines in them."""
    return T.open[order]


def toll(order: Any, choice: Any, opening: Any) -> Floats:
    """In units of the price. A feature pays for each variable past its first, and for the `choice` it was picked from."""
    return np.asarray(T.order * (order - 1) + T.choice * choice + opening)


def entry(price: float, order: Any, choice: Any, opening: Any) -> Floats:
    """About the z² at which a feature pays its toll: price × t, where t - 1 - log(t) is the toll."""
    due = toll(order, choice, opening)
    return np.asarray(price * (1 + np.sqrt(2 * due) + 0.75 * due))
