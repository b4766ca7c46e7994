"""A model under construction: an equation for η, or one for each class."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import inf

import numpy as np
from scipy.special import logsumexp

from fitwell.core.arrays import Floats
from fitwell.core.families import Binomial, Family, Multinomial
from fitwell.design.terms import Design, Term
from fitwell.engine.products import Products, moments, times
from fitwell.engine.working import Working, working
from fitwell.fitted.linear import Linear
from fitwell.learn.readable.pieces import Feature, axes_of, products
from fitwell.learn.readable.space import Binned, Space
from fitwell.table.source import Source

_MOST_STEPS, _MOST_HALVINGS, _CONVERGED = 12, 12, 1e-7


@dataclass(frozen=True, eq=False)
class Equation:
    """η = Σ beta × feature, the intercept first. It minimises deviance + Σ penalty × beta²."""

    features: tuple[Feature, ...]
    beta: Floats
    penalty: Floats

    @cached_property
    def columns(self) -> Products:
        return products(self.features)

    def eta(self, rows: Binned) -> Floats:
        return times(self.columns, rows.bins, rows.values, self.beta)


def response(family: Family, rows: Binned, etas: Sequence[Floats], k: int) -> Working:
    """What each row tells equation k. Given the other classes, one class is a logistic regression with an offset."""
    if not isinstance(family, Multinomial):
        return working(family, rows.y, rows.weight, etas[0] + rows.offset)
    others = logsumexp([eta for j, eta in enumerate(etas) if j != k], axis=0)
    return working(Binomial(link="logit"), (rows.y == k).astype(float), rows.weight, etas[k] - others)


def losses(family: Family, rows: Binned, equations: Sequence[Equation]) -> Floats:
    """Each row's loss, which is infinite if its mean is one that the family cannot have."""
    etas = [equation.eta(rows) for equation in equations]
    with np.errstate(all="ignore"):
        mean = family.mean(np.transpose(etas) if isinstance(family, Multinomial) else etas[0] + rows.offset)
        return np.nan_to_num(family.loss(rows.y, mean), nan=inf, posinf=inf)


def polished(space: Space, family: Family, blocks: Source[Binned], start: Sequence[Equation]) -> list[Equation]:
    """The same features and penalties, fitted to all of the blocks by Newton steps that keep every sign allowed."""
    equations = list(start)

    def sums(k: int, trial: Equation) -> tuple[float, Floats, Floats]:
        model = [*equations[:k], trial, *equations[k + 1 :]]

        def one(rows: Binned) -> Floats:
            total = np.zeros((len(trial.beta) + 2, len(trial.beta)))
            if len(rows):
                total[0, 0], score, weight = response(family, rows, [equation.eta(rows) for equation in model], k)
                if total[0, 0] < inf:
                    total[2:], total[1], _ = moments(trial.columns, rows.bins, rows.values, score, weight)
            return total

        total, pull = blocks.reduce(one), trial.penalty * trial.beta
        return total[0, 0] + pull @ trial.beta, total[1] - pull, total[2:] + np.diag(trial.penalty)

    latest = None
    for _ in range(_MOST_STEPS):
        moved = False
        for k, equation in enumerate(equations):
            objective, gradient, gram = latest if latest and len(equations) == 1 else sums(k, equation)
            signs = np.array([space.sign(feature) for feature in equation.features])
            step = _step(gram, gradient, equation.beta, signs)
            for _ in range(_MOST_HALVINGS if step @ gradient > _CONVERGED * objective else 0):
                trial = replace(equation, beta=equation.beta + step)
                if (latest := sums(k, trial))[0] < objective:
                    equations[k], moved = trial, True
                    break
                step = step / 2
        if not moved:
            break
    return equations


def _step(gram: Floats, gradient: Floats, beta: Floats, signs: Floats) -> Floats:
    """Newton's step, with any coefficient that would take a forbidden sign brought to 0 instead."""
    free = np.ones(len(beta), bool)
    while True:
        step = np.where(free, 0, -beta)
        step[free] = np.linalg.lstsq(gram[np.ix_(free, free)], (gradient - gram @ step)[free], rcond=1e-13)[0]
        if not (wrong := (beta + step) * signs < 0).any():
            return step
        free &= ~wrong


def frozen(space: Space, equations: Sequence[Equation]) -> Linear:
    """The equations as an ordinary linear predictor, with a term for each feature, main effects first."""
    effects = [dict(zip(equation.features, equation.beta, strict=True)) for equation in equations]
    features = sorted(
        {feature for effect in effects for feature, beta in effect.items() if feature and beta},
        key=lambda feature: (len(feature), axes_of(feature), [(-piece.shape.sum(), piece) for piece in feature]),
    )
    terms = (Term(space.label(axes_of(f)), tuple(space.axes[p.axis].variable(p) for p in f)) for f in features)
    beta = np.array([[effect.get(feature, 0.0) for effect in effects] for feature in [(), *features]])
    return Linear(Design(tuple(terms)), beta if len(equations) > 1 else beta[:, 0])
