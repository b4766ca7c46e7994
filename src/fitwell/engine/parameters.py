"""Maximum likelihood for a GLM together with its family's own parameters, such as θ or the Tweedie power."""

from dataclasses import replace

from fitwell.core.arrays import Floats
from fitwell.core.families import Family
from fitwell.engine.newton import Solution, solve
from fitwell.engine.problem import Problem

MAX_ROUNDS = 50  # three or four is usual


def solve_with_parameters(problem: Problem, family: Family, penalty: Floats | None = None) -> tuple[Solution, Family]:
    """Alternate between the coefficients and the parameters. The two are orthogonal, so few rounds do."""
    solution = solve(problem, family.pilot, penalty=penalty)
    for turn in range(MAX_ROUNDS):
        estimated = family.estimated(problem.means(family, problem.centred(solution.coefficients)))
        if turn and estimated.change_from(family) < estimated.tolerance:
            return solution, family
        family = estimated
        solution = solve(problem, family, solution.coefficients if solution.converged else None, penalty)
    return replace(solution, converged=False), family
