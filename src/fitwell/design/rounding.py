"""Break points that a person would have chosen."""

import sys
from collections.abc import Sequence
from itertools import pairwise
from math import floor, log10

import numpy as np

from fitwell.core.arrays import Floats
from fitwell.core.words import exact

MIN_DIGITS = 3  # significant digits in a label: enough to place a value, and short enough for an axis


def roundest(low: float, high: float, dates: bool = False) -> float:
    """The roundest number above `low` and up to `high`. For dates, as days from 1970, years and months come first."""
    if dates:
        for unit in "YM":
            first = float(np.datetime64(floor(high), "D").astype(f"M8[{unit}]").astype("M8[D]").astype(np.int64))
            if first > low:
                return first
        if floor(high) > low:
            return float(floor(high))
    if low < 0 <= high:
        return 0.0
    top = floor(log10(max(abs(low), abs(high))))
    for exponent in range(top, max(top - 15, -300), -1):
        for digit in (10, 5, 2, 1):
            count = floor(high / (digit * 10.0**exponent) + 1e-9)
            if low < (value := float(f"{count * digit}e{exponent}")) <= high:
                return value
    return high


def round_breaks(anchors: Floats, dates: bool = False) -> list[float]:
    """A round number between each two of some rising values."""
    return [roundest(low, high, dates) for low, high in pairwise(anchors.tolist())]


def round_range(least: float, most: float, dates: bool = False) -> tuple[float, float]:
    """Round numbers that enclose a range, and widen it by at most 2% at each end."""
    slack = 0.02 * (most - least)
    if dates or least - slack == least or most + slack == most:
        return (float(floor(least)), float(-floor(-most))) if dates else (least, most)
    return roundest(least - slack, least), 0.0 - roundest(-most - slack, -most)


def shortened(values: Sequence[float], dates: bool = False) -> list[float]:
    """Rising values to show in labels: in the fewest digits that keep them rising, or for dates as whole days."""
    if dates:
        days = [float(floor(value)) for value in values]
        return days if len(set(days)) == len(days) else list(values)
    for digits in range(MIN_DIGITS, sys.float_info.dig + 1):
        rounded = [value if value % 1 == 0 else float(f"{value:.{digits}g}") for value in values]
        if all(low < high for low, high in pairwise(rounded)):
            return rounded
    return list(values)


def value_text(value: float, dates: bool = False) -> str:
    """A break point as a label."""
    if not dates:
        return exact(value)
    moment = np.datetime64(round(value * 86_400), "s")
    return str(moment.astype("M8[D]")) if value == floor(value) else str(moment).replace("T", " ")


def rounding_units(values: Floats, dates: bool = False) -> Floats:
    """The greatest of 1, 2 or 5 times a power of ten that divides each value. For dates, a year, a month or a day."""
    if dates:
        days = np.floor(values).astype("M8[D]")
        starts = [(days == days.astype(f"M8[{unit}]")) & (values % 1 == 0) for unit in "YMD"]
        return np.select(starts, [365.0, 30.0, 1.0], 1 / 24)
    top = floor(log10(np.abs(values).max(initial=0) or 1))
    units = np.outer(10.0 ** np.arange(top, top - 12, -1), [5, 2, 1]).ravel()
    multiples = values[:, None] / units
    divides = np.abs(multiples - np.rint(multiples)) <= 1e-13 * np.abs(multiples)
    divides[:, -1] = True
    return np.asarray(units[divides.argmax(axis=1)])
