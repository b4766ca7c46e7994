"""Maximum likelihood for a GLM, with its aliased columns and any separation."""

from dataclasses import dataclass, field, replace
from functools import partial
from math import inf

import numpy as np

from fitwell.core.arrays import Floats, Mask
from fitwell.core.errors import FitwellError
from fitwell.core.families import Family, Gaussian
from fitwell.core.threads import serial_blas
from fitwell.engine.cholesky import Cholesky, cholesky, null_space, stacked_qr, without_aliased
from fitwell.engine.level_steps import exact_by_level
from fitwell.engine.matrix import Matrix
from fitwell.engine.minimise import CONVERGED, Minimum, Moves, Newton, Point
from fitwell.engine.problem import Problem, Sums, require_squarable
from fitwell.engine.refine import refined
from fitwell.engine.working import exponentials

MAX_COLUMNS = 5000  # X'WX then takes 200 MB, and the time to factor it grows with their cube
_WORTH_THREADS = 1000  # columns, from which factoring X'WX gains from BLAS's threads
_EDGE = 1e-9  # a mean this near to the limit of its range, relatively, counts as on it


@dataclass(frozen=True)
class Solution:
    """A fit, in terms of the design's own columns.

    `root` is S with SS' the inverse of the expected information at φ = 1. Aliased columns have coefficient 0, and a row
    x can be predicted only if x'`null_space` is 0. `diverging` marks the coefficients that separation makes infinite.
    `null_deviance` is that of the model with one mean, if the first pass happened to give it. `dispersion` is the
    variance that the scores show over the family's, unless the fit is by least squares. Ordered classes have
    `thresholds`, whose rows of S are the `threshold_root`.
    """

    coefficients: Floats
    root: Floats
    aliased: Mask
    null_space: Floats
    deviance: float
    pearson: float
    steps: int
    converged: bool
    diverging: Mask
    null_deviance: float | None = None
    dispersion: float | None = None
    thresholds: Floats = field(default_factory=lambda: np.zeros(0))
    threshold_root: Floats | None = None

    @property
    def rank(self) -> int:
        return int(np.count_nonzero(~self.aliased))


def solve(problem: Problem, family: Family, start: Floats | None = None, penalty: Floats | None = None) -> Solution:
    """Minimise deviance + Σ penalty × β², from raw coefficients `start` or else from the model with one mean."""
    assert family.link != "softmax"
    assert not family.is_ordered
    if problem.layout.width > MAX_COLUMNS:
        raise FitwellError(
            f"The model has {problem.layout.width:,} coefficients, and a GLM takes at most "
            f"{MAX_COLUMNS:,}. Merge levels, leave terms out, or use fw.ElasticNet."
        )
    with serial_blas(problem.layout.width < _WORTH_THREADS):
        return _solve(problem, family, start, penalty)


def _solve(problem: Problem, family: Family, start: Floats | None, penalty: Floats | None) -> Solution:
    objective = _Penalised(problem, family, np.zeros(problem.layout.width) if penalty is None else penalty)
    beta, sums = _first(objective, start)
    factor = objective.factor(beta, sums, None)
    first = point = Point(beta, sums, factor)
    kept = factor.kept
    nulls = null_space(sums.gram, factor)
    if beta[~kept].any():  # move the start's weight from the aliased columns to those that stand for them
        beta = beta - nulls @ beta[~kept]
        point = Point(beta, objective(beta), factor)
    best = _least_squares(point) if family.is_least_squares else _iterated(objective, point, kept)
    sums = best.sums
    inverse = best.inverse
    if family.has_observed_information:  # the steps took the observed information, and the errors take the expected
        expected = replace(objective, observed=False)
        sums = expected(best.beta)
        inverse = expected.factor(best.beta, sums, kept)
    coefficients = problem.raw(best.beta)
    deviance = max(0.0, sums.deviance - float(objective.penalty @ best.beta**2))
    if family.is_least_squares and penalty is None and _needs_refining(problem, factor, first, best):
        coefficients, deviance = refined(problem, factor, coefficients)
    return Solution(
        coefficients,
        problem.raw(inverse.root()),
        ~kept,
        raw_null_space(nulls, problem.shift, problem.layout.intercept),
        deviance,
        deviance if family.is_least_squares else sums.pearson,
        best.steps,
        best.converged,
        best.diverging,
        _null_deviance(problem, family, first),
        sums.squared_scores / sums.information if sums.information > 0 else None,
    )


def raw_null_space(nulls: Floats, shift: Floats, intercept: bool) -> Floats:
    """Combinations of shifted columns, as those of the design's own. Rounding on the intercept is cleared."""
    raw = nulls.copy()
    if intercept:
        raw[0] -= shift @ nulls
        raw[0, np.abs(raw[0]) < 1e-9 * (np.abs(shift) @ np.abs(nulls))] = 0
    return raw


def separating_moves(problem: Problem, family: Family) -> Moves | None:
    """Separation needs targets on the edge of the possible means: classes, or zeros under a log link. A row on an edge
    gains by moving towards it without end, and any other row loses by moving far.
    """
    capped = family.support.is_proportion
    if not (family.support.has_zeros and (capped or not family.link_function.reaches(0))):
        return None

    def moves(step: Floats) -> Floats:
        def one(x: Matrix) -> Floats:
            change = x.times(step)
            against = np.where(x.y == 0, change, np.where(capped & (x.y == 1), -change, np.abs(change)))
            return np.array([np.abs(change).max(initial=0), against.max(initial=0)])

        return problem.matrices.reduce(one, lambda a, b: np.maximum(a, b))

    return moves


@dataclass(frozen=True)
class _Penalised:
    """Deviance + Σ penalty × β², as a function of centred coefficients."""

    problem: Problem
    family: Family
    penalty: Floats
    observed: bool = True

    def __call__(self, beta: Floats) -> Sums:
        sums = self.problem.sums(self.family, beta, self.observed)
        if sums.deviance == inf or not self.penalty.any():
            return sums
        return sums + Sums(float(self.penalty @ beta**2), -self.penalty * beta, np.diag(self.penalty), 0.0)

    def factor(self, beta: Floats, sums: Sums, kept: Mask | None) -> Cholesky:
        """Which columns are aliased is settled at the start, when `kept` is None and no weight is yet extreme."""
        usable = np.diag(sums.gram) > 0 if kept is None else kept
        if factor := cholesky(sums.gram, usable):
            return factor
        upper = self.problem.triangle(self.family, beta, self.observed)
        if self.penalty.any():
            upper = stacked_qr(upper, np.diag(np.sqrt(self.penalty)))
        return without_aliased(upper, usable, self.problem.shift if kept is None else None)


def _first(objective: _Penalised, start: Floats | None) -> tuple[Floats, Sums]:
    """Centred coefficients whose means are valid, and their sums."""
    problem = objective.problem
    family = objective.family
    if start is not None and (sums := objective(problem.centred(start))).deviance < inf:
        return problem.centred(start), sums
    for beta in _starts(problem, family):
        if (sums := objective(beta)).deviance < inf:
            require_squarable(sums.gram)
            return beta, sums
    raise FitwellError(
        f"No coefficients were found that give valid {family.name} means under the {family.link} link. "
        "Add an intercept, check the offset, or use the family's usual link."
    )


def _least_squares(point: Point) -> Minimum:
    """One step is exact, and its deviance follows without another pass."""
    step = point.inverse.solve(point.sums.gradient)
    sums = replace(point.sums, deviance=point.sums.deviance - float(step @ point.sums.gradient))
    return Minimum.at(Point(point.beta + step, sums, point.inverse), 1, True)


def _iterated(objective: _Penalised, start: Point, kept: Mask) -> Minimum:
    problem = objective.problem
    family = objective.family
    moves = None if objective.penalty.any() else separating_moves(problem, family)
    rounding = 1e-14 * float(start.sums.gram[0, 0]) * problem.layout.intercept  # from the total information
    layout = problem.layout
    improve = None
    if family.log_linear_power and layout.intercept and layout.codes and kept.all() and not objective.penalty.any():
        improve = partial(exact_by_level, layout, family.log_linear_power)
    best = Newton(objective, partial(objective.factor, kept=kept), moves, rounding, improve=improve).minimum(start)
    return replace(best, converged=best.converged and not _on_the_edge(problem, family, best.beta))


def _on_the_edge(problem: Problem, family: Family, beta: Floats) -> bool:
    """Some links reach a mean of 0 or 1 at finite coefficients. Steps stop there, though the score is not 0."""
    capped = family.support.is_proportion and family.link_function.reaches(1)
    floored = family.support.has_zeros and family.link_function.reaches(0)
    if not (capped or floored):
        return False

    def ends(x: Matrix) -> Floats:
        mu = family.mean(x.times(beta) + x.offset)
        return np.array([-mu.min(initial=inf), mu.max(initial=0)])

    least, most = np.abs(problem.matrices.reduce(ends, lambda a, b: np.maximum(a, b)))
    return bool((floored and least < _EDGE * most) or (capped and most > 1 - _EDGE))


def _starts(problem: Problem, family: Family) -> list[Floats]:
    """Centred coefficients that give every row about the mean of the target, the likeliest to be valid first."""
    width = problem.layout.width
    if family.is_least_squares:
        head = problem.blocks.first()
        return [np.eye(1, width)[0] * np.mean(head.y - head.offset) * problem.layout.intercept]

    def totals(x: Matrix) -> Floats:
        scale = exponentials(x.offset, 1.0) @ x.weight if family.link == "log" else 0
        return np.array([x.weight.sum(), x.weight @ x.y, x.weight @ x.offset, scale])

    weight, total, offset, scale = problem.matrices.reduce(totals)
    with np.errstate(all="ignore"):
        level = float(family.eta(np.array(total / weight)))
        levels = [float(np.log(total / scale))] if family.link == "log" else [level - offset / weight]
    if offset:
        levels.append(level - problem.matrices.reduce(lambda x: x.offset.max(initial=-inf), max))
        levels.append(level - problem.matrices.reduce(lambda x: x.offset.min(initial=inf), min))
    if problem.layout.intercept:
        constant = np.eye(1, width)[0]
    else:
        ones = problem.blocks.map(lambda block: replace(block, y=np.ones(len(block)), offset=np.zeros(len(block))))
        constant = solve(Problem.of(ones, keep=False), Gaussian(link="identity")).coefficients
    return [*(constant * level for level in levels if np.isfinite(level)), np.zeros(width)]


def _null_deviance(problem: Problem, family: Family, first: Point) -> float | None:
    if not problem.layout.intercept or first.beta[1:].any() or not first.sums.gram[0, 0]:
        return None
    deviance = first.sums.deviance
    gain = float(first.sums.gradient[0] ** 2 / first.sums.gram[0, 0])
    # For least squares the gain is exact, and can be taken off unless too much would cancel.
    return deviance - gain if gain <= (0.5 if family.is_least_squares else CONVERGED) * deviance else None


def _needs_refining(problem: Problem, factor: Cholesky, first: Point, last: Point) -> bool:
    """Digits are lost to ill-conditioning, or to cancellation in a close fit. Small fits are refined in any case."""
    lost = factor.condition * first.sums.deviance > 1e7 * last.sums.deviance
    return lost or len(problem.blocks.first()) * problem.layout.width < 5000
