"""The negative binomial's θ, by maximum likelihood."""

from dataclasses import replace

import numpy as np
from scipy.optimize import brentq
from scipy.special import digamma

from fitwell.core.arrays import Floats
from fitwell.core.families import NegativeBinomial, Poisson
from fitwell.engine.newton import Solution, solve
from fitwell.engine.problem import Problem
from fitwell.table.source import Source

LARGEST_THETA = 1e6  # beyond it the model is Poisson for every practical purpose, and the score is lost in rounding
_SMALLEST_THETA, _MOST_ROUNDS = 1e-6, 50


def solve_with_theta(
    problem: Problem, family: NegativeBinomial, penalty: Floats | None = None
) -> tuple[Solution, NegativeBinomial]:
    """Alternate between the coefficients and θ, from a Poisson fit. The two are orthogonal, so few rounds do."""
    solution = solve(problem, Poisson(link=family.link), penalty=penalty)
    for turn in range(_MOST_ROUNDS):
        theta = best_theta(problem.means(family, problem.centred(solution.coefficients)))
        if turn and abs(theta / family.theta - 1) < 1e-9 * max(1, theta):
            return solution, family
        family = replace(family, theta=theta)
        solution = solve(problem, family, solution.coefficients if solution.converged else None, penalty)
    return replace(solution, converged=False), family


def best_theta(rows: Source[tuple[Floats, Floats, Floats]], leverage: float = 0.0) -> float:
    """For blocks of targets, weights and means.

    Means that were fitted with a mean `leverage` lie closer to their targets than the true ones do. Cox and Reid's
    adjustment, -½ log |X'WX|, allows for that.
    """

    def score(log_theta: float) -> float:
        theta = np.exp(log_theta)

        def one(block: tuple[Floats, Floats, Floats]) -> float:
            y, weight, mu = block
            some = y > 0
            counted = weight[some] @ (digamma(y[some] + theta) - digamma(theta))
            adjustment = leverage / (2 * theta) * np.sum(mu / (mu + theta)) if leverage else 0
            return float(counted + weight @ ((mu - y) / (mu + theta) - np.log1p(mu / theta)) - adjustment)

        return float(theta * rows.reduce(one))

    low, high = np.log(_SMALLEST_THETA), np.log(LARGEST_THETA)
    if score(high) >= 0:
        return LARGEST_THETA
    return _SMALLEST_THETA if score(low) <= 0 else float(np.exp(brentq(score, low, high, xtol=1e-11)))
