"""What the user calls things, for every sentence, chart and table of the report that is being made."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

from fitwell.core.task import Task

# The user's names for columns, while a report is made.
_LABELS: ContextVar[Mapping[str, str] | None] = ContextVar("labels", default=None)


@dataclass(frozen=True)
class Terms:
    """What a total over a volume is called, and that volume."""

    rate: str
    volume: str

    @classmethod
    def of(cls, task: Task) -> "Terms":
        if task.survival:
            return cls("hazard", "exposure")
        if task.exposure:
            return RATES
        return cls("share" if task.classes else "mean", "weight" if task.weights else "rows")


RATES = Terms("rate", "exposure")  # the words for a target that has an exposure


@contextmanager
def labelling(labels: Mapping[str, str]) -> Iterator[None]:
    token = _LABELS.set(labels)
    try:
        yield
    finally:
        _LABELS.reset(token)


def label(column: str) -> str:
    return (_LABELS.get() or {}).get(column, column)
