"""Where a model's error comes from: too few rows, too much variance, or neither."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from fitwell.assess.resampling.cross_validation import known_mean
from fitwell.assess.resampling.refits import (
    by_row,
    danger_findings,
    listed_units,
    refitted,
    repeated,
    row_losses,
    summarised_findings,
    training_of,
    units_of,
)
from fitwell.core.arrays import Floats
from fitwell.core.display import Result, View
from fitwell.core.errors import FitwellError, require_choice, require_whole
from fitwell.core.finding import Finding, announce
from fitwell.core.metrics import Estimate
from fitwell.core.threads import each
from fitwell.core.words import counted, figure
from fitwell.engine.resamples import BootstrapResamples, stream
from fitwell.fitted.outcomes import Outcomes
from fitwell.learn.conventions import tabular
from fitwell.learn.estimator import Estimator
from fitwell.learn.training import Training
from fitwell.learn.validation import FoldSplit, Splits
from fitwell.table.reading.read import read_table
from fitwell.table.source import ROW, rows_of
from fitwell.table.values import numbers


@dataclass(frozen=True)
class CurvePoint:
    """`rows` is the mean number that trained a fold's model."""

    share: float
    rows: int
    training: float
    held_out: Estimate
    unscored: int


@dataclass(frozen=True, eq=False, repr=False)
class LearningCurve(Result):
    """`gain` is the fall in held-out loss from the second largest size to the largest, paired row by row."""

    loss_name: str
    points: tuple[CurvePoint, ...]
    gain: Estimate
    findings: tuple[Finding, ...]

    def table(self) -> pl.DataFrame:
        rows = [(it.share, it.rows, it.training, it.held_out.value, it.held_out.se, it.unscored) for it in self.points]
        return pl.DataFrame(
            rows, schema=["share", "rows", "training_loss", "loss", "std_error", "unscored"], orient="row"
        )

    def _view(self) -> View:
        verdict = "so more rows should help" if self.gain.low > 0 else "which is no clear gain"
        last = f"The last step lowered the loss by {figure(self.gain.value, 2)} ± {figure(self.gain.se, 2)}, {verdict}."
        return [self.table(), last, *map(str, self.findings)]


def learning_curve(
    estimator: Estimator,
    data: Any,
    y: Any = None,
    *,
    shares: Sequence[float] = (0.1, 0.2, 0.35, 0.5, 0.75, 1.0),
    folds: int = 5,
    seed: int = 0,
) -> LearningCurve:
    """Cross-validate on growing, nested shares of each fold's training rows. Every size is judged on the same rows.

    Parameters
    ----------
    estimator
        An estimator, which is copied for each fit and left as it is.
    data
        A frame, a file, or a folder or pattern of files.
    y
        The target, if the estimator's formula names none.
    shares
        Of each fold's training rows.
    folds
        Their number.
    seed
        Seeds all that is random, so that the same seed gives the same result.

    Returns
    -------
    LearningCurve
        With `table()`, and the `gain` from the second largest size to the largest.

    Examples
    --------
    >>> fw.learning_curve(fw.GLM("claims ~ age + region", family="poisson"), policies).table()
    """
    shares = sorted(set(np.ravel(shares).tolist()))
    if len(shares) < 2 or not 0 < shares[0] <= shares[-1] <= 1:
        raise FitwellError(f"`shares` must hold at least 2 numbers above 0 and up to 1, not {shares}.")
    training = training_of(estimator, data, y, seed)
    task = training.task
    if task.family.estimates_parameter or estimator._shared_options()["power"] == "estimate":
        task = refitted(estimator, training, "the whole table").model.task  # whose θ or power sets the loss
    outcomes = Outcomes(task, training.frame())
    splits = Splits(training, training.folds(folds, seed))
    labels = splits.folds.of(outcomes.frame)

    def one(share: float, split: FoldSplit) -> tuple[int, float, Floats, list[Finding]]:
        frame = split.train.frame()
        unit = np.unique(units_of(frame), return_inverse=True)[1]
        rank = stream(seed, split.fold).permutation(unit.max() + 1)
        seen = Outcomes(task, frame.filter(rank[unit] < share * len(rank)))
        part = f"a share of {share:g} of a fold, which `shares` sets"
        fitted = refitted(estimator, split.train.with_rows(rows_of(seen.frame)), part)
        unseen = Outcomes(task, outcomes.frame.filter(labels == split.fold))
        inside, outside = (row_losses(rows, fitted.model.mean(rows.frame)) for rows in (seen, unseen))
        return len(seen.frame), known_mean(seen, inside).value, outside, danger_findings(fitted)

    losses = np.full((len(shares), len(labels)), np.nan)
    rows, own = np.zeros((2, len(shares), splits.folds.count))
    warnings = []
    for size, share in enumerate(shares):
        for fold, result in enumerate(splits.map(partial(one, share))):
            rows[size, fold], own[size, fold], losses[size, labels == fold], found = result
            warnings.append(found)
    unscored = np.isnan(losses[:, labels >= 0])
    findings = [*training.findings, *summarised_findings(warnings)]
    if lost := int(unscored.any(axis=0).sum()):
        message = f"{counted(lost, 'held-out row')} could not be scored at some size, and every size leaves them out."
        findings.append(Finding("unscored-rows", "warning", message, "Fit with preparation=fw.Preparation()."))
    losses[:, np.isnan(losses).any(axis=0)] = np.nan
    points = tuple(
        CurvePoint(
            share, round(rows[at].mean()), own[at].mean(), known_mean(outcomes, losses[at]), int(unscored[at].sum())
        )
        for at, share in enumerate(shares)
    )
    with np.errstate(invalid="ignore"):
        gain = known_mean(outcomes, losses[-2] - losses[-1])
    announce(findings)
    return LearningCurve(training.task.loss_name, points, gain, tuple(findings))


@dataclass(frozen=True, eq=False, repr=False)
class BiasVariance(Result):
    """`parts` add up to the mean squared `error` on unseen rows."""

    error: Estimate
    parts: dict[str, Estimate]
    findings: tuple[Finding, ...]

    def table(self) -> pl.DataFrame:
        parts = self.parts | {"error": self.error}
        return pl.DataFrame([{"part": name, "value": it.value, "std_error": it.se} for name, it in parts.items()])

    def _view(self) -> View:
        return [self.table(), *map(str, self.findings)]


def bias_variance(
    estimator: Estimator, data: Any, y: Any = None, *, truth: Any = None, replicates: int = 50, seed: int = 0
) -> BiasVariance:
    """Split the squared error of out-of-bag predictions f into variance, E(f - Ef)², and the rest.

    The rest is squared bias plus noise. Only the true means can tell those apart. The bias is then that of the
    average fit to resamples of this one table, so it includes the table's own luck, which is about as large as the
    variance.

    Parameters
    ----------
    estimator
        An estimator, which is copied for each fit and left as it is.
    data
        A frame, a file, or a folder or pattern of files.
    y
        The target, if the estimator's formula names none.
    truth
        In a simulation, the true means: a column's name, or a value for each row. A named column is never a predictor.
    replicates
        The number of bootstrap fits.
    seed
        Seeds all that is random, so that the same seed gives the same result.

    Returns
    -------
    BiasVariance
        With the mean squared `error`, and its parts in `table()`.

    Examples
    --------
    >>> fw.bias_variance(fw.Tree("premium ~ age + bonus", cp=0.01), policies).table()
    """
    require_whole("replicates", replicates, 10)
    true_means, data = _truth(truth, data)
    training = training_of(estimator, data, y, seed)
    outcomes = Outcomes(training.task, training.frame())
    target = outcomes.observed
    findings = list(training.findings)
    count, first, second, warnings = _out_of_bag_errors(estimator, training, outcomes, replicates, seed)
    count = np.where(count > 1, count, np.nan)
    if np.isnan(count).all():
        raise FitwellError("No row could be scored out of bag. Fit with preparation=fw.Preparation().")
    if lost := int(np.isnan(count).sum()):
        message = f"Left out {counted(lost, 'row')} with fewer than 2 out-of-bag predictions."
        findings.append(Finding("unscored-rows", "warning", message, "Use more replicates, or a preparation."))
    residual = (first.T / count).T
    error = second / count
    variance = (error - by_row(residual**2)) * count / (count - 1)
    parts = {"variance": variance, "bias² + noise": error - variance}
    if true_means is None:
        message = (
            "Without the true means, squared bias cannot be told from noise. Their sum for the best of several "
            "models is an upper bound on the noise."
        )
        findings.append(Finding("bias-not-separable", "info", message, "In a simulation, give `truth`."))
    else:
        true_means = true_means[outcomes.frame[ROW].to_numpy() - 1]
        if true_means.shape != target.shape or not np.isfinite(true_means).all():
            raise FitwellError("`truth` must give a finite mean for each row, shaped like the predictions.")
        # Less the noise in the mean of few fits.
        bias = by_row((target + residual - true_means) ** 2) - variance / count
        parts = {"variance": variance, "bias²": bias, "noise": error - variance - bias}
    findings += summarised_findings(warnings)
    announce(findings)
    means = {name: known_mean(outcomes, values) for name, values in parts.items()}
    return BiasVariance(known_mean(outcomes, error), means, tuple(findings))


def _truth(truth: Any, data: Any) -> tuple[Floats | None, Any]:
    if truth is None:
        return None, data
    frame = read_table(tabular(data)).frame
    if isinstance(truth, str):
        require_choice("column", truth, frame.columns)
        return numbers(frame[truth]), frame.drop(truth)
    values = np.atleast_1d(np.asarray(truth, float))
    if len(values) != len(frame):
        raise FitwellError(f"`truth` has {len(values):,} values for {len(frame):,} rows. Give one for each row.")
    return values, data


def _out_of_bag_errors(
    estimator: Estimator, training: Training, outcomes: Outcomes, replicates: int, seed: int
) -> tuple[Floats, Floats, Floats, list[list[Finding]]]:
    """For each row: how many out-of-bag predictions it has, and the sums of their errors and squared errors."""
    frame = outcomes.frame
    target = outcomes.observed
    draws = BootstrapResamples(seed, listed_units(training))
    if training.task.time:
        raise FitwellError(f"Out-of-bag fits would train on later values of `{training.task.time}`. Give no time.")

    def one(index: int) -> tuple[Floats, list[Finding]]:
        counts = draws.counts(units_of(frame), [index])[:, 0]
        fitted = refitted(estimator, replace(training, rows=rows_of(repeated(frame, counts))), "a resample")
        means = np.full(target.shape, np.nan)
        means[counts == 0] = fitted.model.mean(frame.filter(counts == 0))
        return means - target, danger_findings(fitted)

    count = np.zeros(len(frame))
    first = np.zeros(target.shape)
    second = np.zeros(len(frame))
    warnings = []
    for residual, found in each(one, range(replicates)):
        count += ~np.isnan(by_row(residual))
        first += np.nan_to_num(residual)
        second += np.nan_to_num(by_row(residual**2))
        warnings.append(found)
    return count, first, second, warnings
