"""One maximum-likelihood fit of a design, with its statistics and the doubts about it."""

from dataclasses import dataclass, replace
from math import inf, log

import numpy as np
import polars as pl

from fitwell.core.arrays import Floats, Mask
from fitwell.core.block import Block
from fitwell.core.errors import FitwellError
from fitwell.core.families import Family, Gaussian, Multinomial, NegativeBinomial
from fitwell.core.finding import Finding
from fitwell.core.words import counted, listed
from fitwell.design.survey import Moments
from fitwell.design.terms import Design
from fitwell.engine.multinomial import solve_multinomial
from fitwell.engine.newton import Solution, solve
from fitwell.engine.problem import Problem, Sums
from fitwell.engine.theta import LARGEST_THETA, solve_with_theta
from fitwell.fitted.linear import Linear
from fitwell.fitted.statistics import Fit
from fitwell.learn.training import Training
from fitwell.table.source import WEIGHT, Y


@dataclass(frozen=True)
class Fitted:
    linear: Linear
    fit: Fit
    solution: Solution
    findings: list[Finding]


def fit_design(training: Training, design: Design, ridge: float = 0.0) -> Fitted:
    """`ridge` is the precision of a normal prior on each level's effect and each number's effect per deviation."""
    family = training.task.family
    if not design.layout.width:
        raise FitwellError("The formula has no term and no intercept, so there is nothing to fit.")
    problem = Problem.of(training.blocks(design), keep=not family.is_least_squares)
    null = _null(training, family, design.intercept)
    penalty = ridge * _unit_penalty(training, problem, null) if ridge else None
    if isinstance(family, NegativeBinomial):
        solution, family = solve_with_theta(problem, family, penalty)
    elif isinstance(family, Multinomial):
        solution = solve_multinomial(problem, len(training.task.classes), penalty)
    else:
        solution = solve(problem, family, penalty=penalty)
    constant = design.intercept or _spans_constant(training, design)
    if isinstance(family, NegativeBinomial) or constant != design.intercept:
        null = _null(training, family, constant)
    equations = len(training.task.classes) - 1 if training.task.is_multiclass else 1
    fit = Fit(
        family,
        training.count,
        solution.rank * equations,
        constant * equations,
        solution.deviance,
        null.deviance,
        solution.pearson,
        log_likelihood(training, family, solution.deviance),
        solution.steps,
        solution.converged,
    )
    aliased, root = tuple(np.flatnonzero(solution.aliased).tolist()), solution.root * np.sqrt(fit.dispersion)
    root[solution.diverging.T.ravel() if solution.diverging.any() else not solution.converged] = np.nan
    linear = Linear(design, solution.coefficients, None if ridge else root, aliased, solution.null_space)
    return Fitted(linear, fit, solution, _doubts(design, solution, fit, penalised=ridge > 0))


def log_likelihood(training: Training, family: Family, deviance: float) -> float | None:
    if not family.has_likelihood:
        return None
    dispersion = family.likelihood_dispersion(deviance, training.count, training.weight)
    if dispersion <= 0:
        return inf

    def saturated(frame: pl.DataFrame) -> float:
        return float(family.saturated(frame[Y].to_numpy(), frame[WEIGHT].to_numpy(), dispersion).sum())

    return training.rows.reduce(saturated) - deviance / (2 * dispersion)


def _null(training: Training, family: Family, constant: bool) -> Solution:
    """The model with one mean or, without a constant, with the offset alone."""
    problem = Problem.of(training.blocks(Design(intercept=constant)))
    classes, none, flat = len(training.task.classes), np.zeros(0), np.zeros((0, 0))
    if constant:
        return solve_multinomial(problem, classes) if isinstance(family, Multinomial) else solve(problem, family)
    if isinstance(family, Multinomial):
        sums = Sums(2 * training.weight * log(classes), none, flat, training.weight * (classes - 1))
    else:
        sums = problem.sums(family, none)
    return Solution(none, flat, none > 0, flat, sums.deviance, sums.pearson, 0, True, none > 0)


def _spans_constant(training: Training, design: Design) -> bool:
    def ones(block: Block) -> Block:
        return replace(block, y=np.ones(len(block)), weight=np.ones(len(block)), offset=np.zeros(len(block)))

    problem = Problem.of(training.blocks(design).map(ones), keep=False)
    return solve(problem, Gaussian(link="identity")).deviance < 1e-16 * training.count


def _unit_penalty(training: Training, problem: Problem, null: Solution) -> Floats:
    """The penalty of a prior with deviation 1 on a log or logit scale, and otherwise that of the target itself."""
    family, layout = training.task.family, problem.layout
    scale = 1.0
    if family.link == "log" and family.estimates_dispersion:
        scale = null.deviance / training.count
    elif family.link in ("identity", "inverse", "sqrt", "inverse_squared") and layout.intercept:
        scale = 1 / float(null.root[0, 0] ** 2 * training.count)  # the information in one row
    penalty = np.full(layout.width, scale)
    penalty[: layout.intercept] = 0
    spreads = problem.blocks.reduce(
        lambda block: [Moments.of(values) for values in block.numbers],
        lambda a, b: [x + y for x, y in zip(a, b, strict=True)],
    )
    penalty[list(layout.numbers)] *= [
        moments.deviation**2 if moments.least < moments.most else 1 for moments in spreads
    ]
    return penalty


def _doubts(design: Design, solution: Solution, fit: Fit, penalised: bool) -> list[Finding]:
    def named(marks: Mask) -> tuple[list[str], tuple[str, ...]]:
        marks = marks.reshape(len(marks), -1).any(axis=1)
        terms = [term for term, span in design if marks[span].any()]
        names = [name for name, mark in zip(design.names, marks, strict=True) if mark]
        return names, tuple(dict.fromkeys(column for term in terms for column in term.columns))

    findings = []
    if solution.aliased.any():
        names, columns = named(solution.aliased)
        message = (
            f"{listed(names)} cannot be told from the terms before, so {counted(len(names), 'coefficient')} "
            f"{'is' if len(names) == 1 else 'are'} aliased and set aside."
        )
        findings.append(Finding("aliased", "warning", message, "Drop or merge the redundant terms.", columns))
    if single := tuple(term.label for term in design.terms if not term.width):
        message = f"{listed(single)} has a single level in the rows fitted, so it has no coefficient."
        findings.append(Finding("aliased", "warning", message, "Drop it.", single))
    if solution.diverging.any():
        names, columns = named(solution.diverging)
        message = (
            f"There is separation in {listed(columns) or 'the target'}: some rows' outcomes are predicted perfectly, "
            f"so {listed(names)} {'has' if len(names) == 1 else 'have'} no finite estimate, and no valid test."
        )
        findings.append(Finding("separation", "danger", message, "Merge the levels, or drop the term.", columns))
    elif not solution.converged:
        message = f"The fit did not converge in {counted(solution.steps, 'step')}, so its estimates are not valid."
        remedy = "The best fit may need means that the link cannot give. Try the family's usual link."
        findings.append(Finding("not-converged", "danger", message, remedy))
    if isinstance(fit.family, NegativeBinomial) and fit.family.theta >= LARGEST_THETA:
        message = "The counts vary no more than Poisson counts do, so theta has no finite estimate."
        findings.append(Finding("theta-unbounded", "warning", message, "Use the poisson family."))
    if fit.df_residual <= 0 and fit.family.estimates_dispersion and not penalised:
        message = f"{counted(fit.rank, 'coefficient')} on {counted(fit.rows, 'row')} leave nothing to estimate errors."
        findings.append(Finding("saturated", "danger", message, "Use fewer terms, or fw.ElasticNet."))
    return findings
