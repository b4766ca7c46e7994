"""A model of a time to an event has two forms, with one predictor.

`at_horizon` is the one that is saved and scored: the chance of the event by the horizon, under the cloglog link.
`over_follow_up` is the one that is fitted and judged: the expected events in each row's follow-up, a Poisson mean.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from fitwell.core.arrays import Floats, Ints
from fitwell.core.errors import FitwellError
from fitwell.core.families import Binomial, Poisson
from fitwell.core.survival import Baseline, Survival
from fitwell.core.task import Task
from fitwell.table.source import OFFSET, ROW, collect
from fitwell.table.values import numbers

if TYPE_CHECKING:
    from fitwell.fitted.model import Model


def horizon_task(task: Task) -> Task:
    return replace(task, family=Binomial(link="cloglog"), exposure=None) if task.survival else task


def follow_up_task(task: Task) -> Task:
    if task.survival is None:
        return task
    return replace(task, family=Poisson(link="log"), exposure=task.survival.duration, weight_kind="frequency")


def at_horizon(model: "Model") -> "Model":
    """Any other model stays as it is."""
    return replace(model, task=horizon_task(model.task)) if model.task.survival else model


def over_follow_up(model: "Model") -> "Model":
    """Any other model stays as it is."""
    return replace(model, task=follow_up_task(model.task)) if model.task.survival else model


def refuse_censored(task: Task, what: str) -> None:
    if task.survival:
        raise FitwellError(
            f"{what} does not apply to a time to an event, since `{task.survival.duration}` is censored in some rows. "
            "Judge the model with fw.metrics, fw.actual_expected or fw.monitor, or a Cox model by its `tests`."
        )


def survival_of(model: "Model") -> Survival:
    if model.task.survival is None:
        raise FitwellError("This is not a model of a time to an event. Fit fw.Cox, or study with --event.")
    return model.task.survival


def strata_of(model: "Model", frame: pl.DataFrame) -> Ints:
    """The place of each conformed row's baseline, or -1. If there are several, the first term has a level for each."""
    if len(survival_of(model).baselines) == 1:
        return np.zeros(len(frame), np.int64)
    assert model.predictor.linear is not None
    return np.maximum(model.predictor.linear.design.terms[0].codes(frame) - 1, -1)


def by_stratum(model: "Model", frame: pl.DataFrame) -> Iterator[tuple[Baseline, Ints]]:
    """Each baseline, and the places of its rows."""
    strata = strata_of(model, frame)
    order = np.argsort(strata, kind="stable")
    for rows in np.split(order, np.flatnonzero(np.diff(strata[order])) + 1):
        if len(rows) and strata[rows[0]] >= 0:
            yield survival_of(model).baselines[strata[rows[0]]], rows


def with_exposure(model: "Model", frame: pl.DataFrame, event: Floats) -> tuple[pl.DataFrame, Floats]:
    """Conformed rows whose duration has become their exposure, and their counts of events."""
    survival = survival_of(model)
    duration = numbers(frame[survival.duration])
    exposure = np.full(len(frame), np.nan)
    count = event.copy()
    for baseline, rows in by_stratum(model, frame):
        exposure[rows], count[rows] = survival.follow_up(duration[rows], event[rows], baseline)
    return frame.with_columns(pl.Series(survival.duration, exposure)), count


def log_hazards(model: "Model", frame: pl.DataFrame) -> Floats:
    """The log of the cumulative hazard by the horizon, of rows that were conformed `at_horizon`."""
    return model.predictor.eta(frame) + numbers(frame[OFFSET])


def checked_times(times: Any) -> Floats:
    try:
        values = np.atleast_1d(np.asarray(times, float))
    except (TypeError, ValueError):
        values = np.array([np.nan])
    if values.ndim != 1 or not (np.isfinite(values) & (values >= 0)).all():
        raise FitwellError(f"`times` must be numbers from 0 up, in the units of the durations, not {times!r}.")
    return values


def survival_curves(model: "Model", data: Any, times: Any) -> pl.DataFrame:
    times = checked_times(survival_of(model).horizon if times is None else times)
    frame = collect(model.rows(data))
    hazard = np.full((len(frame), len(times)), np.nan)
    for baseline, rows in by_stratum(model, frame):
        hazard[rows] = np.where(times <= baseline.times[-1], baseline.cumulative_at(times), np.nan)
    hazard *= np.exp(log_hazards(model, frame))[:, None]
    return curve_table(frame, times, {"survival": np.exp(-hazard)})


def curve_table(frame: pl.DataFrame, times: Floats, curves: dict[str, Floats]) -> pl.DataFrame:
    """A line for each row and time, from matrices with a column for each time."""
    places = {"row": frame[ROW].to_numpy().repeat(len(times)), "time": np.tile(times, len(frame))}
    return pl.DataFrame(places | {name: values.ravel() for name, values in curves.items()}, nan_to_null=True)
