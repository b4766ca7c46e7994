"""How much memory Fitwell may plan for, and which cluster it may use."""

import os
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fitwell.core.errors import FitwellError

if TYPE_CHECKING:
    from fitwell.table.cluster import Cluster

_USUAL_MEMORY, _LARGEST_PART = 4 * 2**30, 32 * 2**20


@dataclass(frozen=True)
class Resources:
    """`memory` is in bytes. The shares of it leave room for the copies that encoding and folds make."""

    memory: int
    cluster: "Cluster | None" = None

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
        return min(_LARGEST_PART, self.memory // 128)

    @property
    def kept(self) -> int:
        """How much of a streamed table is kept in memory, and not on disk."""
        return self.memory // 32

    @property
    def threads(self) -> int:
        """How many parts are worked on at once."""
        return self.memory // (32 * self.part)


_CURRENT: ContextVar[Resources] = ContextVar("resources")


def current() -> Resources:
    return _CURRENT.get(None) or Resources(usual_memory())


@contextmanager
def resources(memory: str | int | None = None, scheduler: Any = None) -> Iterator[None]:
    """Set the memory to plan for, as bytes or as text such as "8GB", and a Dask scheduler's address or a
    `distributed.Client`, for all that runs inside. The results do not depend on either.

        with resources(memory="2GB"):
            model = GLM("claims ~ age + region", family="poisson").fit("policies/*.parquet")
    """
    chosen = current() if memory is None else replace(current(), memory=_bytes(memory))
    with ExitStack() as stack:
        if scheduler is not None:
            from fitwell.table.cluster import connected

            chosen = replace(chosen, cluster=stack.enter_context(connected(scheduler)))
        stack.callback(_CURRENT.reset, _CURRENT.set(chosen))
        yield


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
    if count < 100 * 1024:
        raise FitwellError(f"The memory cannot be `{size}`. Give a size of at least 100KB, such as 500MB or 8GB.")
    return count
