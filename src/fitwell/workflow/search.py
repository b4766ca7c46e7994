"""Cross-validating the candidates on the same folds, and blending them into `best`."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import polars as pl

from fitwell.core.arrays import Floats, Ints
from fitwell.core.errors import FitwellError
from fitwell.core.finding import Finding
from fitwell.core.task import Task
from fitwell.core.words import listed
from fitwell.fitted.model import Model
from fitwell.fitted.outcomes import Outcomes
from fitwell.learn.blend import blend_weights
from fitwell.learn.training import Training
from fitwell.learn.validation import out_of_fold, tested
from fitwell.table.source import KEY, ROW, WEIGHT, Local, Rows, Y
from fitwell.table.splits.folds import Folds
from fitwell.workflow.candidates import Candidate
from fitwell.workflow.checkpoints import Checkpoints
from fitwell.workflow.compact import smaller_blends
from fitwell.workflow.ensemble import Ensemble
from fitwell.workflow.entries import CandidateFitter, Entry, learns_from_tested_rows, no_mean
from fitwell.workflow.metrics import NO_METRICS, StudyMetrics
from fitwell.workflow.record import Scores
from fitwell.workflow.scores import EXPOSURE, fold_losses, most_in_memory, score_all, score_rows, scored_task
from fitwell.workflow.survival import searched_against_marginal

FOLD = "fold"  # the column of each prediction's fold
MIN_TRIAL_WEIGHT = 0.1  # a candidate with less weight in the trial fold's blend is not worth the other folds
MIN_DETAIL = 0.04  # of the least loss; where GLMs and rating tables came nearer to it, wide networks added nothing


@dataclass(frozen=True)
class Search:
    """The `ensemble` makes `best` from the entries. `means` has the out-of-fold means of each, and of "best".

    `outcomes` and the means are those of a sample if the table is large. `scores` and `fold_losses` are of every row,
    and so are the out-of-fold `predictions`: a column for each model, beside FOLD and the Task's own columns.
    """

    folds: Folds
    outcomes: Outcomes
    entries: dict[str, Entry]
    ensemble: Ensemble
    best: Model
    means: dict[str, Floats]
    findings: list[Finding]
    predictions: Rows
    scores: dict[str, Scores]
    fold_losses: dict[str, tuple[float, ...]]

    @property
    def weights(self) -> dict[str, float]:
        return self.ensemble.weights

    def model(self, name: str, fold: int | None = None) -> Model:
        """A model of all the training rows, or of those outside a fold."""
        if fold is None:
            return self.best if name == "best" else self.entries[name].final.model
        models = {name: entry.fits.models[fold] for name, entry in self.entries.items()}
        return self.ensemble.model(models) if name == "best" else models[name]


def search(
    training: Training,
    candidates: list[Candidate],
    folds: Folds,
    checkpoints: Checkpoints,
    seed: int,
    progress: Callable[[str], None],
    metrics: StudyMetrics = NO_METRICS,
) -> Search:
    task = training.task
    sample = training.sample(most_in_memory(len(training.column_stats.schema)), seed)
    outcomes = tested(sample, folds)
    labels = folds.of(outcomes.frame)

    fitter = CandidateFitter(training, folds, outcomes, checkpoints, progress)
    entries, findings = _entries(fitter, candidates)

    offered = _blendable(entries, folds)
    ensemble = metrics.preferred(Ensemble.of(outcomes, offered, folds), outcomes, offered, labels)
    best = ensemble.model({name: entry.final.model for name, entry in entries.items()})
    if ensemble.is_blend:  # a mean on the scale of the link is not a mean of the members' totals
        best = fitter.balanced(best)
    entries |= smaller_blends(fitter, {name: entries[name] for name in offered}, best)
    means = {name: entry.mean for name, entry in entries.items()}
    means["best"] = ensemble.mean(task.family, means, labels)

    if sample is training:
        predictions: Rows = Local([_beside(task, outcomes.frame, labels, means).sort(ROW)])
        scores = score_all(outcomes, means)
    else:
        progress("Scoring every row out of fold")
        predictions = _every_row(training, folds, entries, ensemble).cache()
        scores = _scores_of_every_row(task, predictions, list(means))
        findings.append(_sampled(training, sample))
    scores = metrics.added(scores, outcomes, means, metrics.cutoffs(outcomes, means))
    by_fold = fold_losses(scored_task(task), predictions, FOLD, folds.count, list(scores))
    found = Search(folds, outcomes, entries, ensemble, best, means, findings, predictions, scores, by_fold)
    return searched_against_marginal(found)


def _entries(fitter: CandidateFitter, candidates: list[Candidate]) -> tuple[dict[str, Entry], list[Finding]]:
    """The candidates that could be fitted and were worth it, and what became of the others."""
    entries = {}
    findings = []

    def enter(candidate: Candidate) -> None:
        try:
            entries[candidate.name] = fitter.entry(candidate)
        except FitwellError as error:
            if candidate.essential:
                raise FitwellError(f"The `{candidate.name}` model cannot be fitted. {error}") from None
            findings.append(Finding("model-skipped", "info", f"`{candidate.name}` was left out. {error}"))

    for candidate in candidates:
        if not (candidate.on_trial or candidate.for_detail):
            enter(candidate)
    for_detail = [candidate.name for candidate in candidates if candidate.for_detail]
    if for_detail and not _has_detail(fitter, entries):
        message = f"No model is far ahead of the simple ones, so there is no detail for {listed(for_detail)} to learn."
        findings.append(Finding("model-stopped", "info", message))
        candidates = [candidate for candidate in candidates if not candidate.for_detail]
    for candidate in candidates:
        if candidate.for_detail and not candidate.on_trial:
            enter(candidate)
    on_trial = [candidate for candidate in candidates if candidate.on_trial]
    stopped = _not_worth_fitting(fitter, on_trial, entries) if on_trial else []
    for candidate in on_trial:
        if candidate.name not in stopped:
            enter(candidate)
    if stopped:
        message = f"On one fold, {listed(stopped)} added too little to the other models to be fitted further."
        findings.append(Finding("model-stopped", "info", message))
    return entries, findings


def _has_detail(fitter: CandidateFitter, entries: dict[str, Entry]) -> bool:
    """Whether some model has far less loss than the GLM and the readable model."""
    losses = {name: fitter.outcomes.loss(entry.mean).value for name, entry in entries.items()}
    return min(losses["glm"], losses["readable"]) > (1 + MIN_DETAIL) * min(losses.values())


def _not_worth_fitting(fitter: CandidateFitter, candidates: list[Candidate], entries: dict[str, Entry]) -> list[str]:
    """Those that get little weight beside the entries in the last fold, which in time has most rows to learn from.

    One that fails there is not among them, so that it is entered and its error is reported.
    """
    names = [candidate.name for candidate in candidates]
    fitter.progress(f"Trying {listed(names, quote='')} on one fold")
    fold = fitter.folds.count - 1
    in_fold = fitter.folds.of(fitter.outcomes.frame) == fold
    outcomes = Outcomes(fitter.outcomes.task, fitter.outcomes.frame.filter(in_fold))
    models = zip(names, fitter.on_one_fold(candidates, fold), strict=True)
    tried = {name: model.mean(outcomes.frame) for name, model in models if model is not None}
    means = {name: mean[in_fold] for name, mean in _blendable(entries, fitter.folds).items()} | tried
    weights = dict(zip(means, blend_weights(outcomes, list(means.values())), strict=True))
    return [name for name in tried if weights[name] < MIN_TRIAL_WEIGHT]


def _blendable(entries: dict[str, Entry], folds: Folds) -> dict[str, Floats]:
    """The means of the entries that did not see the rows that they predict."""
    return {name: entry.mean for name, entry in entries.items() if not learns_from_tested_rows(entry.candidate, folds)}


def _beside(task: Task, frame: pl.DataFrame, labels: Ints, means: dict[str, Floats]) -> pl.DataFrame:
    added = {EXPOSURE: Outcomes(task, frame).exposure, FOLD: labels + 1}
    return frame[[ROW, KEY, Y, WEIGHT]].hstack(pl.DataFrame(added | means))


def _every_row(training: Training, folds: Folds, entries: dict[str, Entry], ensemble: Ensemble) -> Rows:
    """The out-of-fold predictions of a table that is too large to hold."""
    task = training.task
    fits = {name: entry.fits for name, entry in entries.items()}

    def predict(frame: pl.DataFrame) -> pl.DataFrame:
        labels = folds.of(frame)
        frame = frame.filter(labels >= 0)
        labels = labels[labels >= 0]
        means = {name: out_of_fold(its.models, labels, frame) for name, its in fits.items()}
        means["best"] = ensemble.mean(task.family, means, labels)
        return _beside(task, frame, labels, means)

    return training.rows.map(predict)


def _scores_of_every_row(task: Task, predictions: Rows, names: list[str]) -> dict[str, Scores]:
    scores = score_rows(scored_task(task), predictions, {name: name for name in names})
    for name, its in scores.items():
        if not np.isfinite(its.loss.value):
            raise FitwellError(f"The `{name}` model cannot be scored. {no_mean(task)}")
    return scores


def _sampled(training: Training, sample: Training) -> Finding:
    message = (
        f"The cross-validated scores are of all {training.count:,} training rows. The blend's weights, calibration, "
        f"cut-offs, intervals, segments and explanations come from a random sample of {sample.count:,}."
    )
    evidence = {"rows": float(training.count), "sample": float(sample.count)}
    return Finding("analysis-sampled", "info", message, evidence=evidence)
