"""Error bars for intervals that need not be symmetric."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np

from fitwell.core.arrays import Floats


class Bounded(Protocol):
    @property
    def value(self) -> float: ...
    @property
    def low(self) -> float: ...
    @property
    def high(self) -> float: ...


def error_bars(estimates: Sequence[Bounded]) -> Floats:
    """How far each interval reaches below its value, and above it."""
    return np.abs([[one.value - one.low for one in estimates], [one.high - one.value for one in estimates]])
