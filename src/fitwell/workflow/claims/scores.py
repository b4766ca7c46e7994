"""The scores of frequency and severity, from tables of their predictions."""

from functools import partial

import numpy as np
import polars as pl

from fitwell.core.arrays import Floats
from fitwell.core.task import Task
from fitwell.fitted.product import claims_of, part_tasks
from fitwell.table.source import OFFSET, WEIGHT, Rows, Y, where
from fitwell.table.values import numbers
from fitwell.workflow.record import Scores
from fitwell.workflow.scores import score_rows, scored_task

COUNT = "__claims__"  # its name in a table of predictions
FOLD = "fold"  # the column of each prediction's fold


def sealed_scores(task: Task, sealed: Rows) -> dict[str, Scores]:
    """Of the parts, from the test rows' predictions. With under two rows that have claims, severity has none."""
    loading = claims_of(task).loading
    tasks = part_tasks(task)
    sealed = sealed.map(lambda frame: frame.with_columns(pl.lit(1).alias(FOLD)))
    count = pl.col(COUNT)
    as_severity = [(pl.col(Y) / loading / count).alias(Y), pl.col(WEIGHT) * count, pl.lit(0.0).alias(OFFSET)]
    rows = {
        "frequency": sealed.map(lambda frame: frame.with_columns(count.alias(Y))),
        "severity": where(sealed, lambda frame: numbers(frame[COUNT]) > 0).map(lambda f: f.with_columns(as_severity)),
    }
    if rows["severity"].length < 2:
        return {}
    return {name: part_scores(scored_task(tasks[name]), with_average(own, 1), name) for name, own in rows.items()}


def with_average(predictions: Rows, folds: int) -> Rows:
    """A part's baseline is the average of the rows that are tested together, as in R²."""

    def sums(frame: pl.DataFrame) -> Floats:
        fold = frame[FOLD].to_numpy() - 1
        terms = numbers(frame[Y]), np.exp(numbers(frame[OFFSET]))
        return np.array([np.bincount(fold, numbers(frame[WEIGHT]) * term, folds) for term in terms], float)

    actual, volume = predictions.reduce(sums)
    return predictions.map(partial(_beside_rates, actual / np.where(volume > 0, volume, 1)))


def _beside_rates(rates: Floats, frame: pl.DataFrame) -> pl.DataFrame:
    return frame.with_columns(baseline=rates[frame[FOLD].to_numpy() - 1] * np.exp(numbers(frame[OFFSET])))


def part_scores(task: Task, predictions: Rows, name: str) -> Scores:
    return score_rows(task, predictions, {"baseline": "baseline", "best": name, name: name})[name]
