"""Weighted sums of a model's predictions, with their standard errors."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import inf, sqrt
from typing import Any, Protocol

import numpy as np
import polars as pl

from fitwell.assess.inputs import Fitted
from fitwell.assess.resampling.refits import training_of
from fitwell.core.arrays import Floats
from fitwell.core.errors import require_whole
from fitwell.core.families import Family
from fitwell.fitted.linear import Linear
from fitwell.fitted.model import Model, by_class
from fitwell.fitted.model_of import model_of
from fitwell.fitted.refits import stored_refits
from fitwell.fitted.wald import roots
from fitwell.learn.validation import FoldFits
from fitwell.table.source import OFFSET
from fitwell.table.values import numbers

STEP = 1e-5  # of a central difference, as a share of what it changes: near the cube root of a float's precision

Weights = Any  # a sparse matrix, with a row for each sum and a column for each row of a frame


class Uncertainty(Protocol):
    """How sums of predictions would vary between training tables. Tests take t on `df` degrees of freedom."""

    @property
    def df(self) -> float: ...

    def sensitivity(self, frame: pl.DataFrame, weights: Weights) -> Floats:
        """By sum, output and source of variation. It adds up as the sums do, so a difference's is the difference."""

    def errors(self, sensitivity: Floats) -> Floats: ...


def means_of(model: Model, frame: pl.DataFrame) -> Floats:
    """With a column for each output, and on the target's own scale if the model has a smearing estimate."""
    return by_class(model.retransformed(model.mean(frame)))


@dataclass(frozen=True)
class DeltaMethod:
    """The variance g'Vg, for a sum's gradient g in the coefficients and any thresholds, and their covariance V."""

    model: Model
    linear: Linear

    @property
    def df(self) -> float:
        return self.model.test_df or inf

    def sensitivity(self, frame: pl.DataFrame, weights: Weights) -> Floats:
        matrix = self.linear.design.sparse_matrix(frame)
        eta = by_class(self.linear.eta(frame)) + numbers(frame[OFFSET])[:, None]
        step = STEP * (np.nanmean(np.abs(eta)) or 1)
        family = self.model.task.family
        gradients = []
        for direction in step * np.eye(eta.shape[1]):
            change = self._means(family, eta + direction) - self._means(family, eta - direction)
            slopes = np.nan_to_num(change) / (2 * step)
            gradient = np.stack([(weights.multiply(slope) @ matrix).toarray() for slope in slopes.T], axis=1)
            gradient[..., list(self.linear.aliased)] = 0
            gradients.append(gradient)
        for direction in STEP * np.eye(len(family.thresholds)):
            raised, lowered = (family.with_thresholds(family.thresholds + move) for move in (direction, -direction))
            slopes = np.nan_to_num(self._means(raised, eta) - self._means(lowered, eta)) / (2 * STEP)
            gradients.append((weights @ slopes)[..., None])
        return np.concatenate(gradients, axis=2)

    def errors(self, sensitivity: Floats) -> Floats:
        gradients = sensitivity.reshape(-1, sensitivity.shape[-1])
        of_coefficients, of_thresholds = np.hsplit(gradients, [self.linear.coefficients.size])
        flat = roots(self.linear, of_coefficients)
        if self.linear.threshold_root is not None:
            flat += of_thresholds @ self.linear.threshold_root
        return np.asarray(np.linalg.norm(flat, axis=1).reshape(sensitivity.shape[:-1]))

    def _means(self, family: Family, eta: Floats) -> Floats:
        with np.errstate(all="ignore"):
            return by_class(self.model.retransformed(family.mean(eta if eta.shape[1] > 1 else eta[:, 0])))


@dataclass(frozen=True)
class Jackknife:
    """From K models, each fitted without one fold, a sum θ has the variance (K - 1) / K Σ (θ_k - their mean)²."""

    model: Model
    refits: Sequence[Model]

    @property
    def df(self) -> float:
        return len(self.refits) - 1

    def sensitivity(self, frame: pl.DataFrame, weights: Weights) -> Floats:
        sums = []
        for refit in self.refits:
            means = means_of(refit, frame)
            if np.isnan(means).any():  # a refit may lack a rare level
                means = np.where(np.isnan(means), means_of(self.model, frame), means)
            sums.append(weights @ np.nan_to_num(means))
        return np.stack(sums, axis=2)

    def errors(self, sensitivity: Floats) -> Floats:
        return np.asarray(sensitivity.std(axis=-1) * sqrt(self.df))


def uncertainty_of(model: Model, refits: Sequence[Model] = ()) -> Uncertainty | None:
    """By the `refits` if there are any, or else by the model's covariance, or else by the refits that it stores."""
    linear = model.predictor.linear
    if not refits and linear is not None and linear.root is not None:
        return DeltaMethod(model, linear)
    refits = refits or stored_refits(model)
    return Jackknife(model, refits) if len(refits) > 1 else None


def refits_of(fitted: Fitted, data: Any, folds: int | None, seed: int) -> list[Model]:
    """An estimator's models without each of some folds of its training rows, which keep groups whole."""
    if folds is None:
        return []
    require_whole("folds", folds, 2)
    model_of(fitted)
    training = training_of(fitted, data, None, seed)  # type: ignore[arg-type]  # which refuses a frozen model
    # Folds in time train on nested rows, whose scatter measures nothing.
    plan = replace(training, task=replace(training.task, time=None)).folds(folds, seed)
    return FoldFits.of(fitted, training, plan).models  # type: ignore[arg-type]
