"""A path of penalised fits, with its cross-validated loss."""

from dataclasses import dataclass

import numpy as np

from fitwell.core.arrays import Floats, Mask
from fitwell.core.one_standard_error import chosen_by, pooled_over_folds
from fitwell.engine.net.fold_solver import FoldSolver
from fitwell.engine.net.losses import Losses
from fitwell.engine.net.penalty import ElasticNetPenalty

LENGTH = 100  # lambdas on a path, as in glmnet
# Violations, as shares of the standard deviation of a row's score.
_GOAL = 1e-7
_GOAL_OF_SQUARES = 1e-9  # tighter for least squares, where a step needs no pass over the rows
_FOLD_GOAL = 1e-2  # as a share of the penalty's gradient: far less than the step from one lambda to the next
_LONG = 0.15  # of the path's length


@dataclass(frozen=True)
class Path:
    """A row for each lambda, from the largest. `b` is standardised, and starts with the intercept's place.

    `deviance` is the mean over the training rows. `loss` is the mean over the held-out rows, and `se` its standard
    error; both are NaN without folds. An automatic path is `cut_short` if some fit failed at the next lambda.
    """

    l1_ratio: float
    lambdas: Floats
    b: Floats
    deviance: Floats
    loss: Floats
    se: Floats
    converged: Mask
    cut_short: bool = False

    @property
    def best(self) -> int:
        return chosen_by("min", self.loss, self.se)

    @property
    def simplest(self) -> int:
        """The largest lambda whose loss is within one standard error of the least."""
        return chosen_by("1se", self.loss, self.se)


def fit_path(
    losses: Losses,
    penalty: ElasticNetPenalty,
    l1_ratio: float,
    lambdas: Floats | None,
    rows: int,
    relax: float = 0.0,
    length: int = LENGTH,
) -> Path:
    """Fit at each of the falling `lambdas` or, without them, from where the first term enters until nothing is gained.

    With `relax`, each fit is made again on the groups that it kept, with that share of the penalty lifted.
    """
    solver = FoldSolver(losses)
    count = losses.folds + 1
    refitted = FoldSolver(losses) if relax else solver
    finest = losses.null.unit * (_GOAL_OF_SQUARES if losses.family.is_least_squares else _GOAL)
    solver.solve([penalty.fixing_at_zero(penalty.l1 > 0).at(1, 1)] * count, np.full(count, finest))
    entry = penalty.entry(solver.slope[-1])
    is_penalised = penalty.l2 > 0
    grid = (
        default_lambdas(losses, entry if entry > finest else 0, l1_ratio, rows, length) if lambdas is None else lambdas
    )
    lightest = penalty.l2[is_penalised].min(initial=1)
    b: list[Floats] = []
    deviance = []
    converged = []
    tested = []
    for strength in grid:
        pull = (
            strength * lightest * (l1_ratio + (1 - l1_ratio) * np.abs(solver.b[:, is_penalised]).max(axis=1, initial=0))
        )
        goals = np.append(np.maximum(_FOLD_GOAL * np.minimum(pull[:-1], entry), finest), finest)
        met = solver.solve([penalty.at(strength, l1_ratio)] * count, goals)
        if relax:
            met &= _relaxed(solver, refitted, penalty, strength * (1 - relax), l1_ratio, goals)
        if cut_short := lambdas is None and not met.all() and bool(b):
            break
        b.append(refitted.b[-1].copy())
        deviance.append(2 * refitted.loss[-1])
        converged.append(met[-1])
        tested.append(_pooled(refitted.tested[:-1], losses.tested_weight))
        if lambdas is None and _should_stop(deviance, tested, losses.family.has_classes, bool(relax), length):
            break
    loss, se = np.array(tested).T
    return Path(l1_ratio, grid[: len(b)], np.array(b), np.array(deviance), loss, se, np.array(converged), cut_short)


def default_lambdas(losses: Losses, entry: float, l1_ratio: float, rows: int, length: int = LENGTH) -> Floats:
    """Lambdas evenly spaced in their logarithm. The l1 part is weighed against slopes and the l2 part against
    curvature, so the range covers both whatever the target's units. Those past the `length` are a reserve, for a
    held-out loss that is still falling.
    """
    width = losses.scaling.scale.shape[1]
    information = losses.null.information
    depth = 1e-4 if rows > width else 1e-3
    if not l1_ratio:
        top = 1e3 * information * max(1, width / rows)
        return _falling(top, depth * information, length, length // 2 if rows > width else 0)
    if not entry:
        return np.array([losses.null.unit / l1_ratio])
    top = entry / l1_ratio * (1 + 1e-9)
    bottom = depth * (top if l1_ratio == 1 else min(top, information / (1 - l1_ratio)))
    return _falling(top, bottom, length, length)


def _falling(top: float, bottom: float, length: int, reserve: int) -> Floats:
    return np.asarray(top * (bottom / top) ** (np.arange(length + reserve) / (length - 1)))


def diverging(losses: Losses, penalty: ElasticNetPenalty, b: Floats) -> Mask:
    """Which coefficients of a fit to all rows move on when the goal is tightened, as those of separation do."""
    solver = FoldSolver(losses)
    solver.b[-1] = b
    values = losses.at(np.array([losses.folds]), b[None])
    solver.loss[-1] = values.loss[0]
    solver.slope[-1] = values.slope[0]
    solver.solve([penalty] * len(solver.b), np.r_[np.full(losses.folds, np.inf), 1e-3 * _GOAL * losses.null.unit])
    return np.asarray(np.abs(solver.b[-1] - b) > 0.02)


def restricted(penalty: ElasticNetPenalty, b: Floats, strength: float, l1_ratio: float) -> ElasticNetPenalty:
    """The penalty at some strength, with the penalised groups that are 0 in `b` held there."""
    return penalty.at(strength, l1_ratio).fixing_at_zero((penalty.norms(b) == 0) & (penalty.l1 > 0))


def _relaxed(
    solver: FoldSolver,
    refitted: FoldSolver,
    penalty: ElasticNetPenalty,
    strength: float,
    l1_ratio: float,
    goals: Floats,
) -> Mask:
    """A fit goes on from its last refit, unless that has a group which is now out or was worse than no refit."""
    penalties = [restricted(penalty, b, strength, l1_ratio) for b in solver.b]
    last, plain = (
        [each.value(b) for each, b in zip(penalties, of.b, strict=True)] + of.loss for of in (refitted, solver)
    )
    refitted.copy_from(solver, plain < last)
    return refitted.solve(penalties, goals)


def _pooled(deviances: Floats, weights: Floats) -> tuple[float, float]:
    """The mean deviance over all folds, and its standard error from the spread of theirs."""
    if not len(weights):
        return np.nan, np.nan
    mean, se = pooled_over_folds(deviances, weights)
    return float(mean), float(se) if len(weights) > 1 and np.isfinite(se) else np.nan


def _should_stop(
    deviance: list[float], tested: list[tuple[float, float]], classes: bool, relaxed: bool, length: int
) -> bool:
    """Whether the fit has saturated or stopped changing, or the held-out loss has long stopped falling."""
    long = round(_LONG * length)
    if len(deviance) < long:
        return False
    least, se = min(tested)
    since = len(tested) - 1 - tested.index((least, se))
    saturated = deviance[-1] < 1e-3 * deviance[0] and (classes or since > 0)
    flat = not relaxed and deviance[-2] - deviance[-1] < 1e-4 * min(deviance[0] - deviance[-1], deviance[-1])
    ended = len(tested) >= length and tested[-1][0] > 0.999 * tested[-4][0]
    return ended or saturated or flat or since >= 2 * long or (since >= long and tested[-1][0] > least + se)
