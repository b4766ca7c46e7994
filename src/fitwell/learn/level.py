"""Moving the level of a frozen model: so that it balances, or to give a classifier other shares of its classes."""

from dataclasses import replace

import numpy as np
import polars as pl
import scipy
from scipy.special import expit, logit

from fitwell.core.arrays import Floats
from fitwell.core.block import Block, Layout
from fitwell.core.finding import Finding, Severity
from fitwell.engine.cumulative import CumulativeLogit
from fitwell.engine.newton import solve
from fitwell.engine.problem import Problem
from fitwell.fitted.model import Model, by_class, weights
from fitwell.fitted.outcomes import Outcomes
from fitwell.fitted.predictor import Predictor
from fitwell.learn.thresholds import with_shares, with_thresholds
from fitwell.learn.training import Training
from fitwell.table.source import WEIGHT, Local

OFF_BALANCE = "off-balance"  # the finding's code

_NOTABLE_IMBALANCE = 0.01  # of the total: about the rounding of a tariff
_SERIOUS_IMBALANCE = 0.05  # of the total: about an insurer's whole margin
_MAX_ROWS = 300_000  # a mean prediction over so many is within about 0.1% of that over all
_ROUNDING = 1e-9  # of the outcome's size: a model that misses by less balances already
_ERRORS = 3  # within so many of a sample's standard errors, an imbalance may be the sample's own


def off_balance(model: Model, training: Training) -> list[Finding]:
    """Says so if a maximum-likelihood fit misses the actual total of its own rows by enough to matter."""
    task = model.task
    if task.family.is_canonical or task.outputs > 1:
        return []

    def totals(frame: pl.DataFrame) -> Floats:
        rows = Outcomes(task, frame)
        return np.array([rows.weight @ model.mean(frame), rows.weight @ rows.y, np.count_nonzero(rows.y < 0)])

    predicted, actual, negative = training.rows.reduce(totals)
    if negative or not actual or not abs(imbalance := predicted / actual - 1) > _NOTABLE_IMBALANCE:
        return []
    message = (
        f"The model is off balance: over its own rows, it predicts {abs(imbalance):.1%} "
        f"{'more' if imbalance > 0 else 'less'} than the actual total of `{task.target}`. The {task.family.name} "
        f"family's {task.family.link} link does not make totals agree."
    )
    remedy = f"For totals, multiply the predictions by {actual / predicted:.4f}. A study's models are balanced."
    severity: Severity = "warning" if abs(imbalance) > _SERIOUS_IMBALANCE else "info"
    return [Finding(OFF_BALANCE, severity, message, remedy, (task.target,), {"ratio": float(predicted / actual)})]


def balanced(model: Model, training: Training) -> Model:
    """The model with its η shifted, so that it predicts the training rows' actual total, or that of each class.

    Only a canonical link with a free intercept gives that by itself. A gamma or Tweedie fit can miss by a tenth.
    Ordered classes have their thresholds moved instead.
    """
    task = model.task
    if task.family.is_ordered:
        return with_thresholds(model, training)

    def as_given(frame: pl.DataFrame) -> Outcomes:
        return Outcomes(task, frame.with_columns(pl.Series(WEIGHT, weights(task, frame))))

    def totals(frame: pl.DataFrame) -> Floats:
        rows = as_given(frame)
        return np.append(rows.weight @ rows.observed, rows.volume.sum())

    sums = training.rows.reduce(totals)
    rate = sums[:-1] / sums[-1]
    sample = training.sample(_MAX_ROWS)
    rows = as_given(sample.frame())
    eta = model.predictor.eta(rows.frame)
    excess = rows.weight[:, None] * _means(rows, eta) - np.outer(rows.volume, rate)
    size = rows.weight @ np.abs(rows.observed)
    noise = _ERRORS * np.linalg.norm(excess, axis=0) * np.sqrt(1 - sample.count / training.count)
    if not (np.abs(excess.sum(axis=0)) > np.maximum(noise, _ROUNDING * size)).any():
        return model
    goal = rate * rows.volume.sum()
    start = np.zeros(max(len(rate) - 1, 1))
    return _shifted(model, rows, eta, goal, np.where(size > 0, size, 1), start)


def with_prior(model: Model, frame: pl.DataFrame, prior: Floats, factors: Floats) -> Model:
    """Undo the multiplying of each class's weight by its factor, so that the rows' mean prediction is the `prior`.

    By Bayes's rule, each class's odds are divided by its factor. Under the logit link that shifts η; otherwise η is
    also stretched, by the slope that follows the rule best. The shift is then solved for, since the rule alone gives
    the prior only if the model is right.
    """
    task = model.task
    predictor = model.predictor
    means = model.mean(frame).reshape(len(frame), -1)
    scored = ~np.isnan(means[:, 0])
    rows = Outcomes(task, frame.filter(scored))
    if task.family.is_ordered:
        return with_shares(model, rows.frame, CumulativeLogit.of(prior, len(rows.frame)))
    odds = np.log(factors[0] / factors[1:])
    eta = predictor.eta(rows.frame)
    start = odds
    stretch = 1.0
    if not predictor.averages_means and task.family.link not in ("logit", "softmax"):
        wanted = expit(logit(np.clip(means[scored, 0], 0, 1)) + odds)
        block = Block(Layout(numbers=(1,)), (eta,), (), wanted, rows.weight, rows.offset)
        line = solve(Problem.of(Local([block])), task.family).coefficients
        start = line[:1]
        stretch = float(line[1])

    goal = (prior if task.outputs > 1 else prior[1:]) * rows.weight.sum()
    return _shifted(model, rows, eta, goal, goal, start, stretch)


def _shifted(
    model: Model, rows: Outcomes, eta: Floats, goal: Floats, size: Floats, start: Floats, stretch: float = 1.0
) -> Model:
    """Solves for the shift of η at which the predicted totals are the `goal`. Imbalances are measured against
    `size`.
    """
    task = model.task
    is_binary = task.family.support.is_proportion and task.outputs == 1
    is_additive = not model.predictor.averages_means or (task.family.link in ("log", "softmax") and not is_binary)

    def full(shift: Floats) -> Floats:
        return np.r_[0, shift] if task.linear_predictors > 1 else np.asarray(shift[0])

    def moved(shift: Floats) -> Predictor:
        return model.predictor.shifted(full(shift), stretch, task.family)

    def imbalances(shift: Floats) -> Floats:
        new = stretch * eta + full(shift) if is_additive else moved(shift).eta(rows.frame)
        return np.asarray(((rows.weight @ _means(rows, new) - goal) / size)[-len(shift) :])

    # A tree whose leaves are all pure has no odds to move, so the best shift need not be a root.
    scale = 1.0 if task.family.link in ("log", "logit", "softmax") else float(np.abs(eta).mean()) or 1.0
    found = scipy.optimize.least_squares(
        lambda x: imbalances(scale * x), start / scale, xtol=1e-12, ftol=1e-12, gtol=None, max_nfev=30
    )
    return replace(model, predictor=moved(scale * found.x))


def _means(rows: Outcomes, eta: Floats) -> Floats:
    with np.errstate(all="ignore"):
        return by_class(rows.task.family.mean(eta + rows.offset if rows.task.family.takes_offset else eta))
