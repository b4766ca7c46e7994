"""A table of durations, some of which had not ended, that is studied as if all had."""

import re
from collections.abc import Iterator

import numpy as np
import polars as pl

from fitwell.core.finding import Finding, Option
from fitwell.table.values import numbers
from fitwell.workflow.audit.audited_table import AuditedTable
from fitwell.workflow.audit.names import EARLIER, vocabulary, words

# Words that name a time to an event.
DURATION = vocabulary(
    "day days dfs dur duration efs follow followup fu hours lenfol length life lifespan lifetime los month months os "
    "pfs rfs spell stay surv survival t tenure time tte week weeks year years yrs"
)
# The commonest names for the time to an event. Another duration beside a yes/no target may well be known beforehand.
FOLLOW_UP = re.compile(r"((fu|surv|survival|follow_?up|os|pfs|rfs|dfs|s)[_. ]?)?time|follow_?up|lenfol")
# Words that name the event.
ENDING = vocabulary(
    "arrest attrition cancelled churn churned dead death deceased default defaulted delta died ended event failed "
    "failure fail fstat fustat lapse lapsed recur recurrence relapse"
)
# `status` marks an event only alone or with these, and not as in `marital_status`.
OF_A_STATUS = DURATION | ENDING | vocabulary("final observed outcome patient stat status vital")
CENSORING = re.compile(r"cens(?!us)")  # "censored" and its abbreviations, but not "census"

MAX_STATES = 3  # censored, and up to two kinds of event
MIN_DURATIONS = 6  # distinct values; fewer are a code
MIN_PILE = 0.1  # the share of the rows at the longest duration that shows a study's end
PURE = 0.98  # the share of rows in which a flag must agree with being in that pile


def censoring(audited: AuditedTable) -> Iterator[Finding]:
    """Names must suggest a duration and its status, unless one speaks of censoring, or the values show it."""
    training = audited.training
    task = training.task
    if task.survival or task.exposure:
        return
    frame = audited.sample.frame
    target = frame[task.target]
    columns = [frame[name] for name in training.formula.columns if name not in audited.answered]
    if _could_be_durations(target):
        flags = [column for column in columns if _is_a_flag(column) and _marks_the_end(column, target)]
        if flags:
            status = max(flags, key=lambda flag: _speaks_of_censoring(flag.name) or "status" in words(flag.name))
            yield _question(task.target, status.name)
    elif _is_a_flag(target) and _names_a_status(task.target):
        for column in columns:
            if FOLLOW_UP.fullmatch(column.name.casefold()) and _could_be_durations(column):
                yield _question_of_status(column.name, task.target)
                return


def _could_be_durations(column: pl.Series) -> bool:
    return column.dtype.is_numeric() and column.n_unique() >= MIN_DURATIONS and not (numbers(column) < 0).any()


def _is_a_flag(column: pl.Series) -> bool:
    return 2 <= column.drop_nulls().n_unique() <= MAX_STATES


def _marks_the_end(flag: pl.Series, duration: pl.Series) -> bool:
    if _speaks_of_censoring(flag.name):
        return True
    name = duration.name.casefold()
    is_duration = bool(words(duration.name) & DURATION) or name.endswith("time") or name.startswith(("time", "surv"))
    return is_duration and (_names_a_status(flag.name) or _marks_the_longest(flag, duration))


def _speaks_of_censoring(name: str) -> bool:
    return any(CENSORING.match(word.removeprefix("un")) for word in words(name))


def _names_a_status(name: str) -> bool:
    found = words(name)
    is_status = "status" in found and found <= OF_A_STATUS
    return _speaks_of_censoring(name) or is_status or bool(found & ENDING and not found & EARLIER)


def _marks_the_longest(flag: pl.Series, duration: pl.Series) -> bool:
    """As when every row that had not ended was censored on one day."""
    is_longest = numbers(duration) == np.nanmax(numbers(duration))
    if is_longest.mean() < MIN_PILE:
        return False
    is_marked = flag.eq_missing(flag.filter(is_longest).mode().sort()[0]).to_numpy()
    return bool((is_marked == is_longest).mean() >= PURE)


def _question(duration: str, status: str) -> Finding:
    message = (
        f"Does `{status}` say whether `{duration}` had ended? If some rows were still running, the models take them "
        "as ended, and their predictions and scores are wrong."
    )
    event = Option("event", status)
    keep = Option("keep", status)
    remedy = f"If so, give {event}. If not, give {keep}."
    return Finding("censored", "danger", message, remedy, (status, duration), options=(event, keep))


def _question_of_status(duration: str, status: str) -> Finding:
    message = (
        f"Is `{duration}` the time until `{status}`, or until follow-up ended? If so, it is not known beforehand, and "
        "the rows were at risk for different times."
    )
    options = (Option("target", duration), Option("event", status), Option("keep", duration))
    remedy = "If so, give {} and {}. If not, give {}.".format(*options)
    return Finding("censored", "danger", message, remedy, (duration, status), options=options)
