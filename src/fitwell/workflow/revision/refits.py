"""A plan fitted to the training rows, and again without each fold."""

from dataclasses import dataclass, replace
from functools import cached_property
from math import hypot, sqrt

import numpy as np
import polars as pl

from fitwell.core.arrays import Floats, Ints
from fitwell.core.metrics import Estimate
from fitwell.fitted.model import Model
from fitwell.fitted.outcomes import Outcomes
from fitwell.fitted.plan import Plan
from fitwell.fitted.tariff import Tariff
from fitwell.learn.readable.additions import Additions
from fitwell.learn.readable.axes import Axis
from fitwell.learn.readable.fitting import PlanProblem, fitted_model, one_mean
from fitwell.learn.readable.residuals import Residuals
from fitwell.learn.readable.rules import Rules
from fitwell.learn.readable.variables import axes_of
from fitwell.learn.training import Training
from fitwell.learn.validation import out_of_fold, tested
from fitwell.table.source import Local
from fitwell.table.splits.folds import Folds

_ROUNDING = 1e-12  # of the dispersion: a smaller cost is the solver's rounding


@dataclass(frozen=True, eq=False)
class Refit:
    """A plan's `model` of all the training rows, and its `fold_models`.

    `freedom` has the effective degrees of freedom of each table's coefficients. Any controls are tables like the others
    in `controlled` and `controlled_folds`, so that no edit can gain by picking up their effect.
    """

    model: Model
    fold_models: list[Model]
    freedom: dict[str, float]
    controlled: Tariff
    controlled_folds: list[Model]

    @property
    def tariff(self) -> Tariff:
        assert isinstance(self.model.predictor, Tariff)
        return self.model.predictor

    @property
    def plan(self) -> Plan:
        return self.tariff.plan

    @property
    def optimism(self) -> float:
        """By how much the folds understate the deviance, since the lines and the frozen values came from all the rows.

        As in Mallows's Cp, it is 2φ for each degree of freedom that they do not estimate again.
        """
        unpaid = sum(max(table.freedom - self.freedom[table.name], 0) for table in self.plan.tables)
        return 2 * self.plan.dispersion * unpaid


@dataclass(frozen=True, eq=False)
class Refitter:
    """Fits plans to `training`. The folds, and any search for lines, use its `sample`."""

    training: Training
    sample: Training
    folds: Folds
    rules: Rules

    @cached_property
    def rows(self) -> Outcomes:
        return Outcomes(self.sample.task, self.sample.frame())

    @cached_property
    def tested(self) -> Outcomes:
        return tested(self.sample, self.folds)

    @cached_property
    def _tested_labels(self) -> Ints:
        return self.folds.of(self.tested.frame)

    @cached_property
    def _null(self) -> Floats:
        return one_mean(self.training)[1]

    @cached_property
    def axes(self) -> list[Axis]:
        return axes_of(self.sample, self.rows.frame, self.rules)

    @cached_property
    def _by_fold(self) -> tuple[Ints, list[pl.DataFrame]]:
        labels = self.folds.of(self.rows.frame)
        return np.unique(labels), [self.rows.frame.filter(labels == label) for label in np.unique(labels)]

    def refit(self, plan: Plan, model: Model | None = None) -> Refit:
        """A `model` that is given is taken as the plan's own."""
        model = model or fitted_model(self.training, plan, self._null)
        assert isinstance(model.predictor, Tariff)
        problem = PlanProblem(model.task, model.predictor.plan)
        labels, frames = self._by_fold
        matrices = list(map(problem.matrix, frames))
        whole = problem.solved(Local(matrices), len(self.rows.frame), problem.joint.start(self._null))
        fits = []
        for fold in range(self.folds.count):
            own = [matrices[place] for place in np.flatnonzero(self.folds.trains(fold, labels))] or matrices
            fits.append(problem.solved(Local(own), sum(map(len, own)), whole.beta))
        balance = self._balance(model.predictor, problem.tariff(whole))
        tariffs = [problem.tariff(fit).shifted(balance, 1.0, model.task.family) for fit in fits]
        fold_models = [replace(model, predictor=tariff) for tariff in tariffs]
        spans = zip(plan.tables, problem.joint.spans, strict=False)
        freedom = {
            table.name: float(whole.posterior.freedom[problem.joint.columns(span)].sum()) for table, span in spans
        }
        if not plan.controls:
            return Refit(model, fold_models, freedom, model.predictor, fold_models)
        joint = PlanProblem(model.task, Plan((*problem.plan.tables, *problem.plan.controls), problem.plan.dispersion))
        controlled_folds = [replace(model, predictor=joint.tariff(fit)) for fit in fits]
        return Refit(model, fold_models, freedom, joint.tariff(whole), controlled_folds)

    def _balance(self, balanced: Tariff, of_sample: Tariff) -> Floats:
        """The shift that gives a fit to the sample the level of the balanced model."""
        if self.sample is self.training:
            return balanced.base - of_sample.base
        return np.atleast_1d((balanced.eta(self.rows.frame) - of_sample.eta(self.rows.frame)).mean(axis=0))

    def cost(self, before: Refit, after: Refit) -> Estimate:
        """The rise in cross-validated loss from one fit to another, paired row by row.

        The optimism of k degrees of freedom is itself uncertain. It is 2φ times a χ², so its variance is 8φ²k.
        """
        gap = self.tested.gap(self.mean(after), self.mean(before))
        share = 0.5 if self.tested.task.family.has_classes else 1.0  # a log loss is half a deviance
        per_row = share / self.rows.weight.sum() * self.sample.count / self.training.count
        optimism = after.optimism - before.optimism
        spread = sqrt(4 * after.plan.dispersion * abs(optimism))
        cost = Estimate(float(gap.value + optimism * per_row), hypot(gap.se, spread * per_row))
        return cost if abs(cost.value) > _ROUNDING * after.plan.dispersion else Estimate(0.0, 0.0)

    def mean(self, fit: Refit) -> Floats:
        """The out-of-fold means of the tested rows."""
        return out_of_fold(fit.controlled_folds, self._tested_labels, self.tested.frame)

    def residuals(self, tariff: Tariff, without: str) -> Residuals:
        """Those of a tariff, with one table's effect put back into them."""
        frame = self.rows.frame
        residuals = Residuals(self.rows, np.repeat(self._null[:, None], len(frame), axis=1))
        residuals.expand(tariff.eta(frame).reshape(len(frame), -1).T, tariff.parameters)
        effect = tariff.contributions(frame).parts[without]
        residuals.add(np.arange(len(frame)), effect.reshape(len(frame), -1))
        return residuals

    def additions(self, tariff: Tariff) -> Additions:
        return Additions(self.rows, self._null, self.axes, self.rules, tariff)
