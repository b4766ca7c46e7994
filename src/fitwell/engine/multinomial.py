"""Multinomial regression by Newton steps, with the first class as the reference."""

from dataclasses import dataclass
from itertools import combinations_with_replacement

import numpy as np
from scipy.special import log_softmax

from fitwell.core.arrays import Floats, Mask
from fitwell.core.errors import FitwellError
from fitwell.core.families import Gaussian
from fitwell.engine.factor import cholesky
from fitwell.engine.matrix import Matrix
from fitwell.engine.newton import MOST_COLUMNS, Solution, solve
from fitwell.engine.problem import Problem, Sums

_MOST_STEPS, _MOST_HALVINGS = 100, 30
_CONVERGED, _NOISE = 1e-15, 1e-12  # shares of the first deviance
_COLLAPSED = 1e-8  # the share of its first information that is left in the direction of a runaway step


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
    beta, sums, root, steps, converged, diverging = _iterate(model, beta.ravel())

    roots = np.zeros((classes, width, root.shape[1]))
    roots[1:, kept] = root.reshape(others, columns.rank, -1)
    return Solution(
        problem.raw(model.table(beta)),
        np.concatenate([problem.raw(part) for part in roots]),
        columns.aliased,
        columns.null_space,
        sums.deviance - float(beta @ model.penalty @ beta),
        sums.pearson,
        steps,
        converged,
        model.table(diverging.astype(float)) > 0,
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


def _iterate(model: _Softmax, beta: Floats) -> tuple[Floats, Sums, Floats, int, bool, Mask]:
    first = sums = model.sums(beta)
    nothing = np.zeros(len(beta), bool)
    for steps in range(_MOST_STEPS):
        root = _root(sums.gram)
        step = root @ (sums.gradient @ root)
        gain, reach = float(step @ sums.gradient), float(step @ first.gram @ step)
        if gain < _COLLAPSED * reach:
            return beta, sums, root, steps, False, np.abs(step) * np.sqrt(np.diag(first.gram)) > 1e-3 * np.sqrt(reach)
        if gain <= _CONVERGED * first.deviance:
            return beta + step, sums, root, steps, True, nothing
        for _ in range(_MOST_HALVINGS):
            trial = model.sums(beta + step)
            if trial.deviance <= sums.deviance - 0.1 * gain + _NOISE * first.deviance:
                break
            step, gain = step / 2, gain / 2
        else:
            break
        beta, sums = beta + step, trial
    return beta, sums, root, steps, False, nothing


def _root(gram: Floats) -> Floats:
    """S with SS' the inverse. On the way to separation the matrix is too near singular for Cholesky's method."""
    if factor := cholesky(gram, np.ones(len(gram), bool)):
        return factor.root()
    lengths = np.sqrt(np.maximum(np.diag(gram), np.finfo(float).tiny))
    values, vectors = np.linalg.eigh(gram / lengths / lengths[:, None])
    return np.asarray(vectors / np.sqrt(np.maximum(values, 1e-15)) / lengths[:, None])
