"""Cross-validating the candidates on the same folds, and blending them into `best`."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from fitwell.core.arrays import Floats, Ints
from fitwell.core.errors import FitwellError
from fitwell.core.finding import Finding
from fitwell.core.threads import each
from fitwell.core.words import listed
from fitwell.fitted.model import Model
from fitwell.fitted.outcomes import Outcomes
from fitwell.learn.blend import blend_of, blend_weights, cross_blended
from fitwell.learn.estimator import Estimator
from fitwell.learn.training import Training
from fitwell.learn.validation import FoldFits, tested
from fitwell.table.folds import Folds
from fitwell.workflow.candidates import Candidate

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
    """`weights` make `best` from the entries. Its `best_mean` uses weights that were chosen without each row's fold."""

    folds: Folds
    outcomes: Outcomes
    entries: dict[str, Entry]
    weights: dict[str, float]
    best_mean: Floats
    findings: list[Finding]

    @property
    def means(self) -> dict[str, Floats]:
        return {name: entry.mean for name, entry in self.entries.items()} | {"best": self.best_mean}

    def model(self, name: str, fold: int | None = None) -> Model:
        """A model of all the training rows, or of those outside a fold."""
        weights = self.weights if name == "best" else {name: 1.0}
        entries = [self.entries[member] for member in weights]
        models = [entry.final.model if fold is None else entry.fits.models[fold] for entry in entries]
        return replace(models[0], predictor=blend_of([model.predictor for model in models], list(weights.values())))


def search(training: Training, candidates: list[Candidate], folds: Folds, progress: Callable[[str], None]) -> Search:
    outcomes, entries, findings = tested(training, folds), dict[str, Entry](), []
    # The last fold is the trial, since in time order it has the most rows to learn from.
    parts, trial = [training.split(folds, fold)[0] for fold in range(folds.count)], folds.count - 1
    labels = folds.of(outcomes.frame)
    on_trial = Outcomes(training.task, outcomes.frame.filter(labels == trial))

    def tried(candidate: Candidate) -> Estimator | None:
        try:
            return candidate.estimator.refit(parts[trial])
        except FitwellError:
            return None  # it fails again below, where the cause is reported

    def enter(candidate: Candidate, head_start: Estimator | None = None) -> None:
        progress(f"Fitting {candidate.name}: {candidate.description}")
        jobs = [training, *parts[: trial if head_start else None]]
        try:
            final, *fitted = each(candidate.estimator.refit, jobs)
            fits = FoldFits(folds, (*fitted, *filter(None, [head_start])))
            mean = fits.mean(outcomes.frame)
            if not np.isfinite(outcomes.losses(mean)).all():
                raise FitwellError(
                    f"For some held-out rows, it gives no mean that the {training.task.family.name} family allows. Use the family's usual link."
                )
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
        starts = list(each(tried, hopefuls))
        means = [entry.mean[labels == trial] for entry in entries.values()]
        means += [start.model.mean(on_trial.frame) if start else np.nan * means[0] for start in starts]
        shares = blend_weights(on_trial, means)[len(entries) :]
        stopped = []
        for candidate, start, share in zip(hopefuls, starts, shares, strict=True):
            enter(candidate, start) if start is None or share >= _EARNS_A_PLACE else stopped.append(candidate.name)
        if stopped:
            message = f"On one fold, {listed(stopped)} added too little to the other models to be fitted further."
            findings.append(Finding("model-stopped", "info", message))
    return Search(folds, outcomes, entries, *_best(outcomes, entries, labels), findings)


def _best(outcomes: Outcomes, entries: dict[str, Entry], labels: Ints) -> tuple[dict[str, float], Floats]:
    """The blend, unless a single model does as well as it does out of fold."""
    means = [entry.mean for entry in entries.values()]
    winner = min(entries, key=lambda name: outcomes.loss(entries[name].mean).value)
    blended = cross_blended(outcomes, means, labels)
    weights = {name: float(w) for name, w in zip(entries, blend_weights(outcomes, means), strict=True) if w}
    if len(weights) > 1 and outcomes.gap(blended, entries[winner].mean).value < 0:
        return dict(sorted(weights.items(), key=lambda pair: -pair[1])), blended
    return {winner: 1.0}, entries[winner].mean
