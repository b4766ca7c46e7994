"""Fitting a study's candidates to its folds, taking up what an interrupted run has fitted."""

from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from fitwell.core.arrays import Floats
from fitwell.core.errors import FitwellError
from fitwell.core.task import Task
from fitwell.core.threads import one_thread, serial_blas
from fitwell.fitted.model import Model
from fitwell.fitted.outcomes import Outcomes
from fitwell.learn.blend import cross_weights
from fitwell.learn.estimator import Estimator
from fitwell.learn.level import OFF_BALANCE, balanced
from fitwell.learn.thresholds import ORDER_IGNORED
from fitwell.learn.training import Training
from fitwell.learn.trees.boosting import ROUNDS_EXHAUSTED, Boosting
from fitwell.learn.trees.stopping import Overgrown, cross_stopped, for_all_rows
from fitwell.learn.validation import FoldFits, FoldSplit, Splits
from fitwell.table.splits.folds import Folds
from fitwell.workflow.boosters import MAX_UNTRIED_ROWS
from fitwell.workflow.candidates import Candidate
from fitwell.workflow.checkpoints import Checkpoints
from fitwell.workflow.ensemble import averaged_model

MAX_BAGGED_ROWS = Boosting.most_rows  # beyond which each fit is to a sample, or is a mean over shards already
MIN_FOLDS_ALONE = 10  # the models of fewer folds miss so many rows that a bag gains from one of them all
MIN_LARGE_FOLDS_ALONE = 5  # the same for a large table, where that fit is costly and the missed rows matter less
MAX_TRIALS_KEPT = 3  # each adds a whole bag to the file
_NOT_FOR_A_STUDY = (OFF_BALANCE, ORDER_IGNORED, ROUNDS_EXHAUSTED)  # findings whose remedy lies with the study itself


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
        restored = self._restored(candidate)
        from_the_trial = 1 if candidate.on_trial else 0
        verb = "Resuming" if len(restored) > from_the_trial else "Fitting"
        self.progress(f"{verb} {candidate.name}: {candidate.description}")
        with one_thread(candidate.serial), serial_blas(candidate.serial):
            entry = self._tuned(candidate) if candidate.trials else self._entry(candidate, restored)
        if not self.is_bagged(candidate):
            return entry
        bag = averaged_model(entry.fits.models, np.ones(self.folds.count))
        if self._is_refitted(candidate):
            bag = averaged_model([bag, entry.final.model], np.ones(2))
        return replace(entry, final=with_model(entry.final, self.balanced(bag)))

    def _entry(self, candidate: Candidate, restored: dict[int, Model]) -> Entry:
        """Its `final` is fitted to all the rows or, if only the folds' models are to be bagged, to those of the first.

        That fit is never restored, since the report asks it more than a saved model could answer.
        """
        folds = range(self.folds.count)
        models = dict(restored)

        def finished(fold: int, fitted: Estimator) -> None:
            if fold in folds:
                models[fold] = fitted.model
                self.checkpoints.keep(candidate.name, fold, fitted.model)

        first = 0 if self.is_bagged(candidate) and not self._is_refitted(candidate) else self.splits.whole
        left = [fold for fold in folds if fold not in models and fold != first]
        fit = partial(_fitted, self.training.task, self.folds, candidate)
        boosting = candidate.estimator
        if self.is_bagged(candidate) and isinstance(boosting, Boosting) and not candidate.on_trial:
            if len(models) == len(folds) and first in folds:
                return self._scored(candidate, [models[fold] for fold in folds], with_model(boosting, models[0]))
            stopped = cross_stopped(boosting, list(self.splits.map(partial(Overgrown.of, boosting))))
            own = [*stopped, for_all_rows(boosting, stopped)]
            fit = partial(_fitted_own, self.training.task, self.folds, candidate, own)
        final, *_ = self.splits.map(fit, [first, *left], finished)
        return self._scored(candidate, [models[fold] for fold in folds], final)

    def _tuned(self, candidate: Candidate) -> Entry:
        """Each fold's model blends the trials that do best in the other folds."""
        entries = []
        for number, estimator in enumerate([candidate.estimator, *candidate.trials], 1):
            trial = replace(candidate, name=f"{candidate.name}_{number}", estimator=estimator)
            entries.append(self._entry(trial, self._restored(trial)))
        means = [entry.mean for entry in entries]
        weights = cross_weights(self.outcomes, means, self.folds.of(self.outcomes.frame), self.folds.count)
        by_fold = zip(*(entry.fits.models for entry in entries), strict=True)
        models = [_heaviest(trials, own) for trials, own in zip(by_fold, weights, strict=True)]
        final = entries[0].final
        if not self.is_bagged(candidate):
            blend = _heaviest([entry.final.model for entry in entries], weights.mean(axis=0))
            final = with_model(final, self.balanced(blend))
        return self._scored(candidate, models, final)

    def _restored(self, candidate: Candidate) -> dict[int, Model]:
        folds = range(self.folds.count)
        return {fold: model for fold in folds if (model := self.checkpoints.restored(candidate.name, fold))}

    def is_bagged(self, candidate: Candidate) -> bool:
        """In time, no fold's model has seen the latest rows."""
        return candidate.bagged and not self.folds.forward and self.training.count <= MAX_BAGGED_ROWS

    def _is_refitted(self, candidate: Candidate) -> bool:
        """Whether half of its bag is a fit to all the rows. The costliest candidates gain too little from one."""
        alone = MIN_LARGE_FOLDS_ALONE if self.training.count > MAX_UNTRIED_ROWS else MIN_FOLDS_ALONE
        return self.folds.count < alone and not (candidate.trials or candidate.for_detail)

    def balanced(self, model: Model) -> Model:
        return balanced(model, self.splits.training)

    def _scored(self, candidate: Candidate, models: list[Model], final: Estimator) -> Entry:
        fits = FoldFits(self.folds, models)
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
    fitted.findings_ = [finding for finding in fitted.findings_ if finding.code not in _NOT_FOR_A_STUDY]
    return fitted


def _fitted_own(
    task: Task, folds: Folds, candidate: Candidate, own: Sequence[Estimator], split: FoldSplit
) -> Estimator:
    return _fitted(task, folds, replace(candidate, estimator=own[split.fold]), split)


def _heaviest(models: Sequence[Model], weights: Floats) -> Model:
    kept = [k for k in np.argsort(-weights, kind="stable")[:MAX_TRIALS_KEPT] if weights[k]]
    return averaged_model([models[k] for k in kept], weights[kept])


def with_model(estimator: Estimator, model: Model) -> Estimator:
    """A copy that has this model, and any findings of its own fit."""
    changed = copy(estimator)
    changed.model_ = model
    changed.findings_ = getattr(estimator, "findings_", [])
    return changed


def _tried(task: Task, folds: Folds, split: FoldSplit, candidate: Candidate) -> Model | None:
    try:
        return _fitted(task, folds, candidate, split).model
    except FitwellError:
        return None
