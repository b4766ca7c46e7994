"""A prediction taken apart."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from fitwell.core.arrays import Floats

MIN_MOVE = 1e-7  # of η; where the parts cancel to less, a slope over so much stands in for the chord


@dataclass(frozen=True, eq=False)
class Contributions:
    """On the scale of the link, `base` and the `parts` (by term or column) add up to a row's η without its offset.

    `columns` lists the table's columns behind each part.
    """

    base: Floats
    parts: dict[str, Floats]
    columns: dict[str, list[str]]

    def through(self, function: Callable[[Floats], Floats], rows: int) -> "Contributions":
        """Those of a function of one η, for so many rows. A row's parts are stretched alike, so that they add up."""
        moved = sum(self.parts.values(), np.zeros(rows))
        moved = np.where(np.abs(moved) < MIN_MOVE, MIN_MOVE, moved)
        base = function(self.base)
        slopes = (function(self.base + moved) - base).T / moved
        return Contributions(base, {label: (slopes * part).T for label, part in self.parts.items()}, self.columns)
