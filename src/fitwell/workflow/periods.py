"""A study's factors by period, and the effects of its controls."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from fitwell.assess.consistency import ByPeriod, by_period, periods_of
from fitwell.assess.pricing import ActualExpected, actual_expected_of
from fitwell.core.finding import Finding, Option
from fitwell.core.task import Task
from fitwell.core.words import figure, listed
from fitwell.fitted.model import Model
from fitwell.fitted.outcomes import Outcomes
from fitwell.fitted.tariff import Tariff
from fitwell.learn.claims import part_trainings
from fitwell.learn.training import Training
from fitwell.table.schema import kind_of
from fitwell.workflow.audit.numbering import are_years, whole_numbers
from fitwell.workflow.controls import with_control_offset
from fitwell.workflow.scores import most_in_memory


@dataclass(frozen=True)
class OverTime:
    """A readable model on its training rows: its `factors` in the periods of the `time`, and its calibration errors
    along the `controls`. `part` is "frequency" or "severity", or empty for a model that has no parts.
    """

    part: str
    task: Task
    time: str | None
    factors: list[ByPeriod]
    controls: ActualExpected | None

    @property
    def findings(self) -> list[Finding]:
        return [self._inconsistent(result) for result in self.factors if result.differs]

    def _inconsistent(self, result: ByPeriod) -> Finding:
        factor = result.factor
        line = result.clearest()
        course = [
            f"{figure(value)} in {period}"
            for value, period in zip(result.shown(result.effects[line]).tolist(), result.periods, strict=True)
            if not np.isnan(value)
        ]
        on_part = f" on {self.part}" if self.part else ""
        message = (
            f"The effect of `{factor.name}`{on_part} is not consistent over `{self.time}`. Against "
            f"`{factor.labels[factor.base]}`, the {result.measure} of `{factor.labels[line]}` is "
            f"{listed(course, len(course), quote='')}."
        )
        options = (Option("drop", factor.columns[0]),) if factor.has_table and len(factor.columns) == 1 else ()
        remedy = "Check that it was recorded alike in each period. If so, judge it by the latest"
        remedy += f", or leave it out with {options[0]}." if options else "."
        evidence = {"p_value": result.p_value, "spread": result.spread}
        return Finding("inconsistent-factor", "warning", message, remedy, factor.columns, evidence, options)


def over_time(training: Training, readable: Model, controls: tuple[str, ...], seed: int) -> list[OverTime]:
    """Of the model, or of each of its parts. A control that holds dates or years will do for a time."""
    task = training.task
    if not (task.time or controls) or task.outputs > 1 or task.linear_predictors > 1:
        return []
    sample = training.sample(most_in_memory(len(training.column_stats.schema)), seed)
    time = task.time or next((name for name in controls if _tells_time(sample.frame()[name])), None)
    if not readable.parts:
        return [_over_time("", sample, readable, time, controls)]
    return [
        _over_time(part, rows, readable.parts[part], time, controls) for part, rows in part_trainings(sample).items()
    ]


def _over_time(part: str, sample: Training, model: Model, time: str | None, controls: tuple[str, ...]) -> OverTime:
    assert isinstance(model.predictor, Tariff)
    sample = replace(sample, task=replace(sample.task, family=model.task.family))
    task = sample.task
    frame = sample.frame()
    by_control = (
        actual_expected_of(Outcomes(task, frame), model.mean(frame), frame[list(controls)]) if controls else None
    )
    if time is None or len((periods := periods_of(frame[time])).labels) < 2:
        return OverTime(part, task, time, [], by_control)
    allowed = with_control_offset(sample.for_fitting(), [name for name in controls if name != time])
    rows = Outcomes(allowed.task, allowed.frame())
    return OverTime(
        part, task, time, by_period(rows, model.predictor, time, periods, sample.formula.columns), by_control
    )


def _tells_time(column: pl.Series) -> bool:
    values = whole_numbers(column)
    return kind_of(column.name, column.dtype) == "date" or (values is not None and are_years(values))
