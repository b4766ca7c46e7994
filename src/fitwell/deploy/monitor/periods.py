"""Cutting new rows into periods."""

from collections.abc import Callable
from datetime import date

import numpy as np
import polars as pl

from fitwell.core.errors import FitwellError, require_choice
from fitwell.deploy.labels import range_labels, value_label
from fitwell.table.schema import kind_of
from fitwell.table.source import Source
from fitwell.table.values import numbers

_USUAL_PERIODS = 24  # at most, when the period is chosen for the user: two years of months
_MAX_PERIODS = 120  # ten years of months; more would leave each few rows, and fill the report
# Each period, from the shortest: its length as Polars writes it, and its label.
_SPANS: dict[str, tuple[str, Callable[[date], str]]] = {
    "day": ("1d", str),
    "week": ("1w", lambda day: f"{day:%G-W%V}"),
    "month": ("1mo", lambda day: f"{day:%Y-%m}"),
    "quarter": ("1q", lambda day: f"{day.year}-Q{(day.month + 2) // 3}"),
    "year": ("1y", lambda day: str(day.year)),
}

Cut = Callable[[pl.Series], pl.Series]


def periods(times: Source[pl.Series], period: str | None) -> tuple[Cut, dict[object, str]]:
    """A function from times to the keys of their periods, and each key's label, in order.

    Dates take the shortest calendar period that gives at most 24. Other values are periods as they stand, or, if they
    are more than 24 numbers, are cut into 12 equal ranges.
    """

    def distinct(cut: Cut) -> pl.Series:
        found = times.reduce(lambda column: cut(column).unique(), lambda a, b: pl.concat([a, b]).unique())
        return found.drop_nulls().sort()

    name = times.first().name
    kind = kind_of(times.first().name, times.first().dtype)
    if period is not None:
        require_choice("period", period, _SPANS)
        if kind != "date":
            raise FitwellError(f"A period of a {period} needs dates, and `{name}` holds none. Leave the period out.")
    cut: Cut
    if kind == "date":
        days = distinct(lambda column: column.dt.date())
        fitting = (span for span in _SPANS if days.dt.truncate(_SPANS[span][0]).n_unique() <= _USUAL_PERIODS)
        every, label = _SPANS[period or next(fitting, "year")]
        cut = lambda column: column.dt.date().dt.truncate(every)  # noqa: E731
        labels = {start: label(start) for start in distinct(cut)}
    elif kind == "text":
        cut = lambda column: column.cast(pl.String)  # noqa: E731
        labels = {text: text for text in distinct(cut)}
    else:
        cut, labels = _of_numbers(distinct)
    if not labels:
        raise FitwellError(f"The time `{name}` is missing in every row. Fill it in, or leave the time out.")
    if len(labels) > _MAX_PERIODS:
        raise FitwellError(
            f"`{name}` gives {len(labels):,} periods, and at most {_MAX_PERIODS} are compared. Choose a longer period, "
            "or a column of dates."
        )
    return cut, dict(labels.items())


def _of_numbers(distinct: Callable[[Cut], pl.Series]) -> tuple[Cut, dict[object, str]]:
    def plain(column: pl.Series) -> pl.Series:
        return pl.Series(numbers(column), nan_to_null=True)

    if len(values := distinct(plain)) <= _USUAL_PERIODS:
        return plain, {value: value_label(value) for value in values}
    edges = np.linspace(values[0], values[-1], 13)[1:-1]

    def ranged(column: pl.Series) -> pl.Series:
        x = numbers(column)
        return pl.Series(np.where(np.isnan(x), np.nan, np.searchsorted(edges, x, side="right")), nan_to_null=True)

    return ranged, {place: range_labels(tuple(edges))[int(place)] for place in distinct(ranged)}
