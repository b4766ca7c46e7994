"""A table's durations and events, beside what a frozen model needs to score it."""

from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from fitwell.core.arrays import Mask
from fitwell.core.errors import FitwellError
from fitwell.core.finding import Finding
from fitwell.core.words import listed
from fitwell.design.column_statistics import ColumnStatistics
from fitwell.design.nodes import evaluate
from fitwell.fitted.model import Model, checked_weights
from fitwell.fitted.survival import survival_of
from fitwell.learn.survival.events import require_durations
from fitwell.learn.training import Training
from fitwell.table.offending_rows import OffendingRows
from fitwell.table.schema import match_column
from fitwell.table.source import WEIGHT, Rows, Y
from fitwell.table.values import numbers


def with_known(training: Training, names: list[str]) -> Training:
    """Without the rows whose event or stratum is missing."""

    def lacking(frame: pl.DataFrame) -> Mask:
        return frame[names].fill_nan(None).select(pl.any_horizontal(pl.all().is_null())).to_series().to_numpy()

    found = training.rows.reduce(lambda frame: OffendingRows.of(frame, lacking(frame)))
    if not found:
        return training
    if found.count == training.count:
        raise FitwellError(f"Every row is missing a value in {listed(names)}, so none is left to fit. Fill them in.")
    message = f"Left out {found} with missing values in {listed(names)}."
    finding = Finding("rows-missing", "warning", message, "Fill them in to use those rows.", tuple(names))
    return replace(training.where(lambda frame: ~lacking(frame)), findings=(*training.findings, finding))


def observed_rows(model: Model, data: Any) -> Rows:
    """Conformed rows that have a prediction, a weight, a duration and, as Y, an event or none."""
    task = model.task
    duration = survival_of(model).duration
    table = model.inputs.open(data)
    group = task.group if task.group and match_column(task.group, table.schema) else None
    wanted = dict.fromkeys([*model.columns, duration, task.target, *filter(None, [task.weights, group])])
    located = model.inputs.locate(wanted, list(table.schema), task.roles | {"duration": duration, "event": task.target})

    def observed(block: pl.DataFrame) -> pl.DataFrame:
        frame = model.conform(block, located)
        added = {Y: evaluate(model.response, frame), WEIGHT: checked_weights(task, frame)}
        frame = frame.hstack(pl.DataFrame(added))
        return frame.filter(model.scorable(frame) & np.isfinite(numbers(frame[duration])))

    rows = table.rows(list(dict.fromkeys(located.values()))).map(observed).cache()
    if not rows.reduce(lambda frame: float(frame[Y].sum())):
        raise FitwellError(f"No row that can be scored has the event in `{task.target}`. Give rows that have some.")
    require_durations(ColumnStatistics(rows), duration)
    return rows
