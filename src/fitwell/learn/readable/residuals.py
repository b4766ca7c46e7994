"""The working residuals of the search's rows, and their sums in a table's cells."""

from copy import copy
from math import inf

import numpy as np

from fitwell.core.arrays import Floats, Ints
from fitwell.engine.penalised.kernels import code_sums
from fitwell.engine.working import working
from fitwell.fitted.outcomes import Outcomes
from fitwell.learn.readable.smoothing import CellSums

# Of a row's weight under one mean, which is the least that it counts for. Without it, rows that a table predicts almost
# perfectly would seem to tell nothing of that table (Hauck and Donner, 1977).
_FLOOR = 0.03
# The standard deviation of a prior for log odds. Gelman and others (2008) find that real ones rarely change by over 5.
_WIDEST = 5.0
_WIDEST_ORDERED = 50.0  # one η must span all the thresholds, and a lower bound shrank strong effects in simulations
_ROUNDING = 1e-12  # of the first dispersion, below which residuals are rounding errors


class Residuals:
    """Each row's `score` and `weight`, with a line of each for each class if there are more than two.

    For classes, `weight` is the curvature along one class's effect when all the effects add up to 0.
    """

    def __init__(self, rows: Outcomes, eta: Floats):
        self.rows = rows
        self.volume = np.array(rows.volume)
        self._y = np.array(rows.y)
        self._weight = np.array(rows.weight)
        cluster = rows.cluster
        self._cluster = cluster if cluster is not None and cluster.max() + 1 < len(cluster) else None
        self._floor: Floats | float = 0.0
        self._least = 0.0
        family = rows.task.family
        self._widest = _WIDEST_ORDERED if family.is_ordered else _WIDEST if family.has_classes else inf
        self.expand(eta, 1.0)
        self.null_deviance = self.deviance
        self._least = _ROUNDING * self.dispersion
        if family.has_classes:
            self._floor = _FLOOR * self.weight
            self.expand(eta, 1.0)

    def expand(self, eta: Floats, freedom: float) -> None:
        """At these linear predictors, which were fitted with so many degrees of freedom."""
        task = self.rows.task
        self._shares = None
        if task.linear_predictors > 1:
            self._shares = shares = task.family.mean(eta.T).T
            self.deviance = float(self._weight @ task.family.unit_deviance(self._y, shares.T))
            self.score = self._weight * (self.rows.observed.T - shares)
            information = self._weight * shares * (1 - shares) * len(shares) / (len(shares) - 1)
        else:
            self.deviance, score, weight = working(task.family, self._y, self._weight, eta[0] + self.rows.offset)
            self.score = score[None].copy()
            information = weight[None]
        self.weight = np.ascontiguousarray(information + self._floor)
        self._own = self.score.copy()
        self._squares = self.score**2
        # A ratio of sums, which a few rows of tiny variance cannot move as they would Pearson's χ².
        spread = self._squares.sum() / information.sum() * len(self._y) / max(len(self._y) - freedom, len(self._y) / 10)
        self.dispersion = 1.0 if task.classes else max(float(spread), self._least, np.finfo(float).tiny ** 0.25)

    def add(self, code: Ints, effects: Floats) -> None:
        """Put a table's effects back into the residuals, to first order. `effects` has a row for each code."""
        values = effects.T.take(code, axis=1)
        if self._shares is None:
            self.score += self.weight * values
            return
        values -= (self._shares * values).sum(axis=0)
        self.score += (self._weight * self._shares + self._floor) * values

    def sums(self, code: Ints, size: int) -> CellSums:
        def by_cell(values: Floats) -> Floats:
            return np.array([code_sums(code, size, line) for line in values]).T

        rows = np.bincount(code, minlength=size).astype(float)
        inflation = self._inflation(code)
        return CellSums(
            by_cell(self.score),
            by_cell(self.weight),
            by_cell(self._squares),
            code_sums(code, size, self.volume),
            rows,
            self.dispersion * inflation,
            inflation,
            self._widest,
        )

    def times(self, multipliers: Floats) -> "Residuals":
        """Those whose sums tell of a coefficient of `multipliers` that varies from cell to cell."""
        scaled = copy(self)
        scaled.score = self.score * multipliers
        scaled.weight = self.weight * multipliers**2
        scaled._squares = self._squares * multipliers**2
        scaled._own = self._own * multipliers
        return scaled

    def _inflation(self, code: Ints) -> float:
        """The design effect of groups of rows on sums by cell: rows of one group in one cell are one draw."""
        if self._cluster is None:
            return 1.0
        draw = np.unique(self._cluster * (int(code.max()) + 1) + code, return_inverse=True)[1]
        return max(float(sum(np.square(np.bincount(draw, line)).sum() for line in self._own) / self._squares.sum()), 1)
