"""Frequency and severity as models of a study: their scores, tables and profiles."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import polars as pl

from fitwell.deploy.monitor.reference import Profiler
from fitwell.fitted.model import Model
from fitwell.fitted.outcomes import Outcomes
from fitwell.fitted.tabulation import rating_tables
from fitwell.learn.claims import part_folds, part_trainings
from fitwell.learn.training import Training
from fitwell.learn.validation import FoldFits, tested
from fitwell.table.source import KEY, OFFSET, WEIGHT, Y
from fitwell.workflow.claims.scores import FOLD, part_scores, with_average
from fitwell.workflow.record import ModelRecord
from fitwell.workflow.scores import EXPOSURE, fold_losses, most_in_memory, scored_task

# Of each part, for its line in the record.
_DESCRIPTIONS = {
    "frequency": "rating tables of the number of claims",
    "severity": "rating tables of the cost of one claim",
}


@dataclass(frozen=True, eq=False)
class ClaimsPart:
    """A model with its tables and its profile, and its line in the record."""

    model: Model
    record: ModelRecord


def parts_of(training: Training, product: Model, fits: FoldFits, seed: int) -> dict[str, ClaimsPart]:
    """The parts of a product, scored by those of the products that were fitted without each fold."""
    if not product.parts:
        return {}
    folds = part_folds(fits.folds)
    return {
        name: _part(name, rows, product.parts[name], FoldFits(folds, [one.parts[name] for one in fits.models]), seed)
        for name, rows in part_trainings(training).items()
    }


def _part(name: str, training: Training, model: Model, fits: FoldFits, seed: int) -> ClaimsPart:
    folds = fits.folds

    def predicted(frame: pl.DataFrame) -> pl.DataFrame:
        added = {EXPOSURE: Outcomes(training.task, frame).exposure, FOLD: folds.of(frame) + 1, name: fits.mean(frame)}
        return frame[[KEY, Y, WEIGHT, OFFSET]].hstack(pl.DataFrame(added)).filter(pl.col(FOLD) > 0)

    predictions = with_average(training.rows.map(predicted).cache(), folds.count)
    task = scored_task(training.task)
    scores = part_scores(task, predictions, name)
    losses = fold_losses(task, predictions, FOLD, folds.count, [name])[name]

    outcomes = tested(training.sample(most_in_memory(len(training.column_stats.schema)), seed), folds)
    profiler = Profiler.of(training.column_stats, training.formula.columns, outcomes)
    rating = rating_tables(model, training.rows, fits.models)
    refits = [] if folds.forward else fits.models
    model = profiler.profiled(replace(model, rating=rating), fits.mean(outcomes.frame), refits)
    tables, lines = rating.size
    loss = scores.loss
    record = ModelRecord(
        name, _DESCRIPTIONS[name], name, model.predictor.parameters, loss.value, loss.se, scores, losses
    )
    return ClaimsPart(model, replace(record, tables=tables, lines=lines, task=model.task))


def with_parts(models: Mapping[str, Model], parts: Mapping[str, ClaimsPart]) -> dict[str, Model]:
    """Every model of the cost gets as much of the parts as monitoring needs. The parts follow, whole."""
    watched = {}
    for name, part in parts.items():
        assert part.model.profile is not None
        watched[name] = replace(part.model, rating=None, profile=replace(part.model.profile, refits=()))
    own = {name: part.model for name, part in parts.items()}
    return {name: replace(model, parts=watched) for name, model in models.items()} | own
