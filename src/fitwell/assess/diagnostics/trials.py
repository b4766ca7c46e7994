"""Trying a remedy: fitting it, and measuring what it changes."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np
import polars as pl

from fitwell.assess.diagnostics.remedies import HeldOutPrediction, Regression, Remedy
from fitwell.core.arrays import Floats
from fitwell.core.errors import FitwellError
from fitwell.core.metrics import Estimate, weighted_mean
from fitwell.core.words import figure, listed
from fitwell.fitted.outcomes import Outcomes
from fitwell.learn.glm import GLM
from fitwell.learn.training import Training
from fitwell.learn.validation import Splits
from fitwell.table.source import collect, rows_of

Verdict = Literal["helps", "mixed", "no clear gain", "hurts", "matters", "changes little", "failed"]

_ERRORS_DIFFER = 1.15  # the ratio of two standard errors that would change how a coefficient is read
_HARMLESS = 0.005  # the share of the loss that a simpler or likelier model may cost


@dataclass(frozen=True)
class RemedyEffect:
    """A cross-validated measure without and with a remedy, on the same rows. Lower is better; `change` is paired."""

    measure: str
    before: float
    after: float
    change: Estimate

    @property
    def is_costly(self) -> bool:
        return self.change.low > 0 and self.change.value > _HARMLESS * self.before

    def __str__(self) -> str:
        return (
            f"Cross-validated {self.measure} goes from {figure(self.before, 5)} to {figure(self.after, 5)}, a change "
            f"of {figure(self.change.value)} with a standard error of {figure(self.change.se, 2)}."
        )


@dataclass(frozen=True, eq=False)
class RemedyTrial:
    """A remedy that was tried. The first of its `comparisons` decides the verdict, or without one its `estimates` do:
    `term`, `estimate`, `std_error`, `estimate_after` and `std_error_after`. A "mixed" remedy describes the target's
    distribution better, and predicts its mean worse.
    """

    remedy: str
    verdict: Verdict
    effect: str
    code: str
    comparisons: tuple[RemedyEffect, ...] = ()
    estimates: pl.DataFrame | None = None

    @property
    def helps(self) -> bool:
        """Whether it improves the model in some way, or changes what its coefficients say."""
        return self.verdict in ("helps", "mixed", "matters")


@dataclass(frozen=True, eq=False)
class RemedyTester:
    """Tries remedies against `base`. Estimates come from all of `training`, and losses from folds of `sample`."""

    base: Regression
    training: Training
    sample: Training
    folds: int
    seed: int
    densities: bool  # whether the base has a likelihood to compare

    def trial(self, remedy: Remedy) -> RemedyTrial:
        if remedy.aim in ("errors", "estimates"):
            remedy = self._without_ridge(remedy)
        try:
            verdict, effect, comparisons, estimates = self._judged(remedy)
        except FitwellError as error:
            return RemedyTrial(remedy.description, "failed", f"It could not be tried. {error}", remedy.code(self.base))
        return RemedyTrial(remedy.description, verdict, effect, remedy.code(self.base), comparisons, estimates)

    def _without_ridge(self, remedy: Remedy) -> Remedy:
        """A GLM with a ridge has no errors."""
        return replace(remedy, options={**remedy.options, "ridge": 0.0}) if isinstance(self.base, GLM) else remedy

    def _judged(self, remedy: Remedy) -> tuple[Verdict, str, tuple[RemedyEffect, ...], pl.DataFrame | None]:
        if remedy.aim in ("errors", "estimates"):
            estimates = self._estimates(remedy)
            matters, effect = (_errors if remedy.aim == "errors" else _shifts)(estimates)
            return "matters" if matters else "changes little", effect, (), estimates
        comparisons = self._compared(remedy)
        first = comparisons[0]
        effect = " ".join(map(str, comparisons))
        if remedy.aim != "simplicity":
            if first.change.high >= 0:
                return "hurts" if first.change.low > 0 else "no clear gain", effect, comparisons, None
            return "mixed" if comparisons[-1].is_costly else "helps", effect, comparisons, None
        estimates = self._estimates(self._without_ridge(remedy))
        matters, errors = _errors(estimates)
        return (
            "hurts" if first.is_costly else "helps",
            effect + (f" {errors}" if matters else ""),
            comparisons,
            estimates,
        )

    @cached_property
    def _splits(self) -> Splits:
        frame = self.sample.frame()
        text = frame.select(pl.col(pl.String))  # coded once here, and not again in every fit
        frame = frame.with_columns(column.cast(pl.Enum(column.drop_nulls().unique().sort())) for column in text)
        sample = self.sample.with_rows(rows_of(frame))
        return Splits(sample, sample.folds(self.folds, self.seed), reused=True)

    @cached_property
    def _tests(self) -> list[pl.DataFrame]:
        return [collect(self._splits.split(fold).test) for fold in range(self._splits.folds.count)]

    @cached_property
    def _before(self) -> HeldOutPrediction:
        return self._held_out(Remedy("", "loss"), self.densities)

    def _held_out(self, remedy: Remedy, densities: bool) -> HeldOutPrediction:
        base = self.base  # a cluster is sent what the job refers to, and needs no more than these
        tests = self._tests
        parts = list(self._splits.map(lambda split: remedy.forecast(base, split.train, tests[split.fold], densities)))
        return HeldOutPrediction(
            np.concatenate([p.mean for p in parts]), np.concatenate([p.log_density for p in parts])
        )

    def _compared(self, remedy: Remedy) -> tuple[RemedyEffect, ...]:
        """Always by the first model's own loss and weights, over the rows that both models can score."""
        densities = remedy.aim == "likelihood" and self.densities
        before = self._before
        after = self._held_out(remedy, densities)
        task = self.sample.task
        both = np.isfinite(before.mean + after.mean)
        if both.sum() < len(both) / 2:
            raise FitwellError("Most held-out rows have levels that the other folds lack. Merge the thin levels.")
        rows = Outcomes(task, pl.concat(self._tests).filter(both))

        def compared(measure: str, old: Floats, new: Floats, weight: Floats) -> RemedyEffect:
            if not np.isfinite(old + new).all():
                raise FitwellError("Some held-out rows get a mean that the family cannot have.")
            first, second = (weighted_mean(losses, weight).value for losses in (old, new))
            return RemedyEffect(measure, first, second, weighted_mean(new - old, weight, rows.cluster))

        loss = compared(task.loss_name, rows.losses(before.mean[both]), rows.losses(after.mean[both]), rows.weight)
        if not densities:
            return (loss,)
        copies = rows.weight if task.weights_count_rows else np.ones(len(rows.y))
        old = -before.log_density[both]
        new = -after.log_density[both]
        return compared("negative log-likelihood", old, new, copies), loss

    @cached_property
    def _coefficients(self) -> pl.DataFrame:
        return self._fitted(self._without_ridge(Remedy("", "estimates")))

    def _fitted(self, remedy: Remedy) -> pl.DataFrame:
        return remedy.fit(self.base, self.training).coefficients().select("term", "estimate", "std_error")

    def _estimates(self, remedy: Remedy) -> pl.DataFrame:
        after = self._fitted(remedy)
        return self._coefficients.join(
            after, "term", "full", suffix="_after", coalesce=True, maintain_order="left_right"
        )


def _largest(estimates: pl.DataFrame, change: pl.Expr) -> tuple[str, float, float, float, float, float]:
    """The coefficient that changes most, with its change. The intercept counts only if it is alone."""
    table = estimates.with_columns(change=change.abs()).filter(pl.col("change").is_finite())
    if table.is_empty():
        raise FitwellError("No coefficient has a standard error in both fits.")
    return table.sort(pl.col("term") != "Intercept", "change", maintain_order=True).row(-1)


def _errors(estimates: pl.DataFrame) -> tuple[bool, str]:
    term, _, before, _, after, change = _largest(estimates, (pl.col("std_error_after") / pl.col("std_error")).log())
    effect = f"The standard error that changes most is that of `{term}`, from {figure(before)} to {figure(after)}."
    return bool(change >= np.log(_ERRORS_DIFFER)), effect


def _shifts(estimates: pl.DataFrame) -> tuple[bool, str]:
    error = pl.min_horizontal("std_error", "std_error_after")
    term, before, _, after, _, change = _largest(estimates, (pl.col("estimate_after") - pl.col("estimate")) / error)
    effect = (
        f"The estimate that moves most is that of `{term}`, from {figure(before)} to {figure(after)}, which is "
        f"{figure(change, 2)} standard errors."
    )
    lost = estimates.filter(pl.col("estimate").is_not_null() & pl.col("estimate_after").is_null())["term"]
    return change >= 1 or len(lost) > 0, effect + (
        f" {listed(lost)} can no longer be estimated." if len(lost) > 0 else ""
    )
