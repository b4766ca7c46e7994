"""One maximum-likelihood fit of a design, with its statistics and the findings about it."""

from dataclasses import dataclass, replace
from math import inf, log, nan

import numpy as np
import polars as pl

from fitwell.core.arrays import Floats, Mask
from fitwell.core.block import Block
from fitwell.core.families import (
    Family,
    Gaussian,
)
from fitwell.core.finding import Finding
from fitwell.core.task import Task
from fitwell.core.words import counted, listed
from fitwell.design.column_statistics import Moments
from fitwell.design.terms import Design
from fitwell.engine.firth import solve_firth
from fitwell.engine.multinomial import solve_multinomial
from fitwell.engine.newton import Solution, solve
from fitwell.engine.ordinal import solve_ordinal
from fitwell.engine.parameters import solve_with_parameters
from fitwell.engine.problem import Problem, Sums
from fitwell.fitted.hypotheses import Test
from fitwell.fitted.linear import Linear
from fitwell.fitted.statistics import Fit
from fitwell.learn.training import Training
from fitwell.table.source import WEIGHT, Y

_EXPLODED = 1e6  # times the variance that a coefficient would have if every row had the overall mean
OVERDISPERSED = 1.2  # below this, how the dispersion varies with the mean is not worth another pass


@dataclass(frozen=True)
class LikelihoodFit:
    linear: Linear
    fit: Fit
    solution: Solution
    findings: list[Finding]


def fit_design(
    training: Training,
    design: Design,
    ridge: float = 0.0,
    *,
    firth: bool = False,
    estimate_power: bool = False,
    hold: bool = False,
) -> LikelihoodFit:
    """`ridge` is the precision of a normal prior on each level's effect and each number's effect per standard
    deviation. `hold` keeps a negative binomial's θ as the Task has it.
    """
    family = training.task.family
    design.require_coefficients()
    problem = Problem.of(training.blocks(design), keep=not family.is_least_squares)
    penalty = None
    if ridge:
        penalty = ridge * _unit_penalty(training, problem, solve_design(training, Design(intercept=design.intercept)))
    if firth:
        solution = solve_firth(problem, family)
    elif estimate_power or (family.estimates_parameter and not hold):
        solution, family = solve_with_parameters(problem, family, penalty)
    else:
        solution = _solve(problem, family, len(training.task.classes), penalty)
        family = family.with_thresholds(solution.thresholds)
    constant = design.intercept or constant_of(training, design) is not None
    if (null_deviance := solution.null_deviance) is None:
        null_deviance = solve_design(training, Design(intercept=constant), family).deviance
    if solution.diverging.any():
        solution = replace(solution, diverging=solution.diverging | _undetermined(training, problem, solution))
    fit = Fit(
        family,
        training.count,
        training.task.coefficient_count(solution.rank),
        training.task.coefficient_count(constant),
        solution.deviance,
        null_deviance,
        solution.pearson,
        log_likelihood(training, family, solution.deviance),
        solution.steps,
        solution.converged,
        wald=None if is_at_minimum(solution) else Test(nan, nan),
        estimated_power=estimate_power,
    )
    aliased = tuple(np.flatnonzero(solution.aliased).tolist())
    root = solution.root * np.sqrt(fit.dispersion)
    root[solution.diverging.T.ravel() | (not is_at_minimum(solution))] = nan
    linear = Linear(design, solution.coefficients, None if ridge else root, aliased, solution.null_space)
    if not ridge and solution.converged:
        linear = replace(linear, threshold_root=solution.threshold_root)
    if family.support.is_discrete and not family.estimates_parameter and not training.task.classes:
        linear = _with_dispersion(linear, training.task, problem, solution, fit)
    warnings = aliasing(design, solution.aliased) + _findings(design, solution, fit, penalised=ridge > 0)
    return LikelihoodFit(linear, fit, solution, warnings + of_extra_parameter(family, estimate_power))


def solve_design(training: Training, design: Design, family: Family | None = None) -> Solution:
    """A fit without statistics, at the family's θ or power as it stands. With no column, it is the offset alone."""
    family = family or training.task.family
    classes = len(training.task.classes)
    problem = Problem.of(training.blocks(design))
    none = np.zeros(0)
    flat = np.zeros((0, 0))
    if design.layout.width:
        return _solve(problem, family, classes)
    if family.link == "softmax":
        sums = Sums(2 * training.weight * log(classes), none, flat, training.weight * (classes - 1))
    else:
        sums = problem.sums(family, none)
    return Solution(none, flat, none > 0, flat, sums.deviance, sums.pearson, 0, True, none > 0)


def is_at_minimum(solution: Solution) -> bool:
    """Whether the deviance is at its least, as it is under separation too."""
    return solution.converged or bool(solution.diverging.any())


def takes_firth(family: Family) -> bool:
    """Under other links, Jeffreys' prior may pull the means to the edge of the possible ones."""
    if family.extra_parameters or family.is_ordered:
        return False
    return family.link_function.gives_probability or family.log_linear_power == 1


def log_likelihood(training: Training, family: Family, deviance: float) -> float | None:
    if not family.has_likelihood:
        rows = training.rows.only([Y, WEIGHT]).map(lambda frame: (frame[Y].to_numpy(), frame[WEIGHT].to_numpy()))
        return family.profile_log_likelihood(rows, deviance)
    dispersion = family.likelihood_dispersion(deviance, training.count, training.weight)
    if dispersion <= 0:
        return inf

    def saturated(frame: pl.DataFrame) -> float:
        return float(family.saturated(frame[Y].to_numpy(), frame[WEIGHT].to_numpy(), dispersion).sum())

    return training.rows.only([Y, WEIGHT]).reduce(saturated) - deviance / (2 * dispersion)


def constant_of(training: Training, design: Design) -> Floats | None:
    """The coefficients that give 1 in every row, if there are any."""

    def ones(block: Block) -> Block:
        return replace(block, y=np.ones(len(block)), weight=np.ones(len(block)), offset=np.zeros(len(block)))

    solution = solve(Problem.of(training.blocks(design).map(ones), keep=False), Gaussian(link="identity"))
    return solution.coefficients if solution.deviance < 1e-16 * training.count else None


def _solve(problem: Problem, family: Family, classes: int, penalty: Floats | None = None) -> Solution:
    if family.link == "softmax":
        return solve_multinomial(problem, classes, penalty)
    if family.is_ordered:
        return solve_ordinal(problem, classes, penalty)
    return solve(problem, family, penalty=penalty)


def _with_dispersion(linear: Linear, task: Task, problem: Problem, solution: Solution, fit: Fit) -> Linear:
    """With the dispersion that counts or proportions show and, if it is large, White's covariance (HC1). That is kept
    from falling below the family's in any direction, as it would for a level of a few rows.
    """
    if not (solution.dispersion and fit.df_residual > 0):
        return linear
    correction = fit.rows / fit.df_residual
    dispersion = correction * solution.dispersion
    if task.weights_count_rows:  # the variance of a total then has the weights squared already
        dispersion /= _typical_weight(problem, fit.family, solution)
    linear = replace(linear, dispersion=dispersion)
    if linear.root is None or np.isnan(linear.root).any() or correction * solution.dispersion < OVERDISPERSED:
        return linear
    root = problem.centred(solution.root)
    products = problem.score_products(fit.family, problem.centred(solution.coefficients))
    values, vectors = np.linalg.eigh(correction * root.T @ products @ root)
    return replace(linear, robust_root=solution.root @ (vectors * np.sqrt(np.maximum(values, 1))))


def _typical_weight(problem: Problem, family: Family, solution: Solution) -> float:
    """Σ w² V(μ) / Σ w V(μ)."""

    def sums(block: tuple[Floats, Floats, Floats]) -> Floats:
        _, weight, mu = block
        return np.asarray(np.array([weight**2, weight]) @ family.variance(mu))

    squared, plain = problem.means(family, problem.centred(solution.coefficients)).reduce(sums)
    return float(squared / plain)


def _undetermined(training: Training, problem: Problem, solution: Solution) -> Mask:
    """Coefficients that only the separated rows bear on. They need not diverge, but their variance does."""
    null = solve_design(training, Design())
    if not null.converged:
        return np.ones_like(solution.diverging)
    usual = np.sum(solve(problem, Gaussian(link="identity")).root ** 2, axis=1) * np.sum(null.root**2) * training.weight
    variances = np.sum(solution.root**2, axis=1).reshape(-1, len(usual))
    return np.asarray((variances > _EXPLODED * usual) & (usual > 0)).T.reshape(solution.diverging.shape)


def _unit_penalty(training: Training, problem: Problem, null: Solution) -> Floats:
    """The penalty of a prior with standard deviation 1 on a log or logit scale, and otherwise that of the target
    itself.
    """
    family = training.task.family
    scale = 1.0
    if not family.link_function.has_units and family.estimates_dispersion:
        scale = null.deviance / training.count
    elif family.link_function.has_units and problem.layout.intercept:
        scale = 1 / float(null.root[0, 0] ** 2 * training.count)  # the information in one row
    return scale * ridge_penalty(problem)


def ridge_penalty(problem: Problem) -> Floats:
    """1 for each level's effect and each number's effect per deviation, and 0 for the intercept."""
    layout = problem.layout
    penalty = np.ones(layout.width)
    penalty[: layout.intercept] = 0
    spreads = problem.blocks.reduce(
        lambda block: [Moments.of(values) for values in block.numbers],
        lambda a, b: [x + y for x, y in zip(a, b, strict=True)],
    )
    penalty[list(layout.numbers)] *= [
        moments.deviation**2 if moments.least < moments.most else 1 for moments in spreads
    ]
    return penalty


def named_columns(design: Design, marks: Mask) -> tuple[list[str], tuple[str, ...]]:
    """The marked coefficients, and the table's columns behind them."""
    marks = np.asarray(marks.reshape(len(marks), -1).any(axis=1))
    terms = [term for term, span in design if marks[span].any()]
    names = [name for name, mark in zip(design.names, marks, strict=True) if mark]
    return names, tuple(dict.fromkeys(column for term in terms for column in term.columns))


def aliasing(design: Design, aliased: Mask) -> list[Finding]:
    findings = []
    if aliased.any():
        names, columns = named_columns(design, aliased)
        message = (
            f"{listed(names)} cannot be told from the terms before, so {counted(len(names), 'coefficient')} "
            f"{'is' if len(names) == 1 else 'are'} aliased and set aside."
        )
        findings.append(Finding("aliased", "warning", message, "Drop or merge the redundant terms.", columns))
    if single := tuple(term.label for term in design.terms if not term.width):
        message = f"{listed(single)} has a single level in the rows fitted, so it has no coefficient."
        findings.append(Finding("aliased", "warning", message, "Drop it.", single))
    return findings


def of_extra_parameter(family: Family, estimate_power: bool) -> list[Finding]:
    return family.findings() if estimate_power or family.estimates_parameter else []


def _findings(design: Design, solution: Solution, fit: Fit, penalised: bool) -> list[Finding]:
    findings = []
    if solution.diverging.any():
        names, columns = named_columns(design, solution.diverging)
        message = (
            f"There is separation in {listed(columns) or 'the target'}: some rows' outcomes are predicted perfectly, "
            f"so {listed(names)} {'has' if len(names) == 1 else 'have'} no finite estimate, and no valid test."
        )
        remedy = "use Firth's method (firth=True)" if takes_firth(fit.family) else "shrink the effects (ridge=1)"
        findings.append(Finding("separation", "danger", message, f"Merge levels, drop the term, or {remedy}.", columns))
    elif not solution.converged:
        message = f"The fit did not converge: after {counted(solution.steps, 'step')}, its estimates are not valid."
        remedy = "The best fit may need means on or past the edge of the possible ones. Try the family's usual link."
        findings.append(Finding("not-converged", "danger", message, remedy))
    if fit.df_residual <= 0 and fit.family.estimates_dispersion and not penalised:
        message = f"{counted(fit.rank, 'coefficient')} on {counted(fit.rows, 'row')} leave nothing to estimate errors."
        findings.append(Finding("saturated", "danger", message, "Use fewer terms, or fw.ElasticNet."))
    return findings
