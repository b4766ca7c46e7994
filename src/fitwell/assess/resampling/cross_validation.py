"""Cross-validation: each row is scored by a model that did not see it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np
import polars as pl
from sklearn.base import clone

from fitwell.assess.resampling.refits import (
    by_row,
    danger_findings,
    listed_units,
    refitted,
    require_estimator,
    row_losses,
    summarised_findings,
    table_length,
    training_of,
    units_of,
)
from fitwell.assess.scorers import USUAL_CUTOFF, Metric, Scorer, scorer_of, usual_scorers
from fitwell.core.arrays import Floats, Ints, Mask
from fitwell.core.display import Result, View
from fitwell.core.errors import FitwellError, require_whole
from fitwell.core.families import Family
from fitwell.core.finding import Finding, announce
from fitwell.core.metrics import Estimate, weighted_mean
from fitwell.core.words import counted, figure
from fitwell.engine.matrix import Matrix
from fitwell.engine.newton import solve
from fitwell.engine.problem import Problem
from fitwell.fitted.outcomes import Outcomes
from fitwell.fitted.retransformation import transform_of
from fitwell.learn.estimator import Estimator
from fitwell.learn.inference.information import CERTAIN, chunks
from fitwell.learn.training import Training
from fitwell.learn.validation import FoldSplit, Splits, in_row_order
from fitwell.table.offending_rows import OffendingRows
from fitwell.table.source import ROW
from fitwell.table.splits.folds import Folds, random_folds

MAX_LEFT_OUT = 2000  # refits that leave-one-out may ask for


@dataclass(frozen=True)
class Round:
    """One pass through the folds: each training row's fold (-1 if none tests it), and its held-out mean or NaN.

    `training_means` has each row's mean from one of the models that it trained, or NaN.
    """

    labels: Ints
    means: Floats
    training_means: Floats
    families: tuple[Family, ...]
    warnings: tuple[list[Finding], ...] = ()


@dataclass(frozen=True, eq=False, repr=False)
class CrossValidation(Result):
    """Scores pool the held-out rows. Their errors treat rows, or groups, as independent draws."""

    outcomes: Outcomes
    rounds: tuple[Round, ...]
    scheme: str
    table_rows: int
    scorers: tuple[Scorer, ...]
    findings: tuple[Finding, ...] = ()

    _internal = ("means", "scorer", "training_score")

    @cached_property
    def losses(self) -> Floats:
        """Each training row's held-out loss, averaged over the repeats, or NaN if it has none."""
        return _averaged([row_losses(self.outcomes, one.means) for one in self.rounds])

    @property
    def loss(self) -> Estimate:
        """The mean deviance or, for classes, the log loss."""
        return known_mean(self.outcomes, self.losses)

    @property
    def unscored(self) -> int:
        """The held-out rows that a fold's model could not score."""
        return int(self._unscored.sum())

    @property
    def means(self) -> list[Floats]:
        """The held-out means of each repeat."""
        return [one.means for one in self.rounds]

    @property
    def score(self) -> Estimate:
        """The metric that was asked for, or the first of several."""
        return self.scorer.score(self.outcomes, *self.means)

    def scores(self) -> pl.DataFrame:
        """Each `metric`'s held-out `value` and `std_error`, beside its value on `training` rows."""
        rows = []
        for scorer in self._reported:
            held = self.loss if scorer.name == "loss" else scorer.score(self.outcomes, *self.means)
            rows.append((scorer.name, held.value, held.se, self.training_score(scorer)))
        return pl.DataFrame(rows, ["metric", "value", "std_error", "training"], orient="row")

    def training_score(self, scorer: Scorer) -> float:
        return scorer.score(self.outcomes, *(one.training_means for one in self.rounds)).value

    def folds(self) -> pl.DataFrame:
        """The rows and the loss of each fold in each repeat, and any other metric that was asked for."""
        parts = []
        for repeat, one in enumerate(self.rounds):
            rows = {"fold": one.labels + 1, "loss": row_losses(self.outcomes, one.means), "w": self.outcomes.weight}
            loss = pl.col("loss")
            weight = pl.col("w")
            tested = pl.DataFrame(rows, nan_to_null=True).filter(pl.col("fold") > 0)
            part = tested.group_by(pl.lit(repeat + 1).alias("repeat"), "fold").agg(
                rows=pl.len(),
                unscored=loss.null_count(),
                loss=((loss * weight).sum() / weight.filter(loss.is_not_null()).sum()).fill_nan(None),
            )
            others = (scorer for scorer in self.scorers if scorer.name != "loss")
            parts.append(part.with_columns(self._by_fold(scorer, one, part["fold"]) for scorer in others))
        return pl.concat(parts).sort("repeat", "fold")

    def _by_fold(self, scorer: Scorer, one: Round, folds: pl.Series) -> pl.Series:
        tested = (one.labels == fold - 1 for fold in folds)
        values = [scorer.score(self.outcomes.where(rows), one.means[rows]).value for rows in tested]
        return pl.Series(scorer.name, values).fill_nan(None)

    def predictions(self) -> pl.DataFrame:
        """A row for each row of the table, in order: its held-out `prediction` (the mean over the repeats), its `fold`
        in the first repeat, and a `status`: "scored", "unscored" (its fold's model could not score it), "trains only"
        or "left out" (it is incomplete, or has no weight or exposure).
        """
        means = _averaged([one.means for one in self.rounds])
        labels = self.rounds[0].labels
        task = self.outcomes.task
        names = [f"probability_{name}" for name in task.classes] if task.outputs > 1 else ["prediction"]
        status = np.where(labels < 0, "trains only", np.where(np.isnan(by_row(means)), "unscored", "scored"))
        columns = {"row": self.outcomes.frame[ROW].cast(pl.Int64), "fold": labels + 1}
        columns |= dict(zip(names, means.reshape(len(means), -1).T, strict=True)) | {"status": status}
        known = pl.DataFrame(columns, nan_to_null=True).with_columns(pl.col("fold").replace(0, None))
        everything = pl.DataFrame({"row": np.arange(1, self.table_rows + 1)})
        joined = everything.join(known, on="row", how="left", maintain_order="left")
        return joined.with_columns(pl.col("status").fill_null("left out"))

    def _view(self) -> View:
        scored = int((~np.isnan(self.losses)).sum())
        lines = [f"Cross-validation ({self.scheme}) of `{self.outcomes.task.target}` on {counted(scored, 'row')}"]
        lines.append(f"  {'':<20}{'held out':>12}{'':<10}{'training':>12}")
        for name, value, error, training in self.scores().iter_rows():
            label = self.outcomes.task.loss_name if name == "loss" else name
            lines.append(f"  {label:<20}{figure(value, 4):>12} ± {figure(error, 2):<7}{figure(training, 4):>12}")
        return ["\n".join(lines), *map(str, self.findings)]

    @property
    def scorer(self) -> Scorer:
        return self.scorers[0]

    @property
    def _reported(self) -> list[Scorer]:
        """Those that were asked for, and then the usual ones."""
        asked = {scorer.name for scorer in self.scorers}
        usual = usual_scorers(self.outcomes.task, self.scorer.cutoff)
        return [*self.scorers, *(scorer for scorer in usual if scorer.name not in asked)]

    @property
    def _unscored(self) -> Mask:
        return np.asarray(np.any([(one.labels >= 0) & np.isnan(by_row(one.means)) for one in self.rounds], axis=0))

    def warnings(self) -> list[Finding]:
        """About the folds' fits, and the rows that they could not score."""
        findings = summarised_findings([found for one in self.rounds for found in one.warnings])
        frame = self.outcomes.frame
        remedy = "Merge thin levels, or fit with preparation=fw.Preparation() to score every row."
        if np.isnan(self.losses).all():
            raise FitwellError(f"No held-out row could be scored: each has a level that its model never saw. {remedy}")
        if lost := OffendingRows.of(frame, self._unscored):
            message = (
                f"{lost} could not be scored when held out, most often for a level that the other folds lack. The "
                "scores leave them out, and may be too kind."
            )
            findings.append(Finding("unscored-rows", "warning", message, remedy, evidence={"rows": lost.count}))
        if wild := OffendingRows.of(frame, np.isinf(self.losses)):
            message = f"The held-out predictions for {wild} rule out what happened, so the loss is infinite."
            findings.append(Finding("infinite-loss", "warning", message, "Use a link that keeps the means in range."))
        return findings


def cross_validate(
    estimator: Estimator,
    data: Any,
    y: Any = None,
    *,
    metric: Metric | Sequence[Metric] = "loss",
    cutoff: float = USUAL_CUTOFF,
    folds: int | Literal["loo"] = 10,
    repeats: int = 1,
    stratify: bool = True,
    group: str | None = None,
    time: str | None = None,
    seed: int = 0,
) -> CrossValidation:
    """Fit a copy of the estimator, with all that it learns, once for each fold, and score the held-out rows.

    Parameters
    ----------
    estimator
        An estimator, which is copied for each fit and left as it is.
    data
        A frame, a file, or a folder or pattern of files.
    y
        The target, if the estimator's formula names none.
    metric
        Names, or functions of outcomes and predictions, to report before the family's usual metrics.
    cutoff
        The probability at which two classes are told apart.
    folds
        Their number, or "loo" to leave out each row or group.
    repeats
        How many times to divide the rows afresh.
    stratify
        Whether to stratify the folds by the target, where there is no group or time.
    group, time
        Folds keep each group whole, and run forward in time. Both default to the estimator's own.
    seed
        Seeds all that is random, so that the same seed gives the same result.

    Returns
    -------
    CrossValidation
        With the pooled `loss`, `scores()` and the out-of-fold `predictions()`.

    Examples
    --------
    >>> fw.cross_validate(fw.GLM("claims ~ age + region", family="poisson", exposure="years"), policies).scores()
    """
    estimator = with_roles(estimator, group, time)
    training = training_of(estimator, data, y, seed)
    plans, scheme = plan_folds(training, folds, repeats, stratify, seed)
    scorers = scorers_of(
        metric, Outcomes(training.task, training.frame()), cutoff, greater_is_better=False
    )  # nothing is ranked
    rounds = tuple(held_out(estimator, training, plan, trained=True) for plan in plans)
    result = CrossValidation(pooled_outcomes(training, rounds), rounds, scheme, table_length(data), scorers)
    result = replace(result, findings=(*training.findings, *result.warnings()))
    announce(result.findings)
    return result


def with_roles(estimator: Estimator, group: str | None, time: str | None) -> Estimator:
    require_estimator(estimator)
    roles = {role: name for role, name in {"group": group, "time": time}.items() if name is not None}
    changed: Estimator = clone(estimator).set_params(**roles)
    return changed


def plan_folds(
    training: Training, folds: int | Literal["loo"], repeats: int, stratify: bool, seed: int
) -> tuple[list[Folds | None], str]:
    """The folds of each repeat, with None for leave-one-out, and the scheme in words."""
    require_whole("repeats", repeats, 1)
    task = training.task
    if repeats > 1 and (task.time or folds == "loo"):
        raise FitwellError("Folds in time, and leave-one-out, are the same in every repeat. Leave `repeats` at 1.")
    if folds == "loo":
        if task.time:
            raise FitwellError(f"Leave-one-out would train on later values of `{task.time}`. Give a number of folds.")
        return [None], "leave one group out" if task.group else "leave one out"
    require_whole("folds", folds, 2)
    seeds = range(seed * repeats, (seed + 1) * repeats)
    if stratify or task.time or task.group:
        plans = [training.folds(folds, one) for one in seeds]
    else:
        plans = [random_folds(training.rows, folds, one + training.count, np.zeros(0)) for one in seeds]
    kind = "forward" if task.time else "grouped" if task.group else "stratified" if stratify else "random"
    return list(plans), f"{plans[0].count} {kind} folds" + (f", {repeats} times" if repeats > 1 else "")


def held_out(
    estimator: Estimator, training: Training, folds: Folds | None, *, trained: bool = False, retransformed: bool = False
) -> Round:
    """Only the predictions of each fold's model are kept, so memory does not grow with the folds.

    With `trained`, each model also scores a fold of its training rows. With `retransformed`, a model of log(y) or
    sqrt(y) gives means of y.
    """
    if folds is None and _has_shortcut(estimator, training) and not (retransformed and transform_of(training.response)):
        left_out, fitted = _left_out_means(training)
        return Round(np.arange(training.count), left_out, fitted, (training.task.family,))
    plan = folds or _single_folds(training)
    frame = training.frame()
    labels = plan.of(frame)
    trainers = plan.trainers(labels) if trained else np.full(len(labels), -1)

    def one(split: FoldSplit) -> tuple[Floats, Floats, Family, list[Finding]]:
        fitted = refitted(estimator, split.train, f"the rows that train fold {split.fold + 1}")
        model = fitted.model
        is_tested = labels == split.fold
        rows = is_tested | (trainers == split.fold)
        mean = model.mean(frame.filter(rows))
        mean = model.retransformed(mean) if retransformed else mean
        return mean[is_tested[rows]], mean[~is_tested[rows]], model.task.family, danger_findings(fitted)

    means, own, families, warnings = zip(*Splits(training, plan).map(one), strict=True)
    held = in_row_order(training.task, labels, dict(enumerate(means)))
    return Round(labels, held, in_row_order(training.task, trainers, dict(enumerate(own))), families, warnings)


def scorers_of(
    metric: Metric | Sequence[Metric], outcomes: Outcomes, cutoff: float, greater_is_better: bool | None
) -> tuple[Scorer, ...]:
    metrics = [metric] if isinstance(metric, str) or not isinstance(metric, Sequence) else metric
    scorers = tuple(scorer_of(one, outcomes, cutoff, greater_is_better) for one in metrics)
    if not scorers or len({scorer.name for scorer in scorers}) < len(scorers):
        raise FitwellError("`metric` takes a name or a function, or a list of them with different names.")
    return scorers


def pooled_outcomes(training: Training, rounds: Sequence[Round]) -> Outcomes:
    """The rows, under one loss. Where the folds estimate θ or the power, the loss takes their median."""
    families = [family for one in rounds for family in one.families]
    families.sort(key=lambda family: tuple(family.parameters.values()))
    return Outcomes(replace(training.task, family=families[len(families) // 2]), training.frame())


def known_mean(outcomes: Outcomes, values: Floats) -> Estimate:
    """The weighted mean over the rows that have a value."""
    known = ~np.isnan(values)
    with np.errstate(invalid="ignore"):
        return weighted_mean(values[known], outcomes.weight[known], _clusters(outcomes, known))


def _clusters(outcomes: Outcomes, rows: Mask) -> Ints | None:
    return None if outcomes.cluster is None else np.unique(outcomes.cluster[rows], return_inverse=True)[1]


def _averaged(repeats: list[Floats]) -> Floats:
    with np.errstate(invalid="ignore"):
        return np.asarray(np.nansum(repeats, axis=0) / np.sum(~np.isnan(repeats), axis=0))


def _single_folds(training: Training) -> Folds:
    units = listed_units(training)
    if units is None or len(units) > MAX_LEFT_OUT:
        raise FitwellError(
            f"Leave-one-out refits this model once for each row or group, and takes at most {MAX_LEFT_OUT:,}. Give a "
            "number of folds, such as 10."
        )
    if len(units) < 2:
        raise FitwellError("Leave-one-out needs at least 2 separate rows or groups, and there is only 1.")
    return Folds(len(units), lambda frame: np.searchsorted(units, units_of(frame)))


def _has_shortcut(estimator: Estimator, training: Training) -> bool:
    plain = estimator._is_maximum_likelihood() and estimator.preparation is None
    return plain and training.task.family.is_least_squares and not training.task.group


def _left_out_means(training: Training) -> Floats:
    """y - e / (1 - h) from one fit, above the fitted values. A row of leverage 1 alone informs some coefficient, and
    cannot be predicted.
    """
    problem = Problem.of(training.blocks(training.design()))
    solution = solve(problem, training.task.family)
    beta = problem.centred(solution.coefficients)
    root = problem.centred(solution.root)

    def one(x: Matrix) -> Floats:
        leverage = x.weight * np.concatenate([np.square(x.dense(rows) @ root).sum(axis=1) for rows in chunks(x)])
        fitted = x.times(beta) + x.offset
        return np.array([x.y - (x.y - fitted) / np.where(leverage < CERTAIN, 1 - leverage, np.nan), fitted])

    return np.hstack(list(problem.matrices.map(one)))
