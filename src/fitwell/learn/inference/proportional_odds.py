"""Brant's (1990) test that each term has the same effect at every threshold of ordered classes."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
from scipy.linalg import block_diag
from scipy.special import expit

from fitwell.core.arrays import Floats, Mask
from fitwell.core.block import Block
from fitwell.core.families import Binomial
from fitwell.design.terms import Design
from fitwell.engine.matrix import Matrix
from fitwell.engine.newton import Solution, solve
from fitwell.engine.problem import Problem
from fitwell.fitted.hypotheses import Test
from fitwell.learn.training import Training

ALL_TERMS = "(all)"  # the label of the joint test
MIN_EIGENVALUE = 1e-8  # of the differences' correlations; below it, one repeats the others, as beside an empty class


def proportional_odds(training: Training, design: Design) -> dict[str, Test]:
    """Wald tests, of all the terms together and of each, that the logistic regressions of y > k agree for every k.

    A coefficient that is aliased, or that separation leaves infinite at some threshold, is not compared there.
    """
    problem = Problem.of(training.blocks(design))
    fits = [_binary_fit(problem, threshold) for threshold in range(training.task.outputs - 1)]
    estimates = np.concatenate([fit.coefficients for fit in fits])
    covariance = _joint_covariance(problem, fits)
    is_finite = np.array([~(fit.aliased | fit.diverging) for fit in fits])
    groups = {ALL_TERMS: range(1, design.layout.width)} | design.groups
    return {label: _wald(estimates, covariance, is_finite, columns) for label, columns in groups.items()}


def _binary_fit(problem: Problem, threshold: int) -> Solution:
    def above(block: Block) -> Block:
        return replace(block, y=(block.y > threshold).astype(float))

    return solve(Problem.of(problem.blocks.map(above)), Binomial(link="logit"))


def _joint_covariance(problem: Problem, fits: list[Solution]) -> Floats:
    """Of one fit's slopes after another's. The scores of fits k ≤ l have the covariance X' diag(w π_l (1 - π_k)) X."""
    betas = [problem.centred(fit.coefficients) for fit in fits]

    def of_scores(x: Matrix) -> Floats:
        above = [expit(x.times(beta)) for beta in betas]
        places = range(len(fits))
        pairs = {(a, b): x.sandwich(x.weight * above[b] * (1 - above[a])) for a in places for b in places[a:]}
        return np.block([[pairs[min(a, b), max(a, b)] for b in places] for a in places])

    roots = [problem.centred(fit.root) for fit in fits]
    inverses = block_diag(*(root @ root.T for root in roots))
    return np.asarray(inverses @ problem.matrices.reduce(of_scores) @ inverses)


def _wald(estimates: Floats, covariance: Floats, is_finite: Mask, columns: range | list[int]) -> Test:
    """That each of these columns' coefficients is the same from one fit to the next."""
    width = is_finite.shape[1]
    pairs = [pair for column in columns for pair in pairwise(column + width * np.flatnonzero(is_finite[:, column]))]
    first, second = np.array(pairs, int).reshape(-1, 2).T
    halfway = covariance[first] - covariance[second]
    variances = halfway[:, first] - halfway[:, second]
    scales = np.sqrt(np.where(np.diag(variances) > 0, np.diag(variances), np.inf))
    values, vectors = np.linalg.eigh(variances / scales / scales[:, None])
    kept = values > MIN_EIGENVALUE
    differences = (estimates[first] - estimates[second]) / scales @ vectors[:, kept]
    return Test.of(float(differences**2 @ (1 / values[kept])), int(kept.sum()))
