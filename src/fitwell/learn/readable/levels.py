"""A category as the search sees it: each level's credible effect, and then a few groups of levels."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from fitwell.core.arrays import Floats, Ints
from fitwell.design.nodes import Lookup
from fitwell.fitted.dimensions import Dimension, group_dimension
from fitwell.fitted.plan import LevelEffects
from fitwell.learn.readable.axes import Lines
from fitwell.learn.readable.segments import best_bands, best_groups
from fitwell.learn.readable.smoothing import CellSums, Smoothed, credible, with_credibility

_MAX_GROUPS = 30  # more than a reader can compare; a penalty for each line stops well short of it
_MAX_FIRST_LINES = 12  # a factor with more would take most of the first fit
_MIN_CODES = 30  # fewer levels have too few prefixes to learn a variance from
_MAX_PREFIXES = 250  # of all lengths together, whose eigenvectors take 10 ms
_MAX_ORDERED = 100  # a longer Enum is a list of codes and no scale


@dataclass(frozen=True, eq=False)
class Category:
    """`node` gives a row's level among `labels`, and `cell` each level's cell. Levels that are `ordered` stay so.

    `ordered` counts the leading cells that have an order, since missing and rare levels follow them. `given` marks
    groups that are the analyst's own.
    """

    name: str
    sources: frozenset[str]
    node: Lookup
    labels: tuple[str, ...]
    cell: Ints
    code: Ints
    ordered: int = 0
    given: bool = False
    direction = 0

    @cached_property
    def size(self) -> int:
        return int(self.cell.max()) + 1

    @cached_property
    def _neighbours(self) -> Floats | None:
        """Features that like levels share: a place in their order, or the leading characters of a code."""
        if 2 < self.ordered <= _MAX_ORDERED:
            cells = np.arange(self.size)[:, None]
            steps = (cells > np.arange(self.ordered - 1)) - 0.5
            return np.where(cells < self.ordered, steps, 0)
        if self.given or not _MIN_CODES <= self.size == len(self.labels):
            return None
        columns: list[Floats] = []
        for length in range(1, max(map(len, self.labels))):
            prefixes, place = np.unique([label[:length] for label in self.labels], return_inverse=True)
            if 2 * len(prefixes) > self.size or sum(part.shape[1] for part in columns) + len(prefixes) > _MAX_PREFIXES:
                break
            if len(prefixes) > (columns[-1].shape[1] if columns else 1):
                columns.append(np.eye(len(prefixes))[place])
        return np.hstack(columns) if columns else None

    def prior(self) -> tuple[Floats, Floats]:
        return np.eye(self.size), np.ones((1, self.size))

    def smoothed(self, sums: CellSums, least: float) -> Smoothed:
        if self._neighbours is None or least:
            return credible(sums, least)
        return with_credibility(sums, self._neighbours, np.ones((1, self._neighbours.shape[1])))

    def lines(self, effects: Floats, weights: Floats, penalty: float, smoothed: Smoothed | None = None) -> Lines:
        return self._grouped(
            np.arange(self.size) if self.given else self._groups(effects, weights, penalty, _MAX_GROUPS)
        )

    def _groups(self, effects: Floats, weights: Floats, penalty: float, most: int) -> Ints:
        if not 2 < self.ordered <= _MAX_ORDERED:
            group = best_groups(effects, weights, penalty, most)
            # A short list reads best in the levels' own order, and a long one in that of the effects.
            firsts = np.unique(group, return_index=True)[1]
            return np.argsort(np.argsort(firsts))[group] if self.size <= _MAX_GROUPS else group
        starts = np.arange(1, self.ordered)
        starts = starts[
            best_bands(effects[: self.ordered], weights[: self.ordered], starts, np.full(len(starts), penalty))
        ]
        return np.searchsorted(np.r_[starts, self.ordered : self.size], np.arange(self.size), "right")

    def _grouped(self, group: Ints) -> Lines:
        return Lines.of(group, lambda: self._dimension(group[self.cell]))

    def _dimension(self, line: Ints) -> Dimension:
        return group_dimension(self.name, self.node, self.labels, line)

    def first_lines(self) -> Lines | None:
        return self._grouped(np.arange(self.size)) if 1 < self.size <= _MAX_FIRST_LINES else None

    def level_effects(self, smoothed: Smoothed, sums: CellSums, lines: Lines) -> LevelEffects:
        """The levels of a group that was given share a cell, so each has that group's figures."""
        line = lines.shares.argmax(axis=1)[self.cell]
        rows = sums.rows.astype(int)[self.cell]
        effect = sums.centred(smoothed.values)[self.cell]
        return LevelEffects(self.labels, line, rows, effect, smoothed.credibility[self.cell])

    def side(self, smoothed: Smoothed | None, weights: Floats | None, cells: int) -> "Category":
        """Of a few too many levels, the smallest are pooled. Far too many are grouped by any effect of their own."""
        if self.size <= cells or self.given:
            return self
        if smoothed is not None and weights is not None and self.size > 2 * cells:
            group = best_groups(smoothed.values, weights, 0.0, cells // 2)
        else:
            ranks = np.argsort(np.argsort(-np.bincount(self.code, minlength=self.size), kind="stable"))
            group = np.minimum(ranks, cells - 1)
        return replace(self, cell=group[self.cell], code=group.astype(np.uint32).take(self.code), ordered=0)
