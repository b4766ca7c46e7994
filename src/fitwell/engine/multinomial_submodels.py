"""Fits of many subsets of one design's columns, for more than two classes."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from fitwell.core.arrays import Floats, Ints
from fitwell.core.block import Block
from fitwell.core.errors import FitwellError
from fitwell.core.families import Family, Gaussian
from fitwell.engine.multinomial import solve_multinomial
from fitwell.engine.problem import Problem
from fitwell.engine.quadratic import independent
from fitwell.engine.submodels import FullDerivatives, Submodel, Submodels
from fitwell.table.source import Source


@dataclass(frozen=True)
class MultinomialSubmodel(Submodel):
    """`by_class` has the coefficients, uncentred and with a column for each class. `beta` is all 0."""

    by_class: Floats


class MultinomialSubmodels(Submodels):
    """Every subset is fitted afresh. The Gram matrix is that of least squares, and only tells what is aliased."""

    def __init__(self, blocks: Source[Block], family: Family, classes: int):
        blocks = blocks.cache()
        if not blocks.first().layout.intercept:
            raise FitwellError("Selection for more than two classes needs an intercept. Add one to the formula.")
        self._family = family
        self._classes = classes
        self.problem = Problem.of(blocks, keep=False)
        self._first = self.problem.sums(Gaussian(link="identity"), np.zeros(self.problem.layout.width))
        self.null = self.afresh(np.arange(1))

    def afresh(self, columns: Ints) -> Submodel:
        solution = solve_multinomial(Problem.of(self._blocks(columns)), self._classes)
        by_class = np.zeros((self.problem.layout.width, self._classes))
        by_class[columns] = solution.coefficients
        kept = independent(self._first.gram, columns)
        return MultinomialSubmodel(self._family, columns, kept, np.zeros(len(by_class)), solution.deviance, by_class)

    def slopes(self, fit: Submodel, last: FullDerivatives | None = None) -> FullDerivatives:
        return FullDerivatives(fit, fit.beta, self._first.gram, fit.beta)

    def refit(
        self, near: FullDerivatives, columns: Ints, cannot_win: Callable[[float, float], bool] = lambda *_: False
    ) -> Submodel:
        return self.afresh(columns)

    def coefficients(self, fit: Submodel) -> Floats:
        assert isinstance(fit, MultinomialSubmodel)
        return fit.by_class
