"""Fitting a study's candidates to its folds, taking up what an interrupted run has fitted."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from fitwell.core.arrays import Floats
from fitwell.core.errors import FitwellError
from fitwell.core.task import Task
from fitwell.fitted.model import Model
from fitwell.fitted.outcomes import Outcomes
from fitwell.learn.estimator import Estimator
from fitwell.learn.level import OFF_BALANCE, balanced
from fitwell.learn.thresholds import ORDER_IGNORED
from fitwell.learn.training import Training
from fitwell.learn.validation import FoldFits, FoldSplit, Splits
from fitwell.table.splits.folds import Folds
from fitwell.workflow.candidates import Candidate
from fitwell.workflow.checkpoints import Checkpoints


@dataclass(frozen=True)
class Entry:
    """A candidate fitted to each fold's training rows and to all, with its out-of-fold means."""

    candidate: Candidate
    fits: FoldFits
    final: Estimator
    mean: Floats


@dataclass(frozen=True, eq=False)
class CandidateFitter:
    """Every candidate gets the same `folds` of `training`, and predicts the rows of `outcomes` out of fold."""

    training: Training
    folds: Folds
    outcomes: Outcomes
    checkpoints: Checkpoints
    progress: Callable[[str], None]

    @cached_property
    def splits(self) -> Splits:
        return Splits(self.training.for_fitting(), self.folds, reused=True)

    def entry(self, candidate: Candidate) -> Entry:
        """The fit to all the rows is never restored, since the report asks it more than a saved model could answer."""
        folds = range(self.folds.count)
        models = {fold: model for fold in folds if (model := self.checkpoints.restored(candidate.name, fold))}
        from_the_trial = 1 if candidate.on_trial else 0
        verb = "Resuming" if len(models) > from_the_trial else "Fitting"
        self.progress(f"{verb} {candidate.name}: {candidate.description}")

        def finished(fold: int, fitted: Estimator) -> None:
            if fold in folds:
                models[fold] = fitted.model
                self.checkpoints.keep(candidate.name, fold, fitted.model)

        job = partial(_fitted, self.training.task, self.folds, candidate)
        left = [fold for fold in folds if fold not in models]
        final, *_ = self.splits.map(job, [self.splits.whole, *left], finished)
        fits = FoldFits(self.folds, [models[fold] for fold in folds])
        mean = fits.mean(self.outcomes.frame)
        if not np.isfinite(self.outcomes.losses(mean)).all():
            raise FitwellError(no_mean(self.training.task))
        return Entry(candidate, fits, final, mean)

    def on_one_fold(self, candidates: list[Candidate], fold: int) -> list[Model | None]:
        """Each candidate's model for the fold, or None if it fails. `entry` does not fit these again."""
        models = {candidate.name: self.checkpoints.restored(candidate.name, fold) for candidate in candidates}
        left = [candidate for candidate in candidates if models[candidate.name] is None]
        job = partial(_tried, self.training.task, self.folds, self.splits.split(fold))
        for candidate, model in zip(left, self.training.spread(job, left), strict=True):
            if model is not None:
                models[candidate.name] = model
                self.checkpoints.keep(candidate.name, fold, model)
        return list(models.values())


def learns_from_tested_rows(candidate: Candidate, folds: Folds) -> bool:
    """In time, an earlier average is too easy to beat. So, as in R², the baseline is that of the tested rows."""
    return candidate.name == "baseline" and folds.forward


def no_mean(task: Task) -> str:
    return (
        f"For some held-out rows, it gives no mean that the {task.family.name} family allows. Use the family's usual "
        "link."
    )


def _fitted(task: Task, folds: Folds, candidate: Candidate, split: FoldSplit) -> Estimator:
    training = split.train
    if learns_from_tested_rows(candidate, folds) and split.fold < folds.count:
        training = training.with_rows(split.test)
    fitted = candidate.estimator.refit(training)
    model = balanced(fitted.model, training)
    fitted.model_ = replace(model, task=replace(model.task, rate_weighted=task.rate_weighted))
    fitted.findings_ = [finding for finding in fitted.findings_ if finding.code not in (OFF_BALANCE, ORDER_IGNORED)]
    return fitted


def _tried(task: Task, folds: Folds, split: FoldSplit, candidate: Candidate) -> Model | None:
    try:
        return _fitted(task, folds, candidate, split).model
    except FitwellError:
        return None
