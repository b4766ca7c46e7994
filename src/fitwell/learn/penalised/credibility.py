"""Credibility for factors with too many levels for an estimator to take one by one."""

from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
import polars as pl
from scipy.special import logsumexp

from fitwell.core.arrays import Floats
from fitwell.core.families import family_named
from fitwell.core.finding import Finding
from fitwell.core.task import Task
from fitwell.design.factors import well_filled
from fitwell.design.penalised.build import PenalisedDesign
from fitwell.design.penalised.random import RandomEffect
from fitwell.design.preparation import OTHER, Preparation
from fitwell.design.terms import Design, Factor, Term
from fitwell.design.treatment import without_columns
from fitwell.fitted.linear import Linear
from fitwell.fitted.model import Model, by_class
from fitwell.fitted.predictor import Predictor
from fitwell.learn.estimator import Estimator
from fitwell.learn.penalised.fitting import fit_penalised
from fitwell.learn.training import Training
from fitwell.learn.wrapper import Wrapper
from fitwell.table.source import OFFSET, Y

_ETA = "__eta__"  # each row's η so far, as an array with an entry for each linear predictor


def takes_credibility(task: Task) -> bool:
    """Whether any effect can be added to η, and still give a possible mean."""
    family = task.family
    is_open = family.link_function.gives_probability or (family.link == "log" and not family.support.is_proportion)
    return task.outputs == task.linear_predictors and (is_open or family.is_least_squares or task.linear_predictors > 1)


@dataclass(eq=False, repr=False)
class WithCredibility(Wrapper):
    """Adds to a linear `estimator` a random effect for each of some text `columns` in turn, fitted to what is left.

    This is a round of backfitting. The estimator does without those columns, and is fitted again with their effects
    as its offset. Levels with fewer than `thin` rows are pooled, and their labels are not kept.
    """

    estimator: Estimator
    columns: tuple[str, ...] = ()
    thin: int = Preparation.thin
    formula: str | None = field(default=None, kw_only=True)

    def _members(self) -> list[Estimator]:
        return [self._configured(self.estimator)]

    def learn(self, training: Training) -> tuple[Model, list[Finding]]:
        formula = without_columns(training.formula, self.columns)
        own = replace(training, formula=formula, findings=())
        self.estimator_ = self._members()[0].refit(own)
        factors = [well_filled(training.column_stats, name, self.thin) for name in self.columns]
        levels = _backfitted(training, self.estimator_.model, sorted(factors, key=lambda factor: factor.width))
        if training.task.family.takes_offset:
            rows = own.rows.map(lambda frame: frame.with_columns(pl.col(OFFSET) + levels.eta(frame)))
            self.estimator_ = self.estimator_.refit(own.with_rows(rows))
        model = self.estimator_.model
        assert model.predictor.linear is not None
        return replace(model, predictor=_joined([model.predictor.linear, levels])), self.estimator_.findings_


def _backfitted(training: Training, model: Model, factors: list[Factor]) -> Linear:
    """The effects of the factors on what the model leaves, for one class after another if there are several."""
    outputs = model.task.linear_predictors
    task = _task_for_levels(model.task)
    rows = training.rows.map(partial(_adding, model.predictor)).cache()
    parts = []
    for factor in factors:
        design = Design((Term(factor.label, (factor,)),))
        total = np.zeros((design.layout.width, outputs))
        for output in range(outputs):
            step = np.zeros_like(total)
            step[:, output] = _shrunk(replace(training, task=task, rows=rows.map(partial(_left_for, output))), factor)
            rows = rows.map(partial(_adding, Linear(design, step))).cache()
            total += step
        parts.append(Linear(design, total if outputs > 1 else total[:, 0]))
    return _joined(parts)


def _task_for_levels(task: Task) -> Task:
    """A class is set against the rest. Counts get a dispersion, so that clustered ones earn no undue credibility."""
    if task.linear_predictors > 1:
        return replace(task, family=family_named("binomial"), classes=("0", "1"))
    quasi = task.family.quasi_name
    return replace(task, family=family_named(quasi, task.family.link)) if quasi else task


def _adding(predictor: Predictor, frame: pl.DataFrame) -> pl.DataFrame:
    eta = by_class(predictor.eta(frame))
    return frame.with_columns(pl.Series(_ETA, eta + frame[_ETA].to_numpy() if _ETA in frame.columns else eta))


def _left_for(output: int, frame: pl.DataFrame) -> pl.DataFrame:
    """The rows with their η so far as the offset. For a class, that is its log odds against the rest."""
    eta = frame[_ETA].to_numpy()
    if eta.shape[1] == 1:
        return frame.with_columns(pl.col(OFFSET) + eta[:, 0])
    odds = eta[:, output] - logsumexp(np.delete(eta, output, axis=1), axis=1)
    return frame.with_columns((pl.col(Y) == output).cast(float), pl.Series(OFFSET, odds))


def _shrunk(training: Training, factor: Factor) -> Floats:
    """An intercept, and the factor's random effects against its reference level."""
    with_new = replace(factor, levels=(*factor.levels, OTHER), reference=len(factor.levels))
    effect = RandomEffect(factor.label, with_new, True, (), (), np.eye(1))
    beta = fit_penalised(training, PenalisedDesign(Design(), (), (effect,), (effect,), 1)).fit.beta
    assert factor.reference is not None
    base = beta[1 + factor.reference]
    return np.concatenate([[beta[0] + base], np.delete(beta[1:], factor.reference) - base])


def _joined(parts: list[Linear]) -> Linear:
    """The sum of predictors that each have an intercept."""
    terms = tuple(term for part in parts for term in part.design.terms)
    intercept = np.sum([part.coefficients[:1] for part in parts], axis=0)
    return Linear(Design(terms), np.concatenate([intercept, *(part.coefficients[1:] for part in parts)]))
