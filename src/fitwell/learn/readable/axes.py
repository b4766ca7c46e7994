"""What the search asks of a variable, and of a table of one or more."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from fitwell.core.arrays import Floats, Ints
from fitwell.fitted.dimensions import Dimension
from fitwell.fitted.plan import LevelEffects
from fitwell.learn.readable.smoothing import CellSums, Smoothed


@dataclass(frozen=True, eq=False)
class Lines:
    """One side of a table. `shares` has a row for each cell, with the share that each line has in its effect.

    A curve has the `cells` that hold its points.
    """

    shares: Floats
    dimension: Callable[[], Dimension]
    cells: Ints | None = None

    def __len__(self) -> int:
        return int(self.shares.shape[1])

    @classmethod
    def of(cls, line: Ints, dimension: Callable[[], Dimension]) -> "Lines":
        """Bands or groups, from each cell's line."""
        return cls(np.eye(line.max() + 1)[line], dimension)

    def fitted(self, effects: Floats, weights: Floats) -> Floats:
        """The closest that these lines come to each column of effects."""
        weighted = weights.T[:, None, :] * self.shares.T
        gram = weighted @ self.shares
        gram += 1e-12 * np.eye(len(self)) * gram.max() + np.finfo(float).tiny  # a line may have no rows
        return np.asarray(self.shares @ np.linalg.solve(gram, weighted @ effects.T[:, :, None])[:, :, 0].T)


class Side(Protocol):
    """A variable in fine cells, as one side of a table. `sources` are the formula's variables behind it."""

    @property
    def sources(self) -> frozenset[str]: ...

    @property
    def code(self) -> Ints:
        """Each row's cell."""

    @property
    def size(self) -> int: ...

    @property
    def direction(self) -> int:
        """1 if the analyst has said that its effect must rise, -1 if it must fall, and otherwise 0."""

    def prior(self) -> tuple[Floats, Floats]:
        """Features of the cells, and a row of their variances for each prior that it may have, the smoothest first. If
        it has jumps, the last has nothing else.
        """

    def lines(self, effects: Floats, weights: Floats, penalty: float, smoothed: Smoothed | None = None) -> Lines:
        """The lines that minimise the weighted squared error plus a penalty for each."""


class Axis(Side, Protocol):
    """A variable that can have a table of its own."""

    @property
    def name(self) -> str: ...

    @property
    def given(self) -> bool:
        """Whether its lines are the analyst's own."""

    def smoothed(self, sums: CellSums, least: float) -> Smoothed: ...

    def first_lines(self) -> Lines | None:
        """A few lines for a first fit beside all the other variables, unless it would need many."""

    def level_effects(self, smoothed: Smoothed, sums: CellSums, lines: Lines) -> LevelEffects | None: ...

    def side(self, smoothed: Smoothed | None, weights: Floats | None, cells: int) -> Side | None:
        """The variable in about as many `cells` as an interaction can afford, given any effect that it has alone."""
