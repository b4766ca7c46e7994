"""Maximum likelihood for a GLM, by Newton steps that are halved until they help."""

from dataclasses import dataclass, replace
from math import inf

import numpy as np

from fitwell.core.arrays import Floats, Mask
from fitwell.core.errors import FitwellError
from fitwell.core.families import Binomial, Family, Gaussian, Multinomial
from fitwell.core.threads import serial_blas
from fitwell.engine.factor import Factor, cholesky, null_space, reveal, stacked
from fitwell.engine.matrix import Matrix
from fitwell.engine.problem import Problem, Sums
from fitwell.engine.refine import refined
from fitwell.engine.working import exponentials, has_observed

MOST_COLUMNS = 5000
_WORTH_THREADS = 1000  # columns, from which factoring X'WX gains from BLAS's threads
_MOST_STEPS, _MOST_HALVINGS = 200, 40
_CONVERGED = 1e-17  # the share of the deviance that one more step would remove
_NOISE = 1e-11  # the share of the deviance that rounding may add to it
_EDGE = 1e-9
_COLLAPSED = 1e-8  # the share of its first information that is left in the direction of a runaway step


@dataclass(frozen=True)
class Solution:
    """A fit, in terms of the design's own columns.

    `root` is S with SS' the inverse of the expected information at φ = 1. Aliased columns have coefficient 0, and a row
    x can be predicted only if x'`null_space` is 0. `diverging` marks the coefficients that separation makes infinite.
    `null_deviance` is that of the model with one mean, if the first pass happened to give it.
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

    @property
    def rank(self) -> int:
        return int(np.count_nonzero(~self.aliased))


def solve(problem: Problem, family: Family, start: Floats | None = None, penalty: Floats | None = None) -> Solution:
    """Minimise deviance + Σ penalty × β², from raw coefficients `start` or else from the model with one mean.

    Every test of progress is a ratio, so the units of the target and of the columns do not matter.
    """
    assert not isinstance(family, Multinomial)
    if problem.layout.width > MOST_COLUMNS:
        raise FitwellError(
            f"The model has {problem.layout.width:,} coefficients, and a GLM takes at most "
            f"{MOST_COLUMNS:,}. Merge levels, leave terms out, or use fw.ElasticNet."
        )
    with serial_blas(problem.layout.width < _WORTH_THREADS):
        return _solve(problem, family, start, penalty)


def _solve(problem: Problem, family: Family, start: Floats | None, penalty: Floats | None) -> Solution:
    search = _Search(problem, family, np.zeros(problem.layout.width) if penalty is None else penalty)
    point = first = search.begin(start)
    factor = search.factor(point, None)
    nulls = null_space(first.sums.gram, factor)
    if point.beta[~factor.kept].any():  # move the start's weight from the aliased columns to those that stand for them
        point = search.at(point.beta - nulls @ point.beta[~factor.kept])

    if family.is_least_squares:
        point, steps, converged, diverging = search.least_squares(point, factor), 1, True, np.zeros_like(factor.kept)
    else:
        point, factor, steps, converged, diverging = search.iterate(point, factor)
    if has_observed(family):
        search = replace(search, observed=False)
        point = search.at(point.beta)
        factor = search.factor(point, factor.kept)

    coefficients, deviance, pearson = problem.raw(point.beta), point.sums.deviance, point.sums.pearson
    if family.is_least_squares and penalty is None and _needs_refining(problem, factor, first, point):
        coefficients, deviance = refined(problem, factor, coefficients)
        pearson = deviance
    raw_nulls = problem.raw(nulls)
    raw_nulls[:1][np.abs(raw_nulls[:1]) < 1e-9 * (np.abs(problem.shift) @ np.abs(nulls))] = 0
    root = problem.raw(factor.root())
    null = _null_deviance(problem, family, first)
    fit = max(deviance, 0), pearson, steps, converged, diverging, null
    return Solution(coefficients, root, ~factor.kept, raw_nulls, *fit)


@dataclass(frozen=True)
class _Point:
    """Centred coefficients, with their sums. The gradient, Gram matrix and objective include the penalty."""

    beta: Floats
    sums: Sums
    objective: float


@dataclass(frozen=True)
class _Search:
    problem: Problem
    family: Family
    penalty: Floats
    observed: bool = True

    def at(self, beta: Floats) -> _Point:
        sums = self.problem.sums(self.family, beta, self.observed)
        if sums.deviance < inf and self.penalty.any():
            sums = replace(sums, gradient=sums.gradient - self.penalty * beta, gram=sums.gram + np.diag(self.penalty))
        return _Point(beta, sums, sums.deviance + float(self.penalty @ beta**2))

    def begin(self, start: Floats | None) -> _Point:
        if start is not None and (point := self.at(self.problem.centred(start))).objective < inf:
            return point
        for beta in _starts(self.problem, self.family):
            if (point := self.at(beta)).objective < inf:
                if not np.isfinite(point.sums.gram).all():
                    raise FitwellError("A predictor is too large to square. Rescale it, or take its logarithm.")
                return point
        raise FitwellError(
            f"No coefficients were found that give valid {self.family.name} means under the {self.family.link} link. "
            "Add an intercept, check the offset, or use the family's usual link."
        )

    def factor(self, point: _Point, kept: Mask | None) -> Factor:
        """Which columns are aliased is settled at the start, when `kept` is None and no weight is yet extreme."""
        usable = np.diag(point.sums.gram) > 0 if kept is None else kept
        if factor := cholesky(point.sums.gram, usable):
            return factor
        upper = self.problem.triangle(self.family, point.beta, self.observed)
        if self.penalty.any():
            upper = stacked(upper, np.diag(np.sqrt(self.penalty)))
        return reveal(upper, usable, self.problem.shift if kept is None else None)

    def least_squares(self, point: _Point, factor: Factor) -> _Point:
        """One step is exact, and its deviance follows without another pass."""
        step = factor.solve(point.sums.gradient)
        objective = point.objective - float(step @ point.sums.gradient)
        deviance = max(0.0, objective - float(self.penalty @ (point.beta + step) ** 2))
        return _Point(point.beta + step, replace(point.sums, deviance=deviance, pearson=deviance), objective)

    def iterate(self, point: _Point, factor: Factor) -> tuple[_Point, Factor, int, bool, Mask]:
        """The last point and its factor, the number of steps, whether they converged, and what ran away."""
        first, previous, nothing = point, inf, np.zeros_like(factor.kept)
        for steps in range(_MOST_STEPS):
            step = factor.solve(point.sums.gradient)
            gain = float(step @ point.sums.gradient)
            size = abs(point.objective) + 1e-10 * abs(first.objective)
            if self._may_separate() and gain < _COLLAPSED * (reach := step @ first.sums.gram @ step):
                moves = np.abs(step) * np.sqrt(np.diag(first.sums.gram))
                return point, factor, steps, False, np.asarray(moves > 1e-3 * np.sqrt(reach))
            at_rounding = previous <= gain <= _NOISE * size + 1e-20 * (point.beta @ point.sums.gram @ point.beta)
            if gain <= _CONVERGED * size or at_rounding:
                return point, factor, steps, not self._on_the_edge(point), nothing
            if (better := self._halved(point, step, gain)) is None:
                break
            point, previous, factor = better, gain, self.factor(better, factor.kept)
        return point, factor, steps, False, nothing

    def _halved(self, point: _Point, step: Floats, gain: float) -> _Point | None:
        # Rounding in the deviance grows with the terms that cancel in it, which the total information measures.
        noise = _NOISE * abs(point.objective) + 1e-14 * abs(point.beta @ point.sums.gram @ point.beta)
        noise += 1e-14 * point.sums.gram[0, 0] * self.problem.layout.intercept
        for _ in range(_MOST_HALVINGS):
            trial = self.at(point.beta + step)
            helps = trial.objective <= point.objective - 0.1 * gain + noise and np.isfinite(trial.sums.gram).all()
            # Near the minimum, rounding hides an overshoot from the deviance, but not from its slope.
            if helps and (gain > 100 * noise or trial.sums.gradient @ step > -0.5 * gain):
                return trial
            step, gain = step / 2, gain / 2
        return None

    def _on_the_edge(self, point: _Point) -> bool:
        """Some links reach a mean of 0 or 1 at finite coefficients. Steps stop there, though the score is not 0."""
        family = self.family
        capped = isinstance(family, Binomial) and family.link in ("log", "identity")
        floored = family.link in ("identity", "sqrt") and self._has_zeros()
        if not (capped or floored):
            return False

        def ends(x: Matrix) -> Floats:
            mu = family.mean(x.times(point.beta) + x.offset)
            return np.array([-mu.min(initial=inf), mu.max(initial=0)])

        least, most = np.abs(self.problem.matrices.reduce(ends, lambda a, b: np.maximum(a, b)))
        return bool((floored and least < _EDGE * most) or (capped and most > 1 - _EDGE))

    def _has_zeros(self) -> bool:
        """Whether the target can be 0, the least mean there is."""
        return not isinstance(self.family, Gaussian) and bool(self.family.accepts(np.zeros(1))[0])

    def _may_separate(self) -> bool:
        """Separation needs targets on the edge of the possible means: classes, or zeros under a log link."""
        edge = isinstance(self.family, Binomial) or (self.family.link == "log" and self._has_zeros())
        return edge and not self.penalty.any()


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


def _null_deviance(problem: Problem, family: Family, first: _Point) -> float | None:
    if not problem.layout.intercept or first.beta[1:].any() or not first.sums.gram[0, 0]:
        return None
    deviance, gain = first.sums.deviance, float(first.sums.gradient[0] ** 2 / first.sums.gram[0, 0])
    # For least squares the gain is exact, and can be taken off unless too much would cancel.
    return deviance - gain if gain <= (0.5 if family.is_least_squares else _CONVERGED) * deviance else None


def _needs_refining(problem: Problem, factor: Factor, first: _Point, last: _Point) -> bool:
    """Digits are lost to ill-conditioning, or to cancellation in a close fit. Small fits are refined in any case."""
    lost = factor.condition * first.objective > 1e7 * last.objective
    return lost or len(problem.blocks.first()) * problem.layout.width < 5000
