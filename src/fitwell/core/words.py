"""Counts, lists and numbers as they read in a sentence."""

import re
from collections.abc import Iterable
from math import floor, isfinite, log10


def counted(count: float, noun: str, plural: str | None = None) -> str:
    """`counted(1200, "row")` is "1,200 rows"."""
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def listed(names: Iterable[object], limit: int = 6, quote: str = "`") -> str:
    """`listed("abc")` is "`a`, `b` and `c`"; names past the limit are counted."""
    items = [f"{quote}{name}{quote}" for name in names]
    if len(items) > limit:
        items[limit:] = [f"{len(items) - limit:,} more"]
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def figure(value: float, digits: int = 3) -> str:
    """A number to so many significant digits, with an exponent only when it is tiny or huge."""
    if value == 0 or not isfinite(value) or not 1e-5 <= abs(value) < 1e15:
        return f"{value:.{digits}g}"
    return f"{value:,.{max(0, digits - 1 - floor(log10(abs(value))))}f}"


def separated(text: str, among: Iterable[str] = ()) -> str:
    """A label such as "9000 to 25000" with separators. They are left out unless it, or a label that it stands `among`,
    reaches five digits, so that years have none.
    """
    if not re.search(r"(?<![\w.])[1-9]\d{4}", " ".join([text, *among])):
        return text
    return re.sub(r"(?<![\w.])[1-9]\d{3,}", lambda digits: f"{int(digits[0]):,}", text)


def exact(value: float) -> str:
    """A number as a label: whole numbers without a point, others in the fewest digits that tell them apart."""
    return str(int(value)) if float(value).is_integer() and abs(value) < 1e19 else repr(float(value))
