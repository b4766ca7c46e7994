"""Giving a frozen classifier other shares of its classes."""

from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl
from scipy.optimize import least_squares
from scipy.special import expit, logit

from fitwell.core.arrays import Floats
from fitwell.core.block import Block, Layout
from fitwell.core.errors import FitwellError
from fitwell.engine.newton import solve
from fitwell.engine.problem import Problem
from fitwell.fitted.blend import Blend
from fitwell.fitted.linear import Linear
from fitwell.fitted.model import Model
from fitwell.fitted.outcomes import Outcomes
from fitwell.fitted.predictor import Predictor
from fitwell.fitted.trees import Trees
from fitwell.table.source import Local


def with_prior(model: Model, frame: pl.DataFrame, prior: Floats, factors: Floats) -> Model:
    """Undo the multiplying of each class's weight by its factor, so that the rows' mean prediction is the `prior`.

    By Bayes's rule, each class's odds are divided by its factor. Under the logit link that shifts η; otherwise η is
    also stretched, by the slope that follows the rule best. The shift is then solved for, since the rule alone gives
    the prior only if the model is right.
    """
    task, predictor = model.task, model.predictor
    means = model.mean(frame).reshape(len(frame), -1)
    scored = ~np.isnan(means[:, 0])
    rows, odds = Outcomes(task, frame.filter(scored)), np.log(factors[0] / factors[1:])
    eta, start, stretch = predictor.eta(rows.frame), odds, 1.0
    if _adds(predictor) and task.family.link not in ("logit", "softmax"):
        wanted = expit(logit(np.clip(means[scored, 0], 0, 1)) + odds)
        block = Block(Layout(numbers=(1,)), (eta,), (), wanted, rows.weight, rows.offset)
        line = solve(Problem.of(Local([block])), task.family).coefficients
        start, stretch = line[:1], float(line[1])

    def full(shift: Floats) -> Floats:
        return np.r_[0, shift] if task.is_multiclass else np.asarray(shift[0])

    def misses(shift: Floats) -> Floats:
        new = stretch * eta + full(shift) if _adds(predictor) else _moved(predictor, full(shift), 1.0).eta(rows.frame)
        mean = task.family.mean(new if task.is_multiclass else new + rows.offset)
        shares = np.atleast_1d(np.average(mean, axis=0, weights=rows.weight))
        return np.asarray((shares / prior[-len(shares) :] - 1)[-len(shift) :])

    # A tree whose leaves are all pure has no odds to move, so the best shift need not be a root.
    shift = least_squares(misses, start, xtol=1e-12, ftol=1e-12, gtol=1e-12, max_nfev=30).x
    return replace(model, predictor=_moved(predictor, full(shift), stretch))


def _adds(predictor: Predictor) -> bool:
    """Whether its parts add up on the scale of η, and not on that of the mean."""
    if isinstance(predictor, Blend):
        return all(map(_adds, predictor.members))
    return not isinstance(predictor, Trees) or predictor.link == "identity"


def _moved(predictor: Predictor, shift: Floats, stretch: float) -> Any:
    match predictor:
        case Blend():
            return replace(predictor, members=tuple(_moved(member, shift, stretch) for member in predictor.members))
        case Linear():
            linear = predictor if predictor.design.intercept else _with_intercept(predictor)
            coefficients = stretch * linear.coefficients
            coefficients[0] += shift
            return replace(linear, coefficients=coefficients, root=None)
        case Trees() if _adds(predictor):
            nodes = replace(predictor.nodes, value=stretch * predictor.nodes.value)
            limits = predictor.limits and tuple(sorted(float(stretch * end + shift) for end in predictor.limits))
            return replace(predictor, nodes=nodes, base=stretch * predictor.base + shift, limits=limits)  # type: ignore[arg-type]
        case Trees():
            return _tilted(predictor, shift)
    raise FitwellError("The true prior can be restored only in Fitwell's own models. Leave the balancing out.")


def _tilted(trees: Trees, shift: Floats) -> Trees:
    """Trees that average probabilities, with the odds in every node multiplied by exp(`shift`)."""
    nodes, count = trees.nodes, len(trees.nodes.roots)
    if trees.link == "softmax":
        factors = np.exp(shift - shift.max())
        return replace(trees, nodes=replace(nodes, value=nodes.value * factors), base=trees.base * factors)
    value = expit(logit(np.clip(trees.base + count * nodes.value, 0, 1)) + shift) / count
    return replace(trees, nodes=replace(nodes, value=value), base=np.zeros(1))


def _with_intercept(linear: Linear) -> Linear:
    def padded(array: Floats) -> Floats:
        return np.insert(array, 0, 0.0, axis=0)

    design, aliased = replace(linear.design, intercept=True), tuple(column + 1 for column in linear.aliased)
    return Linear(design, padded(linear.coefficients), None, aliased, padded(linear.null_space))
