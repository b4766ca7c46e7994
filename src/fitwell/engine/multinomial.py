"""Multinomial regression by Newton steps, with the first class as the reference."""

from dataclasses import dataclass
from itertools import combinations_with_replacement

import numpy as np
import scipy
from scipy.special import log_softmax

from fitwell.core.arrays import Floats, Mask
from fitwell.core.errors import FitwellError
from fitwell.core.families import Gaussian
from fitwell.engine.matrix import Matrix
from fitwell.engine.minimise import Minimum, Point, RootSolver, minimise
from fitwell.engine.newton import MAX_COLUMNS, Solution, solve
from fitwell.engine.problem import Problem, Sums
from fitwell.engine.quadratic import inverse_root

_MAX_FOR_NEWTON = 1000  # coefficients; its steps cost the square of the classes, and the cube of the coefficients


def solve_multinomial(problem: Problem, classes: int, penalty: Floats | None = None) -> Solution:
    """Minimise deviance + 2 Σ penalty × (β - its mean over the classes)², which favours no class and, for two classes,
    is the logistic model's penalty.

    `coefficients` and `diverging` have a column for each class. `root` has the rows of one class after another's.
    """
    width = problem.layout.width
    others = classes - 1
    if width * others > MAX_COLUMNS and penalty is None:
        raise FitwellError(
            f"{classes} classes and {width:,} columns make {width * others:,} coefficients, and an unpenalised fit "
            f"takes at most {MAX_COLUMNS:,}. Merge classes or levels, leave terms out, or give a `ridge`."
        )
    columns = solve(problem, Gaussian(link="identity"), penalty=penalty)  # aliasing depends on the design alone
    kept = ~columns.aliased
    ridge = np.zeros(columns.rank) if penalty is None else penalty[kept]
    model = _Softmax(problem, classes, kept, ridge)

    beta = np.zeros((others, columns.rank))
    if problem.layout.intercept:
        totals = problem.matrices.reduce(lambda x: np.bincount(x.y.astype(int), x.weight, classes))
        totals = np.where(totals > 0, totals, totals[totals > 0].min() / 2)
        beta[:, 0] = np.log(totals[1:] / totals[0])
    if penalty is not None and beta.size > _MAX_FOR_NEWTON:
        best = _quasi_newton(model, beta, problem.centred(columns.root)[kept])
    else:
        best = minimise(model.sums, beta.ravel(), moves=model.moves)
    root = best.inverse.root()

    roots = np.zeros((classes, width, root.shape[1]))
    roots[1:, kept] = root.reshape(others, columns.rank, root.shape[1])
    return Solution(
        problem.raw(model.table(best.beta)),
        np.concatenate([problem.raw(part) for part in roots]),
        columns.aliased,
        columns.null_space,
        best.sums.deviance - float(best.beta @ model.pull(best.beta)),
        best.sums.pearson,
        best.steps,
        best.converged,
        model.table(best.diverging.astype(float)) > 0,
    )


def information_root(problem: Problem, beta: Floats, kept: Mask) -> Floats:
    """By class, S with SS' the inverse information at centred coefficients, which are 0 for the first class."""
    width, classes = beta.shape
    gram = _Softmax(problem, classes, kept, np.zeros(kept.sum())).sums(beta[kept, 1:].T.ravel()).gram
    root = np.zeros((classes, width, len(gram)))
    root[1:, kept] = inverse_root(gram, np.arange(len(gram))).reshape(classes - 1, -1, len(gram))
    return root


@dataclass(frozen=True)
class _Softmax:
    """The free coefficients are those of the `kept` columns, for one class after another from the second."""

    problem: Problem
    classes: int
    kept: Mask
    ridge: Floats

    def table(self, beta: Floats) -> Floats:
        table = np.zeros((len(self.kept), self.classes))
        table[self.kept, 1:] = beta.reshape(self.classes - 1, -1).T
        return table

    def pull(self, beta: Floats) -> Floats:
        """Half the penalty's gradient."""
        rows = beta.reshape(self.classes - 1, -1)
        return np.ravel(2 * self.ridge * (rows - rows.sum(axis=0) / self.classes))

    def moves(self, step: Floats) -> Floats:
        """The most that a step changes any row's log odds of another class against its own, and raises them."""

        def one(x: Matrix) -> Floats:
            changes = np.array([x.times(column) for column in self.table(step).T])
            changes -= changes[x.y.astype(int), np.arange(len(x))]
            return np.array([np.abs(changes).max(initial=0), changes.max(initial=0)])

        return self.problem.matrices.reduce(one, lambda a, b: np.maximum(a, b))

    def sums(self, beta: Floats, information: bool = True) -> Sums:
        """With the penalty. The information of classes k and l is X' diag(w μ_k (1[k = l] - μ_l)) X."""
        table = self.table(beta)
        kept = self.kept
        rank = len(self.ridge)
        others = (self.classes - 1) * information
        size = others * rank

        def one(x: Matrix) -> Sums:
            logs = log_softmax(np.array([x.times(column) for column in table.T]), axis=0)
            mu = np.exp(logs)
            own = logs[x.y.astype(int), np.arange(len(x))]
            gradient = [x.transposed_times(x.weight * ((x.y == k) - mu[k]))[kept] for k in range(1, self.classes)]
            gram = np.empty((others, rank, others, rank))
            for a, b in combinations_with_replacement(range(others), 2):
                weight = x.weight * mu[a + 1] * (-np.expm1(logs[a + 1]) if a == b else mu[b + 1])
                gram[a, :, b] = gram[b, :, a] = x.sandwich(weight)[np.ix_(kept, kept)] * (1 if a == b else -1)
            pearson = float(x.weight @ np.expm1(np.minimum(-own, 300)))
            return Sums(-2 * float(x.weight @ own), np.concatenate(gradient), gram.reshape(size, size), pearson)

        pull = self.pull(beta)
        curvature = np.kron(2 * (np.eye(others) - 1 / self.classes), np.diag(self.ridge))
        return self.problem.matrices.reduce(one) + Sums(float(beta @ pull), -pull, np.asarray(curvature, float), 0.0)


def _quasi_newton(model: _Softmax, start: Floats, root: Floats) -> Minimum:
    """L-BFGS, in coordinates that whiten the columns (by `root`) and treat all classes alike. It gives no errors."""

    def beta(point: Floats) -> Floats:
        rows = point.reshape(model.classes, -1) @ root.T
        return np.ravel(start + rows[1:] - rows[0])

    def objective(point: Floats) -> tuple[float, Floats]:
        sums = model.sums(beta(point), information=False)
        rows = -2 * sums.gradient.reshape(len(start), -1) @ root
        return sums.deviance, np.append(-rows.sum(axis=0), rows)

    origin = np.zeros(model.classes * root.shape[1])
    options = {"ftol": 1e-10, "gtol": 0, "maxiter": 2000}
    found = scipy.optimize.minimize(objective, origin, jac=True, method="L-BFGS-B", options=options)
    best = beta(found.x)
    point = Point(best, model.sums(best, information=False), RootSolver(np.zeros((len(best), 0))))
    return Minimum.at(point, found.nit, found.success)
