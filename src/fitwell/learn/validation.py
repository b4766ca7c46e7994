"""The loop over folds. Whatever an estimator learns, it learns again in each."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from fitwell.core.arrays import Floats, Ints
from fitwell.core.threads import each
from fitwell.fitted.model import Model
from fitwell.fitted.outcomes import Outcomes
from fitwell.learn.estimator import Estimator
from fitwell.learn.training import Training
from fitwell.table.splits.folds import Folds


@dataclass(frozen=True)
class FoldFits:
    """An estimator fitted once for each fold, without that fold's rows."""

    folds: Folds
    estimators: tuple[Estimator, ...]

    @classmethod
    def of(cls, estimator: Estimator, training: Training, folds: Folds) -> "FoldFits":
        fits = training.spread(lambda fold: estimator.refit(training.split(folds, fold)[0]), range(folds.count))
        return cls(folds, tuple(fits))

    @property
    def models(self) -> list[Model]:
        return [estimator.model for estimator in self.estimators]

    def mean(self, frame: pl.DataFrame) -> Floats:
        """Each training row's mean from the model that did not see it, or NaN if no fold tests the row."""
        return out_of_fold(self.models, self.folds.of(frame), frame)


def out_of_fold(models: Sequence[Model], labels: Ints, frame: pl.DataFrame) -> Floats:
    """Each row's mean from the model of its fold."""
    task = models[0].task
    means = np.full((len(frame), len(task.classes)) if task.is_multiclass else len(frame), np.nan)
    present = [fold for fold in range(len(models)) if (labels == fold).any()]
    parts = each(lambda fold: models[fold].mean(frame.filter(labels == fold)), present)
    for fold, part in zip(present, parts, strict=True):
        means[labels == fold] = part
    return means


def tested(training: Training, folds: Folds) -> Outcomes:
    """The rows that some fold tests: all, but for the earliest when the folds follow time."""
    frame = training.frame()
    return Outcomes(training.task, frame.filter(folds.of(frame) >= 0) if folds.forward else frame)
