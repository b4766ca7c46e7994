"""The Tweedie density, and the power that makes the likelihood greatest."""

from collections.abc import Callable
from dataclasses import replace
from math import exp, lgamma, log, sqrt

import numpy as np
from scipy.optimize import minimize_scalar

from fitwell.core.arrays import Floats
from fitwell.core.errors import FitwellError
from fitwell.core.families import Tweedie
from fitwell.engine.kernels import kernel
from fitwell.engine.newton import Solution, solve
from fitwell.engine.problem import Problem
from fitwell.table.source import Source

POWERS = (1.01, 1.99)


def solve_with_power(problem: Problem, family: Tweedie, penalty: Floats | None = None) -> tuple[Solution, Tweedie]:
    """Maximise the likelihood over the power, with the coefficients and the dispersion at their best for each."""
    start = None

    def deviance(power: float) -> float:
        nonlocal start
        solution = solve(problem, replace(family, power=power), start, penalty)
        start = solution.coefficients if solution.converged else None
        return solution.deviance

    family = replace(family, power=best_power(problem.matrices.map(lambda x: (x.y, x.weight)), deviance))
    return solve(problem, family, start, penalty), family


def best_power(rows: Source[tuple[Floats, Floats]], deviance_at: Callable[[float], float]) -> float:
    """For blocks of targets and weights, given the deviance at any power."""
    amounts = rows.map(lambda pair: (pair[0][pair[0] > 0], pair[1][pair[0] > 0])).cache()
    count = amounts.reduce(lambda pair: len(pair[0]))
    if count < 2:
        raise FitwellError("The Tweedie power cannot be estimated from fewer than 2 amounts above 0. Give `power`.")

    def loss(power: float) -> float:
        deviance = max(deviance_at(power), 1e-300)

        def at(log_dispersion: float) -> float:
            dispersion = exp(log_dispersion)
            return deviance / (2 * dispersion) - amounts.reduce(lambda pair: saturated(*pair, power, dispersion))

        guess = log(deviance / count)  # the saddlepoint estimate, which is within a factor of about 2
        return float(minimize_scalar(at, bounds=(guess - 3, guess + 1), options={"xatol": 1e-5}).fun)

    return round(float(minimize_scalar(loss, bounds=POWERS, options={"xatol": 1e-4}).x), 3)


@kernel
def saturated(y: Floats, weight: Floats, power: float, dispersion: float) -> float:
    """The log-likelihood at μ = y of amounts above 0. At other means, it is this less deviance / 2φ.

    The density is Σ_j Poisson(j; λ) Gamma(y; jα, y / λα), with λ = w y^(2-p) / φ(2-p) and α = (2-p) / (p-1). Its terms
    form a bell about j = λ, which is summed outwards, in strides where it is wide: the error of that is below rounding.
    """
    total, shape = 0.0, (2 - power) / (power - 1)
    for i in range(len(y)):
        rate = min(weight[i] * y[i] ** (2 - power) / (dispersion * (2 - power)), 1e12)
        slope = log(rate) + shape * log(rate * shape)
        centre, stride = max(1.0, np.rint(rate)), max(1.0, np.floor(sqrt(rate / (1 + shape)) / 1.5))
        top, terms = centre * slope - lgamma(centre + 1) - lgamma(centre * shape), 1.0
        for step in (-stride, stride):
            j, term = centre + step, 1.0
            while j >= 1 and term > 1e-16:
                term = exp(j * slope - lgamma(j + 1) - lgamma(j * shape) - top)
                j, terms = j + step, terms + term
        total += top + log(terms * stride / y[i]) - rate * (1 + shape)
    return total
