"""Generalised linear models."""

from dataclasses import KW_ONLY, dataclass, replace

import polars as pl

from fitwell.core.errors import FitwellError
from fitwell.core.finding import Finding
from fitwell.fitted.coefficients import coefficient_table
from fitwell.fitted.linear import Linear
from fitwell.fitted.model import Model
from fitwell.learn.estimator import Estimator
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

    def learn(self, training: Training) -> tuple[Model, list[Finding]]:
        if not self.ridge >= 0:
            raise FitwellError(f"`ridge` must be 0 or more, not {self.ridge}.")
        fitted = fit_design(training, training.design(self.preparation), self.ridge)
        self.fit_ = fitted.fit
        model = training.model(fitted.linear)
        return replace(model, task=replace(model.task, family=fitted.fit.family)), fitted.findings

    @property
    def linear(self) -> Linear:
        assert isinstance(self.model.predictor, Linear)
        return self.model.predictor

    def coefficients(self, level: float = 0.95) -> pl.DataFrame:
        return coefficient_table(self.linear, self.fit_.test_df, level)

    def statistics(self) -> dict[str, float]:
        return self.fit_.statistics()
