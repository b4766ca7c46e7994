"""Whether the column by which rows are split in time is a predictor too."""

from dataclasses import replace

import numpy as np
from scipy.special import chdtrc

from fitwell.core.arrays import Floats
from fitwell.core.finding import Finding, Option
from fitwell.core.words import listed
from fitwell.design.calendar import recurring_parts
from fitwell.design.formula import Atom
from fitwell.design.nodes import Column, call, evaluate
from fitwell.fitted.model import by_class
from fitwell.fitted.outcomes import Outcomes
from fitwell.learn.training import Training
from fitwell.table.values import reached

_MAX_ROWS = 200_000  # enough to see any difference that matters
_PERIODS = 6  # few enough to show a trend in a small table, and enough to show one that turns
_ALPHA = 0.001  # a false call would make every new table need the column
_MATTERS = 0.05  # the spread between periods, as a share of the mean or of the standard deviation, whichever is less
# The recurring parts of a date, as a sentence has them.
_PARTS = {"month": "the month", "day": "the day of the month", "weekday": "the weekday", "hour": "the hour"}


def with_time_as_predictor(training: Training, is_asked: bool) -> tuple[Training, list[Finding]]:
    """It is one if the user asks, or if the target differs between its periods or by its calendar."""
    assert training.task.time is not None
    name = training.task.time
    reasons = [] if is_asked else _patterns(training.sample(_MAX_ROWS), name)
    if not is_asked and not reasons:
        return training, []
    why = "as was asked" if is_asked else f"since `{training.task.target}` varies with {listed(reasons, quote='')}"
    message = (
        f"The time `{name}` is a predictor too, {why}. So new rows need it. For later times, the readable model and "
        "the trees keep the latest level."
    )
    options = () if is_asked else (Option("drop", name),)
    remedy = f"To split by it alone, give {options[0]}." if options else ""
    finding = Finding("time-predictor", "info", message, remedy, (name,), options=options)
    formula = training.formula.with_terms([*training.formula.terms, (Atom.of(name),)])
    return replace(training, formula=formula), [finding]


def _patterns(sample: Training, name: str) -> list[str]:
    rows = Outcomes(sample.task, sample.frame())
    time = Column(name)
    cuts = sample.column_stats.value_counts(time).cuts(np.arange(1, _PERIODS) / _PERIODS)
    groupings = {"the period": reached(evaluate(time, rows.frame), cuts).astype(float)}
    if sample.inputs.kinds[name] == "date":
        parts = recurring_parts(sample.column_stats, time)
        groupings |= {_PARTS[part]: evaluate(call(part, time), rows.frame) for part in parts}
    outcomes = by_class(rows.observed).T
    return [
        words
        for words, groups in groupings.items()
        if any(_differs(rows, y, groups, len(groupings) * len(outcomes)) for y in outcomes)
    ]


def _differs(rows: Outcomes, y: Floats, groups: Floats, tests: int) -> bool:
    """A one-way analysis of variance of the rate, weighted by the exposure, with Bonferroni's correction."""
    group = np.unique(groups, return_inverse=True)[1]
    volume = rows.volume
    rate = rows.weight @ y / volume.sum()
    residuals = rows.weight * y - rate * volume
    variance = np.mean(residuals**2 / volume)
    if not (freedom := group.max()) or not variance:
        return False
    statistic = np.sum(np.bincount(group, residuals) ** 2 / np.bincount(group, volume)) / variance
    spread = np.sqrt(max(statistic - freedom, 0) * variance / volume.sum())
    scale = min(abs(rate), np.sqrt(variance / volume.mean()))
    return bool(chdtrc(freedom, statistic) < _ALPHA / tests and spread > _MATTERS * scale)
