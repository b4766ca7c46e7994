"""What the resampling methods share: checked options, units, refits and the findings about them."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from fitwell.core.arrays import Floats, Ints
from fitwell.core.errors import FitwellError, require_whole
from fitwell.core.finding import Finding
from fitwell.core.words import counted
from fitwell.engine.resamples import MAX_LISTED
from fitwell.fitted.model import unscored
from fitwell.fitted.outcomes import Outcomes
from fitwell.learn.conventions import tabular
from fitwell.learn.estimator import Estimator
from fitwell.learn.training import Training
from fitwell.table.keys import keys
from fitwell.table.reading.read import read_table
from fitwell.table.schema import find_column
from fitwell.table.source import KEY, ROW


def require_estimator(estimator: object) -> None:
    if not isinstance(estimator, Estimator):
        raise FitwellError(
            f"This needs an estimator that can be fitted again, such as fw.GLM(...), not a {type(estimator).__name__}."
        )


def training_of(estimator: Estimator, data: Any, y: Any, seed: int) -> Training:
    require_estimator(estimator)
    require_whole("seed", seed, 0)
    return with_clusters(estimator, estimator.training(data, y))


def table_length(data: Any) -> int:
    """The rows of the user's table, with those that training leaves out."""
    return len(read_table(tabular(data)).frame)


def with_clusters(estimator: Estimator, training: Training) -> Training:
    """Rows that are clustered for their standard errors are no more independent when they are resampled."""
    cluster = estimator._covariance_options().cluster
    if cluster is None or training.task.group:
        return training
    cluster = find_column(cluster, training.inputs.kinds, "given as the cluster")
    rows = training.rows.map(lambda frame: frame.with_columns(pl.Series(KEY, keys([frame[cluster]], 0))))
    return replace(training.with_rows(rows), task=replace(training.task, group=cluster))


def refitted(estimator: Estimator, training: Training, part: str) -> Estimator:
    """A fit to some of the rows. `part` names them, since an error about them may not be true of the whole table."""
    try:
        return estimator.refit(replace(training, findings=()))
    except FitwellError as error:
        raise FitwellError(f"In {part} ({counted(training.count, 'row')}): {error}") from error


def danger_findings(fitted: Estimator) -> list[Finding]:
    return [finding for finding in fitted.findings_ if finding.severity == "danger"]


def summarised_findings(warnings: Sequence[Sequence[Finding]]) -> list[Finding]:
    """One finding for each kind of warning that some of many fits raised."""
    times = Counter(code for found in warnings for code in {finding.code for finding in found})
    examples = {finding.code: finding for found in reversed(warnings) for finding in found}
    return [
        replace(example, severity="warning", message=f"In {times[code]:,} of {len(warnings):,} fits: {example.message}")
        for code, example in examples.items()
    ]


def units_of(frame: pl.DataFrame) -> Floats:
    """What is resampled as one: a row's group, or else the row."""
    return frame.get_column(KEY if KEY in frame.columns else ROW).cast(pl.Float64).to_numpy()


def listed_units(training: Training) -> Floats | None:
    """The distinct units in order, unless there are very many."""
    most = MAX_LISTED + 1
    units = training.rows.reduce(lambda frame: np.unique(units_of(frame))[:most], lambda a, b: np.union1d(a, b)[:most])
    return units if len(units) < most else None


def repeated(frame: pl.DataFrame, counts: Ints) -> pl.DataFrame:
    """Each row as often as its count. Copies share a key, so that no inner split tests a row on itself."""
    if KEY not in frame.columns:
        frame = frame.with_columns(pl.Series(KEY, keys([frame[ROW]], 0)))
    return frame[np.repeat(np.arange(len(frame)), counts)]


def by_row(values: Floats) -> Floats:
    """Sums over the classes, if there is a column for each."""
    return values if values.ndim == 1 else values.sum(axis=1)


def row_losses(outcomes: Outcomes, mean: Floats) -> Floats:
    """NaN only where there is no prediction. An impossible one, such as a negative count, has an infinite loss."""
    losses = outcomes.losses(mean)
    family = outcomes.task.family
    impossible = np.isnan(losses) | (False if family.support.is_real else by_row(np.minimum(mean, 0)) < 0)
    return np.where(unscored(mean), np.nan, np.where(impossible, np.inf, losses))
