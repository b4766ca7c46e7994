"""Cross-validating the candidates on the same folds, and blending them into `best`."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import polars as pl
from sklearn.base import clone

from fitwell.core.arrays import Floats, Ints
from fitwell.core.errors import FitwellError
from fitwell.core.finding import Finding
from fitwell.core.task import Task
from fitwell.core.words import listed
from fitwell.fitted.blend import blend_of
from fitwell.fitted.model import Model
from fitwell.fitted.outcomes import Outcomes
from fitwell.learn.blend import blend_weights, cross_blended
from fitwell.learn.estimator import Estimator
from fitwell.learn.level import OFF_BALANCE, balanced
from fitwell.learn.training import Training
from fitwell.learn.validation import FoldFits, out_of_fold, tested
from fitwell.table.source import KEY, ROW, WEIGHT, Local, Rows, Y
from fitwell.table.splits.folds import Folds
from fitwell.workflow.candidates import Candidate
from fitwell.workflow.checkpoints import Checkpoints
from fitwell.workflow.record import Scores
from fitwell.workflow.scores import EXPOSURE, fold_losses, most_in_memory, score_all, score_rows, scored_task

FOLD = "fold"
_EARNS_A_PLACE = 0.1  # the weight in a blend of the trial fold that wins a candidate the other folds


@dataclass(frozen=True)
class Entry:
    """A candidate fitted to each fold's training rows and to all, with its out-of-fold means."""

    candidate: Candidate
    fits: FoldFits
    final: Estimator
    mean: Floats


@dataclass(frozen=True)
class Search:
    """`weights` make `best` from the entries, and `best` is that model. Its `best_mean` uses weights that were chosen
    without each row's fold.

    `outcomes` and the means are those of a sample if the table is large. `scores` and `fold_losses` are of every row,
    and so are the out-of-fold `predictions`: a column for each model, beside FOLD and the Task's own columns.
    """

    folds: Folds
    outcomes: Outcomes
    entries: dict[str, Entry]
    weights: dict[str, float]
    best: Model
    best_mean: Floats
    findings: list[Finding]
    predictions: Rows
    scores: dict[str, Scores]
    fold_losses: dict[str, tuple[float, ...]]

    @property
    def means(self) -> dict[str, Floats]:
        return {name: entry.mean for name, entry in self.entries.items()} | {"best": self.best_mean}

    def model(self, name: str, fold: int | None = None) -> Model:
        """A model of all the training rows, or of those outside a fold."""
        if name == "best" and fold is None:
            return self.best
        return _blended(self.entries, self.weights if name == "best" else {name: 1.0}, fold)


def _blended(entries: dict[str, Entry], weights: dict[str, float], fold: int | None = None) -> Model:
    members = [entries[name] for name in weights]
    models = [entry.final.model if fold is None else entry.fits.models[fold] for entry in members]
    return replace(models[0], predictor=blend_of([model.predictor for model in models], list(weights.values())))


def search(
    training: Training,
    candidates: list[Candidate],
    folds: Folds,
    checkpoints: Checkpoints,
    seed: int,
    progress: Callable[[str], None],
) -> Search:
    sample = training.sample(most_in_memory(len(training.survey.schema)), seed)
    outcomes, entries, findings = tested(sample, folds), dict[str, Entry](), []
    # The last fold is the trial, since in time order it has the most rows to learn from.
    trial = folds.count - 1
    fitting = training.for_fitting()
    parts = [fitting.split(folds, fold)[0] for fold in range(folds.count)]
    labels = folds.of(outcomes.frame)
    on_trial = Outcomes(training.task, outcomes.frame.filter(labels == trial))

    def rows_of_fold(candidate: Candidate, fold: int) -> Training:
        """In time, an earlier average is too easy to beat. So, as in R², the baseline is that of the tested rows."""
        if candidate.name == "baseline" and folds.forward:
            return fitting.where(lambda frame: folds.of(frame) == fold)
        return parts[fold]

    def rivals() -> dict[str, Entry]:
        """The entries that may be blended, which a baseline that has seen the tested rows may not."""
        return {name: entry for name, entry in entries.items() if name != "baseline" or not folds.forward}

    def restored(candidate: Candidate, fold: int) -> Estimator | None:
        if (model := checkpoints.restored(candidate.name, fold)) is None:
            return None
        fitted: Estimator = clone(candidate.estimator)
        fitted.model_, fitted.findings_ = model, []
        return fitted

    def enter(candidate: Candidate, head_start: Estimator | None = None) -> None:
        done = {fold: fitted for fold in range(folds.count) if (fitted := restored(candidate, fold))}
        progress(
            f"{'Resuming' if len(done) > bool(head_start) else 'Fitting'} {candidate.name}: {candidate.description}"
        )
        done |= {trial: head_start} if head_start else {}
        left = [fold for fold in range(folds.count) if fold not in done]
        try:
            # The fit to all the rows is always made, since the report asks it more than a saved model could answer.
            tables = [fitting, *(rows_of_fold(candidate, fold) for fold in left)]
            results = training.spread(partial(_fitted, training.task, candidate), tables)
            final = next(results)
            for fold, result in zip(left, results, strict=True):
                done[fold] = result
                checkpoints.keep(candidate.name, fold, result.model)
            fits = FoldFits(folds, tuple(done[fold] for fold in range(folds.count)))
            mean = fits.mean(outcomes.frame)
            if not np.isfinite(outcomes.losses(mean)).all():
                raise FitwellError(_no_mean(training))
            entries[candidate.name] = Entry(candidate, fits, final, mean)
        except FitwellError as error:
            if candidate.essential:
                raise FitwellError(f"The `{candidate.name}` model cannot be fitted. {error}") from None
            findings.append(Finding("model-skipped", "info", f"`{candidate.name}` was left out. {error}"))

    for candidate in candidates:
        if not candidate.on_trial:
            enter(candidate)
    if hopefuls := [candidate for candidate in candidates if candidate.on_trial]:
        progress(f"Trying {listed([candidate.name for candidate in hopefuls], quote='')} on one fold")
        begun = {candidate.name: restored(candidate, trial) for candidate in hopefuls}
        fresh = [candidate for candidate in hopefuls if not begun[candidate.name]]
        tried = training.spread(partial(_tried, training.task, parts[trial]), fresh)
        for candidate, start in zip(fresh, tried, strict=True):
            if start:
                begun[candidate.name] = start
                checkpoints.keep(candidate.name, trial, start.model)
        starts = list(begun.values())
        means = [entry.mean[labels == trial] for entry in rivals().values()]
        means += [start.model.mean(on_trial.frame) if start else np.nan * means[0] for start in starts]
        shares = blend_weights(on_trial, means)[len(rivals()) :]
        stopped = []
        for candidate, start, share in zip(hopefuls, starts, shares, strict=True):
            enter(candidate, start) if start is None or share >= _EARNS_A_PLACE else stopped.append(candidate.name)
        if stopped:
            message = f"On one fold, {listed(stopped)} added too little to the other models to be fitted further."
            findings.append(Finding("model-stopped", "info", message))
    weights, best_mean = _best(outcomes, rivals(), labels)
    best = _blended(entries, weights)
    if len(weights) > 1:  # a mean on the scale of the link is not a mean of the members' totals
        best = balanced(best, fitting)
    if sample is training:
        means_by_name = {name: entry.mean for name, entry in entries.items()} | {"best": best_mean}
        predictions: Rows = Local([_beside(training.task, outcomes.frame, labels, means_by_name).sort(ROW)])
        scores = score_all(outcomes, means_by_name)
    else:
        progress("Scoring every row out of fold")
        predictions = _every_row(training, folds, outcomes, entries, rivals(), list(weights)).cache()
        scores = score_rows(scored_task(training.task), predictions, {name: name for name in [*entries, "best"]})
        if unscored := [name for name, its in scores.items() if not np.isfinite(its.loss.value)]:
            raise FitwellError(f"The `{unscored[0]}` model cannot be scored. {_no_mean(training)}")
        message = (
            f"The cross-validated scores are of all {training.count:,} training rows. The blend's weights, "
            "calibration, cut-offs, intervals, segments and explanations come from a random sample of "
            f"{sample.count:,}."
        )
        evidence = {"rows": float(training.count), "sample": float(sample.count)}
        findings.append(Finding("analysis-sampled", "info", message, evidence=evidence))
    by_fold = fold_losses(scored_task(training.task), predictions, FOLD, folds.count, list(scores))
    return Search(folds, outcomes, entries, weights, best, best_mean, findings, predictions, scores, by_fold)


def _fitted(task: Task, candidate: Candidate, training: Training) -> Estimator:
    fitted = candidate.estimator.refit(training)
    model = balanced(fitted.model, training)
    fitted.model_ = replace(model, task=replace(model.task, rate_weighted=task.rate_weighted))
    fitted.findings_ = [finding for finding in fitted.findings_ if finding.code != OFF_BALANCE]
    return fitted


def _tried(task: Task, training: Training, candidate: Candidate) -> Estimator | None:
    try:
        return _fitted(task, candidate, training)
    except FitwellError:
        return None  # it fails again when it is entered, where the cause is reported


def _no_mean(training: Training) -> str:
    return (
        f"For some held-out rows, it gives no mean that the {training.task.family.name} family allows. Use the "
        "family's usual link."
    )


def _beside(task: Task, frame: pl.DataFrame, labels: Ints, means: dict[str, Floats]) -> pl.DataFrame:
    added = {EXPOSURE: Outcomes(task, frame).exposure, FOLD: labels + 1}
    return frame[[ROW, KEY, Y, WEIGHT]].hstack(pl.DataFrame(added | means))


def _every_row(
    training: Training,
    folds: Folds,
    sample: Outcomes,
    entries: dict[str, Entry],
    rivals: dict[str, Entry],
    best: list[str],
) -> Rows:
    """Out-of-fold predictions. In each fold, a blend has the weights that the sample's other folds choose."""
    task = training.task
    family = task.family
    models = {name: entry.fits.models for name, entry in entries.items()}
    members = list(rivals)
    shares = np.full((folds.count, len(members)), 1 / len(members))
    sampled = folds.of(sample.frame)
    for fold in range(folds.count if len(best) > 1 else 0):
        if (others := sampled != fold).any():
            rest = Outcomes(sample.task, sample.frame.filter(others))
            shares[fold] = blend_weights(rest, [entry.mean[others] for entry in rivals.values()])

    def predict(frame: pl.DataFrame) -> pl.DataFrame:
        labels = folds.of(frame)
        frame, labels = frame.filter(labels >= 0), labels[labels >= 0]
        means = {name: out_of_fold(its, labels, frame) for name, its in models.items()}
        if len(best) == 1:
            return _beside(task, frame, labels, means | {"best": means[best[0]]})
        parts = [
            (family.eta(means[name]).T * share[labels]).T
            for name, share in zip(members, shares.T, strict=True)
            if share.any()
        ]
        return _beside(task, frame, labels, means | {"best": family.mean(np.sum(parts, axis=0))})

    return training.rows.map(predict)


def _best(outcomes: Outcomes, entries: dict[str, Entry], labels: Ints) -> tuple[dict[str, float], Floats]:
    """The blend, unless a single model does as well as it does out of fold."""
    means = [entry.mean for entry in entries.values()]
    winner = min(entries, key=lambda name: outcomes.loss(entries[name].mean).value)
    blended = cross_blended(outcomes, means, labels)
    weights = {name: float(w) for name, w in zip(entries, blend_weights(outcomes, means), strict=True) if w}
    if len(weights) > 1 and outcomes.gap(blended, entries[winner].mean).value < 0:
        return dict(sorted(weights.items(), key=lambda pair: -pair[1])), blended
    return {winner: 1.0}, entries[winner].mean
