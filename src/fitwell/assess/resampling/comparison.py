"""Several estimators on the same folds, so that the luck of the rows cancels from their differences."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any, Literal

import numpy as np
import polars as pl

from fitwell.assess.resampling.cross_validation import (
    CrossValidation,
    Round,
    held_out,
    known_mean,
    plan_folds,
    pooled_outcomes,
    with_roles,
)
from fitwell.assess.resampling.refits import table_length, training_of
from fitwell.assess.subject import column_means
from fitwell.core.display import Result, View
from fitwell.core.errors import FitwellError, require_choice
from fitwell.core.finding import Finding, announce
from fitwell.core.metrics import Estimate
from fitwell.core.words import counted, figure
from fitwell.fitted.outcomes import Outcomes
from fitwell.learn.estimator import Estimator
from fitwell.learn.training import Training
from fitwell.table.reading.read import read_table
from fitwell.table.source import ROW, WEIGHT, Y


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Result):
    """Every figure comes from the held-out rows that all the models could score."""

    results: dict[str, CrossValidation]
    findings: tuple[Finding, ...]

    @property
    def best(self) -> str:
        return min(self.results, key=lambda name: self.loss(name).value)

    def loss(self, name: str) -> Estimate:
        return self.difference(name, None)

    def difference(self, name: str, other: str | None) -> Estimate:
        """By how much one model's loss exceeds another's, with the error of their row-by-row differences."""
        for known in (name, name if other is None else other):
            require_choice("model", known, self.results)
        shared = ~np.isnan([result.losses for result in self.results.values()]).any(axis=0)
        with np.errstate(invalid="ignore"):
            gaps = self.results[name].losses - (0 if other is None else self.results[other].losses)
        return known_mean(self.results[name].outcomes, np.where(shared, gaps, np.nan))

    def table(self) -> pl.DataFrame:
        """Best first. `worse` marks a model whose `difference` from the best has a 95% interval above 0."""
        rows, best = [], self.best
        for name, result in self.results.items():
            loss, gap = self.loss(name), self.difference(name, best)
            rows.append(
                (name, loss.value, loss.se, gap.value, gap.se, gap.low > 0 or gap.value == np.inf, result.unscored)
            )
        names = ["model", "loss", "std_error", "difference", "difference_std_error", "worse", "unscored"]
        return pl.DataFrame(rows, schema=names, orient="row").sort("loss", maintain_order=True)

    def _view(self) -> View:
        first, width = next(iter(self.results.values())), max(map(len, self.results))
        lines = [f"Cross-validated {first.outcomes.task.loss_name} ({first.scheme})"]
        for place, (name, loss, se, gap, gap_se, worse, _) in enumerate(self.table().iter_rows()):
            behind = f"+{figure(gap, 2)} ± {figure(gap_se, 2)}, {'worse' if worse else 'within noise of the best'}"
            lines.append(f"  {name:<{width}}  {figure(loss, 4)} ± {figure(se, 2)}  {behind if place else 'best'}")
        return ["\n".join(lines), *map(str, self.findings)]


def compare(
    estimators: Mapping[str, Estimator | str] | Sequence[Estimator | str],
    data: Any,
    y: Any = None,
    *,
    folds: int | Literal["loo"] = 10,
    repeats: int = 1,
    group: str | None = None,
    time: str | None = None,
    seed: int = 0,
) -> Comparison:
    """Cross-validate estimators of one target on the same rows and folds, under the first one's loss. The name of a
    column of premiums or predictions may stand for any but one of them.
    """
    given = _named(estimators)
    named = {name: with_roles(one, group, time) for name, one in given.items() if not isinstance(one, str)}
    if not named:
        raise FitwellError("A comparison needs an estimator beside its columns, to name the target and the loss.")
    trainings = {name: training_of(estimator, data, y, seed) for name, estimator in named.items()}
    findings = list({str(found): found for one in trainings.values() for found in one.findings}.values())
    shared = reduce(np.intersect1d, [one.frame()[ROW].to_numpy() for one in trainings.values()])
    if not len(shared):
        raise FitwellError("No row is complete for all the models. Fit them with preparation=fw.Preparation().")
    if extra := max(one.count for one in trainings.values()) - len(shared):
        message = f"Up to {counted(extra, 'row')} that only some models can use were left out for all of them."
        findings.append(Finding("rows-not-shared", "warning", message, "Fill in their missing values."))
    trainings = {
        name: one.where(lambda frame: np.isin(frame[ROW].to_numpy(), shared)) for name, one in trainings.items()
    }
    first = next(iter(trainings))
    findings += _require_alike(trainings, first)

    plans, scheme = plan_folds(trainings[first], folds, repeats, True, seed)
    rounds = {name: tuple(held_out(named[name], trainings[name], plan) for plan in plans) for name in named}
    outcomes, rows, results = pooled_outcomes(trainings[first], rounds[first]), table_length(data), {}
    for name, one in given.items():
        if isinstance(one, str):
            rounds[name] = _of_column(one, data, outcomes, rounds[first])
        result = CrossValidation(outcomes, rounds[name], scheme, rows)
        results[name] = replace(result, findings=tuple(result.doubts()))
        findings += [replace(found, message=f"`{name}`: {found.message}") for found in results[name].findings]
    announce(findings)
    return Comparison(results, tuple(findings))


def _of_column(name: str, data: Any, outcomes: Outcomes, like: tuple[Round, ...]) -> tuple[Round, ...]:
    """The column in the rows that some rounds test."""
    means = column_means(outcomes, read_table(data).frame, name, like[0].means)
    means = np.where(np.isnan(like[0].means), np.nan, means)
    return tuple(Round(np.where(np.isnan(means), -1, one.labels), means, one.families) for one in like)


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
    task, outcomes, findings = trainings[first].task, trainings[first].frame().select(Y, WEIGHT), []
    for name, other in trainings.items():
        if not other.frame().select(Y, WEIGHT).equals(outcomes):
            raise FitwellError(
                f"`{first}` and `{name}` differ in their target or weights, so their losses are not on one scale. "
                "Give them the same; in place of a model of log(y), use a log link."
            )
        if (other.task.group, other.task.time) != (task.group, task.time):
            raise FitwellError(f"`{first}` and `{name}` differ in their group or time. Pass those to compare().")
        if other.task.family.name != task.family.name:
            message = f"`{name}` is judged by the {task.family.name} loss of `{first}`, not by its own."
            findings.append(Finding("common-loss", "info", message, "Put first the model whose loss you want."))
    return findings
