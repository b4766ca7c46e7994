"""Maximum likelihood for hurdle (Mullahy, 1986) and zero-inflated (Lambert, 1992) counts.

A row's log-likelihood depends on three numbers: η, the log of the count part's mean; log θ; and ζ, the linear predictor
of the zero part. Newton's method takes the coefficients of both parts and log θ together.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from math import exp, inf, log
from typing import NamedTuple

import numpy as np
from scipy.special import betaln, digamma, expit, gammaln, log_expit, zeta

from fitwell.core.arrays import Floats, Ints
from fitwell.core.families import Family
from fitwell.core.families.negative_binomial import MAX_THETA
from fitwell.engine.matrix import Matrix
from fitwell.engine.minimise import Minimum, minimise
from fitwell.engine.problem import Problem, Sums
from fitwell.engine.working import working

COUNT = 0  # a row's parameters, as indices of its derivatives: the linear predictor of the counts
THETA = 1  # log θ, of the negative binomial
ZERO = 2  # the linear predictor of the zeros


class TwoPartRowTerms(NamedTuple):
    """Each row's log-likelihood, and its first and second derivatives by COUNT, THETA and ZERO."""

    value: Floats
    score: Floats
    hessian: Floats


RowLikelihood = Callable[[Matrix, Floats, float | None, Floats], TwoPartRowTerms]  # of η, θ and ζ, without the offset


def hurdle_terms(binary: Family, x: Matrix, eta: Floats, theta: float | None, of_zero: Floats) -> TwoPartRowTerms:
    """A `binary` model of whether there is any count, and counts truncated at 0. The offset enters both."""
    eta = eta + x.offset
    is_positive = x.y > 0
    counts = _count_terms(x.y, eta, theta)
    none = _count_terms(np.zeros(len(x)), eta, theta)
    odds = 1 / np.expm1(-none.value)
    value = is_positive * (counts.value - np.log(-np.expm1(none.value)))
    score = is_positive * (counts.score + odds * none.score)
    hessian = is_positive * (counts.hessian + odds * (none.hessian + (1 + odds) * _outer(none.score)))
    events = is_positive.astype(float)
    _, score[ZERO], information = working(binary, events, np.ones(len(x)), of_zero + x.offset)
    hessian[ZERO, ZERO] = -information
    return TwoPartRowTerms(value - binary.unit_deviance(events, binary.mean(of_zero + x.offset)) / 2, score, hessian)


def inflated_terms(x: Matrix, eta: Floats, theta: float | None, of_zero: Floats) -> TwoPartRowTerms:
    """A certain 0 with the log odds ζ, and otherwise a count. The offset enters the counts alone."""
    counts = _count_terms(x.y, eta + x.offset, theta)
    is_zero = x.y == 0
    prior = expit(of_zero)
    posterior = is_zero * expit(of_zero - counts.value)
    value = log_expit(-of_zero) + np.where(is_zero, np.logaddexp(of_zero, counts.value), counts.value)
    score = (1 - posterior) * counts.score
    score[ZERO] = posterior - prior
    difference = counts.score.copy()  # between the scores of the two states
    difference[ZERO] = -1
    hessian = (1 - posterior) * (counts.hessian + posterior * _outer(difference))
    hessian[ZERO, ZERO] -= prior * expit(-of_zero)
    return TwoPartRowTerms(value, score, hessian)


def _count_terms(y: Floats, eta: Floats, theta: float | None) -> TwoPartRowTerms:
    """Negative binomial or, without a θ, Poisson."""
    mu = np.exp(eta)
    score = np.zeros((3, len(y)))
    hessian = np.zeros((3, 3, len(y)))
    if theta is None:
        score[COUNT] = y - mu
        hessian[COUNT, COUNT] = -mu
        return TwoPartRowTerms(y * eta - mu - gammaln(y + 1), score, hessian)
    share = mu / (mu + theta)
    log_ratio = np.log1p(mu / theta)
    score[COUNT] = (y - mu) * theta / (mu + theta)
    value = y * np.log(share) - theta * log_ratio
    score[THETA] = -theta * log_ratio - score[COUNT]
    bend = theta * share + (1 - share) * score[COUNT]
    some = y > 0  # the gamma functions are dear, and cancel at 0
    shifted = y[some] + theta
    value[some] -= np.log(shifted) + betaln(theta, y[some] + 1)
    score[THETA, some] += theta * (digamma(shifted) - digamma(theta))
    bend[some] += theta**2 * (zeta(2, shifted) - zeta(2, theta))
    hessian[COUNT, COUNT] = -(y + theta) * share * theta / (mu + theta)
    hessian[COUNT, THETA] = share * score[COUNT]
    hessian[THETA, COUNT] = hessian[COUNT, THETA]
    hessian[THETA, THETA] = score[THETA] + bend
    return TwoPartRowTerms(value, score, hessian)


def _outer(score: Floats) -> Floats:
    return np.asarray(score[:, None] * score)


@dataclass(frozen=True)
class TwoPartProblem:
    """The model matrix has the columns of both parts, the intercept first, and a ridge `penalty` for each.

    The free parameters are the coefficients of the `count` columns, those of the `zero` columns, and any log θ.
    """

    problem: Problem
    likelihood: RowLikelihood
    count: Ints
    zero: Ints
    penalty: Floats
    has_theta: bool = False

    def split(self, free: Floats) -> tuple[Floats, Floats, Floats]:
        """Each part's coefficients of every column, and any log θ. A matrix with a row for each is split alike."""
        count = np.zeros((self.problem.layout.width, *free.shape[1:]))
        zero = np.zeros_like(count)
        count[self.count], zero[self.zero], log_theta = np.split(free, np.cumsum([len(self.count), len(self.zero)]))
        return count, zero, log_theta

    def solved(self, log_rate: float, with_theta: bool) -> tuple["TwoPartProblem", Minimum]:
        """Poisson counts are fitted first. They stand unless some finite θ is likelier."""
        start = np.zeros(len(self.count) + len(self.zero))
        start[0] = log_rate
        poisson = minimise(self._sums, start, moves=self._moves)
        wider = replace(self, has_theta=True)
        if not with_theta or wider._sums(np.r_[poisson.beta, log(MAX_THETA) - 1]).gradient[-1] >= 0:
            return self, poisson
        start = np.r_[poisson.beta if poisson.converged else start, 0]
        best = minimise(wider._sums, start, moves=wider._moves)
        return (wider, best) if best.sums.deviance < poisson.sums.deviance else (self, poisson)

    def log_likelihood(self, best: Minimum) -> float:
        return float(self._ridge @ best.beta**2 - best.sums.deviance) / 2

    @property
    def _ridge(self) -> Floats:
        return np.concatenate([self.penalty[self.count], self.penalty[self.zero], np.zeros(int(self.has_theta))])

    def _sums(self, free: Floats) -> Sums:
        """The deviance is -2 × the log-likelihood, with the penalty."""
        count, zero, log_theta = self.split(free)
        invalid = Sums(inf, np.zeros(1), np.zeros(1), inf)
        if self.has_theta and abs(log_theta[0]) > 2 * log(MAX_THETA):
            return invalid
        theta = exp(log_theta[0]) if self.has_theta else None
        columns = {COUNT: self.count, ZERO: self.zero} | ({THETA: np.zeros(1, int)} if self.has_theta else {})

        def one(x: Matrix) -> Sums:
            with np.errstate(all="ignore"):
                value, score, hessian = self.likelihood(x, x.times(count), theta, x.times(zero))
                gradient = [x.transposed_times(x.weight * score[part])[own] for part, own in columns.items()]
                grams = {(a, b): x.sandwich(-x.weight * hessian[a, b]) for a in columns for b in columns if a <= b}
                blocks = [
                    [grams[min(a, b), max(a, b)][np.ix_(columns[a], columns[b])] for b in columns] for a in columns
                ]
                return Sums(-2 * float(x.weight @ value), np.concatenate(gradient), np.block(blocks), 0.0)

        pull = self._ridge * free
        sums = self.problem.matrices.reduce(one) + Sums(float(free @ pull), -pull, np.diag(self._ridge), 0.0)
        if not (np.isfinite(sums.deviance) and np.isfinite(sums.gram).all()):
            return invalid
        return replace(sums, gram=_positive(sums.gram))

    def _moves(self, step: Floats) -> Floats:
        """The longest move of any row. Where the information has gone, none is taken to be against its outcome."""
        count, zero, log_theta = self.split(step)

        def longest(x: Matrix) -> float:
            return float(np.abs(np.r_[x.times(count), x.times(zero), log_theta]).max(initial=0))

        return np.array([self.problem.matrices.reduce(longest, max), 0])


def _positive(gram: Floats) -> Floats:
    """These likelihoods are not concave everywhere. With the signs of its eigenvalues dropped, the information still
    gives a step that climbs.
    """
    lengths = np.sqrt(np.maximum(np.abs(np.diag(gram)), np.finfo(float).tiny))
    scales = np.outer(lengths, lengths)
    values, vectors = np.linalg.eigh(gram / scales)
    return gram if values[0] > 0 else np.asarray((vectors * np.abs(values)) @ vectors.T * scales)
