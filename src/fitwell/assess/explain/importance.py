"""Permutation importance: how much worse a model predicts held-out rows when one column is shuffled."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from fitwell.assess.explain.probing import (
    Alteration,
    leading_columns,
    predict_altered,
    predictors_named,
    rows_within_budget,
)
from fitwell.assess.inputs import Fitted, outcomes_and_means
from fitwell.core.arrays import Floats, Ints
from fitwell.core.display import Result, View
from fitwell.core.errors import require_whole
from fitwell.core.metrics import Estimate, weighted_mean
from fitwell.core.threads import each
from fitwell.fitted.model import Model
from fitwell.fitted.model_of import model_of
from fitwell.fitted.outcomes import Outcomes
from fitwell.table.source import KEY, WEIGHT, Y

_WORK = 6e8  # steps down a tree for all the columns; a judgement of how long a user will wait
_MAX_COLUMNS = 30  # that are shuffled; each costs a scoring, and a reader looks only at the first
_MIN_ROWS = 1000  # to measure on, however costly the model; a judgement
_MAX_SHUFFLES = 5  # past a few, the error comes from the rows and not from the shuffles


@dataclass(frozen=True)
class ColumnImportance:
    """The rise in loss, with its error over rows. `spread` is its standard deviation between folds and shuffles."""

    column: str
    rise: Estimate
    spread: float


@dataclass(frozen=True, eq=False, repr=False)
class Importance(Result):
    """Columns from the most important down, measured on `rows` rows. `unmeasured` more were screened out."""

    columns: tuple[ColumnImportance, ...]
    loss_name: str
    rows: int
    unmeasured: int = 0

    @property
    def names(self) -> list[str]:
        return [one.column for one in self.columns]

    def table(self) -> pl.DataFrame:
        rows = [
            (one.column, one.rise.value, one.rise.se, one.rise.low, one.rise.high, one.spread) for one in self.columns
        ]
        figures = ("importance", "se", "conf_low", "conf_high", "spread")
        schema = {"column": pl.String} | dict.fromkeys(figures, pl.Float64)
        return pl.DataFrame(rows, schema, orient="row").fill_nan(None)

    def _view(self) -> View:
        return [self.table()]


def importance_of(
    held: Sequence[tuple[Model, pl.DataFrame]],
    columns: Sequence[str] | None = None,
    *,
    rows: int | None = None,
    shuffles: int | None = None,
    effort: float = 1.0,
    seed: int = 0,
) -> Importance:
    """Each model comes with rows that it has not seen. A shuffle leaves each row its exposure and offset."""
    held = [(model, frame) for model, frame in held if len(frame)]
    offered = list(dict.fromkeys(name for model, _ in held for name in model.predictor.columns))
    names = _screened(held, seed) if columns is None else list(columns)
    task = held[0][0].task
    total = sum(len(frame) for _, frame in held)
    budget = max(_MIN_ROWS, rows_within_budget(held[0][0], effort * _WORK) // (len(names) + 2))
    count = min(total, rows or budget)
    times = shuffles or int(np.clip(budget // count, 1, _MAX_SHUFFLES))

    def measure(fold: int) -> tuple[Outcomes, Floats]:
        model, frame = held[fold]
        return _rises(model, frame, names, -(-count * len(frame) // total), times, np.random.default_rng([seed, fold]))

    measured = list(each(measure, range(len(held))))
    samples = [sample.frame for sample, _ in measured]
    rises = [rise.mean(axis=1) for _, rise in measured]
    runs = [rise @ sample.weight / sample.weight.sum() for sample, rise in measured]
    pooled = Outcomes(task, pl.concat(samples))
    found = [
        ColumnImportance(name, weighted_mean(rise, pooled.weight, pooled.cluster), _deviation(run))
        for name, rise, run in zip(names, np.hstack(rises), np.hstack(runs), strict=True)
    ]
    found.sort(key=lambda one: -one.rise.value)
    return Importance(
        tuple(found), task.loss_name, len(pooled.frame), len(offered) - len(names) if columns is None else 0
    )


def _rises(
    model: Model, frame: pl.DataFrame, names: list[str], count: int, shuffles: int, rng: np.random.Generator
) -> tuple[Outcomes, Floats]:
    """A sample of the rows, and the rise in loss by column, shuffle and row."""
    chosen, sample, losses = _sample(model, frame, count, rng)
    repeated = Outcomes(model.task, pl.concat([sample.frame] * shuffles))
    donors = np.concatenate([rng.choice(len(frame), len(chosen), replace=False) for _ in range(shuffles)])
    rises = np.zeros((len(names), shuffles, len(chosen)))
    used = set(model.predictor.columns)
    shuffled = {place: name for place, name in enumerate(names) if name in used}
    rows = np.tile(chosen, shuffles)
    alterations = [Alteration(rows, {name: frame[name][donors]}) for name in shuffled.values()]
    for place, mean in zip(shuffled, predict_altered(model, frame, alterations), strict=True):
        change = repeated.losses(mean).reshape(shuffles, -1) - losses
        # A mix of values that the model cannot score shows nothing either way.
        rises[place] = np.where(np.isfinite(change), change, 0)
    return sample, rises


def _screened(held: Sequence[tuple[Model, pl.DataFrame]], seed: int) -> list[str]:
    """The folds' leading columns, taking from each in turn."""
    lists = [leading_columns(model, frame, _MAX_COLUMNS, seed) for model, frame in held]
    in_turn = (name for place in range(_MAX_COLUMNS) for names in lists for name in names[place : place + 1])
    return list(dict.fromkeys(in_turn))[:_MAX_COLUMNS]


def _sample(model: Model, frame: pl.DataFrame, count: int, rng: np.random.Generator) -> tuple[Ints, Outcomes, Floats]:
    """About so many rows, weighted to stand for all, with their losses.

    Rows far from the usual outcome, such as rare claims, carry most of the information, and are likelier to be taken.
    """
    everything = Outcomes(model.task, frame)
    y = everything.y
    weight = everything.weight
    chance = np.ones(len(frame))
    if count < len(frame):
        if model.task.outputs > 1:
            size = weight * (1 - np.bincount(y.astype(int))[y.astype(int)] / len(y))
        else:
            size = weight * np.abs(y - y.mean())
        size = size + (size.mean() / 2 or 1)
        chance = np.minimum(count * size / size.sum(), 1)
    marks = np.floor(np.cumsum(np.r_[rng.random(), chance]))  # systematic sampling, which never draws none
    chosen = np.flatnonzero((np.diff(marks) > 0) | (chance == 1))
    outcomes = frame[[name for name in (Y, KEY, model.task.exposure) if name in frame.columns]][chosen]
    sample = Outcomes(model.task, outcomes.with_columns(pl.Series(WEIGHT, (weight / chance)[chosen])))
    return chosen, sample, sample.losses(model.mean(frame[chosen]))


def _deviation(values: Floats) -> float:
    return float(values.std(ddof=1)) if len(values) > 1 else np.nan


def importance(
    model: Fitted,
    held_out: Any,
    columns: str | Iterable[str] | None = None,
    *,
    rows: int | None = None,
    shuffles: int = 5,
    seed: int = 0,
) -> Importance:
    """Permutation importance: the rise in loss when each column is shuffled.

    Columns that stand in for each other share their importance.

    Parameters
    ----------
    model
        A fitted estimator, a frozen model or its file, or a study or its folder.
    held_out
        Rows that the model was not fitted to, with their outcomes. On its training rows, noise would look useful.
    columns
        Those to shuffle; by default the model's, or the 30 whose contributions vary most.
    rows
        The size of the sample. By default it follows the cost of scoring the model.
    shuffles
        How many times each column is shuffled.
    seed
        Seeds all that is random, so that the same seed gives the same result.

    Returns
    -------
    Importance
        With `table()`, from the most important column down. `se` is the error over rows, and `spread` the standard
        deviation between shuffles.

    Examples
    --------
    >>> fw.importance(model, held_out).table()
    """
    for name, value, least in (("rows", 2 if rows is None else rows, 2), ("shuffles", shuffles, 1), ("seed", seed, 0)):
        require_whole(name, value, least)
    frozen = model_of(model)
    names = None if columns is None else predictors_named(frozen, columns)
    return importance_of(
        [(frozen, outcomes_and_means(frozen, held_out)[0].frame)], names, rows=rows, shuffles=shuffles, seed=seed
    )
