"""Rows that can be read again, in blocks."""

import functools
import operator
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Sequence, Sized
from dataclasses import dataclass
from itertools import pairwise
from math import ceil
from typing import Any, Generic, TypeVar

import polars as pl

from fitwell.core.arrays import Mask
from fitwell.core.threads import each

T = TypeVar("T")
R = TypeVar("R")

# Columns that Fitwell adds to the rows that it works on.
ROW = "__row__"  # position in the user's table, from 1
Y = "__y__"  # the target as a number, or its class's place
WEIGHT = "__weight__"  # the prior weight
OFFSET = "__offset__"  # on the scale of the link, with the log of any exposure
KEY = "__key__"  # rows with one key stay on one side of every split
WHEN = "__when__"  # the time by which rows are split
ORDER = "__order__"  # a hash of the row's values, which stands in for ROW wherever its position must not matter
RESERVED = frozenset({ROW, Y, WEIGHT, OFFSET, KEY, WHEN, ORDER})  # all of those, which are never predictors

_BLOCK_ROWS = 131_072  # at most, so that a column of floats is 1 MB and stays in the cache
_BLOCK_CELLS = 2_500_000  # the same for a wide table: 20 MB in all
_SMALLEST_BLOCK = 4096  # rows; a judgement of where the cost of a call starts to outweigh its work
_ENOUGH_BLOCKS = 24  # to keep the threads busy; past it, blocks grow to up to three times their size


class Source(ABC, Generic[T]):
    """A fixed sequence of blocks. Solvers use only `map` and `reduce`, so they never know where the blocks live.

    A function that they are given may run late, more than once, or in another process, so it must change nothing and
    depend on nothing that changes. `combine` must be associative.
    """

    @abstractmethod
    def map(self, function: Callable[[T], R]) -> "Source[R]":
        """The source of `function(block)`, computed whenever it is read."""

    @abstractmethod
    def __iter__(self) -> Iterator[T]:
        """The blocks, in order."""

    @abstractmethod
    def cache(self) -> "Source[T]":
        """The same blocks, kept for later passes where there is room."""

    @abstractmethod
    def first(self) -> T:
        """The first block that has rows, or else the last one."""

    @abstractmethod
    def gather(self: "Source[pl.DataFrame]") -> list[pl.DataFrame]:
        """All the frames at once, in this process. A source that may outgrow the memory refuses when it does."""

    def reduce(self, function: Callable[[T], R], combine: Callable[[R, R], R] = operator.add) -> R:
        """Combine `function(block)` over the blocks. The order is fixed, so no sum depends on the number of threads."""
        return functools.reduce(combine, self.map(function))

    def only(self, columns: Collection[str]) -> "Source[T]":
        """Frames that may lack any other column, so that a pass over a few costs no more in a wider table."""
        return self

    @functools.cached_property
    def length(self) -> int:
        """The rows in all the blocks, counted once."""
        return self.reduce(len)  # type: ignore[arg-type]


@dataclass(frozen=True)
class Local(Source[T]):
    """Blocks that this process makes from `parts`, on all cores."""

    parts: Sequence[Any]
    make: Callable[[Any], T] | None = None

    def map(self, function: Callable[[T], R]) -> "Local[R]":
        make = self.make
        return Local(self.parts, function if make is None else lambda part: function(make(part)))

    def __iter__(self) -> Iterator[T]:
        return iter(self.parts) if self.make is None else each(self.make, self.parts)

    def cache(self) -> "Local[T]":
        return Local(list(self))

    def gather(self: Source[pl.DataFrame]) -> list[pl.DataFrame]:
        return list(self)

    def first(self) -> T:
        block: T
        for block in self.parts if self.make is None else map(self.make, self.parts):
            if not isinstance(block, Sized) or len(block):
                break
        return block


Rows = Source[pl.DataFrame]


def rows_of(frame: pl.DataFrame) -> Rows:
    """A frame as blocks that fit the processor's cache, without a copy. Rows are numbered unless they are already."""
    if ROW not in frame.columns:
        frame = frame.with_row_index(ROW, offset=1)
    count = ceil(len(frame) / max(_SMALLEST_BLOCK, min(_BLOCK_ROWS, _BLOCK_CELLS // frame.width)))
    count = max(min(count, _ENOUGH_BLOCKS), ceil(count / 3))  # threads wait for each other less on larger blocks
    if len(frame) > 4 * _SMALLEST_BLOCK:
        count += count % 2  # an even number shares out better
    size = ceil(len(frame) / count) if count else 1
    return Local([frame.slice(start, size) for start in range(0, len(frame), size)] or [frame])


def in_blocks_of(rows: Rows, size: int) -> Rows:
    """Rows in memory as blocks of about so many, for work that costs much for each block. Others stay as they are."""
    if not isinstance(rows, Local) or len(rows.parts) == 1:
        return rows
    blocks = list[pl.DataFrame](rows)
    count = min(2 * ceil(rows.length / (2 * size)), len(blocks))  # an even number shares out better
    edges = [len(blocks) * place // count for place in range(count + 1)]
    return Local(list(pairwise(edges)), lambda span: pl.concat(blocks[slice(*span)], rechunk=True))


def where(rows: Rows, keep: Callable[[pl.DataFrame], Mask]) -> Rows:
    return rows.map(lambda frame: frame.filter(keep(frame)))


def collect(rows: Rows) -> pl.DataFrame:
    """The rows as one frame, by their ORDER if they have one."""
    frame = pl.concat(rows.gather(), rechunk=True)
    return frame.sort(ORDER) if ORDER in frame.columns and not frame[ORDER].is_sorted() else frame


def in_memory(rows: Rows) -> Rows:
    """Rows that are few enough to be kept in this process, wherever they came from."""
    return rows.cache() if isinstance(rows, Local) else rows_of(collect(rows))
