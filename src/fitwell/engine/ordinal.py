"""Proportional odds regression, by Newton steps on the coefficients and the thresholds together."""

from dataclasses import dataclass
from math import inf

import numpy as np

from fitwell.core.arrays import Floats, Mask
from fitwell.core.errors import FitwellError
from fitwell.core.families import Gaussian
from fitwell.engine.cumulative import CumulativeLogit, class_totals
from fitwell.engine.matrix import Matrix
from fitwell.engine.minimise import minimise
from fitwell.engine.newton import Solution, solve
from fitwell.engine.problem import Problem, Sums


def solve_ordinal(problem: Problem, classes: int, penalty: Floats | None = None) -> Solution:
    """Minimise deviance + Σ penalty × β². The first threshold is 0, and the errors take the observed information."""
    if not problem.layout.intercept:
        raise FitwellError("The ordinal family needs the intercept, for its thresholds. Remove `- 1` or `0 +`.")
    columns = solve(problem, Gaussian(link="identity"), penalty=penalty)  # aliasing depends on the design alone
    kept = ~columns.aliased
    totals = problem.matrices.reduce(lambda x: class_totals(x.y, x.weight, classes))
    likelihood = CumulativeLogit.of(totals, problem.matrices.reduce(len))
    ridge = np.zeros(columns.rank) if penalty is None else penalty[kept]
    objective = _Objective(problem, likelihood, kept, np.r_[ridge, np.zeros(classes - 2)])

    null = likelihood.null_thresholds
    start = np.r_[-null[0], np.zeros(columns.rank - 1), null[1:] - null[0]]
    best = minimise(objective.sums, start, moves=objective.moves)
    coefficients, thresholds = objective.split(best.beta)
    root, threshold_root = objective.split(best.inverse.root())
    deviance = best.sums.deviance - float(objective.ridge @ best.beta**2)
    return Solution(
        problem.raw(coefficients),
        problem.raw(root),
        columns.aliased,
        columns.null_space,
        deviance,
        deviance,
        best.steps,
        best.converged,
        objective.split(best.diverging)[0] > 0,
        null_deviance=-2 * float(totals @ np.log(likelihood.shares)),
        thresholds=thresholds,
        threshold_root=threshold_root,
    )


@dataclass(frozen=True)
class _Objective:
    """The free parameters are the coefficients of the `kept` columns, and then the thresholds from the second."""

    problem: Problem
    likelihood: CumulativeLogit
    kept: Mask
    ridge: Floats

    def split(self, free: Floats | Mask) -> tuple[Floats, Floats]:
        """Every column's coefficient, and every threshold. A matrix with a row for each parameter is split alike."""
        rank = np.count_nonzero(self.kept)
        coefficients = np.zeros((len(self.kept), *free.shape[1:]))
        coefficients[self.kept] = free[:rank]
        return coefficients, np.insert(free[rank:].astype(float), 0, 0, axis=0)

    def sums(self, free: Floats) -> Sums:
        """With the penalty."""
        coefficients, thresholds = self.split(free)
        if not (np.diff(thresholds) > 0).all():
            return Sums(inf, np.zeros(1), np.zeros(1), inf)
        kept = self.kept

        def one(x: Matrix) -> Sums:
            found = self.likelihood.derivatives(x, x.times(coefficients), thresholds)
            gradient, gram = x.products(found.score, found.weight)
            cross = found.cross[1:, kept]
            gram = np.block([[gram[np.ix_(kept, kept)], cross.T], [cross, found.gram[1:, 1:]]])
            return Sums(found.deviance, np.r_[gradient[kept], found.gradient[1:]], gram, 0.0)

        pull = self.ridge * free
        return self.problem.matrices.reduce(one) + Sums(float(free @ pull), -pull, np.diag(self.ridge), 0.0)

    def moves(self, step: Floats) -> Floats:
        """The most that a step moves any row against a threshold of its class, and the most that it moves one out."""
        coefficients, thresholds = self.split(step)

        def one(x: Matrix) -> Floats:
            change = x.times(coefficients)
            classes = x.y.astype(np.intp)
            upwards = change - np.r_[thresholds, np.nan].take(classes)
            downwards = np.r_[np.nan, thresholds].take(classes) - change
            outwards = np.r_[upwards, downwards]
            return np.array([np.nanmax(np.abs(outwards), initial=0), np.nanmax(outwards, initial=0)])

        return self.problem.matrices.reduce(one, lambda a, b: np.maximum(a, b))
