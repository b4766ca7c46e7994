"""Firth's method: the likelihood times Jeffreys' prior, whose maximum is finite even under separation."""

from dataclasses import dataclass, replace
from math import inf

import numpy as np

from fitwell.core.arrays import Floats, Mask
from fitwell.core.families import Family, Gaussian
from fitwell.engine.cholesky import Cholesky, cholesky, without_aliased
from fitwell.engine.matrix import Matrix
from fitwell.engine.minimise import minimise
from fitwell.engine.newton import Solution, solve
from fitwell.engine.problem import Problem, Sums
from fitwell.engine.working import working

_NUDGE = 1e-5  # of η, for the slope of the log of the working weight


def solve_firth(problem: Problem, family: Family) -> Solution:
    """The solution's deviance and information are the plain ones, without the penalty."""
    columns = solve(problem, Gaussian(link="identity"))  # aliasing depends on the design alone
    objective = Firth(problem, family, ~columns.aliased)
    best = minimise(objective, np.zeros(problem.layout.width), np.eye(problem.layout.width)[:, objective.kept])
    sums = problem.sums(family, best.beta)
    return replace(
        columns,
        coefficients=problem.raw(best.beta),
        root=problem.raw(objective.factor(best.beta, sums).root()),
        deviance=sums.deviance,
        pearson=sums.pearson,
        steps=best.steps,
        converged=best.converged,
    )


@dataclass(frozen=True)
class Firth:
    """Deviance - log det X'WX over the `kept` columns, as a function of centred coefficients.

    The penalty adds ½ h d(log w)/dη to the score of a row with leverage h and working weight w.
    """

    problem: Problem
    family: Family
    kept: Mask

    def factor(self, beta: Floats, sums: Sums) -> Cholesky:
        return cholesky(sums.gram, self.kept) or without_aliased(self.problem.triangle(self.family, beta), self.kept)

    def __call__(self, beta: Floats) -> Sums:
        sums = self.problem.sums(self.family, beta)
        if sums.deviance == inf:
            return sums
        factor = self.factor(beta, sums)
        pivots = np.abs(np.diag(factor.upper))
        root = factor.root()
        if not pivots.all():
            return replace(sums, deviance=inf)

        def one(x: Matrix) -> Sums:
            eta = x.times(beta) + x.offset
            below, weight, above = (working(self.family, x.y, x.weight, eta + d).weight for d in (-_NUDGE, 0, _NUDGE))
            spread = sum(x.times(column) ** 2 for column in root.T)  # h / w
            # Counting h of a row more, as the penalty does for the logit, keeps steps from overshooting.
            return Sums(0.0, *x.products(spread * (above - below) / (4 * _NUDGE), spread * weight**2), 0.0)

        total = sums + self.problem.matrices.reduce(one)
        return replace(total, deviance=sums.deviance - 2 * float(np.log(pivots).sum()))
