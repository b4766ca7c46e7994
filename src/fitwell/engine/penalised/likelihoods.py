"""One pass over coded rows: the deviance at some coefficients, with its gradient and information."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations_with_replacement
from math import inf
from typing import Protocol

import numpy as np
from scipy.linalg import helmert
from scipy.special import log_softmax

from fitwell.core.arrays import Floats, Ints
from fitwell.core.families import Family
from fitwell.engine.cumulative import CumulativeLogit
from fitwell.engine.penalised.gram import Gram
from fitwell.engine.penalised.matrix import CodedMatrix
from fitwell.engine.working import working

_NUDGE = 1e-6  # of η, for the slope of the working weights: about the square root of the rounding error


@dataclass(frozen=True)
class Expansion:
    """The deviance to second order. `pearson` is Pearson's χ², and `tilt` is as in `Quadratic`."""

    deviance: float
    pearson: float
    gradient: Floats
    gram: Gram
    tilt: Floats

    def __add__(self, other: "Expansion") -> "Expansion":
        if inf in (self.deviance, other.deviance):
            return _INVALID
        return Expansion(
            self.deviance + other.deviance,
            self.pearson + other.pearson,
            self.gradient + other.gradient,
            self.gram + other.gram,
            self.tilt + other.tilt,
        )


# Where some mean is impossible; its infinite deviance rejects the step.
_INVALID = Expansion(inf, inf, np.zeros(0), Gram(np.zeros((0, 0))), np.zeros(0))

Variances = Sequence[tuple[Ints, Floats]]  # for each random effect, its columns and each level's own covariance


class Likelihood(Protocol):
    def expansion(self, x: CodedMatrix, beta: Floats, variances: Variances) -> Expansion: ...


@dataclass(frozen=True)
class FamilyLikelihood:
    """A family with one linear predictor. Its weights are the expected information, unless `observed`."""

    family: Family
    observed: bool = False

    def expansion(self, x: CodedMatrix, beta: Floats, variances: Variances) -> Expansion:
        eta = x.times(beta)
        eta += x.offset
        deviance, score, weight = working(self.family, x.y, x.weight, eta, self.observed)
        if deviance == inf:
            return _INVALID
        tilt = np.zeros(len(beta))
        if variances:
            nudged = working(self.family, x.y, x.weight, eta + _NUDGE, self.observed).weight
            tilt = x.transposed_times((nudged - weight) / _NUDGE * _row_variances(x, variances))
        pearson = float(score @ (score / np.maximum(weight, np.finfo(float).tiny)))
        return Expansion(deviance, pearson, x.transposed_times(score), x.sandwich(weight), tilt)


def _row_variances(x: CodedMatrix, variances: Variances) -> Floats:
    """The variance of each row's η that its own levels' effects give, were all other coefficients known.

    Times the slope of the weights, that is the slope of log |H| in η. Leaving it out is penalised quasi-likelihood,
    which understates the variance of small groups. With it, the criterion is Laplace's approximation.
    """
    total = np.zeros(len(x))
    by_first_column = {int(coded.part.columns[0]): coded for coded in x.coded}
    for columns, covariances in variances:
        parts = [by_first_column[int(column)] for column in columns[0]]
        for a, first in enumerate(parts):
            for b, second in enumerate(parts):
                total += first.scaled(second.scaled(covariances[:, a, b].take(first.code)))
    return total


@dataclass(frozen=True)
class OrdinalLikelihood:
    """Ordered classes. The first threshold is 0, and the others are the coefficients of these `columns`, which
    the model matrix leaves empty.
    """

    likelihood: CumulativeLogit
    columns: Ints

    def expansion(self, x: CodedMatrix, beta: Floats, variances: Variances) -> Expansion:
        columns = self.columns
        thresholds = np.r_[0, beta[columns]]
        if not (np.diff(thresholds) > 0).all():
            return _INVALID
        found = self.likelihood.derivatives(x, x.times(beta) + x.offset, thresholds)
        gradient = x.transposed_times(found.score)
        gradient[columns] = found.gradient[1:]
        gram = x.sandwich(found.weight).dense
        gram[columns] = found.cross[1:]
        gram[:, columns] = found.cross[1:].T
        gram[np.ix_(columns, columns)] = found.gram[1:, 1:]
        return Expansion(found.deviance, found.deviance, gradient, Gram(gram), np.zeros(len(beta)))


@dataclass(frozen=True)
class MultinomialLikelihood:
    """More than two classes. The coefficients are those of one contrast between the classes after another.

    The contrasts are orthonormal and sum to 0, so a penalty that they share favours no class. An offset has a
    column for each class.
    """

    classes: int

    @property
    def contrasts(self) -> Floats:
        """A row for each contrast, and a column for each class."""
        return np.asarray(helmert(self.classes))

    def expansion(self, x: CodedMatrix, beta: Floats, variances: Variances) -> Expansion:
        contrasts = self.contrasts
        count = len(contrasts)
        logs = log_softmax(contrasts.T @ [x.times(part) for part in beta.reshape(count, -1)] + x.offset.T, axis=0)
        observed = x.y.astype(int)
        own = logs[observed, np.arange(len(x))]
        mu = np.exp(logs)
        means = contrasts @ mu
        gradient = [x.transposed_times(x.weight * row) for row in contrasts[:, observed] - means]
        gram = np.empty((count, x.shape.width, count, x.shape.width))
        for a, b in combinations_with_replacement(range(count), 2):
            covariance = (contrasts[a] * contrasts[b]) @ mu - means[a] * means[b]
            gram[a, :, b] = gram[b, :, a] = x.sandwich(x.weight * covariance).dense
        return Expansion(
            -2 * float(x.weight @ own),
            float(x.weight @ np.expm1(np.minimum(-own, 300))),
            np.concatenate(gradient),
            Gram(gram.reshape(len(beta), len(beta))),
            np.zeros(len(beta)),
        )
