"""Columns that give away the duration of a time to an event. The other screens see only whether the event came."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import polars as pl

from fitwell.core.arrays import Floats, Mask
from fitwell.core.families import Gaussian
from fitwell.core.finding import Finding
from fitwell.core.task import Task
from fitwell.fitted.outcomes import Outcomes
from fitwell.table.source import OFFSET, Y
from fitwell.workflow.audit.arithmetic import arithmetic
from fitwell.workflow.audit.audited_table import AuditedTable, set_aside
from fitwell.workflow.audit.leaks import REMEDY
from fitwell.workflow.audit.strength import ranks

MIN_VALUES = 10  # distinct ones; with fewer, a column is a dose or a planned term, and a correlation may be luck
MIN_EQUAL = 0.25  # of the rows, in which the time to another event is censored with this one
COPY = 0.99  # the rank correlation of the duration in other units
# A running total follows the duration whether it ended or not. An honest predictor follows only those that ended, and
# the date of entry only those that did not.
MIN_AMONG_EVENTS = 0.9
MIN_AMONG_CENSORED = 0.8  # a judgement, as is the one above


def follow_up(audited: AuditedTable) -> Iterator[Finding]:
    survival = audited.training.task.survival
    if survival is None:
        return
    sample = audited.sample
    is_event = sample.y > 0
    duration = survival.baselines[0].time_at(sample.exposure) + is_event * survival.resolution / 2
    others = []
    for feature in audited.features:
        if feature.kind != "text" and (reason := _reason(feature.x, duration, is_event, survival.duration)):
            yield set_aside("leak", "warning", feature.name, reason, REMEDY)
        else:
            others.append(feature)
    task = Task(survival.duration, Gaussian(link="identity"))
    frame = sample.frame.with_columns(pl.Series(Y, duration), pl.lit(0.0).alias(OFFSET))
    training = replace(audited.training, task=task)
    yield from arithmetic(replace(audited, training=training, sample=Outcomes(task, frame), features=tuple(others)))


def _reason(x: Floats, duration: Floats, is_event: Mask, name: str) -> str:
    is_equal = np.isclose(x, duration)
    if is_equal.mean() >= MIN_EQUAL and len(np.unique(x[is_equal])) >= MIN_VALUES:
        return f"it equals `{name}` in {is_equal.mean():.0%} of the rows, as the time to another event would"
    of_events = _correlation(x[is_event], duration[is_event])
    of_censored = _correlation(x[~is_event], duration[~is_event])
    if of_events >= COPY or (of_events >= MIN_AMONG_EVENTS and of_censored >= MIN_AMONG_CENSORED):
        return f"it grows with `{name}`, as a running total does (a rank correlation of {of_events:.2f} among events)"
    return ""


def _correlation(x: Floats, duration: Floats) -> float:
    known = ~np.isnan(x)
    x = x[known]
    duration = duration[known].astype(np.float32)  # so that ties survive the way back from the exposure
    if min(len(np.unique(x)), len(np.unique(duration))) < MIN_VALUES:
        return 0.0
    return float(np.corrcoef(ranks(x), ranks(duration.astype(float)))[0, 1])
