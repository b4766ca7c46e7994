"""The search itself: Optuna proposes settings, and each is compared with the best so far on the same folds."""

import threading
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import product
from math import prod
from typing import Any, Literal

import numpy as np
import optuna
from sklearn.base import clone

from fitwell.assess.resampling.refits import row_losses
from fitwell.assess.scorers import Scorer
from fitwell.assess.tuning.space import OptionRange
from fitwell.core.arrays import Floats
from fitwell.core.errors import FitwellError
from fitwell.core.words import counted
from fitwell.fitted.model import Model, unscored
from fitwell.fitted.outcomes import Outcomes
from fitwell.learn.estimator import Estimator
from fitwell.learn.training import Training
from fitwell.learn.validation import Splits, in_row_order
from fitwell.table.splits.folds import Folds

METHODS = ("bayesian", "random", "grid", "evolutionary")  # the ways of proposing settings
USUAL_TRIALS = 30  # a random search this long finds the best tenth of the space 95% of the time
MAX_GRID = 10_000  # a larger grid is more likely a mistake than a wish
MAX_WAVE = 32  # trials that a cluster begins at once, whose models wait in its memory
PRUNING_ERRORS = 2.0  # a trial that is this many standard errors behind the best is unlikely to catch up
_LOGGING = threading.Lock()  # held while Optuna's verbosity, which is global, is changed


@dataclass(frozen=True)
class Trial:
    """`score` is over all the folds. That of a pruned trial is estimated from the best trial's, and its gap so far."""

    settings: dict[str, Any]
    state: Literal["complete", "pruned", "failed"]
    score: float
    folds: int
    unscored: int = 0
    error: str = ""
    training: float = np.nan


@dataclass
class Tuner:
    """Trials, judged in turn. `best` is the first with the best score.

    A cluster fits all the folds of a wave of trials at once. That changes neither proposals nor pruning.
    """

    estimator: Estimator
    training: Training
    folds: Folds
    prune: bool
    scorer: Scorer
    trials: list[Trial] = field(default_factory=list)
    best: Trial | None = None
    _best_means: Floats = field(default_factory=lambda: np.zeros(0))

    def __post_init__(self) -> None:
        self._outcomes = Outcomes(self.training.task, self.training.frame())
        self._labels = self.folds.of(self._outcomes.frame)
        self._splits = Splits(self.training, self.folds, reused=True)

    def search(self, space: dict[str, OptionRange], method: str, budget: int | None, seed: int) -> Trial:
        grid = _grid(space, budget) if method == "grid" else []
        count = len(grid) or budget or USUAL_TRIALS
        study = _study(method, count, seed)
        seen = dict[tuple[Any, ...], Trial]()
        for fixed in grid:
            study.enqueue_trial(fixed)
        distributions = {name: dimension.distribution for name, dimension in space.items()}
        for size in _waves(method, count):
            wave = [study.ask(distributions) for _ in range(size)]
            points = [tuple(asked.params[name] for name in space) for asked in wave]
            fresh = {
                point: {name: space[name].value(drawn) for name, drawn in zip(space, point, strict=True)}
                for point in points
                if point not in seen
            }
            fits = {point: self._models(settings) for point, settings in fresh.items()}
            seen |= {point: self._judged(settings, fits.pop(point)) for point, settings in fresh.items()}
            for asked, point in zip(wave, points, strict=True):
                self.trials.append(trial := seen[point])
                study.tell(asked, np.inf if trial.state == "failed" else self.scorer.sign * trial.score)
        if self.best is None:
            raise FitwellError(f"All {counted(count, 'trial')} failed. The first: {self.trials[0].error}")
        return self.best

    def _models(self, settings: dict[str, Any]) -> Iterator[Model]:
        """A cluster begins them now. Without one, a fold is fitted only if it is asked for."""
        estimator: Estimator = clone(self.estimator).set_params(**settings)
        return self._splits.map(lambda split: estimator.refit(split.train).model, in_turn=True)

    def _judged(self, settings: dict[str, Any], models: Iterator[Model]) -> Trial:
        scorer = self.scorer
        outcomes = self._outcomes
        means = in_row_order(outcomes.task, self._labels, {})
        own = means.copy()
        trainers = self.folds.trainers(self._labels)
        for fold in range(self.folds.count):
            try:
                model = next(models)
                means[self._labels == fold] = self._held_out(model, fold)
            except FitwellError as error:
                return Trial(settings, "failed", np.nan, fold, error=str(error))
            own[trainers == fold] = model.mean(outcomes.frame.filter(trainers == fold))
            done = fold + 1
            lost = int(unscored(means)[(self._labels >= 0) & (self._labels < done)].sum())
            if self.best is not None and self.prune and done < self.folds.count:
                gap = scorer.gap(outcomes, [means], [self._best_means])
                if gap.value > PRUNING_ERRORS * gap.se > 0:
                    return Trial(settings, "pruned", self.best.score + scorer.sign * gap.value, done, lost)
        score = scorer.score(outcomes, means).value
        if np.isnan(score):
            why = "No held-out row could be scored." if unscored(means).all() else f"The {scorer.label} is undefined."
            return Trial(settings, "failed", np.nan, done, lost, why)
        trial = Trial(settings, "complete", score, done, lost, training=scorer.score(outcomes, own).value)
        # Paired, so that skipping hard rows wins nothing.
        if self.best is None or scorer.gap(outcomes, [means], [self._best_means]).value < 0:
            self.best = trial
            self._best_means = means
        return trial

    def _held_out(self, model: Model, fold: int) -> Floats:
        unseen = self._outcomes.where(self._labels == fold)
        mean = model.mean(unseen.frame)
        if self.scorer.name == "loss" and np.isinf(row_losses(unseen, mean)).any():
            raise FitwellError("Some held-out predictions rule out what happened, so the loss is infinite.")
        return mean


def _grid(space: dict[str, OptionRange], budget: int | None) -> list[dict[str, Any]]:
    """Ranges get as many points as the budget allows. A grid is searched whole, or not at all."""
    most = budget or MAX_GRID

    def size(points: int) -> int:
        return prod(len(dimension.grid(points)) for dimension in space.values())

    if size(2) > most:
        raise FitwellError(
            f"The grid has {size(2):,} points, and the budget is {counted(most, 'trial')}. Raise `trials`, give fewer "
            'choices, or use method="bayesian".'
        )
    aim = budget or USUAL_TRIALS
    points = max(count for count in range(2, min(aim, 1000) + 2) if count == 2 or size(count) <= aim)
    axes = (dimension.grid(points) for dimension in space.values())
    return [dict(zip(space, point, strict=True)) for point in product(*axes)]


def _first_wave(method: str, trials: int) -> int:
    """The trials that are proposed before any result is used."""
    return {"bayesian": min(10, max(3, trials // 3)), "evolutionary": min(50, max(4, trials // 5))}.get(method, trials)


def _waves(method: str, trials: int) -> Iterator[int]:
    """The lengths of runs in which no trial learns from another, such as a generation or a Bayesian start."""
    size = _first_wave(method, trials)
    while trials:
        size = min(size, trials)
        yield from (min(MAX_WAVE, size - start) for start in range(0, size, MAX_WAVE))
        trials = trials - size
        size = 1 if method == "bayesian" else size


def _study(method: str, trials: int, seed: int) -> optuna.Study:
    sampler: optuna.samplers.BaseSampler = optuna.samplers.RandomSampler(seed)
    if method == "bayesian":
        sampler = optuna.samplers.TPESampler(seed=seed, n_startup_trials=_first_wave(method, trials))
    elif method == "evolutionary":
        sampler = optuna.samplers.NSGAIISampler(seed=seed, population_size=_first_wave(method, trials))
    with _LOGGING:  # Optuna announces each study, and its verbosity belongs to the whole process
        verbosity = optuna.logging.get_verbosity()
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        try:
            return optuna.create_study(sampler=sampler, study_name="fitwell")
        finally:
            optuna.logging.set_verbosity(verbosity)
