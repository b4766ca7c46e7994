"""Reading durations, and the column that says which of them ended in the event."""

from dataclasses import dataclass
from numbers import Real

import numpy as np
import polars as pl

from fitwell.core.arrays import Floats
from fitwell.core.errors import FitwellError
from fitwell.core.families import Binomial
from fitwell.core.finding import Finding
from fitwell.core.words import exact, listed
from fitwell.design.column_statistics import ColumnStatistics
from fitwell.design.formula import Atom
from fitwell.design.nodes import Column, Node
from fitwell.design.response import learn_response
from fitwell.design.rounding import roundest
from fitwell.table.offending_rows import OffendingRows
from fitwell.table.schema import kind_of
from fitwell.table.values import numbers

# Labels of a row whose event has not come.
CENSORED = frozenset({"active", "alive", "cens", "censor", "censored", "current", "living", "ongoing", "open"})
CENSORED |= {"in force", "no event", "none", "retained", "running", "stayed", "survived", "working"}
MIN_SHARE_OF_MEDIAN = 0.75  # the default horizon is the roundest time from this share of the median duration up to it


@dataclass(frozen=True)
class Event:
    """`node` is 1 for the event, whose value is `label`, and 0 for censoring."""

    node: Node
    label: str
    findings: tuple[Finding, ...] = ()


def find_event(column_stats: ColumnStatistics, name: str, positive: object = None) -> Event:
    """Of two numbers the greater is the event, as in R. Of two labels it is the one that does not mean censored."""
    if kind_of(name, column_stats.schema[name]) == "date":
        raise FitwellError(f"The event `{name}` holds dates. Give a column that says whether the event was seen.")
    if column_stats.is_text(name):
        labels = sorted(column_stats.present(name))
        events = [label for label in labels if label.strip().casefold() not in CENSORED]
    else:
        labels = [exact(value) for value in column_stats.value_counts(Column(name)).values.tolist()]
        events = labels[-1:]
        if labels == ["1"] and positive in (None, 1, "1"):
            return Event(Column(name), "1")
    if len(labels) < 2:
        raise FitwellError(f"The event `{name}` has one value in all the rows. Mark events by 1 and censoring by 0.")
    if positive is None and len(labels) > 2:
        raise FitwellError(
            f"The event `{name}` has {len(labels):,} values ({listed(labels, 4)}), and must say only whether the event "
            "was seen. If one value is the event, name it with `positive`. If these are the durations, swap the two."
        )
    if positive is None and len(events) == 1:
        positive = events[0]
    node, classes = learn_response(Atom.of(name), column_stats, Binomial(link="logit"), positive)
    return Event(node, classes[1], (_competing(name, classes[1]),) if len(labels) > 2 else ())


def _competing(name: str, label: str) -> Finding:
    message = (
        f"Every value of `{name}` but `{label}` counts as censoring. If another is an event that rules this one out, "
        "the hazard ratios hold, but the predicted chances are too high: they assume that it could not happen."
    )
    return Finding("competing-events", "warning", message, "Model each kind of event in turn.", (name,))


def require_durations(column_stats: ColumnStatistics, name: str) -> None:
    if (kind := kind_of(name, column_stats.schema[name])) != "number":
        raise FitwellError(
            f"The duration `{name}` holds {'dates' if kind == 'date' else 'text'}. Give the time from each row's start "
            "to its event or censoring, as a number."
        )

    def negative(frame: pl.DataFrame) -> OffendingRows:
        return OffendingRows.of(frame, numbers(frame[name]) < 0)

    if column_stats.moments(Column(name)).least < 0:
        rows = column_stats.rows.reduce(negative)
        raise FitwellError(f"The duration `{name}` is negative in {rows}. Correct it, or leave them out.")


def resolution_of(times: Floats) -> float:
    """The least step between distinct times, which are in order."""
    return float(np.diff(times).min() if len(times) > 1 else times[0] or 1.0)


def origin_of(column_stats: ColumnStatistics, name: str, resolution: float) -> float:
    """The start of the first step: 0, unless a duration of 0 stands for a whole step."""
    return min(0.0, column_stats.moments(Column(name)).least - resolution)


def choose_horizon(column_stats: ColumnStatistics, name: str, first_event: float, given: object) -> float:
    """By default about the median duration, by when half of the rows are still under observation."""
    if given is None:
        median = column_stats.median(Column(name))
        return max(roundest(MIN_SHARE_OF_MEDIAN * median, median) if median else 0.0, first_event)
    longest = column_stats.moments(Column(name)).most
    if isinstance(given, bool) or not isinstance(given, Real) or not first_event <= float(given) <= longest:
        raise FitwellError(
            f"The horizon must lie between the first event and the longest `{name}`, "
            f"{first_event:g} and {longest:g}, and it is {given!r}. The rows say nothing of other times."
        )
    return float(given)
