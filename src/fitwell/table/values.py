"""A column's values as arrays."""

from collections import Counter
from collections.abc import Collection

import numpy as np
import polars as pl

from fitwell.core.arrays import Floats, Ints

_MICROSECONDS_A_DAY = 86_400e6  # models hold dates and durations as days
_FEW_ROWS = 100  # up to about here, plain Python is quicker than a call to Polars; it affects only speed
_MANY_ROWS = 10_000  # from here, comparing with each break pays for twice as many breaks; it affects only speed
_FEW_BREAKS = 40  # up to here, comparing with each value beats a binary search or a table


def numbers(column: pl.Series) -> Floats:
    """Floats, with NaN for missing. Dates count days from 1970, durations days, and times of day hours."""
    dtype = column.dtype
    if isinstance(dtype, pl.Float64):
        return column.to_numpy()
    if len(column) <= _FEW_ROWS and dtype.is_integer():
        return np.array(column.to_list(), float)
    if dtype == pl.Datetime:
        return numbers(column.dt.replace_time_zone(None).dt.epoch("us")) / _MICROSECONDS_A_DAY
    if dtype == pl.Duration:
        return numbers(column.dt.total_microseconds()) / _MICROSECONDS_A_DAY
    if dtype == pl.Time:
        return numbers(column.to_physical()) / 3600e9
    return (column.to_physical() if dtype == pl.Date else column).cast(pl.Float64).to_numpy()


def reached(x: Floats, breaks: tuple[float, ...] | Floats) -> Ints:
    """How many of the rising breaks each value is at or above. The count of a NaN means nothing."""
    if len(x) <= _FEW_ROWS or len(breaks) > (_FEW_BREAKS if len(x) < _MANY_ROWS else 2 * _FEW_BREAKS):
        return np.asarray(breaks).searchsorted(x, side="right")
    count = np.zeros(len(x), np.uint8)
    for value in breaks:
        count += (x >= value).view(np.uint8)
    return count.astype(np.intp)


def coded(column: pl.Series) -> tuple[list[str], Ints]:
    """Text as a list of labels and each row's place in it. Missing rows point just past the end."""
    dtype = column.dtype  # asked for once: Polars builds an Enum anew each time
    if len(column) <= _FEW_ROWS and dtype == pl.String:  # for one case, calls to Polars would take most of the time
        texts = column.to_list()
        labels = [text for text in dict.fromkeys(texts) if text is not None]
        place = {text: index for index, text in enumerate([*labels, None])}
        return labels, np.array([place[text] for text in texts], np.intp)
    if not isinstance(dtype, pl.Enum):
        column = _as_enum(column.cast(pl.String))
        dtype = column.dtype
        assert isinstance(dtype, pl.Enum)
    labels = dtype.categories.to_list()
    places = column.to_physical()
    return labels, (places.cast(pl.UInt32).fill_null(len(labels)) if places.has_nulls() else places).to_numpy()


def precoded(frame: pl.DataFrame, names: Collection[str]) -> pl.DataFrame:
    """The same values, in a form that makes `coded` quick for those of the columns that are text."""
    texts = [frame[name] for name in names if len(frame) > _FEW_ROWS and frame[name].dtype == pl.String]
    return frame.with_columns(map(_as_enum, texts)) if texts else frame


def _as_enum(text: pl.Series) -> pl.Series:
    return text.cast(pl.Enum(text.drop_nulls().unique()))


def level_counts(column: pl.Series) -> Counter[str | None]:
    """The rows of each level that occurs; `None` counts the missing."""
    labels, places = coded(column)
    if len(labels) <= _FEW_BREAKS:
        counts = [int(np.count_nonzero(places == place)) for place in range(len(labels) + 1)]
    else:
        counts = np.bincount(places, minlength=len(labels) + 1).tolist()
    return Counter({label: count for label, count in zip([*labels, None], counts, strict=True) if count})


def ordered(levels: set[str], dtype: pl.DataType) -> list[str]:
    """Levels in the order of their Enum, or else sorted."""
    return (
        [level for level in dtype.categories.to_list() if level in levels]
        if isinstance(dtype, pl.Enum)
        else sorted(levels)
    )
