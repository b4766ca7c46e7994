"""Multinomial regression by Newton steps, with the first class as the reference."""

from dataclasses import dataclass
from itertools import combinations_with_replacement

import numpy as np
from scipy.special import log_softmax

from fitwell.core.arrays import Floats, Mask
from fitwell.core.errors import FitwellError
from fitwell.core.families import Gaussian
from fitwell.engine.matrix import Matrix
from fitwell.engine.minimise import minimise
from fitwell.engine.newton import MOST_COLUMNS, Solution, solve
from fitwell.engine.problem import Problem, Sums


def solve_multinomial(problem: Problem, classes: int, penalty: Floats | None = None) -> Solution:
    """Minimise deviance + 2 Σ penalty × (β - its mean over the classes)², which favours no class and, for two classes,
    is the logistic model's penalty.

    `coefficients` and `diverging` have a column for each class. `root` has the rows of one class after another's.
    """
    width, others = problem.layout.width, classes - 1
    if width * others > MOST_COLUMNS:
        raise FitwellError(
            f"{classes} classes and {width:,} columns make {width * others:,} coefficients, and the most is "
            f"{MOST_COLUMNS:,}. Merge classes or levels, or leave terms out."
        )
    columns = solve(problem, Gaussian(link="identity"), penalty=penalty)  # aliasing depends on the design alone
    kept = ~columns.aliased
    ridge = np.zeros(columns.rank) if penalty is None else penalty[kept]
    model = _Softmax(problem, classes, kept, np.kron(2 * (np.eye(others) - 1 / classes), np.diag(ridge)))

    beta = np.zeros((others, columns.rank))
    if problem.layout.intercept:
        totals = problem.matrices.reduce(lambda x: np.bincount(x.y.astype(int), x.weight, classes))
        totals = np.where(totals > 0, totals, totals[totals > 0].min() / 2)
        beta[:, 0] = np.log(totals[1:] / totals[0])
    best = minimise(model.sums, beta.ravel())

    roots = np.zeros((classes, width, len(best.root)))
    roots[1:, kept] = best.root.reshape(others, columns.rank, len(best.root))
    return Solution(
        problem.raw(model.table(best.beta)),
        np.concatenate([problem.raw(part) for part in roots]),
        columns.aliased,
        columns.null_space,
        best.sums.deviance - float(best.beta @ model.penalty @ best.beta),
        best.sums.pearson,
        best.steps,
        best.converged,
        model.table(best.diverging.astype(float)) > 0,
    )


@dataclass(frozen=True)
class _Softmax:
    """The free coefficients are those of the `kept` columns, for one class after another from the second."""

    problem: Problem
    classes: int
    kept: Mask
    penalty: Floats

    def table(self, beta: Floats) -> Floats:
        table = np.zeros((len(self.kept), self.classes))
        table[self.kept, 1:] = beta.reshape(self.classes - 1, -1).T
        return table

    def sums(self, beta: Floats) -> Sums:
        """With the penalty. The information of classes k and l is X' diag(w μ_k (1[k = l] - μ_l)) X."""
        table, kept, others, rank = self.table(beta), self.kept, self.classes - 1, int(self.kept.sum())

        def one(x: Matrix) -> Sums:
            logs = log_softmax(np.array([x.times(column) for column in table.T]), axis=0)
            mu, own = np.exp(logs), logs[x.y.astype(int), np.arange(len(x))]
            gradient = [x.transposed_times(x.weight * ((x.y == k) - mu[k]))[kept] for k in range(1, self.classes)]
            gram = np.empty((others, rank, others, rank))
            for a, b in combinations_with_replacement(range(others), 2):
                weight = x.weight * mu[a + 1] * (-np.expm1(logs[a + 1]) if a == b else mu[b + 1])
                gram[a, :, b] = gram[b, :, a] = x.sandwich(weight)[np.ix_(kept, kept)] * (1 if a == b else -1)
            pearson = float(x.weight @ np.expm1(np.minimum(-own, 300)))
            return Sums(-2 * float(x.weight @ own), np.concatenate(gradient), gram.reshape(len(beta), -1), pearson)

        pull = self.penalty @ beta
        return self.problem.matrices.reduce(one) + Sums(float(beta @ pull), -pull, self.penalty, 0.0)
