"""How a GLM is estimated, and the test of one design against a smaller one that suits that way."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from math import inf, nan

import numpy as np
from scipy.linalg import null_space

from fitwell.core.errors import FitwellError
from fitwell.design.terms import Design
from fitwell.engine.firth import Firth
from fitwell.engine.minimise import minimise
from fitwell.engine.newton import Solution
from fitwell.engine.problem import Problem
from fitwell.fitted.hypotheses import Test
from fitwell.fitted.wald import Hypothesis
from fitwell.learn.inference.covariance import AnyInformation, Covariance
from fitwell.learn.inference.information import Information
from fitwell.learn.inference.multinomial import MultinomialInformation
from fitwell.learn.likelihood import LikelihoodFit, constant_of, fit_design, is_at_minimum, takes_firth
from fitwell.learn.training import Training


@dataclass(frozen=True)
class Method:
    ridge: float = 0.0
    firth: bool = False
    covariance: Covariance = field(default_factory=lambda: Covariance("classical"))

    def __post_init__(self) -> None:
        if not self.ridge >= 0:
            raise FitwellError(f"`ridge` must be 0 or more, not {self.ridge}.")
        if self.ridge and (self.firth or self.covariance.is_robust):
            raise FitwellError("A fit with `ridge` has no standard errors, and takes no `firth` or `cov`. Drop one.")

    def fit(
        self, training: Training, design: Design, estimate_power: bool = False, hold: bool = False
    ) -> LikelihoodFit:
        family = training.task.family
        if self.firth and not takes_firth(family):
            raise FitwellError(
                "Firth's method is for the binomial family (logit, probit, cloglog or cauchit link) and the poisson "
                f"family (log link), not {family.name} with the {family.link} link. Use `ridge` to keep effects finite."
            )
        fitted = fit_design(training, design, self.ridge, firth=self.firth, estimate_power=estimate_power, hold=hold)
        if self.covariance.is_robust:
            fitted = self._robust(training, fitted)
        if self.ridge:
            return replace(fitted, fit=replace(fitted.fit, wald=Test(nan, nan)))
        if self.firth or self.covariance.is_robust:
            wald = _beyond_constant(training, fitted).test(fitted.linear, fitted.fit.test_df)
            return replace(fitted, fit=replace(fitted.fit, wald=wald))
        return fitted

    def require_tests(self) -> None:
        if self.ridge:
            raise FitwellError("Tests are not valid after shrinkage. Fit without `ridge`, or use fw.bootstrap.")

    def test(
        self,
        training: Training,
        larger: LikelihoodFit,
        smaller: Solution,
        columns: Sequence[int],
        scale: float,
        df: float,
    ) -> Test:
        """That some columns of the larger fit, which the smaller lacks, have no effect.

        It is a Wald test under a robust covariance, and the penalised likelihood ratio under Firth's method. Otherwise
        it is the gain in deviance: over `scale`, as an F with `df`, where the dispersion is estimated.
        """
        linear = larger.linear
        task = training.task
        if self.covariance.is_robust:
            return Hypothesis.none_of(linear, columns).test(linear, larger.fit.test_df)
        lost = (larger.solution.rank - smaller.rank) * task.free_predictors
        if self.firth:
            return Test.of(_firth_ratio(training, larger, columns), lost)
        if not (is_at_minimum(larger.solution) and is_at_minimum(smaller)):
            return Test(nan, nan, lost)
        gain = smaller.deviance - larger.fit.deviance
        if task.family.estimates_dispersion:
            return Test.of(gain / scale if scale > 0 else nan, lost, df)
        return Test.of(gain, lost, inf)

    def _robust(self, training: Training, fitted: LikelihoodFit) -> LikelihoodFit:
        assert fitted.linear.root is not None
        information: AnyInformation
        if training.task.linear_predictors > 1:
            information = MultinomialInformation.of(fitted.linear, training.rows)
        else:
            information = Information.of(fitted.fit.family, fitted.linear, training.rows)
        sandwich = self.covariance.sandwich(information, training.rows)
        root = np.where(np.isnan(fitted.linear.root).any(axis=1, keepdims=True), nan, sandwich.root)
        fit = replace(fitted.fit, errors=sandwich.description, cluster_df=sandwich.df)
        linear = replace(fitted.linear, root=root, robust_root=root)
        return LikelihoodFit(linear, fit, fitted.solution, [*fitted.findings, *sandwich.findings])


def _beyond_constant(training: Training, fitted: LikelihoodFit) -> Hypothesis:
    """That the linear predictor is the same in every row."""
    linear = fitted.linear
    kept = np.eye(len(linear.coefficients))[~fitted.solution.aliased]
    if linear.design.intercept:
        kept = kept[1:]
    elif (constant := constant_of(training, linear.design)) is not None:
        kept = null_space((kept @ constant)[None]).T @ kept
    if linear.coefficients.ndim == 2:
        kept = np.kron(np.eye(linear.coefficients.shape[1])[1:], kept).astype(float)
    return Hypothesis(kept, np.zeros(len(kept)))


def _firth_ratio(training: Training, larger: LikelihoodFit, columns: Sequence[int]) -> float:
    """Both fits take the larger design's penalty, or their likelihoods could not be compared."""
    problem = Problem.of(training.blocks(larger.linear.design))
    kept = ~larger.solution.aliased
    objective = Firth(problem, training.task.family, kept)
    zero = Hypothesis.none_of(larger.linear, columns)
    basis = np.eye(len(kept))[:, kept] @ null_space(zero.weights[:, kept])
    smaller = minimise(objective, np.zeros(len(kept)), basis)
    if not (smaller.converged and larger.fit.converged):
        return nan
    return smaller.sums.deviance - objective(problem.centred(larger.linear.coefficients)).deviance
