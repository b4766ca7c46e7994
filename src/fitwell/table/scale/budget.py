"""How much memory Fitwell may plan for."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import polars as pl

from fitwell.core.errors import FitwellError

_USUAL_MEMORY = 4 * 2**30  # bytes; what a laptop can spare
_MIN_MEMORY = 100 * 2**10  # with less, a part would hold hardly a row
_MAX_PART = 32 * 2**20  # larger parts are read no faster


@dataclass(frozen=True)
class MemoryBudget:
    """`memory` is in bytes. The shares of it leave room for the copies that encoding and folds make."""

    memory: int

    @property
    def largest_table(self) -> int:
        """A table that takes more is streamed."""
        return self.memory // 4

    @property
    def largest_sample(self) -> int:
        return max(self.memory, usual_memory())

    @property
    def part(self) -> int:
        """The size of the parts in which a table is streamed."""
        return min(_MAX_PART, self.memory // 128)

    @property
    def kept(self) -> int:
        """How much of a streamed table is kept in memory, and not on disk."""
        return self.memory // 32

    @property
    def threads(self) -> int:
        """How many parts are worked on at once."""
        return self.memory // (32 * self.part)


_BUDGET: ContextVar[MemoryBudget] = ContextVar("budget")  # the one that is in force, if the user gave any


def current_budget() -> MemoryBudget:
    return _BUDGET.get(None) or MemoryBudget(usual_memory())


@contextmanager
def budget_of(memory: str | int) -> Iterator[None]:
    token = _BUDGET.set(MemoryBudget(_bytes(memory)))
    try:
        yield
    finally:
        _BUDGET.reset(token)


def within_budget(frames: Iterable[pl.DataFrame]) -> list[pl.DataFrame]:
    """All the frames at once, unless they outgrow the memory."""
    limit = current_budget().largest_sample
    held = []
    size = 0.0
    for frame in frames:
        size += frame.estimated_size()
        if size > limit:
            raise FitwellError(
                f"This step needs its rows in memory, and they take more than {limit / 2**30:.1f} GB. Give it a sample "
                "of the table, or allow more with --memory."
            )
        held.append(frame)
    return held


@cache
def usual_memory() -> int:
    """4 GiB, or half of what the machine or its container has if that is less."""
    limits = [2 * _USUAL_MEMORY]
    if hasattr(os, "sysconf"):
        limits.append(os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"))
    if (container := Path("/sys/fs/cgroup/memory.max")).is_file() and (text := container.read_text()).strip() != "max":
        limits.append(int(text))
    return min(limits) // 2


def _bytes(size: str | int) -> int:
    parsed = re.fullmatch(r"(?i)\s*(\d+\.?\d*)\s*([kmgt]?)i?b?\s*", str(size))
    count = int(float(parsed[1]) * 1024 ** " kmgt".index(parsed[2].lower() or " ")) if parsed else 0
    if count < _MIN_MEMORY:
        raise FitwellError(f"The memory cannot be `{size}`. Give a size of at least 100KB, such as 500MB or 8GB.")
    return count
