"""Fitting a penalised design to training rows, for any family."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl
from scipy import sparse
from scipy.linalg import orth

from fitwell.core.arrays import Floats
from fitwell.core.block import Block
from fitwell.core.errors import FitwellError
from fitwell.core.families import Family
from fitwell.design.penalised.build import PenalisedDesign
from fitwell.design.terms import Design
from fitwell.engine.newton import MAX_COLUMNS
from fitwell.engine.penalised.gram import Sparse
from fitwell.engine.penalised.likelihoods import FamilyLikelihood, MultinomialLikelihood
from fitwell.engine.penalised.matrix import CodedMatrix
from fitwell.engine.penalised.reml import Posterior
from fitwell.engine.penalised.solver import PenalisedFit, PenalisedProblem, refactored, solve_penalised
from fitwell.engine.problem import Problem
from fitwell.learn.likelihood import solve_design
from fitwell.learn.training import Training
from fitwell.table.source import Source, in_blocks_of

_BLOCK_ROWS = 250_000  # in a smaller block, clearing and multiplying the tables of codes takes much of the time
_MAX_ROUNDS = 20  # between the coefficients and a family's own parameter; three or four is usual
_BINDING = 1e-7  # of the coefficients' length, within which a constraint is met exactly but for rounding
_SETTLED = 1e-3  # the relative change in that parameter, which is far below its standard error


@dataclass(frozen=True, eq=False)
class PenalisedModelFit:
    """A fit in the solver's columns, whose `family` has any estimated θ.

    `shift` was taken off the plain columns, and those that are numbers have these `deviations` about it.
    """

    design: PenalisedDesign
    family: Family
    fit: PenalisedFit
    shift: Floats
    deviations: Floats
    rows: int

    @property
    def posterior(self) -> Posterior:
        return self.fit.posterior

    @cached_property
    def freedom(self) -> Floats:
        """Each coefficient's effective degrees of freedom, less what the constraints that bind take away.

        With those as Aβ = 0, the covariance loses H⁻¹A'(AH⁻¹A')⁻¹AH⁻¹.
        """
        posterior = self.posterior
        beta = self.fit.beta
        binding = [np.zeros((len(beta), 0))]
        for constraint in self.design.constraints:
            columns = constraint.columns
            rows = constraint.rows / np.linalg.norm(constraint.rows, axis=1, keepdims=True)
            is_binding = np.abs(rows @ beta[columns]) < _BINDING * np.linalg.norm(posterior.beta[columns])
            if is_binding.any():
                own = orth(rows[is_binding].T, _BINDING)
                binding.append(np.zeros((len(beta), own.shape[1])))
                binding[-1][columns] = own
        if len(binding) == 1:
            return posterior.freedom
        normals = np.hstack(binding)
        moves = posterior.factors.solve(normals)
        lost = moves @ np.linalg.pinv(normals.T @ moves, hermitian=True) * (posterior.quadratic.gram @ moves)
        return np.asarray(posterior.freedom - lost.sum(axis=1))

    @property
    def edf(self) -> float:
        return float(self.freedom.sum())

    @cached_property
    def dispersion(self) -> float:
        if not self.family.estimates_dispersion:
            return 1.0
        return self.fit.pearson / (self.rows - self.edf) if self.rows > self.edf else np.nan

    @cached_property
    def to_stored(self) -> Sparse:
        """The matrix that takes the solver's coefficients to the stored design's, for one class after another.

        The first class is the reference, as in a GLM.
        """
        own = self.design.to_stored(self.shift)
        if self.design.predictors == 1:
            return own
        by_class = MultinomialLikelihood(self.design.predictors + 1).contrasts.T
        return sparse.kron(by_class - by_class[0], own, format="csr")

    def stored_coefficients(self, beta: Floats) -> Floats:
        """With more than two classes, they have a column for each."""
        stored: Floats = self.to_stored @ beta
        return stored if self.design.predictors == 1 else stored.reshape(self.design.predictors + 1, -1).T

    def errors(self, rows: Sparse) -> Floats:
        """The posterior standard deviation of each row of a matrix times the solver's coefficients."""
        return np.sqrt(self.dispersion * np.maximum(self.posterior.factors.quadratic_forms(rows), 0))


def fit_penalised(training: Training, design: PenalisedDesign, estimate_power: bool = False) -> PenalisedModelFit:
    _require_size(design)
    _require_replicates(training, design)
    plain = Problem.of(training.blocks(design.plain), keep=False)

    def encode(frame: pl.DataFrame) -> CodedMatrix:
        return design.encode(frame, plain.shift)

    design.parts  # noqa: B018  (made once here, and not by each thread or worker)
    matrices = in_blocks_of(training.rows, _BLOCK_ROWS).map(encode).cache()
    family = training.task.family
    fit = solve_penalised(_problem(training, design, matrices, family.pilot), _start(training, design, family.pilot))
    if family.estimates_parameter or estimate_power:
        for turn in range(_MAX_ROUNDS):
            last = family
            family = _estimated(family, matrices, fit, training.count)
            if turn and family.change_from(last) < _SETTLED:
                break
            fit = solve_penalised(_problem(training, design, matrices, family), fit.beta, fit.posterior.theta)
    problem = _problem(training, design, matrices, family)
    if problem.likelihood == FamilyLikelihood(family, observed=True):  # errors take the expected information
        fit = refactored(replace(problem, likelihood=FamilyLikelihood(family)), fit)
    return PenalisedModelFit(design, family, fit, plain.shift, _deviations(plain, training.count), training.count)


def _require_size(design: PenalisedDesign) -> None:
    design.stored.require_coefficients()
    if (width := design.shape.apart * design.predictors) > MAX_COLUMNS:
        beside = " beside those of its largest random effect" if design.shape.apart < design.shape.width else ""
        raise FitwellError(
            f"The model has {width:,} coefficients{beside}, and the most is {MAX_COLUMNS:,}. Lower `k`, merge "
            "levels, or write a factor of many levels as (1 | g)."
        )


def _require_replicates(training: Training, design: PenalisedDesign) -> None:
    for effect in design.effects:
        if effect.intercept and len(effect.levels) >= training.count and training.task.family.estimates_dispersion:
            raise FitwellError(
                f"`{effect.factor.label}` has a level for every row, so its variance cannot be told from the "
                f"residual's. Leave `{effect.label}` out."
            )


def _deviations(plain: Problem, rows: int) -> Floats:
    shifts = plain.shift[list(plain.layout.numbers)]

    def squares(block: Block) -> Floats:
        return np.array([np.sum((x - shift) ** 2) for x, shift in zip(block.numbers, shifts, strict=True)])

    return np.sqrt(plain.blocks.reduce(squares) / rows) if len(shifts) else shifts


def _problem(
    training: Training, design: PenalisedDesign, matrices: Source[CodedMatrix], family: Family
) -> PenalisedProblem:
    # Where targets can be exactly 0, the deviance is far from its χ² mean, and says little of the dispersion.
    by_pearson = family.estimates_dispersion and family.support.has_zeros
    observed = family.has_observed_information and not by_pearson
    return PenalisedProblem(
        matrices,
        training.count,
        FamilyLikelihood(family, observed) if design.predictors == 1 else MultinomialLikelihood(design.predictors + 1),
        list(design.penalties.values()),
        design.constraints,
        dispersion=None if family.estimates_dispersion else 1.0,
        by_pearson=by_pearson,
        is_quadratic=family.is_least_squares,
    )


def _estimated(family: Family, matrices: Source[CodedMatrix], fit: PenalisedFit, rows: int) -> Family:
    """The family with the parameters, such as θ, that suit the fit's means."""
    beta = fit.beta
    means = matrices.map(lambda x: (x.y, x.weight, family.mean(x.times(beta) + x.offset))).cache()
    return family.estimated(means, leverage=float(fit.posterior.freedom.sum()) / rows)


def _start(training: Training, design: PenalisedDesign, family: Family) -> Floats:
    """The model with one mean or, without an intercept, that of the plain terms."""
    start = np.zeros((design.predictors, design.shape.width))
    if design.predictors == 1:
        simplest = Design() if design.plain.intercept else design.plain
        solution = solve_design(training, simplest, family)
        if solution.deviance == np.inf:
            raise FitwellError(f"Under the {family.link} link the model needs an intercept, since smooths average 0.")
        start[0, : simplest.layout.width] = solution.coefficients
    return start.ravel()
