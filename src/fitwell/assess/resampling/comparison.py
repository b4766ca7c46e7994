"""Several estimators on the same folds, so that the luck of the rows cancels from their differences."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial, reduce
from typing import Any, Literal

import numpy as np
import polars as pl

from fitwell.assess.inputs import column_means
from fitwell.assess.resampling.cross_validation import (
    CrossValidation,
    Round,
    held_out,
    plan_folds,
    pooled_outcomes,
    scorers_of,
    with_roles,
)
from fitwell.assess.resampling.refits import table_length, training_of
from fitwell.assess.scorers import USUAL_CUTOFF, Metric, Scorer, named_scorer, only
from fitwell.core.arrays import Floats, Mask
from fitwell.core.display import Result, View
from fitwell.core.errors import FitwellError, require_choice
from fitwell.core.finding import Finding, announce
from fitwell.core.metrics import Estimate
from fitwell.core.words import counted, figure
from fitwell.design.nodes import Node, evaluate
from fitwell.design.underlying import written
from fitwell.fitted.model import unscored
from fitwell.fitted.outcomes import Outcomes
from fitwell.fitted.retransformation import transform_of
from fitwell.learn.estimator import Estimator
from fitwell.learn.training import Training
from fitwell.table.reading.read import read_table
from fitwell.table.source import ROW, WEIGHT, Y
from fitwell.table.splits.folds import Folds


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Result):
    """Every figure comes from the held-out rows that all the models could score."""

    results: dict[str, CrossValidation]
    findings: tuple[Finding, ...]

    _internal = ("scorer",)

    @property
    def scorer(self) -> Scorer:
        return self._first.scorer

    @property
    def best(self) -> str:
        return self._ranked[0]

    def loss(self, name: str) -> Estimate:
        return self._score(name, named_scorer("loss", self._first.outcomes.task))

    def score(self, name: str) -> Estimate:
        """A model's value of the metric that ranks them."""
        return self._score(name, self.scorer)

    def difference(self, name: str, other: str | None) -> Estimate:
        """By how much one model is behind another in the metric, with the error of their row-by-row differences."""
        if other is None:
            return self.score(name)
        return self.scorer.gap(self._first.outcomes, self._means(name), self._means(other))

    def table(self) -> pl.DataFrame:
        """Best first. `worse` marks a model whose `difference` from the best has a 95% interval above 0."""
        rows = []
        for name in self._ranked:
            result = self.results[name]
            score = self.score(name)
            gap = self.difference(name, self.best)
            is_worse = gap.low > 0 or gap.value == np.inf
            training = result.training_score(self.scorer)
            rows.append((name, score.value, score.se, gap.value, gap.se, is_worse, result.unscored, training))
        names = ["model", self.scorer.name, "std_error", "difference", "difference_std_error", "worse", "unscored"]
        return pl.DataFrame(rows, schema=[*names, "training"], orient="row")

    def scores(self) -> pl.DataFrame:
        """Every model's `CrossValidation.scores`, each on the rows that it could score."""
        return pl.concat(self.results[name].scores().select(pl.lit(name).alias("model"), "*") for name in self._ranked)

    @property
    def _first(self) -> CrossValidation:
        return next(iter(self.results.values()))

    @cached_property
    def _ranked(self) -> list[str]:
        """A model that has no value comes last."""
        losses = {name: self.scorer.sign * self.score(name).value for name in self.results}
        return sorted(losses, key=lambda name: (np.isnan(losses[name]), np.nan_to_num(losses[name])))

    @cached_property
    def _shared(self) -> list[Mask]:
        """In each repeat, the rows that every model scored."""
        repeats = zip(*(result.means for result in self.results.values()), strict=True)
        return [~np.any(list(map(unscored, means)), axis=0) for means in repeats]

    def _means(self, name: str) -> list[Floats]:
        require_choice("model", name, self.results)
        return list(map(only, self.results[name].means, self._shared))

    def _score(self, name: str, scorer: Scorer) -> Estimate:
        return scorer.score(self._first.outcomes, *self._means(name))

    def _view(self) -> View:
        width = max(map(len, self.results))
        sign = "-" if self.scorer.greater_is_better else "+"
        lines = [f"Cross-validated {self.scorer.label} ({self._first.scheme})"]
        for place, (name, score, se, gap, gap_se, worse, _, training) in enumerate(self.table().iter_rows()):
            behind = f"{sign}{figure(gap, 2)} ± {figure(gap_se, 2)}, {'worse' if worse else 'within noise of the best'}"
            scores = f"{figure(score, 4)} ± {figure(se, 2)}"
            scores += "" if np.isnan(training) else f" (training {figure(training, 4)})"
            lines.append(f"  {name:<{width}}  {scores}  {behind if place else 'best'}")
        return ["\n".join(lines), *map(str, self.findings)]


def compare(
    estimators: Mapping[str, Estimator | str] | Sequence[Estimator | str],
    data: Any,
    y: Any = None,
    *,
    metric: Metric | Sequence[Metric] = "loss",
    greater_is_better: bool | None = None,
    cutoff: float = USUAL_CUTOFF,
    folds: int | Literal["loo"] = 10,
    repeats: int = 1,
    group: str | None = None,
    time: str | None = None,
    seed: int = 0,
) -> Comparison:
    """Cross-validate estimators of one target on the same rows and folds, and rank them.

    Models of y, log(y) and sqrt(y) are compared by their means of y.

    Parameters
    ----------
    estimators
        A list, or a dictionary by name. The name of a column of premiums or predictions may stand for any but one.
    data
        A frame, a file, or a folder or pattern of files.
    y
        The target, if the estimator's formula names none.
    metric
        What ranks them: a name or a function, or the first of a list. By default, the first estimator's loss.
    greater_is_better
        For a function. By default it is better at the end that more accurate predictions move it to.
    cutoff, folds, repeats, group, time, seed
        As in `cross_validate`.

    Returns
    -------
    Comparison
        With the `best`, and a `table()` of scores and paired differences.

    Examples
    --------
    >>> fw.compare({"line": fw.GLM("premium ~ age"), "curve": fw.GLM("premium ~ ns(age, df=4)")}, policies).table()
    """
    given = _named(estimators)
    named = {name: with_roles(one, group, time) for name, one in given.items() if not isinstance(one, str)}
    if not named:
        raise FitwellError("A comparison needs an estimator beside its columns, to name the target and the loss.")
    trainings, findings = _on_shared_rows({name: training_of(one, data, y, seed) for name, one in named.items()})
    is_retransformed = len({training.response for training in trainings.values()}) > 1
    judged = {name: _untransformed(one) if is_retransformed else one for name, one in trainings.items()}
    first = next((name for name in judged if judged[name] is trainings[name]), next(iter(judged)))
    findings += _require_alike(judged, first)
    findings += [_retransformed(name, judged[name]) for name in judged if judged[name] is not trainings[name]]

    plans, scheme = plan_folds(judged[first], folds, repeats, True, seed)
    if is_retransformed:
        plans = [plan and _by_target(plan, judged[first].response) for plan in plans]
    scorers = scorers_of(metric, Outcomes(judged[first].task, judged[first].frame()), cutoff, greater_is_better)
    rounds = {
        name: tuple(
            held_out(one, trainings[name], plan, trained=True, retransformed=is_retransformed) for plan in plans
        )
        for name, one in named.items()
    }
    outcomes = pooled_outcomes(judged[first], rounds[first])
    rows = table_length(data)
    results = {}
    for name, one in given.items():
        if isinstance(one, str):
            rounds[name] = _of_column(one, data, outcomes, rounds[first])
        result = CrossValidation(outcomes, rounds[name], scheme, rows, scorers)
        results[name] = replace(result, findings=tuple(result.warnings()))
        findings += [replace(found, message=f"`{name}`: {found.message}") for found in results[name].findings]
    announce(findings)
    return Comparison(results, tuple(findings))


def _on_shared_rows(trainings: dict[str, Training]) -> tuple[dict[str, Training], list[Finding]]:
    findings = list({str(found): found for one in trainings.values() for found in one.findings}.values())
    shared = reduce(np.intersect1d, [one.frame()[ROW].to_numpy() for one in trainings.values()])
    if not len(shared):
        raise FitwellError("No row is complete for all the models. Fit them with preparation=fw.Preparation().")
    if extra := max(one.count for one in trainings.values()) - len(shared):
        message = f"Up to {counted(extra, 'row')} that only some models can use were left out for all of them."
        findings.append(Finding("rows-not-shared", "warning", message, "Fill in their missing values."))

    def is_shared(frame: pl.DataFrame) -> Mask:
        return np.isin(frame[ROW].to_numpy(), shared)

    return {name: one.where(is_shared) for name, one in trainings.items()}, findings


def _untransformed(training: Training) -> Training:
    """The rows with y for their target, if that was log(y) or sqrt(y)."""
    if (transform := transform_of(training.response)) is None:
        return training
    rows = training.rows.map(partial(_with_target, transform.argument))
    task = replace(training.task, target=written(transform.argument))
    return replace(training.with_rows(rows), task=task, response=transform.argument)


def _with_target(response: Node, frame: pl.DataFrame) -> pl.DataFrame:
    return frame.with_columns(pl.Series(Y, evaluate(response, frame)))


def _by_target(folds: Folds, response: Node) -> Folds:
    """Folds that were stratified by one target, for rows that hold another."""
    return replace(folds, of=lambda frame: folds.of(_with_target(response, frame)))


def _retransformed(name: str, training: Training) -> Finding:
    message = f"`{name}` is judged by its means of `{training.task.target}`, from each fold's smearing estimate."
    return Finding("retransformed", "info", message)


def _of_column(name: str, data: Any, outcomes: Outcomes, like: tuple[Round, ...]) -> tuple[Round, ...]:
    """The column in the rows that some rounds test. It has no training rows."""
    means = column_means(outcomes, read_table(data).frame, name, like[0].means)
    means = np.where(np.isnan(like[0].means), np.nan, means)
    return tuple(Round(np.where(np.isnan(means), -1, one.labels), means, means * np.nan, one.families) for one in like)


def _named(estimators: Mapping[str, Estimator | str] | Sequence[Estimator | str]) -> dict[str, Estimator | str]:
    if not isinstance(estimators, Mapping | list | tuple) or len(estimators) < 2:
        raise FitwellError("A comparison needs at least 2 estimators, in a list or in a dictionary by name.")
    if isinstance(estimators, Mapping):
        return {str(name): estimator for name, estimator in estimators.items()}
    kinds = [one if isinstance(one, str) else type(one).__name__ for one in estimators]
    times = Counter(kinds)
    names = [kind if times[kind] == 1 else f"{kind} {kinds[: at + 1].count(kind)}" for at, kind in enumerate(kinds)]
    return dict(zip(names, estimators, strict=True))


def _require_alike(trainings: dict[str, Training], first: str) -> list[Finding]:
    task = trainings[first].task
    outcomes = trainings[first].frame().select(Y, WEIGHT)
    findings = []
    for name, other in trainings.items():
        if not other.frame().select(Y, WEIGHT).equals(outcomes):
            raise FitwellError(
                f"`{first}` and `{name}` differ in their target or weights, so their losses are not on one scale. "
                "Give them the same, or its logarithm or square root."
            )
        if (other.task.group, other.task.time) != (task.group, task.time):
            raise FitwellError(f"`{first}` and `{name}` differ in their group or time. Pass those to compare().")
        if other.task.family.name != task.family.name:
            message = f"`{name}` is judged by the {task.family.name} loss of `{first}`, not by its own."
            findings.append(Finding("common-loss", "info", message, "Put first the model whose loss you want."))
    return findings
