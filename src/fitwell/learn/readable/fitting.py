"""Fitting a plan to rows: the one way from a readable model's structure to its tables."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl

from fitwell.core.arrays import Floats, Ints
from fitwell.core.task import Task
from fitwell.design.terms import Design
from fitwell.engine.penalised.matrix import CodedMatrix
from fitwell.engine.penalised.solver import PenalisedFit, solve_penalised
from fitwell.fitted.dimensions import Dimension, interpolation, look_up
from fitwell.fitted.model import Model
from fitwell.fitted.outcomes import Outcomes
from fitwell.fitted.plan import Plan, PlannedTable
from fitwell.fitted.tariff import Tariff
from fitwell.learn.level import balanced
from fitwell.learn.likelihood import fit_design
from fitwell.learn.readable.constraints import constraints_of
from fitwell.learn.readable.crossing import kronecker
from fitwell.learn.readable.joint import Joint
from fitwell.learn.training import Training
from fitwell.table.source import Source, in_blocks_of

_STEPS = {1: 256, 2: 48, 3: 16}  # along a curve, by the table's dimensions; rows are fitted at the nearest step
_MIN_STEPS = 4  # between two points
_BLOCK_ROWS = 250_000  # a judgement: large, since each block gives a whole Gram matrix to add up


@dataclass(frozen=True, eq=False)
class Coding:
    """A table's rows as codes, with the share of each of its cells at each code."""

    table: PlannedTable

    def _steps(self, dimension: Dimension) -> int:
        if dimension.kind != "curve":
            return 1
        return max(_STEPS[len(self.table.dimensions)] // (len(dimension.labels) - 1), _MIN_STEPS)

    @cached_property
    def basis(self) -> Floats:
        shares = [
            interpolation(np.arange((size - 1) * self._steps(one) + 1) / self._steps(one), np.arange(float(size)))
            for one, size in zip(self.table.dimensions, self.table.shape, strict=True)
        ]
        return kronecker(shares) @ self.table.prior

    def code(self, frame: pl.DataFrame) -> Ints:
        code = np.zeros(len(frame), np.uint32)
        for dimension, size in zip(self.table.dimensions, self.table.shape, strict=True):
            line, share = dimension.locate(frame)
            steps = self._steps(dimension)
            code = code * np.uint32((size - 1) * steps + 1) + np.rint((line + share) * steps).astype(np.uint32)
        return code


def one_mean(training: Training) -> tuple[Training, Floats]:
    """The rows with any parameter of their family fitted, and the intercept for each class."""
    task = training.task
    if task.linear_predictors > 1:
        totals = training.rows.reduce(lambda frame: (rows := Outcomes(task, frame)).weight @ rows.observed)
        levels = np.log(totals + totals.sum() / training.count / 2)  # half a row, for a class that has none
        return training, levels - levels.mean()
    fitted = fit_design(training, Design())
    return replace(training, task=replace(task, family=fitted.fit.family)), fitted.linear.coefficients


def fitted_model(training: Training, plan: Plan, base: Floats) -> Model:
    """A plan's model, in balance. A parameter of the family, such as θ, is estimated again from its means."""
    model = training.model(fit_plan(training, plan, base))
    task = training.task
    if task.family.estimates_parameter:
        means = training.rows.map(lambda frame: ((rows := Outcomes(task, frame)).y, rows.weight, model.mean(frame)))
        family = task.family.estimated(means.cache(), model.predictor.parameters / training.count)
        training = replace(training, task=replace(task, family=family))
        model = training.model(fit_plan(training, plan.rescaled(), base))
    return balanced(model, training)


def fit_plan(training: Training, plan: Plan, base: Floats) -> Tariff:
    """`base` is the intercept of the model with one mean, for each class."""
    problem = PlanProblem(training.task, plan)
    matrices = in_blocks_of(training.rows, _BLOCK_ROWS).map(problem.matrix).cache()
    return problem.tariff(problem.solved(matrices, training.count, problem.joint.start(base)))


@dataclass(frozen=True, eq=False)
class PlanProblem:
    """A plan as a penalised fit. Its controls' coefficients come last."""

    task: Task
    plan: Plan

    @cached_property
    def codings(self) -> list[Coding]:
        return [Coding(table) for table in (*self.plan.tables, *self.plan.controls)]

    @cached_property
    def joint(self) -> Joint:
        return Joint(self.task, [coding.basis.shape[1] for coding in self.codings])

    def matrix(self, frame: pl.DataFrame) -> CodedMatrix:
        coded = [(coding.code(frame), coding.basis) for coding in self.codings]
        matrix = self.joint.matrix(Outcomes(self.task, frame), coded)
        for table in self.plan.tables:
            if table.fixed is not None:
                effects = look_up(table.dimensions, table.fixed.reshape(*table.shape, -1), frame)
                matrix.offset = (matrix.offset.T + (effects.T if effects.shape[1] > 1 else effects[:, 0])).T
        return matrix

    def solved(self, matrices: Source[CodedMatrix], rows: int, start: Floats) -> PenalisedFit:
        problem = self.joint.problem(matrices, rows, self.plan.dispersion)
        return solve_penalised(replace(problem, constraints=constraints_of(self.plan, self.joint)), start)

    def tariff(self, fit: PenalisedFit) -> Tariff:
        joint = self.joint
        coefficients = joint.by_class(fit.beta)
        half = np.linalg.cholesky(fit.posterior.factors.dense_inverse).reshape(len(joint.contrasts), joint.width, -1)
        root = np.tensordot(joint.contrasts.T, half, 1)  # by class, coefficient and component
        base = coefficients[0].copy()
        effects = []
        errors = []
        for table, span in zip(self.plan.tables, joint.spans, strict=False):
            cells = table.prior
            effect = cells @ coefficients[span] + (0 if table.fixed is None else table.fixed)
            if len(table.shape) == 1:
                base += effect[table.base[0]]
                effect = effect - effect[table.base[0]]
                cells = cells - cells[table.base[0]]
            effects.append(effect)
            variances = self.plan.dispersion * table.inflation * np.square(cells @ root[:, span]).sum(axis=2)
            errors.append(
                np.sqrt(
                    variances + table.approximation_variances if len(table.approximation_variances) else variances
                ).T
            )
        return Tariff(self.plan, base, tuple(effects), tuple(errors))
