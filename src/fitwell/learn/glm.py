"""Generalised linear models."""

from dataclasses import KW_ONLY, dataclass, replace
from typing import Any

import polars as pl

from fitwell.core.errors import FitwellError
from fitwell.core.finding import Finding
from fitwell.fitted.coefficients import coefficient_table
from fitwell.fitted.linear import Linear
from fitwell.fitted.model import Model
from fitwell.learn.estimator import Estimator
from fitwell.learn.inference.covariance import Covariance
from fitwell.learn.inference.influence import influence
from fitwell.learn.inference.information import Information
from fitwell.learn.inference.residual_tests import residual_tests
from fitwell.learn.inference.rows import usable_rows
from fitwell.learn.likelihood import fit_design
from fitwell.learn.training import Training


@dataclass(eq=False, repr=False)
class GLM(Estimator):
    """g(E[y]) = Xβ + offset + log(exposure), by maximum likelihood, with R's conventions.

    `ridge` puts a weak normal prior of that precision on the effects, which keeps them finite where levels have no
    events. Such a fit is for prediction, and has no standard errors.

        GLM("claims ~ bs(age, df=5) + region", family="poisson", exposure="years").fit(data).coefficients()
    """

    _: KW_ONLY
    ridge: float = 0.0
    cov: str | None = None
    cluster: str | None = None
    lags: int | None = None

    def learn(self, training: Training) -> tuple[Model, list[Finding]]:
        if not self.ridge >= 0:
            raise FitwellError(f"`ridge` must be 0 or more, not {self.ridge}.")
        covariance = Covariance.of(self.cov, self.cluster, self.lags, training.task)
        fitted = fit_design(training, training.design(self.preparation), self.ridge)
        self.fit_ = fitted.fit
        linear, findings = fitted.linear, fitted.findings
        if covariance.kind != "classical" and linear.root is not None:
            sandwich = covariance.sandwich(Information.of(fitted.fit.family, linear, training.rows), training.rows)
            linear, findings = replace(linear, root=sandwich.root), [*findings, *sandwich.findings]
            self.fit_ = replace(fitted.fit, cluster_df=sandwich.df)
        model = training.model(linear)
        return replace(model, task=replace(model.task, family=fitted.fit.family)), findings

    def carried(self, columns: list[str]) -> tuple[str, ...]:
        return (self.cluster,) if self.cluster else ()

    def caveat(self) -> str:
        """Why the tests and intervals cannot be taken at their word, if a subclass knows of a reason."""
        return ""

    @property
    def linear(self) -> Linear:
        assert isinstance(self.model.predictor, Linear)
        return self.model.predictor

    def coefficients(self, level: float = 0.95) -> pl.DataFrame:
        return coefficient_table(self.linear, self.fit_.test_df, level, self.model.task.classes)

    def statistics(self) -> dict[str, float]:
        return self.fit_.statistics()

    def influence(self, data: Any) -> pl.DataFrame:
        return influence(self.model, usable_rows(self.model, data, not self.keeps_missing()))

    def tests(self, data: Any) -> pl.DataFrame:
        return residual_tests(self.model, usable_rows(self.model, data, not self.keeps_missing()))
