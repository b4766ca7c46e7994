"""A progress bar for long steps, in a terminal or a notebook."""

import sys
from collections.abc import Iterable, Iterator
from contextvars import ContextVar
from typing import TypeVar

T = TypeVar("T")

DELAY = 1.0  # seconds before a bar appears, so that a quick step shows none

_is_shown = ContextVar("is_shown", default=False)


def with_bar(results: Iterable[T], count: int, unit: str) -> Iterator[T]:
    """The same results. Steps within a step get no bar of their own, and the bar is gone at the end."""
    if _is_shown.get() or not (sys.stderr.isatty() or "ipykernel" in sys.modules):
        yield from results
        return
    from tqdm import tqdm

    bar_format = f"{{bar:24}} {{n}} of {{total}} {unit}, {{elapsed}}"
    yield from tqdm(_within_bar(results), total=count, delay=DELAY, leave=False, bar_format=bar_format)


def _within_bar(results: Iterable[T]) -> Iterator[T]:
    """Marks the work of getting each result, and not what the caller does between them."""
    iterator = iter(results)
    while True:
        token = _is_shown.set(True)
        try:
            result = next(iterator)
        except StopIteration:
            return
        finally:
            _is_shown.reset(token)
        yield result
