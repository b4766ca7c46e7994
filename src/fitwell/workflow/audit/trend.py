"""A target that moves over time."""

from collections.abc import Iterator

import numpy as np

from fitwell.core.arrays import Floats
from fitwell.core.finding import Finding, Option
from fitwell.core.metrics import Estimate, ratio
from fitwell.core.words import figure
from fitwell.table.values import numbers
from fitwell.workflow.audit.audited_table import AuditedTable

_ERRORS = 3.5  # standard errors, which chance exceeds about once in 2,000 times
_SIZE = 0.1  # the change that matters, as a share of the mean or, if less, the standard deviation; a judgement
_MIN_ROWS = 20  # in each third of the time: a rule of thumb for a mean
_MAX_DATES = 3  # date columns that are tried, which bounds the false alarms


def trend(audited: AuditedTable) -> Iterator[Finding]:
    """Compares the earliest and the latest third of the rows, by the declared time or else by each date column."""
    task = audited.training.task
    frame = audited.sample.frame
    dates = [task.time] if task.time else [f.name for f in audited.features if f.kind == "date"][:_MAX_DATES]
    y = audited.sample.y
    outcomes = {f"the {'rate' if task.exposure or task.classes else 'mean'} of `{task.target}`": y}
    if task.outputs > 1:
        outcomes = {f"the share of `{label}`": (y == code) * 1.0 for code, label in enumerate(task.classes)}
    for name in dates:
        when = numbers(frame[name])
        moves = ((what, _thirds(audited, when, values)) for what, values in outcomes.items())
        for what, move in [(what, move) for what, move in moves if move][:1]:
            first, last = (third.value for third in move)
            message = (
                f"From the earliest third of the training rows by `{name}` to the latest, {what} "
                f"{'rises' if last > first else 'falls'} from {figure(first)} to {figure(last)}."
            )
            evidence = {"first": first, "last": last}
            if task.time:
                remedy = "Later rows may move further, so monitor the model."
                yield Finding("trend", "info", message, remedy, (name,), evidence)
            else:
                by_time = Option("time", name)
                remedy = f"If the model is for later rows, test it on them with {by_time}."
                yield Finding("trend", "info", message, remedy, (name,), evidence, (by_time,))


def _thirds(audited: AuditedTable, when: Floats, y: Floats) -> tuple[Estimate, ...]:
    """The two rates, if they differ beyond noise and by a tenth of the target's mean or of its standard deviation."""
    sample = audited.sample
    if np.count_nonzero(~np.isnan(when)) < 3 * _MIN_ROWS:
        return ()
    early, late = np.nanquantile(when, [1 / 3, 2 / 3])
    total = sample.weight * y
    volume = sample.volume
    first, last = (ratio(total * third, volume * third, sample.cluster) for third in (when <= early, when >= late))
    scale = min(abs(total.sum() / volume.sum()), np.std(total / volume))
    moved = abs(last.value - first.value) > max(_ERRORS * np.hypot(first.se, last.se), _SIZE * scale)
    return (first, last) if moved else ()
