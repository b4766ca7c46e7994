"""Numbers as programs write them. Most columns hold nothing else, and so can skip the survey of their spellings."""

import numpy as np
import polars as pl

_HEAD = 200
_BLOCK = 1 << 18  # bytes, few enough to stay in the processor's cache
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
    return numbers if are_ordinary(numbers) and not doubtful else None


def are_ordinary(numbers: pl.Series) -> bool:
    """NaN, infinity and numbers too long for an integer call for a closer look at how they were written."""
    return not numbers.dtype.is_float() or numbers.abs().lt(2.0**63).all()


def proves_point(cells: pl.Series) -> bool:
    return any(not part.str.contains(_FITS_EITHER_MARK).all() for part in (cells.head(_HEAD), cells))


def foreseen_type(head: pl.Series) -> pl.DataType:
    """The type to parse a column as while it is split, given its first cells."""
    numbers = plain_numbers(head)
    return numbers.dtype if numbers is not None and (numbers.dtype.is_integer() or proves_point(head)) else pl.String()


def lost_zeros(raw: bytes, start: int, marks: str, texts: list[pl.Series]) -> bool:
    """Whether a column that was parsed as numbers may have held a code such as 007.

    It has not if every word of `raw` that starts so, from the line at `start` on, is found in the columns of text.
    Words follow a blank, or one of the `marks` that part and quote the fields.
    """
    text, words = np.frombuffer(b"\n" + raw if not start else raw, np.uint8)[max(start - 1, 0) :], 0
    for at in range(0, len(text), _BLOCK):
        block = text[at : at + _BLOCK + 2]
        before = block[:-2]
        opens = before <= ord(" ")
        for mark in marks.encode():
            opens |= before == mark
        words += int(np.count_nonzero(opens & (block[1:-1] == ord("0")) & (block[2:] - ord("0") < 10)))
    word = r"(?:^|[\x00- ]|" + "|".join(map(pl.escape_regex, marks)) + ")0[0-9]"
    return bool(words) and words != sum(column.str.count_matches(word).sum() for column in texts)
