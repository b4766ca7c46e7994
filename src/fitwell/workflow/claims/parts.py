"""Frequency and severity as models of a study: their scores, tables and profiles."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import polars as pl

from fitwell.core.arrays import Floats
from fitwell.core.task import Task
from fitwell.deploy.monitor.reference import Profiler
from fitwell.fitted.model import Model
from fitwell.fitted.outcomes import Outcomes
from fitwell.fitted.tabulation import rating_tables
from fitwell.learn.claims import claims_of, part_tasks, part_trainings
from fitwell.learn.training import Training
from fitwell.learn.validation import FoldFits, tested
from fitwell.table.source import KEY, OFFSET, WEIGHT, Rows, Y, where
from fitwell.table.values import numbers
from fitwell.workflow.record import ModelRecord, Scores
from fitwell.workflow.scores import EXPOSURE, fold_losses, most_in_memory, score_rows, scored_task

COUNT = "__claims__"  # its name in a table of predictions

_FOLD = "fold"
_DESCRIPTIONS = {
    "frequency": "rating tables of the number of claims",
    "severity": "rating tables of the cost of one claim",
}


@dataclass(frozen=True, eq=False)
class Part:
    """A model with its tables and its profile, and its line in the record."""

    model: Model
    record: ModelRecord


def parts_of(training: Training, product: Model, fits: FoldFits, seed: int) -> dict[str, Part]:
    """The parts of a product, scored by those of the products that were fitted without each fold."""
    return {
        name: _part(
            name, rows, product.parts[name], FoldFits(fits.folds, [one.parts[name] for one in fits.models]), seed
        )
        for name, rows in (part_trainings(training) if product.parts else {}).items()
    }


def _part(name: str, training: Training, model: Model, fits: FoldFits, seed: int) -> Part:
    folds = fits.folds

    def predicted(frame: pl.DataFrame) -> pl.DataFrame:
        added = {EXPOSURE: Outcomes(training.task, frame).exposure, _FOLD: folds.of(frame) + 1, name: fits.mean(frame)}
        return frame[[KEY, Y, WEIGHT, OFFSET]].hstack(pl.DataFrame(added)).filter(pl.col(_FOLD) > 0)

    predictions = _with_average(training.rows.map(predicted).cache(), folds.count)
    task = scored_task(training.task)
    scores = _scores(task, predictions, name)
    losses = fold_losses(task, predictions, _FOLD, folds.count, [name])[name]

    outcomes = tested(training.sample(most_in_memory(len(training.survey.schema)), seed), folds)
    profiler = Profiler.of(training.survey, training.formula.columns, outcomes)
    rating = rating_tables(model, training.rows, fits.models)
    refits = [] if folds.forward else fits.models
    model = profiler.profiled(replace(model, rating=rating), fits.mean(outcomes.frame), refits)
    tables, lines = rating.size
    loss = scores.loss
    record = ModelRecord(
        name, _DESCRIPTIONS[name], name, model.predictor.parameters, loss.value, loss.se, scores, losses
    )
    return Part(model, replace(record, tables=tables, lines=lines, task=model.task))


def sealed_scores(task: Task, sealed: Rows) -> dict[str, Scores]:
    """Of the parts, from the test rows' predictions. With under two rows that have claims, severity has none."""
    loading = claims_of(task).loading
    tasks = part_tasks(task)
    sealed = sealed.map(lambda frame: frame.with_columns(pl.lit(1).alias(_FOLD)))
    count = pl.col(COUNT)
    as_severity = [(pl.col(Y) / loading / count).alias(Y), pl.col(WEIGHT) * count, pl.lit(0.0).alias(OFFSET)]
    rows = {
        "frequency": sealed.map(lambda frame: frame.with_columns(count.alias(Y))),
        "severity": where(sealed, lambda frame: numbers(frame[COUNT]) > 0).map(lambda f: f.with_columns(as_severity)),
    }
    if rows["severity"].length < 2:
        return {}
    return {name: _scores(scored_task(tasks[name]), _with_average(own, 1), name) for name, own in rows.items()}


def _with_average(predictions: Rows, folds: int) -> Rows:
    """A part's baseline is the average of the rows that are tested together, as in R²."""

    def sums(frame: pl.DataFrame) -> Floats:
        fold = frame[_FOLD].to_numpy() - 1
        terms = numbers(frame[Y]), np.exp(numbers(frame[OFFSET]))
        return np.array([np.bincount(fold, numbers(frame[WEIGHT]) * term, folds) for term in terms], float)

    actual, volume = predictions.reduce(sums)
    return predictions.map(partial(_beside_rates, actual / np.where(volume > 0, volume, 1)))


def _beside_rates(rates: Floats, frame: pl.DataFrame) -> pl.DataFrame:
    return frame.with_columns(baseline=rates[frame[_FOLD].to_numpy() - 1] * np.exp(numbers(frame[OFFSET])))


def _scores(task: Task, predictions: Rows, name: str) -> Scores:
    return score_rows(task, predictions, {"baseline": "baseline", "best": name, name: name})[name]


def with_parts(models: Mapping[str, Model], parts: Mapping[str, Part]) -> dict[str, Model]:
    """Every model of the cost gets as much of the parts as monitoring needs. The parts follow, whole."""
    watched = {}
    for name, part in parts.items():
        assert part.model.profile is not None
        watched[name] = replace(part.model, rating=None, profile=replace(part.model.profile, refits=()))
    own = {name: part.model for name, part in parts.items()}
    return {name: replace(model, parts=watched) for name, model in models.items()} | own
