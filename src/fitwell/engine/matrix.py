"""A block's model matrix X as three operations: Xβ, X'r and X'WX."""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from math import isqrt, prod

import numpy as np

from fitwell.core.arrays import Floats, Ints
from fitwell.core.block import Block, Layout
from fitwell.engine import kernels

_MAX_JOINED_LEVELS = 256  # so that the table of two joined codes' pairs takes at most 512 KB
_MAX_NARROW = 128  # numbers; with more, a chunk of them outgrows the second-level cache and BLAS is quicker


@dataclass(frozen=True)
class Joining:
    """Small factors joined into codes of their combinations: eight factors need 28 tables of pairs, three codes 3.

    Joined code j owns the levels from `starts[j]`. `members[level]` lists the columns in which that level has a 1,
    filled up with a spare column past the last.
    """

    groups: tuple[tuple[int, ...], ...]
    starts: Ints
    members: Ints


@lru_cache(maxsize=64)
def _joining(spans: tuple[range, ...], spare: int, limit: int) -> Joining:
    sizes = [len(span) + 1 for span in spans]
    groups: list[list[int]] = []
    for factor in sorted(range(len(spans)), key=lambda j: -sizes[j]):
        smallest = min(groups, key=lambda group: prod(sizes[j] for j in group), default=None)
        if smallest is not None and sizes[factor] * prod(sizes[j] for j in smallest) <= limit:
            smallest.append(factor)
        else:
            groups.append([factor])
    starts = np.cumsum([0, *(prod(sizes[j] for j in group) for group in groups)])
    members = np.full((starts[-1], max(map(len, groups), default=0)), spare)
    for start, group in zip(starts, groups, strict=False):
        digits = np.indices([sizes[j] for j in group]).reshape(len(group), -1)
        for place, (factor, digit) in enumerate(zip(group, digits, strict=True)):
            members[start : start + len(digit), place] = np.r_[spare, spans[factor]][digit]
    return Joining(tuple(map(tuple, groups)), starts, members)


class Matrix:
    """A block made ready for many passes: `shift` is taken off its numbers, and its small factors are joined.

    It keeps the block's `y`, `weight`, `offset` and `fold`. For kernels, `numbers` has a row for each of X's `columns`
    of numbers, and `joined` a row for each code of the `joining`.
    """

    def __init__(self, block: Block, shift: Floats):
        self.layout: Layout = block.layout
        self.y = block.y
        self.weight = block.weight
        self.offset = block.offset
        self.fold = block.fold
        width = self.layout.width
        # A row of ones leads the numbers. Without an intercept, its sums go to the spare column.
        self.columns = np.array([0 if self.layout.intercept else width, *self.layout.numbers])
        self._raw = [np.ascontiguousarray(values, float) for values in block.numbers]
        assert all(len(values) == len(block) for values in self._raw)
        self._shifts = shift[self.columns[1:]]
        limit = min(_MAX_JOINED_LEVELS, 1 << isqrt(len(block)).bit_length())
        self.joining = _joining(self.layout.codes, width, limit)
        self.joined = np.zeros((len(self.joining.groups), len(block)), np.uint32)
        for joined, group in zip(self.joined, self.joining.groups, strict=True):
            for j in group:
                kernels.join(joined, block.codes[j].astype(np.uint32, copy=False), len(self.layout.codes[j]) + 1)

    def __len__(self) -> int:
        return len(self.y)

    @cached_property
    def numbers(self) -> Floats:
        """A copy, which a plain fit does without: its kernels read the block's own arrays."""
        numbers = np.ones((len(self.columns), len(self)))
        for row, values, shift in zip(numbers[1:], self._raw, self._shifts, strict=True):
            np.subtract(values, shift, out=row)
        return numbers

    def _in_place(self) -> tuple[Ints, Floats]:
        """The addresses of the numbers, and their shifts. Never kept, since a matrix may move to another process."""
        return np.array([values.ctypes.data for values in self._raw], np.intp), self._shifts

    def times(self, beta: Floats) -> Floats:
        """Xβ."""
        eta = kernels.linear(*self._in_place(), np.append(beta, 0.0)[self.columns], len(self))
        self.add_effects(eta, beta)
        return eta

    def add_effects(self, eta: Floats, beta: Floats) -> None:
        """Add the factors' part of Xβ."""
        effects = np.append(beta, 0.0)[self.joining.members].sum(axis=1)
        if effects.any():
            kernels.add_effects(eta, self.joined, self.joining.starts, effects)

    def transposed_times(self, values: Floats) -> Floats:
        """X'r."""
        result = np.zeros(self.layout.width + 1)
        members = self.joining.members
        if len(members):
            sums = kernels.level_sums(values, self.joined, self.joining.starts)
            result += np.bincount(members.ravel(), np.repeat(sums, members.shape[1]), len(result))
        result[self.columns] = self.numbers @ values
        return result[:-1]

    def sandwich(self, weight: Floats) -> Floats:
        """X'WX."""
        return self.products(weight, weight)[1]

    def products(self, score: Floats, weight: Floats) -> tuple[Floats, Floats]:
        """X' score and X'WX, in one pass."""
        joining = self.joining
        count = len(self.columns)
        score, weight = (np.require(values, float, ["C", "W"]) for values in (score, weight))  # one compiled signature
        assert len(score) == len(weight) == len(self)  # the kernel trusts these lengths
        narrow = count <= _MAX_NARROW
        square, by_level = kernels.moments(score, weight, *self._in_place(), self.joined, joining.starts, narrow)
        gradient = np.zeros(self.layout.width + 1)
        gram = np.zeros((self.layout.width + 1,) * 2)
        if joining.groups:
            kernels.add_moments(gradient, gram, by_level, joining.members, self.columns)
            kernels.add_pairs(gram, weight, self.joined, joining.starts, joining.members)
            gram += gram.T
        gradient[self.columns] = square[count, :count] if narrow else self.numbers @ score
        gram[self.columns[:, None], self.columns] = (
            square[:count, :count] if narrow else dense_sandwich(self.numbers, weight)
        )
        return gradient[:-1], gram[:-1, :-1]

    def dense(self, rows: slice = slice(None)) -> Floats:
        """Some rows of X, with the dummies written out."""
        numbers = self.numbers[:, rows]
        matrix = np.zeros((numbers.shape[1], self.layout.width + 1), order="F")
        matrix[:, self.columns] = numbers.T
        for start, joined in zip(self.joining.starts, self.joined[:, rows], strict=False):
            np.put_along_axis(matrix, self.joining.members[start + joined], 1.0, axis=1)
        return matrix[:, :-1]


def dense_sandwich(numbers: Floats, weight: Floats) -> Floats:
    """X'WX, for a row of `numbers` for each column of X.

    Past the kernel's range, NumPy sends `a @ a.T` to BLAS's `syrk`, which does half the work of a general product.
    """
    if len(numbers) <= _MAX_NARROW and numbers.strides[1] == numbers.itemsize:
        weight = np.require(weight, float, ["C", "W"])
        assert numbers.dtype == float  # the kernel trusts this type
        assert numbers.shape[1] == len(weight)  # and this length
        addresses = numbers.ctypes.data + numbers.strides[0] * np.arange(len(numbers))
        no_codes = np.zeros((0, len(weight)), np.uint32), np.zeros(1, int)
        square, _ = kernels.moments(weight, weight, addresses, np.zeros(len(numbers)), *no_codes, True)
        return square[1 : len(numbers) + 1, 1 : len(numbers) + 1]
    if weight.min(initial=0) < 0:
        return (numbers * weight) @ numbers.T
    scaled = numbers if (weight == 1).all() else numbers * np.sqrt(weight)
    return scaled @ scaled.T
