"""Choosing an estimator's options by cross-validation, with a score from rows that the choice did not see."""

from dataclasses import KW_ONLY, dataclass, replace
from typing import Any

import numpy as np
import polars as pl
from sklearn.base import clone

from fitwell.assess.resampling.refits import require_estimator, with_clusters
from fitwell.assess.scorers import USUAL_CUTOFF, Metric, Scorer, named_scorer, scorer_of
from fitwell.assess.tuning.search import METHODS, Tuner
from fitwell.assess.tuning.space import Space, dimensions
from fitwell.core.errors import FitwellError, require_choice, require_whole
from fitwell.core.finding import Finding
from fitwell.core.metrics import Estimate
from fitwell.core.words import counted, figure
from fitwell.fitted.model import Model, unscored
from fitwell.fitted.outcomes import Outcomes
from fitwell.fitted.summary import Summary
from fitwell.learn.estimator import Estimator
from fitwell.learn.training import Training
from fitwell.learn.wrapper import Wrapper
from fitwell.table.source import collect

_MAX_ROWS = 1_000_000  # that the search sees; a guard on time, since every trial refits on every fold


@dataclass(frozen=True)
class HeldOut:
    """The loss of the chosen settings on `rows` that the search did not see, their `score` by the metric, and their
    `gain` in it over the estimator's own settings (NaN if those cannot be fitted).
    """

    rows: int
    loss: Estimate
    gain: Estimate
    score: Estimate


@dataclass(eq=False, repr=False)
class Tuned(Wrapper):
    """An estimator whose fit includes the search for its options, so that cross-validating it nests the search.

    Parameters
    ----------
    estimator, space, metric, greater_is_better, cutoff, method, trials, folds, prune, holdout, seed
        As for `tune`.
    formula, family, link, power, positive, exposure, offset, weights, group, time, preparation
        As for `GLM`. They may be given here or on the estimator.

    Attributes
    ----------
    best_
        The chosen settings.
    estimator_
        Their fit to all the rows.

    Examples
    --------
    >>> tuned = fw.Tuned(estimator=fw.Tree("premium ~ age + bonus"), space={"cp": [0.001, 0.01]}, method="grid")
    >>> fw.cross_validate(tuned, policies, folds=3)
    """

    _: KW_ONLY
    estimator: Estimator
    space: Space | None = None
    metric: Metric = "loss"
    greater_is_better: bool | None = None
    cutoff: float = USUAL_CUTOFF
    method: str = "bayesian"
    trials: int | None = None
    folds: int = 5
    prune: bool = True
    holdout: int | None = 5
    seed: int = 0

    def _members(self) -> list[Estimator]:
        return [self._configured(self.estimator)]

    def learn(self, training: Training) -> tuple[Model, list[Finding]]:
        require_choice("search method", self.method, METHODS)
        require_whole("seed", self.seed, 0)
        if self.trials is not None:
            require_whole("trials", self.trials, 1)
        (inner,) = self._members()
        training = with_clusters(inner, replace(training, findings=()))
        sample = training.sample(_MAX_ROWS, self.seed)
        space = dimensions(inner, self.space, len(training.formula.columns))
        seen = sample
        unseen = None
        if self.holdout is not None:
            require_whole("holdout", self.holdout, 2)
            parts = sample.folds(self.holdout, self.seed)
            seen, rows = sample.split(parts, parts.count - 1)
            unseen = Outcomes(training.task, collect(rows))
        outcomes = Outcomes(training.task, seen.frame())
        self.scorer_ = scorer_of(self.metric, outcomes, self.cutoff, self.greater_is_better)
        tuner = Tuner(inner, seen, seen.folds(self.folds, self.seed), self.prune, self.scorer_)
        self.best_ = tuner.search(space, self.method, self.trials, self.seed).settings
        self.trials_ = tuner.trials
        chosen = clone(inner).set_params(**self.best_)
        findings = []
        if sample is not training:
            message = f"The settings were chosen on a random sample of {sample.count:,} of the {training.count:,} rows."
            findings.append(Finding("sampled", "info", message))
        self.held_out_ = None
        if unseen is not None:
            self.held_out_ = _held_out(chosen, inner, seen, unseen, self.scorer_)
            findings += _findings(self.held_out_, len(unseen.frame))
        if failed := [trial for trial in tuner.trials if trial.state == "failed"]:
            message = f"{len(failed):,} of {counted(len(tuner.trials), 'trial')} failed. The first: {failed[0].error}"
            findings.append(Finding("trials-failed", "warning", message, "Narrow the space."))
        self.estimator_: Estimator = chosen._fit_training(training)
        return self.estimator_.model, [*findings, *self.estimator_.findings_]

    def history(self) -> pl.DataFrame:
        """Every trial in order, with its settings. The scores chose the settings, so the best is too kind."""
        self.model  # noqa: B018  (refuses if not fitted)
        trials = self.trials_
        names = ["state", self.scorer_.name, "folds", "unscored", "error", "training"]
        rows = [(it.state, it.score, it.folds, it.unscored, it.error or None, it.training) for it in trials]
        results = pl.DataFrame(rows, names, schema_overrides={"error": pl.String}, orient="row").fill_nan(None)
        results = results.with_columns(trial=pl.int_range(1, len(trials) + 1))
        settings = [
            _column(f"{name}_setting" if name in results else name, [trial.settings[name] for trial in trials])
            for name in self.best_
        ]
        return results.hstack(settings).select("trial", *(column.name for column in settings), *names)

    def summary(self) -> Summary:
        """The search and its chosen settings, as text."""
        self._require_fitted()
        held = self.held_out_
        shown = {name: figure(value) if isinstance(value, float) else repr(value) for name, value in self.best_.items()}
        pruned = sum(trial.state == "pruned" for trial in self.trials_)
        lines = [
            f"{type(self.estimator_).__name__} tuned by {self.method} search, in "
            f"{counted(len(self.trials_), 'trial')} ({pruned:,} pruned)",
            "Chosen: " + ", ".join(f"{name}={value}" for name, value in shown.items()),
        ]
        if held is not None:
            lines.append(
                f"On {counted(held.rows, 'row')} that the search did not see, the {self.scorer_.label} is "
                f"{figure(held.score.value, 4)} ± {figure(held.score.se, 2)}, and the gain from tuning is "
                f"{figure(held.gain.value, 2)} ± {figure(held.gain.se, 2)}."
            )
        return Summary("\n".join([*lines, *map(str, self.findings_)]))


def tune(
    estimator: Estimator,
    data: Any,
    y: Any = None,
    *,
    space: Space | None = None,
    metric: Metric = "loss",
    greater_is_better: bool | None = None,
    cutoff: float = USUAL_CUTOFF,
    method: str = "bayesian",
    trials: int | None = None,
    folds: int = 5,
    prune: bool = True,
    holdout: int | None = 5,
    seed: int = 0,
) -> Tuned:
    """Search for the options that are best by `metric`, and fit them to all the rows.

    Parameters
    ----------
    estimator
        An estimator, which is copied for each fit and left as it is.
    data
        A frame, a file, or a folder or pattern of files.
    y
        The target, if the estimator's formula names none.
    space
        For each option, a list of choices, or a range as (low, high) or (low, high, "log"). A range is of whole numbers
        if both ends are. By default, the usual options of a `Boosting`, `Forest`, `Tree`, `Network` or `ElasticNet`,
        less any that it was given.
    metric, greater_is_better, cutoff
        As in `compare`.
    method
        "bayesian" (Optuna's TPE), "random", "grid" or "evolutionary" (NSGA-II).
    trials
        By default 30, or a whole grid. A grid spreads its ranges to fit this budget.
    folds
        Of the cross-validation that scores each trial.
    prune
        Whether to stop a trial once it trails the best by 2 standard errors on the folds so far.
    holdout
        The search leaves out one of so many parts of the rows, which scores its choice. With None it uses them all.
    seed
        Seeds all that is random, so that the same seed gives the same result.

    Returns
    -------
    Tuned
        Fitted, with `best_`, `history()` and `summary()`.

    Examples
    --------
    >>> tree = fw.Tree("premium ~ age + bonus")
    >>> fw.tune(tree, policies, space={"cp": (1e-4, 0.1, "log"), "min_leaf": [7, 50]}, trials=8).summary()
    """
    require_estimator(estimator)
    search: dict[str, Any] = {"method": method, "trials": trials, "folds": folds, "prune": prune, "holdout": holdout}
    search |= {"metric": metric, "greater_is_better": greater_is_better, "cutoff": cutoff}
    return Tuned(estimator=estimator, space=space, seed=seed, **search).fit(data, y)


def _held_out(chosen: Estimator, untuned: Estimator, seen: Training, unseen: Outcomes, scorer: Scorer) -> HeldOut:
    mean = chosen.refit(seen).model.mean(unseen.frame)
    try:
        other = untuned.refit(seen).model.mean(unseen.frame)
    except FitwellError:  # an option with no usable default may be the very one that is searched
        other = np.full_like(mean, np.nan)
    loss = named_scorer("loss", unseen.task).score(unseen, mean)
    return HeldOut(int((~unscored(mean)).sum()), loss, scorer.gap(unseen, [other], [mean]), scorer.score(unseen, mean))


def _findings(held: HeldOut, rows: int) -> list[Finding]:
    findings = []
    if held.rows < rows:
        message = f"{counted(rows - held.rows, 'held-out row')} could not be scored, and the score leaves them out."
        findings.append(Finding("unscored-rows", "warning", message, "Fit with preparation=fw.Preparation()."))
    if held.gain.high < 0:
        message = "On the held-out rows, the chosen settings do clearly worse than the estimator's own."
        findings.append(Finding("tuning-worse", "warning", message, "Keep its own settings, or widen the space."))
    return findings


def _column(name: str, values: list[Any]) -> pl.Series:
    kinds = {type(value) for value in values if value is not None}
    if kinds <= {int, float} or kinds in ({bool}, {str}):
        return pl.Series(name, values, pl.Float64 if float in kinds else None)
    return pl.Series(name, list(map(repr, values)))
