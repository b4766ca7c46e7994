"""Monitoring a time to an event. The columns and the predictions are compared row by row, since new rows have had no
follow-up yet. The outcomes are compared with the events that are expected in whatever follow-up they have.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from fitwell.core.arrays import Floats
from fitwell.deploy.monitor.data import Scored
from fitwell.deploy.monitor.reference import Profiler
from fitwell.design.column_statistics import ColumnStatistics
from fitwell.fitted.model import Model, by_class, with_offsets
from fitwell.fitted.outcomes import Outcomes
from fitwell.fitted.survival import at_horizon, horizon_task, survival_of, with_exposure
from fitwell.table.source import Y


@dataclass(frozen=True, eq=False)
class SurvivalProfiler:
    """As `Profiler`, for models and rows that are `over_follow_up`."""

    over_follow_up: Profiler
    at_horizon: Profiler

    @classmethod
    def of(cls, column_stats: ColumnStatistics, features: Sequence[str], outcomes: Outcomes) -> "SurvivalProfiler":
        task = horizon_task(outcomes.task)
        unexposed = ColumnStatistics(column_stats.rows.map(lambda frame: with_offsets(task, frame)))
        plain = Outcomes(task, with_offsets(task, outcomes.frame))
        return cls(Profiler.of(column_stats, features, outcomes), Profiler.of(unexposed, features, plain))

    @property
    def column_stats(self) -> ColumnStatistics:
        return self.over_follow_up.column_stats

    def profiled(self, model: Model, mean: Floats, refits: Sequence[Model] = (), held_out: bool = True) -> Model:
        chance = -np.expm1(-mean / self.over_follow_up.outcomes.exposure)
        profile = self.at_horizon.profiled(at_horizon(model), chance, refits).profile
        assert profile is not None
        return replace(model, profile=replace(profile, performance=self.over_follow_up.performance(mean, held_out)))


def profiler_of(
    column_stats: ColumnStatistics, features: Sequence[str], outcomes: Outcomes, rare_outcomes: int = 0
) -> Profiler | SurvivalProfiler:
    if outcomes.task.survival:
        return SurvivalProfiler.of(column_stats, features, outcomes)
    return Profiler.of(column_stats, features, outcomes, rare_outcomes)


def followed(model: Model, block: Scored) -> Scored:
    """Scored rows, with the events that a model `over_follow_up` expects of them."""
    frame = block.frame
    if (duration := survival_of(model).duration) not in frame.columns:  # and so no outcome is known
        frame = frame.with_columns(pl.lit(np.nan).alias(duration))
    frame, y = with_exposure(model, frame, frame[Y].to_numpy())
    frame = with_offsets(model.task, frame.with_columns(pl.Series(Y, y)))
    return Scored(frame, by_class(model.mean(frame)))
