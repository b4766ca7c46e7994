"""Blocks that are read a few at a time, for a table larger than memory."""

import operator
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence, Sized
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeVar

import polars as pl

from fitwell.core.threads import each
from fitwell.table.scale.budget import current_budget, within_budget
from fitwell.table.scale.spill import Quota, SpillCache
from fitwell.table.source import Source

T = TypeVar("T")
R = TypeVar("R")


@dataclass(frozen=True, eq=False)
class Streamed(Source[T]):
    """`make` gives the block of each number below `count`."""

    count: int
    make: Callable[[int], T]
    quota: Quota
    threads: int

    @classmethod
    def of(cls, parts: Sequence[T]) -> "Streamed[T]":
        return cls(len(parts), parts.__getitem__, Quota(current_budget().kept), current_budget().threads)

    def map(self, function: Callable[[T], R]) -> "Streamed[R]":
        make = self.make
        return Streamed(self.count, lambda number: function(make(number)), self.quota, self.threads)

    def __iter__(self) -> Iterator[T]:
        return each(self.make, range(self.count), self.threads)

    def cache(self) -> "Streamed[T]":
        if isinstance(self.make, _Kept):
            return self
        return replace(self, make=_Kept(self.make, self.count, SpillCache(self.quota)))

    def only(self, columns: Collection[str]) -> "Streamed[T]":
        return replace(self, make=partial(self.make, columns=columns)) if isinstance(self.make, _Kept) else self

    def gather(self: Source[pl.DataFrame]) -> list[pl.DataFrame]:
        return within_budget(self)

    def first(self) -> T:
        for block in map(self.make, range(self.count)):
            if not isinstance(block, Sized) or len(block):
                break
        return block

    def reduce(self, function: Callable[[T], R], combine: Callable[[R, R], R] = operator.add) -> R:
        return pairwise(combine, self.map(function))


@dataclass(eq=False)
class _Kept:
    """Makes each block once if there is room for it, and else whenever it is asked for."""

    make: Callable[[int], Any] | None
    count: int
    cache: SpillCache

    def __call__(self, number: int, columns: Collection[str] | None = None) -> Any:
        make = self.make
        if make is None or number in self.cache:
            return self.cache.get(number, columns)
        self.cache.put(number, block := make(number))
        if len(self.cache) == self.count:
            self.make = None  # which frees the caches that the blocks were made from
        return block


def pairwise(combine: Callable[[R, R], R], values: Iterable[R]) -> R:
    """Combine neighbours, then neighbouring pairs, and so on. Over thousands of blocks this loses fewer digits than a
    running total, and results that grow, like a set of labels, cost n log n and not n².
    """
    stack: list[R] = []
    for count, value in enumerate(values, 1):
        stack.append(value)
        for _ in range((count & -count).bit_length() - 1):
            stack[-2:] = [combine(*stack[-2:])]
    while len(stack) > 1:
        stack[-2:] = [combine(*stack[-2:])]
    return stack[0]
