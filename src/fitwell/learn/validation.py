"""The loop over folds. Whatever an estimator learns, it learns again in each."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeVar

import numpy as np
import polars as pl

from fitwell.core.arrays import Floats, Ints
from fitwell.core.progress import with_bar
from fitwell.core.task import Task
from fitwell.core.threads import each
from fitwell.fitted.model import Model
from fitwell.fitted.outcomes import Outcomes
from fitwell.learn.estimator import Estimator
from fitwell.learn.training import Training
from fitwell.table.source import Local, Rows
from fitwell.table.splits.folds import Folds

R = TypeVar("R")


@dataclass(frozen=True, eq=False)
class FoldSplit:
    """The rows that train a fold's model, and those that test it."""

    fold: int
    train: Training
    test: Rows


@dataclass(frozen=True, eq=False)
class Splits:
    """The splits that `folds` make of some rows.

    A split is made when its job runs, and dropped after it. If the splits are `reused`, they are made once and kept,
    with all that is known of their columns, and are sent to a cluster once.
    """

    training: Training
    folds: Folds
    reused: bool = False

    @property
    def whole(self) -> int:
        """The number of a fold past the last, which all the rows train and none tests."""
        return self.folds.count

    def split(self, fold: int) -> FoldSplit:
        return self._kept[fold] if self.reused else self._made(fold)

    def map(
        self,
        job: Callable[[FoldSplit], R],
        only: Sequence[int] | None = None,
        on_fold: Callable[[int, R], None] | None = None,
        in_turn: bool = False,
    ) -> Iterator[R]:
        """The results of a job on each split in order, or on `only` some folds.

        A cluster, if there is one, begins the jobs at once. Otherwise they share this machine's threads or, `in_turn`,
        each runs only when its result is asked for. `on_fold` is called with each fold and its result as they come, in
        the caller's thread.
        """
        folds = range(self.folds.count) if only is None else only
        here: Callable[..., Iterator[R]] = map if in_turn else each
        if self.reused:
            results = self.training.spread(job, [self.split(fold) for fold in folds], here)
        else:
            results = self.training.spread(lambda fold: job(self.split(fold)), folds, here)
        results = with_bar(results, len(folds), "fits")
        return results if on_fold is None else _reported(folds, results, on_fold)

    @cached_property
    def _kept(self) -> list[FoldSplit]:
        splits = [self._made(fold) for fold in range(self.whole + 1)]
        if isinstance(self.training.rows, Local):  # or else each would take all the rows with it to a cluster
            return [replace(split, test=split.test.cache()) for split in splits]
        return splits

    def _made(self, fold: int) -> FoldSplit:
        if fold == self.whole:
            return FoldSplit(fold, self.training, self.training.rows.map(pl.DataFrame.clear))
        return FoldSplit(fold, *self.training.split(self.folds, fold))


def _reported(folds: Iterable[int], results: Iterator[R], on_fold: Callable[[int, R], None]) -> Iterator[R]:
    for fold, result in zip(folds, results, strict=True):
        on_fold(fold, result)
        yield result


@dataclass(frozen=True)
class FoldFits:
    """An estimator's model for each fold, fitted without that fold's rows."""

    folds: Folds
    models: list[Model]

    @classmethod
    def of(cls, estimator: Estimator, training: Training, folds: Folds) -> "FoldFits":
        return cls(folds, list(Splits(training, folds).map(lambda split: estimator.refit(split.train).model)))

    def mean(self, frame: pl.DataFrame) -> Floats:
        """Each training row's mean from the model that did not see it, or NaN if no fold tests the row."""
        return out_of_fold(self.models, self.folds.of(frame), frame)


def out_of_fold(models: Sequence[Model], labels: Ints, frame: pl.DataFrame) -> Floats:
    """Each row's mean from the model of its fold."""
    present = [fold for fold in range(len(models)) if (labels == fold).any()]
    parts = each(lambda fold: models[fold].mean(frame.filter(labels == fold)), present)
    return in_row_order(models[0].task, labels, dict(zip(present, parts, strict=True)))


def in_row_order(task: Task, labels: Ints, by_fold: Mapping[int, Floats]) -> Floats:
    """The means of each fold's rows, put back in the rows' order. A row in none of these folds has NaN."""
    means = np.full((len(labels), task.outputs) if task.outputs > 1 else len(labels), np.nan)
    for fold, part in by_fold.items():
        means[labels == fold] = part
    return means


def tested(training: Training, folds: Folds) -> Outcomes:
    """The rows that some fold tests: all, but for the earliest when the folds follow time."""
    frame = training.frame()
    return Outcomes(training.task, frame.filter(folds.of(frame) >= 0) if folds.forward else frame)
