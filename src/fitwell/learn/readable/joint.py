"""Fitting several tables together. Each one's coefficients are those of its prior's columns, so their penalty is 1."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate, pairwise

import numpy as np

from fitwell.core.arrays import Floats, Ints
from fitwell.core.block import Block, Layout
from fitwell.core.task import Task
from fitwell.engine.cumulative import CumulativeLogit, class_totals
from fitwell.engine.matrix import Matrix
from fitwell.engine.penalised.likelihoods import FamilyLikelihood, Likelihood, MultinomialLikelihood, OrdinalLikelihood
from fitwell.engine.penalised.matrix import Coded, CodedMatrix, CodedPart, Shape
from fitwell.engine.penalised.penalties import Smoothness
from fitwell.engine.penalised.solver import PenalisedProblem
from fitwell.fitted.outcomes import Outcomes
from fitwell.table.source import Source

_CLASS_PRIOR = 1e-3  # the precision of each class's base, which keeps it finite if the class has no row


@dataclass(frozen=True, eq=False)
class Joint:
    """The intercept and then so many columns for each table, in each contrast between the classes.

    For ordered classes, the thresholds from the second come between the intercept and the tables.
    """

    task: Task
    widths: Sequence[int]

    @cached_property
    def contrasts(self) -> Floats:
        """A row for each linear predictor, and a column for each class if there are more than two."""
        return (
            MultinomialLikelihood(len(self.task.classes)).contrasts
            if self.task.linear_predictors > 1
            else np.ones((1, 1))
        )

    @property
    def threshold_columns(self) -> Ints:
        return np.arange(1, len(self.task.family.thresholds))

    @cached_property
    def spans(self) -> list[Ints]:
        first = 1 + len(self.threshold_columns)
        return [np.arange(*ends) for ends in pairwise(accumulate(self.widths, initial=first))]

    @property
    def width(self) -> int:
        return 1 + len(self.threshold_columns) + sum(self.widths)

    def columns(self, span: Ints) -> Ints:
        """These columns in every contrast."""
        return np.add.outer(self.width * np.arange(len(self.contrasts)), span).ravel()

    def by_class(self, beta: Floats) -> Floats:
        """The solver's coefficients with a row for each column, and a column for each class."""
        return np.asarray(beta.reshape(len(self.contrasts), -1).T @ self.contrasts)

    def from_classes(self, base: Floats, tables: Sequence[Floats]) -> Floats:
        """The solver's coefficients, from the base's and the tables' for each class, and the Task's thresholds."""
        thresholds = np.reshape(self.task.family.thresholds[1:], (-1, len(base)))
        return np.ravel(self.contrasts @ np.vstack([base, thresholds, *tables]).T)

    def fitted_task(self, beta: Floats) -> Task:
        """With any thresholds that the solver's coefficients hold."""
        return replace(self.task, family=self.task.family.with_thresholds(np.r_[0, beta[self.threshold_columns]]))

    def start(self, base: Floats) -> Floats:
        """The solver's coefficients for a model with one mean."""
        return self.from_classes(base, [np.zeros((sum(self.widths), len(base)))])

    def matrix(self, rows: Outcomes, coded: Sequence[tuple[Ints, Floats]]) -> CodedMatrix:
        """From each table's codes, and its basis at them."""
        plain = Matrix(Block(Layout(), (), (), rows.y, rows.weight, rows.offset), np.zeros(1))
        parts = [Coded(CodedPart(span, basis), code) for span, (code, basis) in zip(self.spans, coded, strict=True)]
        return CodedMatrix(plain, parts, Shape(self.width, self.width, self.width))

    def problem(self, matrices: Source[CodedMatrix], rows: int, dispersion: float) -> PenalisedProblem:
        fixed = np.r_[_CLASS_PRIOR, np.ones(self.width - 1)]
        span = np.arange(0 if self.task.linear_predictors > 1 else 1 + len(self.threshold_columns), self.width)
        penalty = Smoothness(
            self.columns(span)[:, None],
            np.zeros((0, len(self.columns(span)))),
            np.tile(fixed[span], len(self.contrasts)),
        )
        return PenalisedProblem(
            matrices,
            rows,
            self._likelihood(matrices, rows),
            [penalty] if len(span) else [],
            dispersion=dispersion,
            is_quadratic=self.task.family.is_least_squares,
        )

    def _likelihood(self, matrices: Source[CodedMatrix], rows: int) -> Likelihood:
        family = self.task.family
        classes = len(self.task.classes)
        if not family.is_ordered:
            return MultinomialLikelihood(classes) if self.task.linear_predictors > 1 else FamilyLikelihood(family)
        totals = matrices.reduce(lambda x: class_totals(x.y, x.weight, classes))
        return OrdinalLikelihood(CumulativeLogit.of(totals, rows), self.threshold_columns)

    def estimating(self, problem: PenalisedProblem) -> PenalisedProblem:
        """The problem in which REML finds each table's penalty."""
        own = [Smoothness(self.columns(span)[:, None], np.ones((1, len(self.columns(span))))) for span in self.spans]
        if self.task.linear_predictors > 1:
            bases = self.columns(np.zeros(1, int))
            own.append(Smoothness(bases[:, None], np.zeros((0, len(bases))), _CLASS_PRIOR))
        return replace(problem, penalties=own)
