"""How well a GLM fits its training rows."""

from dataclasses import dataclass
from math import inf, log, nan, sqrt

from fitwell.core.families import Family
from fitwell.fitted.hypotheses import Test


@dataclass(frozen=True)
class Fit:
    """The sums from which the statistics follow.

    `null_rank` is 1 if the model spans a constant, and 0 otherwise; with more than two classes, it and `rank` count
    the coefficients of every class. A penalised fit's `rank` is its effective degrees of freedom.
    `errors` names the covariance, and clustered errors set `cluster_df`. Where the
    deviance cannot test all the terms together, `wald` does.
    """

    family: Family
    rows: int
    rank: float
    null_rank: int
    deviance: float
    null_deviance: float
    pearson: float
    log_likelihood: float | None
    steps: int
    converged: bool
    errors: str = "classical"
    cluster_df: int | None = None
    wald: Test | None = None
    estimated_power: bool = False

    @property
    def df_residual(self) -> float:
        return self.rows - self.rank

    @property
    def dispersion(self) -> float:
        if not self.family.estimates_dispersion:
            return 1.0
        return self.pearson / self.df_residual if self.df_residual > 0 else nan

    @property
    def test_df(self) -> float:
        """Degrees of freedom of a coefficient's test: t where the dispersion is estimated, and otherwise z."""
        if self.cluster_df is not None:
            return self.cluster_df
        return self.df_residual if self.family.estimates_dispersion else inf

    @property
    def overall(self) -> Test:
        """The test of all the terms together, against the null model."""
        if self.wald is not None:
            return self.wald
        gain = (self.null_deviance - self.deviance) / self.dispersion if self.dispersion != 0 else inf
        return Test.of(gain if self.null_deviance > 0 else nan, self.rank - self.null_rank, self.test_df)

    def criterion(self, penalty: float) -> float:
        """-2 log-likelihood plus a penalty for each parameter: 2 for AIC, and log n for BIC."""
        if self.log_likelihood is None:
            return nan
        return -2 * self.log_likelihood + penalty * (self.rank + self.family.extra_parameters + self.estimated_power)

    def statistics(self) -> dict[str, float]:
        values: dict[str, float] = {
            "n": self.rows,
            "df_residual": self.df_residual,
            "deviance": self.deviance,
            "null_deviance": self.null_deviance,
            "dispersion": self.dispersion,
        }
        if self.log_likelihood is not None:
            values |= {"log_likelihood": self.log_likelihood, "aic": self.criterion(2)}
            values["bic"] = self.criterion(log(self.rows))
        values |= self.family.parameters
        values["r2"] = 1 - self.deviance / self.null_deviance if self.null_deviance > 0 else nan
        if self.family.has_constant_variance and self.df_residual > 0:
            values["adj_r2"] = 1 - (1 - values["r2"]) * (self.rows - self.null_rank) / self.df_residual
            values["sigma"] = sqrt(self.dispersion)
        if self.rank > self.null_rank:
            name = "f" if self.test_df < inf else "chi2"
            values |= {f"{name}_statistic": self.overall.statistic, f"{name}_p_value": self.overall.p_value}
        return values | {"iterations": self.steps, "converged": self.converged}
