"""Fits of many subsets of one design's columns, each begun from its neighbour."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from math import inf

import numpy as np

from fitwell.core.arrays import Floats, Ints
from fitwell.core.block import Block, Layout
from fitwell.core.errors import FitwellError
from fitwell.core.families import Family
from fitwell.engine.matrix import Matrix
from fitwell.engine.minimise import Newton, Point, RootSolver, bfgs_steps
from fitwell.engine.newton import solve
from fitwell.engine.parameters import solve_with_parameters
from fitwell.engine.problem import Problem, Sums, require_squarable
from fitwell.engine.quadratic import independent, inverse_root
from fitwell.engine.working import working
from fitwell.table.source import Source

_CONVERGED = 1e-9  # the share of the deviance that one more step would remove
_DAMPING = 1e-8  # the share of the first information that is added to all, so that separation leaves some
_BFGS_STEPS = 6  # after which a pass for the information costs less than further steps without it
_COSTLY_GRAM = 2e9  # multiplications
_MAX_DRIFT = 0.15  # the root mean square change in the predictor that a costly Gram matrix is kept through


@dataclass(frozen=True)
class Submodel:
    """A fit of some `columns`, of which the `kept` are not aliased. `beta` is centred, and covers the whole design."""

    family: Family
    columns: Ints
    kept: Ints
    beta: Floats
    deviance: float

    @property
    def rank(self) -> int:
        return len(self.kept)


@dataclass(frozen=True)
class FullDerivatives:
    """The gradient and the information of every column at a fit. The information was taken at `anchor`."""

    fit: Submodel
    gradient: Floats
    gram: Floats
    anchor: Floats


class Submodels:
    """For least squares, one pass over the rows serves every subset. Other families pass over a subset's own columns.

    A subset holds the intercept, if there is one, and all or none of the columns of each factor.
    """

    def __init__(self, blocks: Source[Block], family: Family):
        self.problem = Problem.of(blocks if family.is_least_squares else blocks.cache(), not family.is_least_squares)
        layout = self.problem.layout
        constant = np.arange(int(layout.intercept))
        self.null = Submodel(family, constant, constant, np.zeros(layout.width), inf)
        if layout.intercept:
            self.null = self.afresh(constant)
        self._first = self.problem.sums(self.null.family, self.null.beta, observed=True)
        if self._first.deviance == inf:
            raise FitwellError(f"Selection under the {family.link} link needs an intercept. Add one to the formula.")
        require_squarable(self._first.gram)
        self.null = replace(self.null, deviance=self._first.deviance)

    @cached_property
    def extent(self) -> Floats:
        """The largest size of each shifted column."""
        extent = np.ones(self.problem.layout.width)
        numbers = list(self.problem.layout.numbers)
        shift = self.problem.shift[numbers]

        def one(block: Block) -> Floats:
            pairs = zip(block.numbers, shift, strict=True)
            return np.array([max(x.max(initial=mid) - mid, mid - x.min(initial=mid)) for x, mid in pairs])

        if not self.null.family.is_least_squares:
            extent[numbers] = self.problem.blocks.reduce(one, lambda a, b: np.maximum(a, b))
        return extent

    def afresh(self, columns: Ints) -> Submodel:
        """A fit that owes nothing to another, with any parameter of the family's estimated again."""
        problem = Problem.of(self._blocks(columns))
        family = self.null.family
        if family.estimates_parameter:
            solution, family = solve_with_parameters(problem, family)
        else:
            solution = solve(problem, family)
        beta = np.zeros(self.problem.layout.width)
        beta[columns] = solution.coefficients
        kept = independent(self._first.gram, columns) if len(columns) > 1 else columns
        return Submodel(family, columns, kept, self.problem.centred(beta), solution.deviance)

    def rank(self, columns: Ints) -> int:
        return len(independent(self._first.gram, columns))

    def coefficients(self, fit: Submodel) -> Floats:
        """In terms of the design's own columns."""
        return self.problem.raw(fit.beta)

    def pearson(self, fit: Submodel) -> float:
        def one(x: Matrix) -> float:
            _, score, weight = working(fit.family, x.y, x.weight, x.times(fit.beta) + x.offset)
            return float(score @ (score / np.maximum(weight, np.finfo(float).tiny)))

        return self.problem.matrices.reduce(one)

    def slopes(self, fit: Submodel, last: FullDerivatives | None = None) -> FullDerivatives:
        first = self._first
        if fit is self.null or fit.family.is_least_squares:
            return FullDerivatives(fit, first.gradient - first.gram @ (fit.beta - self.null.beta), first.gram, fit.beta)
        if last is not None and self._is_costly and last.fit.family == fit.family:
            moved = fit.beta - last.anchor
            if moved @ last.gram @ moved < _MAX_DRIFT**2 * last.gram[0, 0]:
                return replace(last, fit=fit, gradient=_sums(self.problem.matrices, fit.family, fit.beta).gradient)
        sums = _sums(self.problem.matrices, fit.family, fit.beta, gram=True)
        return FullDerivatives(fit, sums.gradient, sums.gram + _DAMPING * first.gram, fit.beta)

    def refit(
        self, near: FullDerivatives, columns: Ints, cannot_win: Callable[[float, float], bool] = lambda *_: False
    ) -> Submodel:
        """Fit other columns, from where the quadratic expansion of a neighbouring fit puts them.

        The fit is given up, with an infinite deviance, once `cannot_win(deviance, gain expected of the next step)`.
        """
        old = near.fit
        kept = independent(self._first.gram, columns)
        beta = np.zeros_like(old.beta)
        beta[kept] = old.beta[kept]
        lost = old.beta - beta
        pull = near.gram[:, old.kept] @ lost[old.kept]
        root = inverse_root(near.gram, kept)
        beta[kept] += root @ ((near.gradient + pull)[kept] @ root)
        if old.family.is_least_squares:
            gain = float((beta - self.null.beta)[kept] @ self._first.gradient[kept])
            return Submodel(old.family, columns, kept, beta, self.null.deviance - gain)
        safe = old if not lost.any() else self.null
        return self._minimised(Submodel(old.family, columns, kept, beta, inf), root, safe, cannot_win)

    def _minimised(
        self, start: Submodel, root: Floats, safe: Submodel, cannot_win: Callable[[float, float], bool]
    ) -> Submodel:
        """BFGS steps from the neighbour's information, which need no Gram matrix, and Newton's if those are slow."""
        columns = start.columns
        shift = self.problem.shift[columns]
        places = np.searchsorted(columns, start.kept)
        matrices = self._blocks(columns).map(lambda block: Matrix(block, shift)).cache()
        objective = partial(_sums, matrices, start.family)

        def over_columns(root: Floats) -> RootSolver:
            padded = np.zeros((len(columns), len(places)))
            padded[places] = root
            return RootSolver(padded)

        def invert(_: Floats, sums: Sums) -> RootSolver:
            return over_columns(inverse_root(sums.gram + _DAMPING * self._first.gram[np.ix_(columns, columns)], places))

        def has_converged(deviance: float, gain: float) -> bool:
            return gain <= _CONVERGED * (deviance + 1e-3 * self.null.deviance)

        def is_enough(deviance: float, gain: float) -> bool:
            return has_converged(deviance, gain) or cannot_win(deviance, gain)

        first = Point(start.beta[columns], objective(start.beta[columns]), over_columns(root))
        if is_near := first.sums.deviance <= safe.deviance:
            beta, deviance, gain = bfgs_steps(objective, first, is_enough, _BFGS_STEPS)
        else:
            beta = safe.beta[columns]
        if not (is_near and is_enough(deviance, gain)):
            sums = objective(beta, gram=True)
            newton = Newton(partial(objective, gram=True), invert, is_enough=is_enough)
            best = newton.minimum(Point(beta, sums, invert(beta, sums)))
            beta = best.beta
            deviance = best.sums.deviance
            gain = float(best.inverse.solve(best.sums.gradient) @ best.sums.gradient)
        if has_converged(deviance, gain):
            deviance -= gain
        elif cannot_win(deviance, gain):
            return start
        whole = np.zeros_like(start.beta)
        whole[columns] = beta
        return replace(start, beta=whole, deviance=deviance)

    @cached_property
    def _is_costly(self) -> bool:
        layout = self.problem.layout
        return layout.intercept and self.problem.blocks.reduce(len) * len(layout.numbers) ** 2 > _COSTLY_GRAM

    def _blocks(self, columns: Ints) -> Source[Block]:
        whole = self.problem.layout
        place = np.full(self.problem.layout.width, -1)
        place[columns] = np.arange(len(columns))
        numbers = np.flatnonzero(place[self._numbers] >= 0).tolist()
        codes = [j for j, span in enumerate(whole.codes) if span and place[span.start] >= 0]
        spans = tuple(range(place[whole.codes[j][0]], place[whole.codes[j][-1]] + 1) for j in codes)
        layout = Layout(whole.intercept, tuple(place[self._numbers[numbers]].tolist()), spans)

        def narrowed(block: Block) -> Block:
            own_numbers = tuple(block.numbers[j] for j in numbers)
            own_codes = tuple(block.codes[j] for j in codes)
            return replace(block, layout=layout, numbers=own_numbers, codes=own_codes)

        return self.problem.blocks.map(narrowed)

    @cached_property
    def _numbers(self) -> Ints:
        return np.array(self.problem.layout.numbers, int)


def _sums(matrices: Source[Matrix], family: Family, beta: Floats, gram: bool = False) -> Sums:
    def one(x: Matrix) -> Sums:
        deviance, score, weight = working(family, x.y, x.weight, x.times(beta) + x.offset, observed=True)
        if deviance == inf:
            return Sums(inf, np.zeros(1), np.zeros(1), 0)
        return Sums(deviance, *(x.products(score, weight) if gram else (x.transposed_times(score), np.zeros(1))), 0)

    with np.errstate(over="ignore", invalid="ignore"):
        return matrices.reduce(one)
