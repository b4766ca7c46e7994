"""What the estimators with standard errors share."""

from dataclasses import KW_ONLY, dataclass, field
from typing import TYPE_CHECKING

import polars as pl

from fitwell.core.errors import FitwellError, warn
from fitwell.core.finding import Finding
from fitwell.core.task import Task
from fitwell.fitted.coefficients import reported_table
from fitwell.fitted.hypotheses import Test, adjusted
from fitwell.fitted.linear import Linear
from fitwell.fitted.statistics import Fit
from fitwell.fitted.summary import Summary, summary
from fitwell.fitted.wald import Hypothesis
from fitwell.learn.estimator import CovarianceOptions, Estimator
from fitwell.learn.inference.covariance import Covariance
from fitwell.learn.inference.rows import linear_of
from fitwell.table.schema import find_column


@dataclass(eq=False, repr=False)
class Regression(Estimator):
    """`learn` must give a `Linear` predictor, and keep its `Fit` in `fit_`.

    `cov` is "classical", "HC0" to "HC3", "cluster" (by the column `cluster`, or else by the Task's group) or
    "newey_west" (over so many `lags`, in the order of the Task's time or else of the rows).
    """

    _: KW_ONLY
    cov: str | None = None
    cluster: str | None = None
    lags: int | None = None

    if TYPE_CHECKING:  # a field would become one of scikit-learn's parameters
        fit_: Fit = field(init=False)

    def _carried(self, columns: list[str]) -> tuple[str, ...]:
        if self.cluster is not None and not isinstance(self.cluster, str):
            raise FitwellError(f"`cluster` must be the name of a column, not {type(self.cluster).__name__}.")
        return (find_column(self.cluster, columns, "given as the cluster"),) if self.cluster else ()

    def _covariance_options(self) -> CovarianceOptions:
        return CovarianceOptions(self.cov, self.cluster, self.lags)

    def _likelihood_fit(self) -> Fit:
        return self._fit

    def caveat(self) -> str:
        """Why the tests and intervals cannot be taken at their word, if a subclass knows of a reason.

        `summary` prints it, and the methods that test coefficients warn with it.
        """
        return ""

    @property
    def linear(self) -> Linear:
        return linear_of(self.model)

    def coefficients(self, level: float = 0.95, adjust: str | None = None) -> pl.DataFrame:
        """Estimates with Wald tests and intervals.

        Parameters
        ----------
        level
            The coverage of the intervals.
        adjust
            "holm", "bh" or "bonferroni" adds `p_adjusted`, over all the coefficients but the intercept and any
            thresholds.

        Returns
        -------
        polars.DataFrame

        Examples
        --------
        >>> model.coefficients(level=0.9, adjust="holm")
        """
        table = self._coefficient_table(level)
        self._caution()
        if adjust is None:
            return table
        design = self.linear.design
        tested = pl.when(pl.col("term").is_in(design.names[design.intercept :])).then("p_value")
        p_values = adjusted(table.select(tested).to_series().to_numpy(), adjust)
        return table.with_columns(p_adjusted=pl.Series(p_values, nan_to_null=True))

    def wald(self, *hypotheses: str) -> Test:
        """The joint Wald test of some linear hypotheses.

        Parameters
        ----------
        hypotheses
            Equations such as "age = 1" or "2 * a - b = 0", or the labels of terms that are to have no effect.

        Returns
        -------
        Test
            With its `statistic`, `df` and `p_value`.

        Examples
        --------
        >>> model.wald("region").p_value
        """
        hypothesis = Hypothesis.read(self.linear, self.model.task.classes, hypotheses)
        self._caution()
        return hypothesis.test(self.linear, self._fit.test_df)

    def contrasts(self, *equations: str, level: float = 0.95) -> pl.DataFrame:
        """For each equation: the estimate and interval of its sum of coefficients, and the test against its number."""
        tables = []
        for text in equations or ("",):
            hypothesis = Hypothesis.read(self.linear, self.model.task.classes, [text])
            if len(hypothesis.values) != 1:
                raise FitwellError(f"`{text}` is not a single combination of coefficients. Test it with wald().")
            table = hypothesis.table(self.linear, self._fit.test_df, level)
            tables.append(table.select(pl.lit(text).alias("contrast"), pl.all()))
        self._caution()
        return pl.concat(tables)

    @property
    def _fit(self) -> Fit:
        self._require_fitted()
        return self.fit_

    def _covariance(self, task: Task, columns: list[str]) -> Covariance:
        cluster = find_column(self.cluster, columns, "given as the cluster") if self.cluster else None
        return Covariance.of(self.cov, cluster, self.lags, task)

    def _coefficient_table(self, level: float = 0.95) -> pl.DataFrame:
        return reported_table(self.linear, self.model.task, self._fit.test_df, level)

    def _caution(self) -> None:
        if caveat := self.caveat():
            warn(caveat)

    def _summary(self, title: str, lines: list[str]) -> Summary:
        fit = self._fit
        caveat = self.caveat()
        errors = [f"Standard errors: {fit.errors}"] if fit.errors != "classical" else []
        findings = ([Finding("caveat", "danger", caveat)] if caveat else []) + self.findings_
        return summary(
            title, self.model.task, self.linear.design, fit, self._coefficient_table(), errors + lines, findings
        )
