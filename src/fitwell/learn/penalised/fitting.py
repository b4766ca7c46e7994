"""Fitting a penalised design to training rows, for any family."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl
from scipy import sparse

from fitwell.core.arrays import Floats
from fitwell.core.errors import FitwellError
from fitwell.core.families import Family, NegativeBinomial, Poisson, Tweedie
from fitwell.design.penalised.build import PenalisedDesign
from fitwell.design.terms import Design
from fitwell.engine.newton import MOST_COLUMNS
from fitwell.engine.penalised.gram import Sparse
from fitwell.engine.penalised.likelihoods import OneMean, Softmax
from fitwell.engine.penalised.matrix import CodedMatrix
from fitwell.engine.penalised.reml import Posterior
from fitwell.engine.penalised.solver import PenalisedFit, PenalisedProblem, refactored, solve_penalised
from fitwell.engine.problem import Problem
from fitwell.engine.theta import best_theta
from fitwell.engine.tweedie import best_power
from fitwell.engine.working import has_observed
from fitwell.learn.likelihood import solve_design
from fitwell.learn.training import Training
from fitwell.table.source import Source, in_blocks_of

_BLOCK_ROWS = 250_000  # in a smaller block, clearing and multiplying the tables of codes takes much of the time
_MAX_ROUNDS = 20  # between the coefficients and a family's own parameter; three or four is usual
_SETTLED = 1e-3  # the relative change in that parameter, which is far below its standard error


@dataclass(frozen=True, eq=False)
class Fitted:
    """A fit in the solver's columns. `shift` was taken off the plain numbers, and `family` has any estimated θ."""

    design: PenalisedDesign
    family: Family
    fit: PenalisedFit
    shift: Floats
    rows: int

    @property
    def posterior(self) -> Posterior:
        return self.fit.posterior

    @cached_property
    def edf(self) -> float:
        return float(self.posterior.freedom.sum())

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
        by_class = Softmax(self.design.predictors + 1).contrasts.T
        return sparse.kron(by_class - by_class[0], own, format="csr")

    def errors(self, rows: Sparse) -> Floats:
        """The posterior standard deviation of each row of a matrix times the solver's coefficients."""
        return np.sqrt(self.dispersion * np.maximum(self.posterior.factors.quadratic_forms(rows), 0))


def fit_penalised(training: Training, design: PenalisedDesign, estimate_power: bool = False) -> Fitted:
    _require_size(design)
    plain = Problem.of(training.blocks(design.plain), keep=False)

    def encode(frame: pl.DataFrame) -> CodedMatrix:
        return design.encode(frame, plain.shift)

    design.parts  # noqa: B018  (made once here, and not by each thread or worker)
    matrices = in_blocks_of(training.rows, _BLOCK_ROWS).map(encode).cache()
    family = training.task.family
    first = Poisson(link=family.link) if isinstance(family, NegativeBinomial) else family
    fit = solve_penalised(_problem(training, design, matrices, first), _start(training, design, first))
    if isinstance(family, NegativeBinomial) or estimate_power:
        for turn in range(_MAX_ROUNDS):
            family, change = _estimated(family, matrices, fit, training.count)
            if turn and change < _SETTLED:
                break
            fit = solve_penalised(_problem(training, design, matrices, family), fit.beta, fit.posterior.theta)
    problem = _problem(training, design, matrices, family)
    if problem.likelihood == OneMean(family, observed=True):  # errors take the expected information
        fit = refactored(replace(problem, likelihood=OneMean(family)), fit)
    return Fitted(design, family, fit, plain.shift, training.count)


def _require_size(design: PenalisedDesign) -> None:
    design.stored.require_coefficients()
    if (width := design.shape.apart * design.predictors) > MOST_COLUMNS:
        beside = " beside those of its largest random effect" if design.shape.apart < design.shape.width else ""
        raise FitwellError(
            f"The model has {width:,} coefficients{beside}, and the most is {MOST_COLUMNS:,}. Lower `k`, merge "
            "levels, or write a factor of many levels as (1 | g)."
        )


def _problem(
    training: Training, design: PenalisedDesign, matrices: Source[CodedMatrix], family: Family
) -> PenalisedProblem:
    # Where targets can be exactly 0, the deviance is far from its χ² mean, and says little of the dispersion.
    by_pearson = (
        family.estimates_dispersion and not family.accepts_mean(np.zeros(1))[0] and family.accepts(np.zeros(1))[0]
    )
    observed = has_observed(family) and not by_pearson
    return PenalisedProblem(
        matrices,
        training.count,
        OneMean(family, observed) if design.predictors == 1 else Softmax(design.predictors + 1),
        list(design.penalties.values()),
        design.constraints,
        dispersion=None if family.estimates_dispersion else 1.0,
        by_pearson=bool(by_pearson),
        is_quadratic=family.is_least_squares,
    )


def _start(training: Training, design: PenalisedDesign, family: Family) -> Floats:
    """The model with one mean or, without an intercept, that of the plain terms."""
    start = np.zeros((design.predictors, design.shape.width))
    if design.predictors == 1:
        simplest = Design() if design.plain.intercept else design.plain
        start[0, : simplest.layout.width] = solve_design(training, simplest, family).coefficients
    return start.ravel()


def _estimated(family: Family, matrices: Source[CodedMatrix], fit: PenalisedFit, rows: int) -> tuple[Family, float]:
    """The family with the θ or the power that suits the fit's means, and its relative change."""
    beta = fit.beta
    means = matrices.map(lambda x: (x.y, x.weight, family.mean(x.times(beta) + x.offset))).cache()
    if isinstance(family, NegativeBinomial):
        theta = best_theta(means, float(fit.posterior.freedom.sum()) / rows)
        return replace(family, theta=theta), abs(theta / family.theta - 1)
    assert isinstance(family, Tweedie)

    def deviance(power: float) -> float:
        tried = replace(family, power=power)
        return means.reduce(lambda block: float(block[1] @ tried.unit_deviance(block[0], block[2])))

    power = best_power(means.map(lambda block: block[:2]), deviance)
    return replace(family, power=power), abs(power / family.power - 1)
