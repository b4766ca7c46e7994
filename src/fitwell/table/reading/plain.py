"""Numbers and dates as programs write them. Most columns hold nothing else, and need no survey of spellings."""

from datetime import date

import polars as pl

_HEAD = 200  # cells that are tried first, to rule a column out cheaply
# 1.234 could as well be a thousand and more, so only other spellings prove a decimal point.
_FITS_EITHER_MARK = r"^[+-]?(?:\d+|[1-9]\d{0,2}\.\d{3})$"


def plain_numbers(cells: pl.Series) -> pl.Series | None:
    """The cells as numbers, unless one is not a plain number, or they may be codes such as 007 or +4420."""
    head = cells.head(_HEAD)
    for dtype in (pl.Int64, pl.Float64):
        if head.cast(dtype, strict=False).null_count() > head.null_count():
            continue
        numbers = cells.cast(dtype, strict=False)
        if numbers.null_count() == cells.null_count() < len(cells):
            break
    else:
        return None
    # In the order of text, all that starts with 00 to 09 lies together.
    doubtful = ((cells >= "00") & (cells < "0:")).any() or head.str.starts_with("+").any()
    return numbers if _are_ordinary(numbers) and not doubtful else None


def plain_dates(cells: pl.Series) -> pl.Series | None:
    """The cells as dates, if all are written as in 2024-03-01."""
    if not (head := cells.head(_HEAD)).count() or not head.str.contains(r"^\d{4}-\d\d-\d\d$").all():
        return None
    dates = cells.str.to_date("%Y-%m-%d", strict=False, cache=False)
    four_digits = dates.is_between(date(1000, 1, 1), date.max).all()
    return dates if four_digits and dates.null_count() == cells.null_count() else None


def _are_ordinary(numbers: pl.Series) -> bool:
    """NaN, infinity and numbers too long for an integer call for a closer look at how they were written."""
    return not numbers.dtype.is_float() or numbers.abs().lt(2.0**63).all()


def proves_point(cells: pl.Series) -> bool:
    return any(not part.str.contains(_FITS_EITHER_MARK).all() for part in (cells.head(_HEAD), cells))
