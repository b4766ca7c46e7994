"""What a feature must earn to enter the model, and how much it is shrunk there.

The constants were set by cross-validation over real and simulated tables of 250 to 50,000 rows.
"""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from fitwell.core.arrays import Floats
from fitwell.engine.products import Moments
from fitwell.engine.relevance import FIXED, Terms
from fitwell.learn.readable.pieces import Feature, axes_of
from fitwell.learn.readable.space import Space

PROHIBITIVE = 1e12  # a price that only what the analyst asked for can pay
RENT = 5e-5  # what every parameter must save, as a share of all the loss that can be saved

# By the number of variables in a feature:
_CROSSING = 0.0, 0.0, 0.6, 1.2  # its toll,
_OPENING = 0.0, 0.0, 1.5, 2.0  # the further toll if it needs a new table, which costs a reader more than a new line,
_TYPICAL = np.array([np.inf, 0.16, 0.11, 0.08])  # and its typical effect, as a share of the target's spread.
_CHOICE = 0.1  # the toll for each nat of choice
_SHRINKING = 0.6  # the share of a toll that is paid in shrinkage rather than at the door
_TAIL = 2.5  # no effect is held to be more than this many deviations of its prior
_FEW_ROWS = 100  # on fewer, only large effects can be found, and the usual prior would outweigh the rows
_GENTLE = 2.7  # how much larger the effect of a whole ramp may be than that of a step


def toll(order: int, choice: Any, opens: bool) -> Any:
    """In units of the price, for a feature that crosses `order` variables and was picked from exp(`choice`) alike."""
    return _CHOICE * choice + (_CROSSING[order] + opens * _OPENING[order])


def entry(price: float, due: Any) -> Any:
    """About the z² at which a feature pays a toll that is `due`."""
    return price * (1 + (1.4 * due) ** 0.5 + 1.2 * due)


def terms_for(
    space: Space, pool: Sequence[Feature], present: Floats, sums: Moments, price: float, spread: float
) -> Terms:
    """The terms on which features may enter. The pool begins with those of the model, whose coefficients are `present`.
    Those, the target's `spread` and the `sums` are scaled to a dispersion of 1.

    A feature whose rows have larger residuals than the rest pays more in proportion, which keeps a few outliers from
    buying a term. Its prior is never wider than a typical effect, but has a long tail so that a large one is kept, and
    widens with the price: where few features are wanted, they are large.
    """
    members, required = Counter(map(axes_of, pool[: len(present)])), set(space.required)
    opens = [members[axes_of(feature)] <= (i < len(present)) for i, feature in enumerate(pool)]
    due = np.array([toll(len(f), sum(piece.choice for piece in f), new) for f, new in zip(pool, opens, strict=True)])
    chance = np.array([sum(piece.chance for piece in feature) for feature in pool])
    variance = np.diag(sums.gram) - sums.gram[0] ** 2 / sums.gram[0, 0]
    noise = np.maximum(sums.scatter / np.maximum(variance, 1e-6), 1)

    given = np.array([feature in required for feature in pool])
    ramps = np.array([any(piece.is_ramp for piece in feature) for feature in pool])
    widening = np.where(given, 4, np.clip(price / 3, 0.5, 16) ** 0.5) * np.where(ramps | given, _GENTLE, 1)
    widening *= max(1, _FEW_ROWS / sums.gram[0, 0])
    typical = spread * widening * _TYPICAL[[len(feature) for feature in pool]]
    size = np.pad(np.abs(present), (0, len(pool) - len(present)))
    return Terms(
        price=noise * (price * (1 + _SHRINKING * due) + chance),
        toll=noise * price * (1 - _SHRINKING) * due,
        least=np.maximum(typical, size / _TAIL) ** -2.0,
        sign=np.array([space.sign(feature) for feature in pool], float),
        status=FIXED * given.astype(np.int64),
    )
