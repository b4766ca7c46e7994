"""The labels of a number's bands."""

from collections.abc import Sequence
from itertools import pairwise

from fitwell.core.arrays import Floats
from fitwell.design.rounding import value_text


def band_labels(
    breaks: Sequence[float], dates: bool = False, whole: tuple[float, float] | None = None
) -> tuple[str, ...]:
    """A label for each band that rising `breaks` make. A band includes its lower end, and the outer two are open.

    With `dates`, the breaks count days from 1970. If only whole numbers were seen, `whole` is the least and the
    greatest of them, as `whole_range` gives it, and whole breaks then give bands that name their last number.

    >>> band_labels([18, 25, 26])
    ('<18', '18 to <25', '25 to <26', '26+')
    >>> band_labels([18, 25, 26], whole=(17, 90))
    ('17', '18 to 24', '25', '26+')
    """
    if not len(breaks):
        return ("all",)
    if whole and not dates and all(value % 1 == 0 for value in breaks):
        return _whole_labels(breaks, *whole)
    ends = [value_text(value, dates) for value in breaks]
    return (f"<{ends[0]}", *(f"{low} to <{high}" for low, high in pairwise(ends)), f"{ends[-1]}+")


def whole_range(values: Floats) -> tuple[float, float] | None:
    """The least and the greatest of some known values, if all are whole numbers."""
    if not len(values) or (values != values.round()).any():
        return None
    return float(values.min()), float(values.max())


def _whole_labels(breaks: Sequence[float], least: float, greatest: float) -> tuple[str, ...]:
    def between(low: float, high: float) -> str:
        return value_text(low) if high == low + 1 else f"{value_text(low)} to {value_text(high - 1)}"

    first = value_text(least) if least == breaks[0] - 1 else f"<{value_text(breaks[0])}"
    last = value_text(greatest) if greatest == breaks[-1] else f"{value_text(breaks[-1])}+"
    return (first, *(between(low, high) for low, high in pairwise(breaks)), last)
