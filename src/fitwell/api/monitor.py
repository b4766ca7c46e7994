"""Watching a model at work."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any

from fitwell.api.given import as_estimator, loaded
from fitwell.core.display import Result, View
from fitwell.core.errors import FitwellError
from fitwell.core.outputs import write_text
from fitwell.deploy.monitor.parts import monitor_with_parts
from fitwell.deploy.monitor.results import AlarmLimits, Monitoring
from fitwell.deploy.monitor.survival import profiler_of
from fitwell.design.column_statistics import ColumnStatistics
from fitwell.fitted.model import Model, has_outcome, unscored
from fitwell.fitted.outcomes import Outcomes
from fitwell.fitted.survival import at_horizon, over_follow_up
from fitwell.report.monitor_text import monitor_text
from fitwell.table.reading.read import ReadOptions
from fitwell.table.reading.scan import open_table
from fitwell.table.source import collect, where
from fitwell.workflow.claims.new_rows import with_reconciled_claims

_FOLDS = 5  # for the reference's cross-validated scores: the usual number


@dataclass(frozen=True, repr=False)
class Drift(Monitoring, Result):
    """The result of `monitor`: `findings`, `advice` and `drifted`, and tables of the figures behind them."""

    def report(self, path: str | Path) -> None:
        """Write the result as one HTML page."""
        from fitwell.report.monitor import monitor_report

        write_text(path, monitor_report(self))

    def _view(self) -> View:
        return [monitor_text(self)]


def monitor(
    model: Any,
    data: Any,
    *,
    time: str | None = None,
    period: str | None = None,
    reference: Any = None,
    losses: Any = None,
    key: str | Sequence[str] | None = None,
    alpha: float = AlarmLimits.alpha,
    psi: float = AlarmLimits.psi,
    share: float = AlarmLimits.share,
    tolerance: float = AlarmLimits.tolerance,
    reading: ReadOptions | None = None,
) -> Drift:
    """Compare new rows with those that trained a model: for data drift and, if they have outcomes, concept drift.

    Parameters
    ----------
    model
        A study or its folder, a model or its file, or a fitted estimator.
    data
        The new rows.
    time
        A column by whose periods to compare as well, at most 120 of them. Text, or up to 24 numbers, has one for each
        value, and other numbers 12 equal ranges. Neither it nor the study's own time is tested for drift.
    period
        day, week, month, quarter or year; by default the shortest that gives at most 24.
    reference
        The training rows, for a model that no study made. An estimator is cross-validated on them, in 5 folds, and a
        saved model is scored on them as they are.
    losses, key
        For the cost of claims, a frame or file of the new rows' claims, and what matches them to `data`.
    alpha
        The chance of any false alarm in a run. The p-values that are shown are already adjusted.
    psi
        The least population stability index that matters.
    share
        The least change that matters in the share of missing values, or of values that training never had.
    tolerance
        The least calibration error that matters, such as 0.05 for 5%.
    reading
        How to read a file of new rows.

    Returns
    -------
    Drift
        With its `advice` and `findings`, the tables `columns()`, `outcomes()`, `relations()` and `periods()`, and
        `report(path)`. A column's `effect` is the change in the mean prediction from its drift alone. Effects are found
        for the 30 columns that moved most clearly, and need not add up.

    Examples
    --------
    >>> fw.monitor("motor", held_out).advice
    """
    limits = AlarmLimits(alpha, psi, share, tolerance)
    frozen = loaded(model) if reference is None else profiled(model, reference)
    reading = reading or ReadOptions()
    table = open_table(data, reading, kinds=frozen.inputs.kinds, hints=frozen.inputs.hints)
    names = [name.strip() for given in ([key] if isinstance(key, str) else key or ()) for name in given.split(",")]
    table = with_reconciled_claims(frozen.task, table, losses, names, reading)
    result = monitor_with_parts(frozen, table, limits, time, period)
    result = replace(result, findings=(*result.findings, *frozen.sealed_rows(table, "monitor")))
    return Drift(*(getattr(result, field.name) for field in fields(result)))


def profiled(model: Any, reference: Any) -> Model:
    """The model with a profile of these rows."""
    frozen = replace(over_follow_up(loaded(model)), parts={})  # whose profiles are of other rows
    estimator = None if frozen.task.survival else as_estimator(model)
    if estimator is not None:
        from fitwell.learn.validation import FoldFits, tested

        training = estimator.training(reference)
        fits = FoldFits.of(estimator, training, folds := training.folds(_FOLDS))
        column_stats = training.column_stats
        features = training.formula.columns
        outcomes = tested(training, folds)
        mean = fits.mean(outcomes.frame)
        refits = [] if folds.forward else fits.models
    else:
        rows = where(frozen.rows(reference, outcomes=True), has_outcome).cache()
        column_stats = ColumnStatistics(rows)
        features = frozen.predictor.columns
        outcomes = Outcomes(frozen.task, collect(rows))
        mean = frozen.mean(outcomes.frame)
        refits = []
    scored = ~unscored(mean)
    if scored.sum() < 2:
        raise FitwellError("The reference has under 2 rows with an outcome that the model can score. Give more.")
    outcomes = Outcomes(frozen.task, outcomes.frame.filter(scored))
    profiler = profiler_of(column_stats, features, outcomes)
    return at_horizon(profiler.profiled(frozen, mean[scored], refits, estimator is not None))
