"""Quadratic models of a fit's loss, and their penalised minima."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol

import numpy as np
from scipy.linalg import lapack

from fitwell.core.arrays import Floats, Ints
from fitwell.engine.bfgs import update_information
from fitwell.engine.net import descent
from fitwell.engine.net.penalty import ElasticNetPenalty

_MAX_ROUNDS = 100  # a guard on the inner loop; the outer Newton steps go on from wherever it stops
_SWEEPS_REMEMBERED = 5  # by Anderson's extrapolation: a customary depth
_MAX_WORKING_COLUMNS = 600  # of a working set whose Gram matrix is worth making; it affects only speed
_MAX_WORKING_CELLS = 500_000  # of its dense columns: 4 MB


class Curvature(Protocol):
    def minimum(self, slope: Floats, b: Floats, penalty: ElasticNetPenalty, goal: float) -> Floats:
        """Where the penalised quadratic that has `slope` at `b` is least, with violations of about `goal`."""

    def learn(self, step: Floats, change: Floats) -> None:
        """Take note that a step changed the gradient by so much."""


@dataclass
class DenseHessian:
    """A Hessian written out. Sweeps find which coefficients are not 0, and a Cholesky factor of those finishes.

    Where columns are so alike that sweeps have once failed, later calls begin with the factor.
    """

    matrix: Floats
    _is_ill_conditioned: bool = False

    def minimum(self, slope: Floats, b: Floats, penalty: ElasticNetPenalty, goal: float) -> Floats:
        slope = slope.copy()
        b = b.copy()
        sweeps = 12 + int(np.count_nonzero(b)) // 4  # which cost about as much as a factor does
        for _ in range(_MAX_ROUNDS):
            while self._is_ill_conditioned and self._newton(slope, b, penalty):
                pass
            if descent.gram_sweeps(self.matrix, slope, b, *penalty.parts, goal, sweeps):
                break
            self._is_ill_conditioned = True
        return b

    def learn(self, step: Floats, change: Floats) -> None:
        update_information(self.matrix, step, change)

    def _newton(self, slope: Floats, b: Floats, penalty: ElasticNetPenalty) -> bool:
        """Step, in place, towards the minimum over the coefficients that are not 0. Say if one reached 0 on the way."""
        active = np.flatnonzero(b)
        if not len(active):
            return False
        groups = np.searchsorted(penalty.starts, active, side="right") - 1
        now = b[active]
        norms = penalty.norms(b)[groups]
        alone = penalty.sizes[groups] == 1
        pull = penalty.l1[groups] / norms
        rows = self.matrix[active]
        block = rows[:, active]
        # The slight ridge turns a singular block's step along its null space, until a coefficient drops out.
        hessian = block + np.diag(penalty.l2[active] + pull * ~alone + 1e-11 * np.diag(block))
        if not alone.all():
            bend = np.sqrt(pull) * ~alone * now / norms
            hessian -= np.outer(bend, bend) * (groups == groups[:, None])
        _, step, failed = lapack.dposv(hessian, slope[active] - (penalty.l2[active] + pull) * now)
        if failed:
            return False
        crossing = ((alone & (pull > 0)) | (penalty.signs[active] != 0)) & (now * (now + step) < 0)
        shares = np.where(crossing, -now / np.where(crossing, step, 1), np.inf)
        share = min(1.0, float(shares.min()))
        for length in (share, share / 4, share / 16):
            trial = b.copy()
            trial[active] = np.where(shares <= length, 0, now + length * step)
            move = trial[active] - now
            if move @ (block @ move / 2 - slope[active]) + penalty.value(trial) <= penalty.value(b) * (1 + 1e-13):
                b[:] = trial
                slope[:] = slope - move @ rows
                return length == share < 1
        return False


@dataclass
class SparseHessian:
    """A Hessian too large to write out, held as its root: sparse columns `x` and row weights.

    Standardised column j is (x[j] - mean[j]) × scale[j]. Column 0 is the intercept, or is unused if its scale is 0.
    """

    x: Any
    weight: Floats
    mean: Floats
    scale: Floats
    _bounds: Floats | None = None

    def minimum(self, slope: Floats, b: Floats, penalty: ElasticNetPenalty, goal: float) -> Floats:
        """Only a working set moves: the groups that are not 0, and those that most violate the KKT conditions. The
        intercept is profiled out.
        """
        level = slope[0] / self._total if self.scale[0] else 0.0
        drift = self._centre - self.mean * self.scale
        slope = slope - slope[0] * drift
        chosen = penalty.norms(b) > 0
        gaps = np.where(chosen, 0, penalty.violations(slope, b))
        room = max(30, int(chosen.sum())) if penalty.l1.any() else len(gaps)
        pressing = np.flatnonzero(gaps)
        chosen[pressing[np.argsort(gaps[pressing], kind="stable")[-room:]] if room < len(pressing) else pressing] = True
        chosen[0] = False
        part, columns = penalty.only(chosen)
        result = b.copy()
        if len(columns) > min(_MAX_WORKING_COLUMNS, _MAX_WORKING_CELLS // len(self.weight)):
            if self._bounds is None:
                self._bounds = descent.column_bounds(self._arrays, self.weight, self.scale, penalty.starts)
            result[columns] = self._swept(columns, self._bounds[columns], slope[columns], b[columns], part, goal)
        elif len(columns):
            root = (self.x[:, columns].toarray() * self.scale[columns] - self._centre[columns]).T * self.weight**0.5
            result[columns] = DenseHessian(root @ root.T).minimum(slope[columns], b[columns], part, goal)
        result[0] += level - drift @ (result - b)
        return result

    def learn(self, step: Floats, change: Floats) -> None:
        """A root has no BFGS update. It is recomputed when steps are slow."""

    @cached_property
    def _total(self) -> float:
        return max(float(self.weight.sum()), 1e-300)

    @cached_property
    def _centre(self) -> Floats:
        """The scaled columns' means under these weights."""
        return np.asarray(self.weight @ self.x * self.scale * self.scale[0] / self._total)

    @property
    def _arrays(self) -> descent.Sparse:
        return self.x.indptr, self.x.indices.view(f"u{self.x.indices.itemsize}"), self.x.data

    def _swept(
        self, columns: Ints, bounds: Floats, slope: Floats, start: Floats, penalty: ElasticNetPenalty, goal: float
    ) -> Floats:
        """Coordinate descent, with Anderson's extrapolation from every few sweeps."""
        x = self._arrays
        centre = self._centre[columns] * np.sqrt(self._total)
        alone = np.repeat(penalty.sizes == 1, penalty.sizes)
        shape = np.array([self.scale[columns], centre, np.maximum(bounds - alone * centre**2, 1e-12 * bounds), slope])
        state: Floats = np.r_[start, np.zeros(len(self.weight) + 1)]
        split = len(start)

        def objective(state: Floats) -> float:
            b = state[:split]
            eta = state[split:-1]
            return float((self.weight @ eta**2 - state[-1] ** 2) / 2 - slope @ (b - start)) + penalty.value(b)

        for _ in range(_MAX_ROUNDS):
            history = [state.copy()]
            for _ in range(_SWEEPS_REMEMBERED):
                b = state[:split]
                moved = state[split:]
                if descent.column_sweep(x, self.weight, columns, shape, moved, b, *penalty.parts) <= goal:
                    return b
                history.append(state.copy())
            moves = np.diff([past[:split] for past in history], axis=0)
            inner = moves @ moves.T
            shares = np.linalg.solve(inner / inner.trace() + 1e-12 * np.eye(len(inner)), np.ones(len(inner)))
            leap = shares / shares.sum() @ np.array(history[1:])
            if (leap[:split] * penalty.signs >= 0).all() and objective(leap) < objective(state):
                state = leap
        return state[:split]
