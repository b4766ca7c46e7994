"""One GLM fitted to many resamples of its rows.

A resample's information is close to that of all the rows, so quasi-Newton steps from the full fit need only gradients,
and many resamples share each pass. Any that does not settle, or that has lost nearly all its information in some
direction (a level that is absent or has no events), is left to the exact solver, which says what went wrong.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.linalg import lapack

from fitwell.core.arrays import Floats, Ints, Mask
from fitwell.core.block import Block
from fitwell.core.families import Family
from fitwell.engine.batch_gradients import BATCH_SIZE, BatchMatrix
from fitwell.engine.bfgs import InverseInformation
from fitwell.engine.newton import Solution, solve
from fitwell.engine.parameters import solve_with_parameters
from fitwell.engine.problem import Problem
from fitwell.engine.resamples import Resamples, stream
from fitwell.engine.working import working
from fitwell.table.source import Source

_FIRST_STEPS = 6  # on the subsample alone, where they are cheap; it affects only speed
_MAX_STEPS = 25  # on all rows, after which a fit goes to the exact solver
_PATIENCE = 7  # steps, after which one last fit is cheaper to leave to the exact solver
_STEP_TOLERANCE = 1e-3  # the last step, in standard errors; it leaves about a tenth as much
_SUBSAMPLE_ROWS = 50  # rows kept for each coefficient; with 20, some directions seemed lost by chance
_MIN_INFORMATION = 1e-3  # the share of it below which a direction counts as lost, so that the exact solver decides

_Counted = Source[tuple[BatchMatrix, Ints]]


@dataclass(frozen=True)
class ResampleFit:
    """Coefficients, NaN where the resample gives no finite estimate."""

    coefficients: Floats
    separated: bool = False
    converged: bool = True


@dataclass(frozen=True)
class Refits:
    """`full` is the converged fit to all the rows of `matrices`, which are those of `problem`."""

    problem: Problem
    matrices: Source[BatchMatrix]
    family: Family
    full: Solution

    @classmethod
    def of(cls, rows: Source[tuple[Block, Floats]], family: Family, start: Floats) -> "Refits":
        """`rows` gives each block with its units."""
        plain = Problem.of(rows.map(lambda pair: pair[0]), keep=False)
        matrices = rows.map(lambda pair: BatchMatrix(pair[0], plain.shift, pair[1])).cache()
        problem = replace(plain, blocks=matrices.map(lambda x: x.block), matrices=matrices.map(lambda x: x))
        return cls(problem, matrices, family, solve(problem, family, start))

    def run(self, resamples: Resamples, count: int) -> Iterator[ResampleFit]:
        if self.family.estimates_parameter:  # afresh in each resample, which a batch cannot do
            yield from (self.exact(resamples, each) for each in range(count))
            return
        for first in range(0, count, BATCH_SIZE):
            batch = np.minimum(np.arange(first, first + BATCH_SIZE), count - 1).tolist()
            subsample = _counted(self._subsample, resamples, batch)
            with np.errstate(all="ignore"):
                betas, settled = self._quasi_newton(_counted(self.matrices, resamples, batch), subsample)
            for fit, each in enumerate(batch[: count - first]):
                if settled[fit] and self._is_informed(subsample, fit, betas[:, fit]):
                    yield ResampleFit(self.problem.raw(betas[:, fit]))
                else:
                    yield self.exact(resamples, each)

    def exact(self, resamples: Resamples, resample: int) -> ResampleFit:
        """By Newton's method, on the rows that the resample takes."""

        def taken(x: BatchMatrix) -> Block:
            counts = resamples.counts(x.units, [resample])[:, 0]
            return replace(x.block, weight=x.weight * counts).take(counts > 0)

        problem = Problem.of(self.matrices.map(taken))
        if self.family.estimates_parameter:
            solution = solve_with_parameters(problem, self.family)[0]
        else:
            solution = solve(problem, self.family, self.full.coefficients)
        separated = bool(solution.diverging.any())
        if not (solution.converged or separated):
            return ResampleFit(np.full_like(solution.coefficients, np.nan), converged=False)
        # Without its reference level, say, a resample identifies neither the intercept nor the other levels' effects.
        lost = solution.null_space[:, ~self.full.aliased[solution.aliased]].any(axis=1)
        diverging = solution.diverging
        if self.problem.layout.intercept and diverging[list(self.problem.layout.numbers)].any():
            # A diverging slope takes the raw intercept with it.
            diverging = diverging | (np.arange(len(diverging)) == 0)
        return ResampleFit(np.where(lost | diverging, np.nan, solution.coefficients), separated)

    @cached_property
    def _centre(self) -> Floats:
        return self.problem.centred(self.full.coefficients)

    @cached_property
    def _root(self) -> Floats:
        return self.problem.centred(self.full.root)

    def _quasi_newton(self, rows: _Counted, subsample: _Counted) -> tuple[Floats, Mask]:
        """BFGS in every fit, on u with β = β̂ + Su, where the information of all the rows is the identity.

        Thin levels would take the most steps. So the first steps read only a subsample by leverage, which holds those
        levels' rows, and take the other rows' deviance to be quadratic.
        """

        def gradients(counted: _Counted, u: Floats) -> Floats:
            betas = self._centre[:, None] + self._root @ u
            return self._root.T @ counted.reduce(lambda pair: pair[0].gradients(self.family, betas, pair[1]))

        def rough(u: Floats) -> Floats:
            return gradients(subsample, u) + others - u + self._root.T @ (self._subsample_gram @ (self._root @ u))

        start = np.zeros((self.full.rank, BATCH_SIZE))
        first = self._root.T @ rows.reduce(lambda pair: pair[0].gradients_at(self.family, self._centre, pair[1]))
        others = first - gradients(subsample, start)
        errors = np.sqrt(np.mean(first**2, axis=0))  # about a standard error each
        search = _BatchBFGS(start, _STEP_TOLERANCE * errors, InverseInformation())
        search.run(rough, _FIRST_STEPS)
        settled = search.run(lambda u: gradients(rows, u), _MAX_STEPS)
        return self._centre[:, None] + self._root @ search.point, settled

    @cached_property
    def _subsample(self) -> Source[BatchMatrix]:
        """Rows sampled in proportion to their leverage, which between them inform every direction."""
        probes = self._root @ stream(0, 0).standard_normal((self.full.rank, 8))

        def sample(x: BatchMatrix) -> BatchMatrix:
            leverage = self._weights(x, self._centre) * np.mean([x.times(probe) ** 2 for probe in probes.T], axis=0)
            rows = np.flatnonzero(stream(0, 0).random(len(x)) < _SUBSAMPLE_ROWS * leverage)
            return BatchMatrix(x.block.take(rows), self.problem.shift, x.units[rows])

        return self.matrices.map(sample).cache()

    @cached_property
    def _subsample_gram(self) -> Floats:
        return self._subsample.reduce(lambda x: x.sandwich(self._weights(x, self._centre)))

    def _is_informed(self, subsample: _Counted, fit: int, beta: Floats) -> bool:
        """Whether a resample, at its estimate, keeps some share of the subsample's information in every direction."""
        gram = subsample.reduce(lambda pair: pair[0].sandwich(self._weights(pair[0], beta) * pair[1][:, fit]))
        kept = ~self.full.aliased
        excess = (gram - _MIN_INFORMATION * self._subsample_gram)[np.ix_(kept, kept)]
        if not (np.isfinite(excess).all() and (np.diag(excess) > 0).all()):
            return False
        lengths = np.sqrt(np.diag(excess))
        return not lapack.dpotrf(excess / lengths / lengths[:, None] - 1e-10 * np.eye(len(excess)))[1]

    def _weights(self, x: BatchMatrix, beta: Floats) -> Floats:
        return np.maximum(working(self.family, x.y, x.weight, x.times(beta) + x.offset).weight, 0)


def _counted(matrices: Source[BatchMatrix], resamples: Resamples, batch: Sequence[int]) -> _Counted:
    return matrices.map(lambda x: (x, resamples.counts(x.units, batch))).cache()


@dataclass
class _BatchBFGS:
    """BFGS without a line search, with a column for each fit of a batch."""

    point: Floats
    tolerance: Floats
    inverse: InverseInformation

    def run(self, gradients: Callable[[Floats], Floats], most: int) -> Mask:
        """Which fits settled. A fit whose gradient is not finite stops where it is."""
        active = np.ones(BATCH_SIZE, bool)
        settled = np.zeros(BATCH_SIZE, bool)
        gradient = gradients(self.point)
        for taken in range(most):
            step = self.inverse.solve(gradient)
            active &= np.isfinite(step).all(axis=0)
            step[:, ~active] = 0
            self.point = self.point + step
            settled |= active & (np.maximum(np.abs(step), np.abs(gradient)).max(axis=0) <= self.tolerance)
            active &= ~settled
            if active.sum() <= (taken >= _PATIENCE):
                break
            previous = gradient
            gradient = gradients(self.point)
            self.inverse.update(step, previous - gradient)
        return settled
