"""Scores of several models on the same rows."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from fitwell.core.arrays import Floats
from fitwell.core.metrics import ratio, skill
from fitwell.core.task import Task
from fitwell.fitted.outcomes import Outcomes
from fitwell.table.keys import keys
from fitwell.table.source import KEY, Rows
from fitwell.workflow.record import Scores

EXPOSURE = "__exposure__"  # its name in a table of predictions, which has none of the user's columns

_BATCHES = 8192  # into which rows are summed by key, which leaves a standard error within about 1%
_MAX_ROWS = 1_000_000  # that are held in memory for analysis; a judgement, as more would change little
_MIN_ROWS = 200_000  # however wide the table; a judgement
_MAX_CELLS = 30_000_000  # between those two: 240 MB


def most_in_memory(columns: int) -> int:
    """The rows that are judged one by one. It is the same on every machine, so that the results are too."""
    return min(_MAX_ROWS, max(_MIN_ROWS, _MAX_CELLS // columns))


def scored_task(task: Task) -> Task:
    """The Task of a table of predictions."""
    return replace(task, exposure=EXPOSURE) if task.exposure else task


def score_all(outcomes: Outcomes, means: dict[str, Floats]) -> dict[str, Scores]:
    """`means` has each model's predictions, those of "baseline" and "best" among them."""
    has_ratio = outcomes.task.outputs == 1 and outcomes.y.min() >= 0
    return {
        name: Scores(
            outcomes.loss(mean),
            outcomes.skill(mean, means["baseline"]),
            outcomes.gap(mean, means["best"]),
            outcomes.actual_to_expected(mean) if has_ratio else None,
        )
        for name, mean in means.items()
    }


def score_rows(task: Task, rows: Rows, columns: dict[str, str]) -> dict[str, Scores]:
    """`score_all` for any number of rows, which have each model's predictions in one of their `columns`.

    The keys are dealt into 8,192 batches, and each batch's sums count as one draw. Every score is exact, and its
    standard error is within about 1% of the one from single keys.
    """

    def sums(frame: pl.DataFrame) -> Floats:
        outcomes = Outcomes(task, frame)
        batch = ((keys([frame[KEY]], 0) - 1) * _BATCHES).astype(int)
        parts: list[Floats] = [np.ones(len(frame)), outcomes.y, (outcomes.y < 0).astype(float)]
        for column in columns.values():
            mean = frame[column].to_numpy()
            parts += [outcomes.losses(mean), mean if mean.ndim == 1 else parts[0]]
        return np.array([np.bincount(batch, outcomes.weight * part, _BATCHES) for part in parts])

    totals = rows.reduce(sums)
    weight, actual, negative, *own = totals[:, totals[0] > 0]
    losses = dict(zip(columns, own[::2], strict=True))
    expected = dict(zip(columns, own[1::2], strict=True))

    def like(other: str, name: str) -> Floats:
        """Two routes to one model differ by rounding, and over many rows even that could pass a paired test."""
        return np.asarray(losses[name if np.allclose(losses[name], losses[other], rtol=1e-10, atol=0) else other])

    return {
        name: Scores(
            ratio(losses[name], weight),
            skill(losses[name], like("baseline", name), np.ones(len(weight))),
            ratio(losses[name] - like("best", name), weight),
            None if task.outputs > 1 or negative.any() else ratio(actual, expected[name]),
        )
        for name in columns
    }


def fold_losses(task: Task, rows: Rows, folds: str, count: int, names: Sequence[str]) -> dict[str, tuple[float, ...]]:
    """Each model's mean loss in each fold that has rows. The column `folds` counts from 1."""

    def sums(frame: pl.DataFrame) -> Floats:
        outcomes = Outcomes(task, frame)
        labels = frame[folds].to_numpy() - 1
        parts = [np.ones(len(frame)), *(outcomes.losses(frame[name].to_numpy()) for name in names)]
        return np.array([np.bincount(labels, outcomes.weight * part, count) for part in parts])

    totals = rows.reduce(sums)
    weight, *losses = totals[:, totals[0] > 0]
    return {name: tuple((loss / weight).tolist()) for name, loss in zip(names, losses, strict=True)}
