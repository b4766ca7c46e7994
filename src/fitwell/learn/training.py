"""Rows that are ready to learn from."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TypeVar

import numpy as np
import polars as pl

from fitwell.core.arrays import Floats, Mask
from fitwell.core.block import Block
from fitwell.core.errors import FitwellError
from fitwell.core.finding import Finding
from fitwell.core.task import Task
from fitwell.core.threads import each
from fitwell.design.build import learn_design
from fitwell.design.column_statistics import ColumnStatistics
from fitwell.design.formula import Formula
from fitwell.design.inputs import Inputs
from fitwell.design.nodes import Node
from fitwell.design.preparation import Preparation
from fitwell.design.terms import Design
from fitwell.fitted.model import Model
from fitwell.fitted.outcomes import Outcomes
from fitwell.fitted.predictor import Predictor
from fitwell.table.samples import has_distinct, sampled
from fitwell.table.scale.resources import current_cluster
from fitwell.table.source import KEY, ORDER, ROW, WEIGHT, WHEN, Local, Rows, Source, Y, collect, in_memory, where
from fitwell.table.splits.folds import Folds, chance_folds, forward_folds, random_folds, strata_edges
from fitwell.table.value_counts import value_counts_of
from fitwell.table.values import numbers, reached

T = TypeVar("T")
R = TypeVar("R")

_MIN_KEYS = 100  # a sample of whole groups with fewer than this is too narrow, by judgement, so rows are sampled

_ROWS_FOR_STRATA = 50_000  # about so many rows place the strata's edges, which need not be exact
_EVEN_BY_CHANCE = 2500  # rows of each stratum in each fold, which chance alone shares out to about 2%


@dataclass(frozen=True)
class Training:
    """A Task, a formula and checked rows: what every estimator fits, and what resampling takes subsets of.

    Beside the formula's and the Task's columns, the rows have ROW, Y, WEIGHT (positive) and OFFSET (finite), and KEY or
    WHEN if splits must respect groups or time. To resample, change those columns with `with_rows`. `findings` say which
    rows were left out, and why. The fit to a fold's rows `is_only_scored`, so it may skip what only a reader asks for.
    """

    task: Task
    formula: Formula
    inputs: Inputs
    response: Node
    rows: Rows
    findings: tuple[Finding, ...] = ()
    column_stats: ColumnStatistics = field(default=ColumnStatistics(Local([])), repr=False, compare=False)
    is_only_scored: bool = False

    def __post_init__(self) -> None:
        if self.column_stats.rows is not self.rows:  # a copy with the same rows keeps what is known about them
            object.__setattr__(self, "column_stats", ColumnStatistics(self.rows))

    @property
    def count(self) -> int:
        return self.rows.length

    @cached_property
    def weight(self) -> float:
        return self.rows.only([WEIGHT]).reduce(lambda frame: float(frame.get_column(WEIGHT).sum()))

    def design(self, preparation: Preparation | None = None) -> Design:
        return learn_design(self.formula, self.column_stats, preparation)

    def blocks(self, design: Design, folds: Folds | None = None) -> Source[Block]:
        if folds is None:
            return self.rows.map(design.encode)
        return self.rows.map(lambda frame: replace(design.encode(frame), fold=folds.of(frame)))

    def model(self, predictor: Predictor) -> Model:
        return Model(self.task, self.inputs, self.response, predictor)

    def with_rows(self, rows: Rows) -> "Training":
        return replace(self, rows=rows.cache())

    def for_fitting(self) -> "Training":
        """The same rows for estimators, which know the exposure only as an offset: its power is in their WEIGHT."""
        task = self.task
        if not task.exposure_power:
            return self
        rows = self.rows.map(lambda frame: frame.with_columns(pl.Series(WEIGHT, Outcomes(task, frame).fitting_weight)))
        return replace(self.with_rows(rows), task=replace(task, rate_weighted=False))

    def where(self, keep: Callable[[pl.DataFrame], Mask]) -> "Training":
        return self.with_rows(where(self.rows, keep))

    def folds(self, count: int, seed: int = 0) -> Folds:
        """Forward in time if the Task has a time, else of whole groups if it has those, else stratified by target.

        Rows that are all of one moment, as those of a first policy year are, have no order in time to respect.
        """
        if not isinstance(count, int | np.integer) or count < 2:
            raise FitwellError(f"Cross-validation needs a whole number of folds, at least 2, not {count!r}.")
        if self.task.time and has_distinct(self.rows, WHEN, 2):
            return forward_folds(self.rows, count)
        # A fold is split again for inner searches; with the same seed, its keys would be cut at the same places.
        seed += self.count
        if self.task.group:
            return random_folds(self.rows, count, seed, np.zeros(0))
        # Every class must be seen, but the quintiles of a number need only some of the rows.
        step = 1 if self.task.classes or ORDER in self.column_stats.schema else 1 + self.count // _ROWS_FOR_STRATA
        target = value_counts_of(self.rows, lambda frame: numbers(frame[Y])[frame[ROW].to_numpy() % step == 0])
        edges: Floats = strata_edges(target, bool(self.task.classes)) if target.total else np.zeros(0)
        smallest = step * np.bincount(reached(target.values, edges), target.counts).min(initial=self.count)
        if smallest >= _EVEN_BY_CHANCE * count and KEY not in self.column_stats.schema:
            return chance_folds(count, seed)
        return random_folds(self.rows, count, seed, edges)

    def split(self, folds: Folds, fold: int) -> tuple["Training", Rows]:
        """The rows that train a fold's model, and those that test it."""
        train = self.where(lambda frame: folds.trains(fold, folds.of(frame)))
        return replace(train, is_only_scored=True), where(self.rows, lambda frame: folds.of(frame) == fold)

    def sample(self, most: int, seed: int = 0) -> "Training":
        """All the rows if there are at most so many, or else a seeded sample of about that size, in memory.

        It takes whole groups, unless they are so large that it would hold too few to be split or to be typical.
        """
        if self.count <= most:
            return self
        rows = sampled(self.rows, most, ~seed, KEY if (keyed := KEY in self.column_stats.schema) else None)
        if keyed and most >= _MIN_KEYS**2 and not has_distinct(rows, KEY, _MIN_KEYS):
            rows = sampled(self.rows, most, ~seed)
        return replace(self, rows=in_memory(rows))

    def spread(self, job: Callable[[T], R], items: Sequence[T], here: Callable[..., Iterator[R]] = each) -> Iterator[R]:
        """Jobs on these rows, such as a fit to each fold. If the rows are in memory, a cluster takes whole jobs."""
        cluster = current_cluster()
        return cluster.spread(job, items) if cluster and isinstance(self.rows, Local) else here(job, items)

    def frame(self) -> pl.DataFrame:
        """The rows in memory. Take a `sample` first, unless the method needs them all."""
        return collect(self.rows)
