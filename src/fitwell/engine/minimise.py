"""Newton's method, for any deviance that comes with its gradient and information.

Every test of progress is a ratio, so the units of the target and of the columns do not matter.
"""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import chain
from math import inf
from typing import Protocol

import numpy as np

from fitwell.core.arrays import Floats, Mask
from fitwell.engine.bfgs import InverseInformation
from fitwell.engine.cholesky import cholesky
from fitwell.engine.problem import Sums

Objective = Callable[[Floats], Sums]
Moves = Callable[[Floats], Floats]  # of a step: the most that it changes any row's η, and the most against its outcome
Enough = Callable[[float, float], bool]  # whether to stop, given the deviance and what the next step should remove

MAX_STEPS = 300  # a usual fit takes under 10, and one on its way to separation a few dozen
MAX_HALVINGS = 40  # which leave a 10¹²th of a step
_ARMIJO = 0.1  # the share of its expected gain that a step must bring
CONVERGED = 1e-17  # the share of the deviance that one more step would remove
_NOISE = 1e-11  # the share of the deviance that rounding may add to it
_COLLAPSED = 1e-8  # the share of its first information that is left in the direction of a diverging step
_SHORT = 1e-3  # a step that changes no η by more than this is not diverging
_HARMLESS = 1e-12  # a step that moves no η against its row's outcome by more than this proves separation
_LOST = 1e-22  # the share of the deviance below which a step's gain is lost in the rounding of the gradient
_UNINFORMED = 1e100  # a standard error so large that the rows' weights must have underflowed


class InformationSolver(Protocol):
    """Of the information, over the directions in which the coefficients may move."""

    def solve(self, gradient: Floats) -> Floats: ...

    def root(self) -> Floats:
        """S with SS' the inverse."""


@dataclass(frozen=True)
class RootSolver:
    """An inverse that is held as its root."""

    matrix: Floats

    @classmethod
    def of(cls, gram: Floats, basis: Floats | None = None) -> "RootSolver":
        """Along the columns of `basis`, if there is one."""
        if basis is not None:
            return cls(basis @ cls.of(basis.T @ gram @ basis).matrix)
        if factor := cholesky(gram, np.ones(len(gram), bool)):
            return cls(factor.root())
        # On the way to separation, the matrix is too near singular for Cholesky's method.
        lengths = np.sqrt(np.maximum(np.diag(gram), np.finfo(float).tiny))
        values, vectors = np.linalg.eigh(gram / lengths / lengths[:, None])
        return cls(vectors / np.sqrt(np.maximum(values, 1e-15)) / lengths[:, None])

    def solve(self, gradient: Floats) -> Floats:
        return np.asarray(self.matrix @ (gradient @ self.matrix))

    def root(self) -> Floats:
        return self.matrix


@dataclass(frozen=True)
class Point:
    beta: Floats
    sums: Sums
    inverse: InformationSolver

    @property
    def cancelling(self) -> float:
        """The size of the terms that cancel in the deviance, with which its rounding grows."""
        return float(abs(self.beta @ self.sums.gram @ self.beta))


@dataclass(frozen=True)
class Minimum(Point):
    """Where a search ended. `diverging` marks the coefficients that have no finite best value."""

    steps: int
    converged: bool
    diverging: Mask

    @classmethod
    def at(cls, point: Point, steps: int, converged: bool, diverging: Mask | None = None) -> "Minimum":
        marks = np.zeros(len(point.beta), bool) if diverging is None else diverging
        return cls(point.beta, point.sums, point.inverse, steps, converged, marks)


@dataclass(frozen=True)
class Newton:
    """`invert` takes coefficients and their sums. `moves` is given if separation is possible. `rounding` is what the
    deviance may be out by even at coefficients of 0. A search that needs less than every digit says what `is_enough`.
    `improve` takes the information and a step, and gives a step that is likely to be better, which is tried first.
    """

    objective: Objective
    invert: Callable[[Floats, Sums], InformationSolver]
    moves: Moves | None = None
    rounding: float = 0.0
    is_enough: Enough | None = None
    improve: Callable[[Floats, Floats], Floats] | None = None

    def minimum(self, start: Point) -> Minimum:
        """Separation is suspected once nearly all of the first information has gone in the direction of a long step.

        It is certain if that step moves no row away from its outcome. Otherwise the minimum may only be very flat, or
        lie past an outlying row, so the search goes on, and the suspicion stands unless the steps die away.
        """
        point = start
        previous = inf
        first = start.sums.gram
        suspect = None
        for steps in range(MAX_STEPS):
            step = point.inverse.solve(point.sums.gradient)
            gain = float(step @ point.sums.gradient)
            if self.is_enough and self.is_enough(point.sums.deviance, gain):
                return Minimum.at(point, steps, True)
            size = abs(point.sums.deviance) + 1e-10 * abs(start.sums.deviance)
            converged = gain <= CONVERGED * size or previous <= gain <= _NOISE * size + 1e-20 * point.cancelling
            if self.moves and gain < _COLLAPSED * (step @ first @ step):
                longest, against = self.moves(step)
                if longest > _SHORT:
                    diverged = Minimum.at(point, steps, False, _leading(step, first))
                    if against < _HARMLESS:
                        return diverged
                    suspect = suspect or diverged
                    converged = False
                    if gain < _LOST * size:
                        break
            if converged and (suspect is None or np.abs(point.inverse.root()).max() < _UNINFORMED):
                return Minimum.at(point, steps, True)
            if converged or (better := self._halved(point, step, gain)) is None:
                break
            point = Point(*better, self.invert(*better))
            previous = gain
        return suspect or Minimum.at(point, steps, False)

    def _halved(self, point: Point, step: Floats, gain: float) -> tuple[Floats, Sums] | None:
        """The end of the step, halved until it helps."""
        noise = _NOISE * abs(point.sums.deviance) + 1e-14 * point.cancelling + self.rounding
        improved = [(self.improve(point.sums.gram, step), gain)] if self.improve else []
        halves = ((step / 2**times, gain / 2**times) for times in range(MAX_HALVINGS))
        for tried, expected in chain(improved, halves):
            trial = self.objective(point.beta + tried)
            helps = trial.deviance <= point.sums.deviance - _ARMIJO * expected + noise and np.isfinite(trial.gram).all()
            # Near the minimum, rounding hides an overshoot from the deviance, but not from its slope.
            if helps and (expected > 100 * noise or trial.gradient @ tried > -0.5 * expected):
                return point.beta + tried, trial
        return None


def _leading(step: Floats, gram: Floats) -> Mask:
    """The coefficients that play a part in a step."""
    return np.asarray(np.abs(step) * np.sqrt(np.diag(gram)) > 1e-3 * np.sqrt(step @ gram @ step))


def bfgs_steps(objective: Objective, start: Point, is_enough: Enough, count: int) -> tuple[Floats, float, float]:
    """Up to so many whole steps, while they help, for an objective that need give no information.

    Gives the coefficients, their deviance, and what one more step should remove.
    """
    beta = start.beta
    sums = start.sums
    inverse = InverseInformation(start.inverse.solve)
    for taken in range(count + 1):
        step = inverse.solve(sums.gradient)
        gain = float(step @ sums.gradient)
        if taken == count or is_enough(sums.deviance, gain):
            break
        trial = objective(beta + step)
        if not trial.deviance <= sums.deviance - _ARMIJO * gain:
            break
        inverse.update(step, sums.gradient - trial.gradient)
        beta = beta + step
        sums = trial
    return beta, sums.deviance, gain


def minimise(objective: Objective, beta: Floats, basis: Floats | None = None, moves: Moves | None = None) -> Minimum:
    """From `beta`, and only along the columns of `basis` if there is one."""
    sums = objective(beta)
    if sums.deviance == inf:
        return Minimum.at(Point(beta, sums, RootSolver(np.zeros((len(beta), 0)))), 0, False)
    newton = Newton(objective, lambda _, sums: RootSolver.of(sums.gram, basis), moves)
    return newton.minimum(Point(beta, sums, newton.invert(beta, sums)))
