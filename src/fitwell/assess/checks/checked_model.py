"""What a check is given, and what it gives back."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, TypeVar, cast

import numpy as np
import polars as pl

from fitwell.assess.diagnostics.remedies import Regression, Remedy, formula_of
from fitwell.assess.diagnostics.residuals import QuantileResiduals
from fitwell.core.arrays import Floats
from fitwell.core.block import Block, Layout
from fitwell.core.families import Family
from fitwell.core.finding import Severity
from fitwell.core.task import Task
from fitwell.design.formula import Formula
from fitwell.design.terms import Design
from fitwell.engine.newton import solve
from fitwell.engine.problem import Problem
from fitwell.fitted.linear import Linear
from fitwell.fitted.outcomes import Outcomes
from fitwell.fitted.own_distribution import OwnDistribution
from fitwell.learn.estimator import CovarianceOptions, Estimator
from fitwell.learn.glm import GLM
from fitwell.learn.inference.influence import influence
from fitwell.learn.inference.residual_tests import residual_tests
from fitwell.learn.penalised.gam import GAM
from fitwell.learn.training import Training
from fitwell.learn.two_part import TwoPartEstimator
from fitwell.learn.validation import FoldFits
from fitwell.table.source import Local, rows_of

T = TypeVar("T")

ALPHA = 0.01  # of each check, over all the columns, pairs, lags or rows that it looks at
SAMPLE_ROWS = 50_000  # a judgement: enough to show any fault that is large enough to matter

_SAMPLE_CELLS = 4_000_000  # of the sample's model matrix: 32 MB
_MAX_COEFFICIENTS = 1500  # a guard on time, which grows with their cube
_MIN_SPARE_ROWS = 8  # residual degrees of freedom; a judgement of where the tests stop meaning anything
_MATTERS = 0.02  # of the deviance that a model explains, or of what it leaves if that is less


class NotApplicable(Exception):
    """Raised by a check, or by something that it asks for, with the reason."""


@dataclass(frozen=True)
class Passed:
    message: str
    evidence: dict[str, float] = field(default_factory=dict)


@dataclass(frozen=True)
class Failed:
    """The parts of a Finding, and the remedies to try, with the most promising first."""

    message: str
    advice: str
    evidence: dict[str, float]
    remedies: tuple[Remedy, ...] = ()
    columns: tuple[str, ...] = ()
    severity: Severity = "warning"


@dataclass(frozen=True, eq=False)
class OutOfFold:
    """Rows, and each one's mean from a model that did not see it, with any distribution of that model's `own`."""

    outcomes: Outcomes
    mean: Floats
    own: OwnDistribution | None = None


@dataclass(frozen=True, eq=False)
class CheckedModel:
    """A fitted estimator, or only the out-of-fold predictions of one, and its training rows.

    Whatever several checks need is worked out once, when the first asks.
    """

    estimator: Estimator | OutOfFold
    training: Training
    seed: int = 0
    most_rows: int = SAMPLE_ROWS
    _kept: dict[object, Any] = field(default_factory=dict, init=False, repr=False)

    def once(self, work: Callable[["CheckedModel"], T]) -> T:
        """`work(self)`, kept for the next check that asks for it."""
        if work not in self._kept:
            self._kept[work] = work(self)
        return cast("T", self._kept[work])

    @property
    def task(self) -> Task:
        return self.estimator.outcomes.task if isinstance(self.estimator, OutOfFold) else self.estimator.model.task

    @property
    def _covariance_options(self) -> CovarianceOptions:
        return CovarianceOptions() if isinstance(self.estimator, OutOfFold) else self.estimator._covariance_options()

    @property
    def family(self) -> Family:
        return self.task.family

    @property
    def is_glm(self) -> bool:
        return isinstance(self.estimator, GLM)

    @property
    def glm(self) -> GLM:
        """The estimator, for checks that need a GLM's information matrix."""
        if not isinstance(self.estimator, GLM):
            what = "a frozen model" if isinstance(self.estimator, OutOfFold) else type(self.estimator).__name__
            raise NotApplicable(f"It needs a GLM, and this is {what}.")
        if self.estimator.linear.design.layout.width > _MAX_COEFFICIENTS:
            raise NotApplicable(f"It takes models of at most {_MAX_COEFFICIENTS:,} coefficients.")
        return self.estimator

    @property
    def gam(self) -> GAM:
        if not isinstance(self.estimator, GAM):
            raise NotApplicable("It is for the smooths of a GAM.")
        return self.estimator

    @property
    def is_regression(self) -> bool:
        """Whether it is a GLM or a GAM, whose degrees of freedom say how closely it follows its own rows."""
        return isinstance(self.estimator, Regression)

    @property
    def regression(self) -> Regression:
        return self.estimator if isinstance(self.estimator, GAM) else self.glm

    @property
    def linear(self) -> Linear:
        """The terms that have no penalty."""
        return self.estimator._unpenalised if isinstance(self.estimator, GAM) else self.glm.linear

    @cached_property
    def sample_gam(self) -> GAM:
        """The GAM of the rows `sampled`."""
        return self.gam if self.sampled is self.training else self.gam.refit(self.sampled)

    @cached_property
    def formula(self) -> Formula:
        return formula_of(self.estimator, self.training) if isinstance(self.estimator, GLM) else self.training.formula

    @cached_property
    def sampled(self) -> Training:
        """The rows for whatever costs more than one pass. A wider model gets fewer, but ten for each coefficient."""
        width = self.estimator.linear.design.layout.width if isinstance(self.estimator, GLM) else 1
        return self.training.sample(max(min(self.most_rows, _SAMPLE_CELLS // width), 10 * width), self.seed)

    @cached_property
    def residuals(self) -> QuantileResiduals:
        """A regression's own residuals. Another model may fit its rows far too well, so its residuals are held out."""
        if self.task.outputs > 1:
            raise NotApplicable("The target has more than two classes. Check one class against the rest.")
        spare = self.estimator.fit_.df_residual if isinstance(self.estimator, Regression) else self.training.count
        if spare < _MIN_SPARE_ROWS:
            raise NotApplicable(f"It needs at least {_MIN_SPARE_ROWS} more rows than coefficients.")
        if isinstance(self.estimator, Regression | TwoPartEstimator):
            residuals = QuantileResiduals.of(self.estimator, self.training, self.seed)
        else:
            residuals = self.held_out
        if residuals.is_exact:
            raise NotApplicable("The model fits every row exactly, so there are no residuals.")
        return residuals

    @cached_property
    def held_out(self) -> QuantileResiduals:
        if isinstance(self.estimator, OutOfFold):
            rows = QuantileResiduals.of_means(self.estimator.outcomes, self.estimator.mean, self.seed)
            return replace(rows, own=self.estimator.own)
        frame = self.sampled.frame()
        folds = self.sampled.folds(5, self.seed)
        mean = FoldFits.of(self.estimator, self.sampled, folds).mean(frame)
        return QuantileResiduals.about(mean, self.estimator, frame, self.seed)

    @cached_property
    def sample(self) -> QuantileResiduals:
        if len(self.residuals) <= self.sampled.count:
            return self.residuals
        if isinstance(self.estimator, GAM):
            return QuantileResiduals.of(self.sample_gam, self.sampled, self.seed)
        if not isinstance(self.estimator, GLM):
            return self.residuals.take(np.arange(self.sampled.count))
        return QuantileResiduals.of(self.estimator, self.sampled, self.seed)

    @cached_property
    def influence(self) -> pl.DataFrame:
        """A row for each of `residuals`."""
        return influence(self.glm.model, rows_of(self.residuals.frame))

    def worked_out(self) -> tuple[QuantileResiduals | None, pl.DataFrame | None]:
        """The residuals and the influence, each if some check has asked for it."""
        return vars(self).get("residuals"), vars(self).get("influence")

    @cached_property
    def _classical(self) -> pl.DataFrame:
        return residual_tests(self.glm.model, rows_of(self.residuals.frame))

    def classical(self, test: str) -> dict[str, float]:
        """One of a Gaussian GLM's `tests`, as evidence. Other models, and those of many columns, have none."""
        if (
            not self.is_glm
            or not self.family.has_constant_variance
            or len(self.sample) < min(len(self.residuals), 20_000)
        ):
            return {}
        row = self._classical.filter(pl.col("test") == test).row(0, named=True)
        return {} if row["p_value"] is None else {test: row["statistic"], f"{test}_p_value": row["p_value"]}

    @cached_property
    def deviance(self) -> float:
        """Of the sample."""
        return float(self.sample.fitting_weight @ self.family.unit_deviance(self.sample.y, self.sample.mean))

    @cached_property
    def least_gain(self) -> float:
        """The fall in the sample's deviance that is large enough to matter."""
        blocks = rows_of(self.sample.frame).map(Design().encode)
        explained = solve(Problem.of(blocks), self.family).deviance - self.deviance
        return _MATTERS * min(self.deviance, max(explained, 0.05 * self.deviance))


def regressed(rows: QuantileResiduals, *columns: Floats) -> tuple[Floats, Floats]:
    """The slopes of a GLM of the target on an intercept and these columns, with errors scaled by Pearson's χ²."""
    layout = Layout(True, tuple(range(1, len(columns) + 1)))
    block = Block(layout, columns, (), rows.y, rows.fitting_weight, rows.offset)
    family = rows.task.family
    solution = solve(Problem.of(Local([block])), family)
    mean = family.mean(block.dense() @ solution.coefficients + rows.offset)
    dispersion = np.mean(rows.fitting_weight * (rows.y - mean) ** 2 / family.variance(mean))
    errors = np.where(solution.aliased, np.inf, np.linalg.norm(solution.root, axis=1) * np.sqrt(dispersion))
    return solution.coefficients[1:], errors[1:]


def predictor(rows: QuantileResiduals) -> Floats:
    """The linear predictor, without the offset."""
    return rows.task.family.eta(rows.mean) - rows.offset


def p_text(p: float) -> str:
    return "p < 0.001" if p < 0.001 else f"p = {p:.3f}"
