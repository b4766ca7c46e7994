"""Rows arranged so that one pass serves every fold."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from scipy import sparse

from fitwell.core.arrays import Floats, Ints
from fitwell.core.block import Block, Layout
from fitwell.engine.kernels import kernel
from fitwell.engine.matrix import Matrix, dense_sandwich
from fitwell.engine.vectors import add_four


@dataclass(frozen=True)
class FoldSortedBlock:
    """A block sorted by fold, whose column 0 is always an intercept and whose numbers have lost a typical value.

    `dense` holds a row of ones and then the numbers. Part k, the rows from `edges[k]`, is fold k - 1; part 0 is the
    rows that no fold tests.
    """

    block: Block
    dense: Floats
    edges: list[int]

    @classmethod
    def of(cls, block: Block, shift: Floats, folds: int) -> "FoldSortedBlock":
        """`shift` has a value for each number."""
        part = np.zeros(len(block), np.int32) if block.fold is None else block.fold + 1
        order = np.argsort(part.astype(np.min_scalar_type(folds)), kind="stable").view(np.uint64)
        places = np.empty_like(order)
        places[order] = np.arange(len(order))
        dense = np.empty((1 + len(block.numbers), len(block)))
        dense[0] = 1
        for row, values, typical in zip(dense[1:], block.numbers, shift, strict=True):
            _scatter(values, places, typical, row)
        old = block.layout
        by = int(not block.layout.intercept)
        codes = tuple(range(span.start + by, span.stop + by) for span in old.codes)
        layout = Layout(True, tuple(column + by for column in old.numbers), codes) if by else old
        rest = replace(block, numbers=(), fold=None).take(order.view(np.int64))
        edges = [0, *np.bincount(part, minlength=folds + 1).cumsum().tolist()]
        return cls(replace(rest, layout=layout, numbers=tuple(dense[1:])), dense, edges)

    def __len__(self) -> int:
        return len(self.block)

    @property
    def parts(self) -> list[slice]:
        return [slice(*ends) for ends in pairwise(self.edges)]

    def rows(self, fit: int, forward: bool) -> tuple[list[slice], slice]:
        """The runs of rows that a fit learns from, and the run that tests it."""
        start, stop = [*self.edges, len(self)][fit + 1 : fit + 3]
        own = [slice(0, start), slice(len(self) if forward else stop, len(self))]
        return [rows for rows in own if rows.start < rows.stop], slice(start, stop)

    def weights(self, fit: int, forward: bool) -> Floats:
        """The prior weights, with 0 in the rows that a fit leaves out."""
        weight = np.zeros(len(self))
        for rows in self.rows(fit, forward)[0]:
            weight[rows] = self.block.weight[rows]
        return weight

    def times(self, betas: Floats) -> Floats:
        """Xβ for each row of `betas`."""
        slopes = betas[:, self._dense_columns]
        used = np.flatnonzero(slopes.any(axis=0))
        etas = slopes[:, used] @ self.dense[used] if 4 * len(used) < len(self.dense) else slopes @ self.dense
        if self.block.codes:
            for eta, beta in zip(etas, betas[:, self._coded_columns], strict=True):
                self._coded.add_effects(eta, beta)
        return etas

    def transposed_times(self, values: Floats) -> Floats:
        """X'r for each row of `values`."""
        result = np.empty((len(values), self.block.layout.width))
        result[:, self._dense_columns] = values @ self.dense.T
        if self.block.codes:
            x = self._coded
            sums = _level_sums(values, x.joined, x.joining.starts, x.joining.members, x.layout.width)
            result[:, self._coded_columns] = sums
        return result

    def sandwich(self, weight: Floats, rows: slice = slice(None)) -> Floats:
        """X'WX over some rows, given the weights of all."""
        weight = weight[rows]
        width = self.block.layout.width
        if not len(weight):
            return np.zeros((width, width))
        if self.block.codes:
            return Matrix(self.block.take(rows), np.zeros(width)).sandwich(weight)
        return dense_sandwich(self.dense[:, rows], weight)

    def grams(self, weight: Floats) -> Floats:
        """X'WX of each part."""
        return np.array([self.sandwich(weight, rows) for rows in self.parts])

    def moments(self) -> Floats:
        """Σ wx and Σ wx², by part and column."""
        sums = np.zeros((2, len(self.parts), self.block.layout.width))
        for part, rows in enumerate(self.parts):
            weight = self.block.weight[rows]
            dense = self.dense[:, rows]
            sums[:, part, self._dense_columns] = dense @ weight, dense**2 @ weight
            for span, code in zip(self.block.layout.codes, self.block.codes, strict=True):
                sums[:, part, span.start : span.stop] = np.bincount(code[rows], weight, len(span) + 1)[1:]
        return sums

    def sparse(self) -> Any:
        """X in compressed columns."""
        pieces = [sparse.csc_array(self.dense.T)]
        for span, code in zip(self.block.layout.codes, self.block.codes, strict=True):
            rows = np.flatnonzero(code).astype(np.int32)
            places = rows, code[rows].astype(np.int32) - 1
            pieces.append(sparse.csc_array((np.ones(len(rows)), places), shape=(len(self), len(span))))
        return sparse.hstack(pieces, format="csc")[:, np.argsort(np.r_[self._dense_columns, self._coded_columns])]

    @cached_property
    def _dense_columns(self) -> Ints:
        return np.array([0, *self.block.layout.numbers])

    @cached_property
    def _coded_columns(self) -> Ints:
        return np.array([column for span in self.block.layout.codes for column in span], np.intp)

    @cached_property
    def _coded(self) -> Matrix:
        """The factors alone."""
        ends = list(accumulate(map(len, self.block.layout.codes), initial=0))
        layout = Layout(False, (), tuple(map(range, ends, ends[1:])))
        return Matrix(replace(self.block, layout=layout, numbers=()), np.zeros(layout.width))


@kernel
def _level_sums(values: Floats, joined: Ints, starts: Ints, members: Ints, width: int) -> Floats:
    """The factors' part of X'r for each row k of `values`: Σ values[k, i] over the rows i that have each dummy.

    It takes four at a time, so that one code serves four.
    """
    sums = np.zeros((len(values), width + 1))
    for first in range(0, len(values), 4):
        four = np.minimum(first + np.arange(4), len(values) - 1)
        table = np.zeros((len(members), 4))
        a = values[four[0]]
        b = values[four[1]]
        c = values[four[2]]
        d = values[four[3]]
        for i in range(len(a)):
            w = a[i]
            x = b[i]
            y = c[i]
            z = d[i]
            for j in range(len(joined)):
                add_four(table, starts[j] + joined[j, i], w, x, y, z)
        for level in range(len(members)):
            for column in members[level]:
                for k in range(min(4, len(values) - first)):
                    sums[first + k, column] += table[level, k]
    return sums[:, :width]


@kernel
def _scatter(values: Floats, places: Ints, shift: float, out: Floats) -> None:
    """out[places[i]] = values[i] - shift. Reading in order, and writing to a few runs, is quicker than the reverse."""
    for i in range(len(out)):
        out[places[i]] = values[i] - shift
