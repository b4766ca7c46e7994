"""Generalised linear models."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, ClassVar, Literal

import numpy as np
import polars as pl

from fitwell.core.arrays import Floats
from fitwell.core.errors import FitwellError, warn
from fitwell.core.finding import Finding
from fitwell.fitted.coefficients import coefficient_table, ratio_table
from fitwell.fitted.hypotheses import Test, results_table
from fitwell.fitted.model import Model
from fitwell.fitted.retransformation import logarithm, transform_of
from fitwell.fitted.summary import Summary, fit_lines
from fitwell.fitted.wald import inflation
from fitwell.learn.inference import nested
from fitwell.learn.inference.influence import influence
from fitwell.learn.inference.intervals import intervals, weighted_retransformed
from fitwell.learn.inference.method import Method
from fitwell.learn.inference.profile import profile
from fitwell.learn.inference.proportional_odds import proportional_odds
from fitwell.learn.inference.regression import Regression
from fitwell.learn.inference.residual_tests import residual_tests
from fitwell.learn.inference.rows import frozen_training, usable_rows, with_column
from fitwell.learn.inference.segments import SegmentFits, segments
from fitwell.learn.level import off_balance
from fitwell.learn.likelihood import is_at_minimum
from fitwell.learn.roles import given_roles
from fitwell.learn.training import Training
from fitwell.table.source import WEIGHT, Rows, Y


@dataclass(eq=False, repr=False)
class GLM(Regression):
    """A generalised linear model: g(E[y]) = Xβ + offset + log(exposure), by maximum likelihood, with R's conventions.

    The estimator keeps no rows, so methods that need them take the `data` that it was fitted to.

    Parameters
    ----------
    formula
        In R's notation, as "claims ~ age + region". Without one, or with only a right side, the target is the `y` of
        `fit(X, y)`.
    family
        The target's distribution, such as "gaussian", "binomial", "poisson", "gamma" or "tweedie".
    link
        The function g. By default it is the family's usual one.
    power
        The Tweedie variance power, or "estimate" to find it.
    positive
        Of two classes, the one that is the event.
    exposure, offset, weights
        Each names a column or a pandas index, or holds a value for each row.
    group, time
        Given in the same ways. Folds keep a group's rows together, and test later rows on earlier ones.
    preparation
        A `Preparation`, which fills missing values and pools rare levels. Without one, incomplete rows are left out.
    cov
        The standard errors: "classical", "HC0" to "HC3", "cluster" or "newey_west".
    cluster
        The column of clusters, for clustered errors. By default it is the `group`.
    lags
        The number of lags, for Newey-West errors. By default ⌊4 (T / 100)^(2/9)⌋, for T distinct times.
    ridge
        The precision of a weak normal prior on the effects. Such a fit is for prediction, and has no standard errors.
    firth
        Whether to use Firth's method, which keeps estimates finite under separation, with valid tests. It serves the
        binomial family under the logit, probit, cloglog and cauchit links, and the Poisson under the log link.

    Examples
    --------
    >>> model = fw.GLM("claims ~ bs(age, df=5) + region", family="poisson", exposure="years").fit(policies)
    >>> model.summary()
    """

    _: KW_ONLY
    power: float | Literal["estimate"] | None = None  # type: ignore[assignment]
    ridge: float = 0.0
    firth: bool = False

    _can_estimate_power: ClassVar[bool] = True
    _fits_thresholds: ClassVar[bool] = True

    def _is_plain_glm(self) -> bool:
        """A subclass that learns in its own way is not."""
        return type(self).learn is GLM.learn

    def _is_maximum_likelihood(self) -> bool:
        return self._is_plain_glm() and not (self.ridge or self.firth or self.power == "estimate")

    def learn(self, training: Training) -> tuple[Model, list[Finding]]:
        self.method_ = Method(self.ridge, self.firth, self._covariance(training.task, list(training.inputs.kinds)))
        fitted = self.method_.fit(training, training.design(self.preparation), self.power == "estimate")
        self.fit_ = fitted.fit
        self.solution_ = fitted.solution
        model = replace(training.model(fitted.linear), task=replace(training.task, family=fitted.fit.family))
        if self.firth:  # which moves the total on purpose
            return model, fitted.findings
        return model, [*fitted.findings, *off_balance(model, training)]

    def _fit_table(self, table: Any, y: Any, sample_weight: Any) -> None:
        """Least squares reads its rows once, so a search for NaN and infinity would add much. X'X shows them anyway,
        and the fit is then refused. Only after a refusal are the rows searched, so that the right fault is named.
        """
        plain = type(self) is GLM and not self.ridge and self.preparation is None
        if plain and self._chosen_family().is_least_squares:
            with suppress(FitwellError), np.errstate(invalid="ignore"):
                self._fit_own(self._intake(table, y, sample_weight, trusting=True))
                return
        super()._fit_table(table, y, sample_weight)

    def statistics(self) -> dict[str, float]:
        """The figures of the fit, such as the deviance and the AIC, by name."""
        return self._fit.statistics()

    def summary(self) -> Summary:
        """The coefficients and the figures of the fit, as text."""
        family = self._fit.family
        how = "Firth's method" if self.firth else f"ridge {self.ridge:g}" if self.ridge else ""
        title = "Linear regression" if family.is_least_squares else f"GLM: {family.name} family, {family.link} link"
        return self._summary(", ".join(filter(None, [title, how])), fit_lines(self._fit))

    def relativities(self, level: float = 0.95) -> pl.DataFrame:
        """exp(β), the factor by which a term multiplies the mean (the hazard, under cloglog), with reference levels."""
        family = self.model.task.family
        logged = logarithm(self.model.response) if family.is_least_squares else None
        if family.link not in ("log", "cloglog") and not logged:
            raise FitwellError(f"Relativities need the log link or a logged target, and the link is {family.link}.")
        return ratio_table(self.linear, self.coefficients(level), "relativity", logged.scale if logged else 1)

    def odds_ratios(self, level: float = 0.95) -> pl.DataFrame:
        """exp(β), the factor by which a term multiplies the odds of the event, of a class against the first or, for
        ordered classes, of a higher class.
        """
        family = self.model.task.family
        if (link := family.link) not in ("logit", "softmax"):
            raise FitwellError(f"Odds ratios need the logit link or the multinomial family, and the link is {link}.")
        if family.is_ordered:
            return ratio_table(self.linear, coefficient_table(self.linear, level=level), "odds_ratio")[1:]
        return ratio_table(self.linear, self.coefficients(level), "odds_ratio")

    def proportional_odds(self, data: Any) -> pl.DataFrame:
        """Brant's test that an ordinal model's effects are the same at every threshold: of all the terms, and of each.

        Parameters
        ----------
        data : table
            The rows that the model was fitted to.

        Returns
        -------
        DataFrame
            `term`, the chi-square `statistic`, its `df` and `p_value`. A small p-value says that the effects differ.

        Examples
        --------
        >>> GLM("grade ~ age + region", family="ordinal").fit(data).proportional_odds(data)
        """
        family = self.model.task.family
        if not family.is_ordered:
            raise FitwellError(f"Proportional odds are assumed by the ordinal family, and this is {family.name}.")
        tests = proportional_odds(frozen_training(self.model, self._rows(data)), self.linear.design)
        return results_table(tests, "term").drop("df_residual")

    def vif(self) -> pl.DataFrame:
        """Each whole term's generalised variance inflation factor, and the `error_ratio` that widens its intervals."""
        if self.linear.root is None:
            raise FitwellError("The penalty hides how collinear the terms are. Fit without `ridge`.")
        return inflation(self.linear, self.solution_.root)

    def intervals(self, data: Any, kind: str = "confidence", level: float = 0.95) -> pl.DataFrame:
        """Intervals for new rows.

        Parameters
        ----------
        data
            A frame, a file, or a folder or pattern of files.
        kind
            "confidence" for their mean, or "prediction" for their outcome.
        level
            The coverage of the intervals.

        Returns
        -------
        polars.DataFrame
            With `prediction`, `lower` and `upper`.

        Examples
        --------
        >>> model.intervals(held_out, "prediction", level=0.9)
        """
        self._caution()
        return intervals(self.model, self._fit, data, kind, level)

    def predict_mean(self, data: Any) -> Floats:
        """The mean of y, from a model of log(y) or sqrt(y) too. Weighted least squares gives each row its variance."""
        model = self.model
        if model.task.family.is_least_squares and model.task.weights and (transform := transform_of(model.response)):
            return weighted_retransformed(model, self._fit, transform, self._new_rows(data))
        return super().predict_mean(data)

    def influence(self, data: Any) -> pl.DataFrame:
        """Each row's residuals, leverage and Cook's distance. The rows are held in memory."""
        return influence(self.model, self._rows(data))

    def tests(self, data: Any) -> pl.DataFrame:
        """Tests of the residuals for unequal variance, autocorrelation and, in the Gaussian family, normality.

        They are Koenker's Breusch-Pagan, a two-sided Durbin-Watson in the order of any group and time, Jarque-Bera, and
        Shapiro-Wilk on at most 5,000 rows. The rows are held in memory.
        """
        return residual_tests(self.model, self._rows(data))

    def drop1(self, data: Any) -> pl.DataFrame:
        """The test of each term that no interaction contains, against the model without it. Any θ is held."""
        self._caution()
        return nested.drop1(self.model, self._rows(data), self.method_)

    def anova(self, data: Any) -> pl.DataFrame:
        """The test of each term against the model of the terms before it. Any θ is held."""
        self._caution()
        return nested.anova(self.model, self._rows(data), self.method_)

    def profile(self, data: Any, level: float = 0.95, terms: Sequence[str] | None = None) -> pl.DataFrame:
        """Profile-likelihood intervals of the coefficients, each of which costs several refits. Any θ is held.

        Parameters
        ----------
        data
            The rows that the model was fitted to.
        level
            The coverage of the intervals.
        terms
            Those whose coefficients are wanted; by default all.

        Returns
        -------
        polars.DataFrame

        Examples
        --------
        >>> model.profile(policies, terms=["age"])
        """
        self._caution()
        return profile(self.model, self._rows(data), self.method_, level, terms)

    def likelihood_ratio(self, other: "GLM", data: Any) -> Test:
        """The test between this model and one that is nested in it, or in which it is nested.

        Both need the same rows, target, weights, offset, family and link, and each keeps its own θ. Nesting is judged
        on the data, so `age` is nested in `bs(age, df=5)`.
        """
        if not isinstance(other, GLM):
            raise FitwellError(f"A likelihood ratio compares two fitted GLMs, not a GLM and {type(other).__name__}.")
        pair = (self, other)
        for one in pair:
            one._caution()
        rows = [glm._rows(data, strict=True) for glm in pair]
        if any(glm.method_ != Method() for glm in pair):
            raise FitwellError("A likelihood ratio is not valid with `ridge`, `firth` or `cov`. Use wald() or drop1().")
        if not all(is_at_minimum(glm.solution_) for glm in pair):
            raise FitwellError("A model has not converged, so its likelihood is not known. See its findings_.")
        return nested.likelihood_ratio([glm.model for glm in pair], [glm._fit for glm in pair], rows)

    def segments(self, data: Any, by: str, level: float = 0.95) -> SegmentFits:
        """The model fitted again for each value of a column, with a test of whether the fits differ.

        Parameters
        ----------
        data
            The rows that the model was fitted to.
        by
            The column, with at most 100 values.
        level
            The coverage of the intervals.

        Returns
        -------
        SegmentFits
            With each segment's model, coefficients and statistics, and the `test`.

        Examples
        --------
        >>> model.segments(policies, "fuel").test
        """
        self._caution()
        model, name = with_column(self.model, data, by)
        result = segments(self.model, usable_rows(model, data, not self._keeps_missing()), self.method_, name, level)
        for finding in result.findings:
            warn(str(finding))
        return result

    def _rows(self, data: Any, strict: bool = False) -> Rows:
        """The rows fitted, which are known by their number and their deviance."""
        model = self.model
        fit = self._fit
        values = {role: given for role, given in given_roles(vars(self)).items() if not isinstance(given, str)}
        rows = usable_rows(model, self._with_values(data, values), not self._keeps_missing())

        def deviance(frame: pl.DataFrame) -> float:
            return float(frame[WEIGHT].to_numpy() @ fit.family.unit_deviance(frame[Y].to_numpy(), model.mean(frame)))

        count = rows.reduce(len)
        total = rows.reduce(deviance)
        if count != fit.rows or not np.isclose(total, fit.deviance, rtol=1e-5, atol=1e-9 * fit.null_deviance + 1e-20):
            message = f"These {count:,} rows are not the {fit.rows:,} that the model was fitted to."
            if strict:
                raise FitwellError(f"{message} Fit both models to the same rows, and give those.")
            warn(f"{message} Give those, unless these are meant.")
        return rows
