"""How a stepwise search judges a model, from its deviance and its rank."""

from dataclasses import dataclass, replace
from math import log
from typing import Any

import numpy as np
from scipy.special import chdtrc, fdtrc

from fitwell.core.arrays import Floats, Ints
from fitwell.core.errors import FitwellError
from fitwell.core.families import Family
from fitwell.core.words import counted
from fitwell.engine.submodels import Submodel
from fitwell.learn.likelihood import log_likelihood
from fitwell.learn.selection.selected import require_least_squares
from fitwell.learn.training import Training

_EXACT_FIT = 1e-12  # of the null deviance; below it, fits differ only by rounding
_SEPARATED = 1e-7  # likewise, below which they differ only by how far separation was followed


@dataclass(frozen=True)
class SelectionCriterion:
    """`constant` is the part of -2 log-likelihood that no model changes, and `dispersion` that of a quasi-AIC or of
    Mallows' Cp. Each column has a coefficient in so many linear `predictors`.
    """

    criterion: str
    family: Family
    rows: int
    weight: float
    null_deviance: float
    null_rank: int
    dispersion: float
    predictors: int
    constant: float = 0.0

    @classmethod
    def of(
        cls, criterion: str, training: Training, family: Family, null: float, dispersion: float
    ) -> "SelectionCriterion":
        null_rank = int(training.formula.intercept)
        predictors = training.task.free_predictors
        relative = cls(criterion, family, training.count, training.weight, null, null_rank, dispersion, predictors)
        likelihood = log_likelihood(training, family, null) if null > 0 and family.has_likelihood else None
        if likelihood is None:
            return relative
        return replace(relative, constant=-2 * likelihood - float(relative._misfit(np.array([null]))[0]))

    def score(self, deviance: Floats, rank: Ints) -> Floats:
        """Lower is better, on the scale of -2 log-likelihood."""
        if self.criterion == "adj_r2":
            return np.asarray(self.rows * np.log(self._floored(deviance) / np.maximum(self.rows - rank, 1e-9)))
        if self.criterion == "cp":
            return np.asarray(deviance / self.dispersion + 2 * rank - self.rows)
        parameters = rank * self.predictors + self.family.extra_parameters
        penalty = log(self.rows) if self.criterion == "bic" else 2
        return np.asarray(self.constant + self._misfit(deviance) + penalty * parameters)

    def shown(self, deviance: float, rank: int) -> float:
        """The criterion as users know it. A search by tests or by cross-validation shows the AIC."""
        if self.criterion == "adj_r2":
            unexplained = deviance / self.null_deviance if self.null_deviance else 0.0
            return 1 - unexplained * (self.rows - self.null_rank) / max(self.rows - rank, 1)
        return float(self.score(np.array([deviance]), np.array([rank]))[0])

    def log_p(self, deviance: Floats, rank: Ints, other_deviance: float, other_rank: int) -> Floats:
        """Of nested models: the F test where the dispersion is estimated, and otherwise the likelihood ratio test.

        Where p underflows, the values go on falling with the statistic's normal deviate, so that they keep their order.
        """
        deviance = self._floored(deviance)
        other = self._floored(np.array(other_deviance))
        larger = rank > other_rank
        df = np.maximum(np.abs(rank - other_rank), 1) * self.predictors
        statistic = np.maximum(np.where(larger, other - deviance, deviance - other), 0) / df
        if self.family.estimates_dispersion:
            left = np.maximum(self.rows - np.maximum(rank, other_rank), 1e-9)
            statistic /= np.where(larger, deviance, other) / left
            p = fdtrc(df, left, statistic)
        else:
            p = chdtrc(df, statistic * df)
        return np.asarray(np.log(np.maximum(p, 1e-300)) - (p < 1e-300) * (np.cbrt(statistic) - 1) * np.sqrt(4.5 * df))

    def _floored(self, deviance: Floats) -> Floats:
        share = _EXACT_FIT if self.family.estimates_dispersion else _SEPARATED
        return np.maximum(deviance, share * self.null_deviance or 1e-100)

    def _misfit(self, deviance: Floats) -> Floats:
        deviance = self._floored(deviance)
        if not (self.family.has_likelihood and self.family.estimates_dispersion):
            return deviance / self.dispersion
        # Every row's likelihood depends on the dispersion as that of a row with y = 1 does, so no pass is needed.
        units = 1 / self.family.likelihood_dispersion(1.0, self.rows, self.weight)
        dispersion: Any = deviance / units
        return units * (1 - 2 * self.family.saturated(np.ones(1), np.ones(1), dispersion))


def cp_variance(full: Submodel, null: Submodel, rows: int) -> float | None:
    """The error variance of the full model, if it leaves any rows to estimate that from."""
    if rows <= full.rank:
        return None
    return (max(full.deviance, _EXACT_FIT * null.deviance) or 1.0) / (rows - full.rank)


def no_cp(rows: int) -> FitwellError:
    return FitwellError(
        f"Mallows' Cp needs the error variance of the full model, and {counted(rows, 'row')} leave none. Use "
        "criterion='bic' or 'cv'."
    )


def require_suitable(criterion: str, training: Training) -> None:
    if name := {"cp": "Mallows' Cp", "adj_r2": "Adjusted R²"}.get(criterion):
        require_least_squares(name, training, "criterion='aic' or 'bic'")
