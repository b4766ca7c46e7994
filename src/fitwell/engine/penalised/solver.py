"""Penalised likelihood: Newton steps in the coefficients, with the penalties estimated again after each pass.

This is the performance iteration of Gu (1992), which mgcv's `bam` uses too (Wood, Goude and Shaw, 2015).
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import inf

import numpy as np
from scipy.linalg import block_diag
from scipy.optimize import nnls

from fitwell.core.arrays import Floats, Ints, Mask
from fitwell.core.errors import FitwellError
from fitwell.core.threads import serial_blas
from fitwell.engine.penalised.gram import NotPositiveError, block_inverse
from fitwell.engine.penalised.likelihoods import Expansion, Likelihood, Variances
from fitwell.engine.penalised.matrix import CodedMatrix
from fitwell.engine.penalised.penalties import Penalty, Precision
from fitwell.engine.penalised.reml import Posterior, Quadratic, best_posterior
from fitwell.engine.problem import require_squarable
from fitwell.engine.quadratic import independent
from fitwell.table.source import Source

# A ridge on the constraints' multipliers. Without it, the rounding error between two opposite ones acts as a third.
_SLACK = 1e-7
_MAX_PASSES = 200  # separation takes about 25, and any other fit far fewer
_MAX_ESTIMATES = 40  # after so many passes the penalties are held, since the iteration can cycle
_TOLERANCE = 1e-6  # of the squared length of a step in standard errors, and of the gain in the REML criterion
_ROUGH = 1e-4  # of the last step's gain: the penalties need be no more exact than the weights that they come from
_NOISE = 1e-10  # the share of the deviance that rounding may add to it
_WORTH_THREADS = 1000  # columns, from which factoring gains from BLAS's threads


@dataclass(frozen=True, eq=False)
class Constraint:
    """`rows` @ β[`columns`] ≥ `bounds`."""

    columns: Ints
    rows: Floats
    bounds: Floats | float = 0.0


@dataclass(frozen=True, eq=False)
class PenalisedProblem:
    """`dispersion` is φ, or None to estimate it: from Pearson's χ² if `by_pearson`, and otherwise from the deviance.

    A likelihood that `is_quadratic` needs one pass.
    """

    matrices: Source[CodedMatrix]
    rows: int
    likelihood: Likelihood
    penalties: Sequence[Penalty]
    constraints: Sequence[Constraint] = ()
    dispersion: float | None = 1.0
    by_pearson: bool = False
    is_quadratic: bool = False
    tolerance: float = _TOLERANCE

    def expansion(self, beta: Floats, variances: Variances = ()) -> Expansion:
        likelihood = self.likelihood
        return self.matrices.reduce(lambda x: likelihood.expansion(x, beta, variances))

    def unpenalised(self, width: int) -> Mask:
        free = np.ones(width, bool)
        for penalty in self.penalties:
            free[penalty.columns] = False
        return free

    def quadratic(self, beta: Floats, expansion: Expansion, kept: Mask) -> Quadratic:
        """The expansion at `beta`, taken about the point at which the penalised coefficients are 0.

        That spares the criterion a cancellation between the deviance and a very strong penalty.
        """
        free = self.unpenalised(len(beta))
        moved = np.where(free, 0, beta)
        bend = expansion.gram @ moved
        size = expansion.pearson if self.by_pearson else expansion.deviance
        return Quadratic(
            origin=beta - moved,
            deviance=size + float(moved @ (2 * expansion.gradient + bend)),
            gradient=expansion.gradient + bend,
            gram=expansion.gram,
            kept=kept,
            penalties=self.penalties,
            dispersion=self.dispersion,
            spare_rows=max(self.rows - int((free[: len(kept)] & kept).sum()), 1),
            tilt=expansion.tilt,
        )


@dataclass(frozen=True, eq=False)
class PenalisedFit:
    """`beta` meets the constraints, which the `posterior` ignores. `last_step` is long only where it diverges."""

    beta: Floats
    posterior: Posterior
    deviance: float
    pearson: float
    passes: int
    converged: bool
    last_step: Floats


def solve_penalised(problem: PenalisedProblem, start: Floats, theta: Floats | None = None) -> PenalisedFit:
    """From coefficients whose means are valid and, if they are known, parameters of the penalties."""
    first = problem.expansion(start)
    require_squarable(first.gram.dense)
    with serial_blas(len(first.gram.dense) < _WORTH_THREADS):
        try:
            return _iterated(problem, start, first, theta)
        except NotPositiveError:
            raise FitwellError(
                "The terms are too nearly alike, or the outcomes too well predicted, for the model to be fitted. "
                "Leave out a term that repeats another, or lower its `k`."
            ) from None


def refactored(problem: PenalisedProblem, fit: PenalisedFit) -> PenalisedFit:
    """The same coefficients and penalties, with the information that this problem's likelihood gives."""
    expansion = problem.expansion(fit.beta)
    posterior = Posterior(problem.quadratic(fit.beta, expansion, fit.posterior.quadratic.kept), fit.posterior.theta)
    return replace(fit, posterior=posterior, deviance=expansion.deviance, pearson=expansion.pearson)


def _iterated(problem: PenalisedProblem, beta: Floats, expansion: Expansion, theta: Floats | None) -> PenalisedFit:
    kept = _independent(expansion.gram.dense, problem.unpenalised(len(beta)))
    gain = 0.0 if problem.is_quadratic else 1 / _ROUGH
    passes = 1
    while True:
        quadratic = problem.quadratic(beta, expansion, kept)
        tolerance = max(problem.tolerance, min(_ROUGH * gain, 0.1)) if passes < _MAX_ESTIMATES else inf
        posterior, is_best = best_posterior(quadratic, theta, tolerance)
        theta = posterior.theta
        step = constrained(posterior, problem.constraints) - beta
        bend = float(step @ (expansion.gram @ step))
        gain = (bend + float(step @ posterior.pull(step))) / posterior.dispersion
        converged = problem.is_quadratic or (gain < problem.tolerance and not problem.tolerance < tolerance < inf)
        if converged or passes >= _MAX_PASSES:
            deviance = max(expansion.deviance - 2 * float(step @ expansion.gradient) + bend, 0)
            pearson = deviance if problem.is_quadratic else expansion.pearson
            return PenalisedFit(beta + step, posterior, deviance, pearson, passes, converged and is_best, step)
        if gain < problem.tolerance:  # only the penalties are still rough
            continue
        variances = _conditional_variances(posterior)
        limit = expansion.deviance * (1 + _NOISE) + beta @ posterior.pull(beta)
        while True:
            trial = problem.expansion(beta + step, variances)
            passes += 1
            if trial.deviance + (beta + step) @ posterior.pull(beta + step) <= limit:
                break
            if passes >= _MAX_PASSES:
                return PenalisedFit(beta, posterior, expansion.deviance, expansion.pearson, passes, False, step)
            step = step / 2
        beta = beta + step
        expansion = trial


def _conditional_variances(posterior: Posterior) -> Variances:
    quadratic = posterior.quadratic
    return [
        (penalty.columns, block_inverse(quadratic.gram.diagonal_blocks(penalty.columns) + blocks))
        for penalty, blocks in zip(quadratic.penalties, posterior.blocks, strict=True)
        if isinstance(penalty, Precision)
    ]


def _independent(gram: Floats, unpenalised: Mask) -> Mask:
    """Which columns to keep: a penalty identifies any, and the others must add something to those before them."""
    columns = np.flatnonzero(unpenalised[: len(gram)])
    kept = np.ones(len(gram), bool)
    kept[columns] = np.isin(columns, independent(gram, columns))
    return kept


def constrained(posterior: Posterior, constraints: Sequence[Constraint]) -> Floats:
    """The coefficients nearest to the posterior's, in its own metric, that meet the constraints Aβ ≥ b.

    They are β + H⁻¹A'μ, for a μ ≥ 0 that non-negative least squares gives (Lawson and Hanson's least distance problem).
    """
    beta = posterior.beta
    shortfalls = np.concatenate([[], *(one.bounds - one.rows @ beta[one.columns] for one in constraints)])
    if (shortfalls <= 0).all():
        return beta
    kept = posterior.quadratic.kept
    named = np.concatenate([one.columns for one in constraints])
    columns = np.unique(named[kept[named]])
    rows = block_diag(*(one.rows for one in constraints)) @ (named[:, None] == columns)
    root = np.linalg.cholesky(posterior.factors.dense_inverse[np.ix_(columns, columns)])
    norms = np.linalg.norm(rows @ root, axis=1)
    can_move = norms > 0
    rows = rows[can_move] / norms[can_move, None]
    shortfalls = shortfalls[can_move] / norms[can_move]
    if (worst := shortfalls.max(initial=0)) == 0:
        return beta
    dual = np.vstack([(rows @ root).T, _SLACK * np.eye(len(rows)), shortfalls / worst])
    weights = nnls(dual, np.eye(1, len(dual), len(dual) - 1)[0], maxiter=100 * len(rows))[0]
    push = np.zeros(len(beta))
    push[columns] = worst * weights / (1 - dual[-1] @ weights) @ rows
    return np.asarray(beta + posterior.factors.solve(push))
