"""The error and the warning that users see, and the checks of their options."""

import warnings
from collections.abc import Collection, Iterable
from difflib import get_close_matches
from math import inf
from numbers import Integral, Real

from fitwell.core.words import listed


class FitwellError(ValueError):
    """Bad input. The message says what happened, where, and what to do.

    Examples
    --------
    >>> try:
    ...     fw.GLM("claims ~ agee").fit(policies)
    ... except fw.FitwellError as error:
    ...     print(error)
    """


class FitwellWarning(UserWarning):
    """A caution about a result, which is given all the same.

    Examples
    --------
    >>> import warnings
    >>> warnings.simplefilter("ignore", fw.FitwellWarning)
    """


def warn(message: str) -> None:
    warnings.warn(message, FitwellWarning, stacklevel=3)


def suggestion(name: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known name, or else the first few."""
    by_folded = {option.casefold(): option for option in known}
    if near := get_close_matches(name.casefold(), by_folded, n=1):
        return f"Did you mean `{by_folded[near[0]]}`?"
    return f"Choose from {listed(by_folded.values(), limit=12)}." if by_folded else ""


def require_choice(what: str, value: object, choices: Collection[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise FitwellError(f"There is no {what} called `{value}`. {suggestion(str(value), choices)}")


def require_whole(name: str, value: object, least: int, most: float = inf) -> None:
    if isinstance(value, bool) or not isinstance(value, Integral) or not least <= int(value) <= most:
        span = f", at least {least:,}" if most == inf else f" from {least:,} to {most:,}"
        raise FitwellError(f"`{name}` must be a whole number{span}, not {value!r}.")


def require_share(name: str, value: object) -> None:
    if not isinstance(value, Real) or not 0 < float(value) <= 1:
        raise FitwellError(f"`{name}` must be above 0 and at most 1, not {value!r}.")


def require_not_negative(name: str, value: object) -> None:
    if not isinstance(value, Real) or not 0 <= float(value) < inf:
        raise FitwellError(f"`{name}` must be a number from 0 up, not {value!r}.")


def require_level(level: object) -> None:
    if not isinstance(level, Real) or not 0 < float(level) < 1:
        raise FitwellError(f"The confidence `level` must lie between 0 and 1, as 0.95 does, not {level!r}.")
