"""Sparing long jobs the garbage collector's full passes."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

# Importing the libraries makes a million lasting objects. At Python's thresholds, the collector walks them all again
# and again, which takes a fifth of a short command. The young, among which garbage is, are still collected often.
THRESHOLDS = (5_000, 10, 1_000)


@contextmanager
def seldom_collected() -> Iterator[None]:
    before = gc.get_threshold()
    if before[0]:  # or else the user has turned collection off
        gc.set_threshold(*map(max, before, THRESHOLDS))
    try:
        yield
    finally:
        gc.set_threshold(*before)
