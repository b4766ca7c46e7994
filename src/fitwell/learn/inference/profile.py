"""Profile-likelihood intervals."""

from collections.abc import Sequence
from functools import partial
from math import inf, nan, sqrt

import numpy as np
import polars as pl
from scipy.linalg import null_space

from fitwell.core.arrays import Floats
from fitwell.core.errors import FitwellError, require_choice
from fitwell.engine.firth import Firth
from fitwell.engine.minimise import Moves, Objective, minimise
from fitwell.engine.newton import separating_moves
from fitwell.engine.problem import Problem
from fitwell.fitted.coefficients import coefficient_table, critical
from fitwell.fitted.model import Model
from fitwell.learn.inference.method import Method
from fitwell.learn.inference.rows import frozen_training, linear_of, require_one_mean
from fitwell.table.source import Rows

_MAX_TRIALS = 80  # refits in the search for one end of an interval; a guard, as the end may be infinite


def profile(model: Model, rows: Rows, method: Method, level: float, terms: Sequence[str] | None) -> pl.DataFrame:
    """The values of each coefficient at which the deviance, with the others at their best, has risen by φ t².

    Under Firth's method the deviance is the penalised one. A bound is null where the estimate is not valid, or where
    the means reach the edge of what the family allows first.
    """
    require_one_mean(model, "profile intervals")
    method.require_tests()
    if method.covariance.is_robust:
        raise FitwellError("Profile intervals rest on the likelihood, which `cov` distrusts. Use coefficients().")
    training = frozen_training(model, rows)
    design = linear_of(model).design
    wanted = np.full(design.layout.width, terms is None)
    places = {name: range(j, j + 1) for j, name in enumerate(design.names)} | design.groups
    for term in [terms] if isinstance(terms, str) else terms or ():
        require_choice("term", term, places)
        wanted[places[term]] = True
    fitted = method.fit(training, design, hold=True)
    table = coefficient_table(fitted.linear, fitted.fit.test_df, level)
    table = table.select("term", "estimate", "conf_low", "conf_high")
    if model.task.family.is_least_squares:  # whose profile is exactly a parabola
        return table.filter(wanted)

    problem = Problem.of(training.blocks(design))
    family = model.task.family
    solution = fitted.solution
    objective = Firth(problem, family, ~solution.aliased) if method.firth else partial(problem.sums, family)
    beta = problem.centred(solution.coefficients)
    root = problem.centred(solution.root)
    reach = critical(level, fitted.fit.test_df) * sqrt(fitted.fit.dispersion)
    bounds = np.full((2, len(beta)), nan)
    moves = None if method.firth else separating_moves(problem, family)
    for j in np.flatnonzero(wanted & table["conf_low"].is_not_null().to_numpy()):
        error = float(np.linalg.norm(solution.root[j]))
        own = root @ solution.root[j] / error
        others = root @ null_space(solution.root[j][None])
        for side, sign in enumerate((-1, 1)):
            distance = _distance(objective, moves, beta, sign * own, others, reach)
            bounds[side, j] = solution.coefficients[j] + sign * error * distance
    low, high = (pl.Series(values, nan_to_null=True) for values in bounds)
    return table.with_columns(conf_low=low, conf_high=high).filter(wanted)


def _distance(
    objective: Objective, moves: Moves | None, beta: Floats, direction: Floats, others: Floats, reach: float
) -> float:
    """How far along `direction` the root of the rise in deviance is `reach`: Newton's method, kept in a bracket."""
    least = objective(beta).deviance
    inside = 0.0
    outside = inf
    distance = reach
    for _ in range(_MAX_TRIALS):
        best = minimise(objective, beta + (distance - inside) * direction, others, moves)
        proposal = nan
        if best.converged or best.diverging.any():
            rise = sqrt(max(best.sums.deviance - least, 0))
            if (slope := -float(best.sums.gradient @ direction)) > 0:
                proposal = distance + (reach - rise) * rise / slope
                if abs(rise / reach - 1) < 1e-4:
                    return proposal
            if rise < reach:
                beta = best.beta
                inside = distance
            else:
                outside = distance
        else:  # the jump was too long for Newton's method, or left the valid means
            distance = (inside + distance) / 2
            if distance - inside < 1e-6 * reach:
                break
            continue
        distance = (
            proposal if inside < proposal < min(outside, 4 * distance) else min(4 * distance, (inside + outside) / 2)
        )
    return nan
