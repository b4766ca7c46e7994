"""Poisson counts whose means vary from row to row as a gamma variable does."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import scipy
from scipy.special import betaln, digamma, xlogy

from fitwell.core.arrays import Floats
from fitwell.core.families.family import Family, FittedRows
from fitwell.core.families.poisson import CountFamily, Poisson
from fitwell.core.finding import Finding

MIN_THETA = 1e-6  # at which hardly one count in 50,000 is above 0
MAX_THETA = 1e6  # beyond it the model is Poisson for every practical purpose, and the score is lost in rounding


@dataclass(frozen=True, kw_only=True)
class NegativeBinomial(CountFamily):
    """V(μ) = μ + μ² / θ. A fit replaces `theta` with its maximum-likelihood value, in which weights count rows."""

    theta: float = 1.0

    name = "negative_binomial"
    estimates_dispersion = False
    estimates_parameter = True
    weight_kinds = ("frequency",)

    def variance(self, mu: Floats) -> Floats:
        return mu + mu**2 / self.theta

    def unit_deviance(self, y: Floats, mu: Floats) -> Floats:
        return np.asarray(2 * (xlogy(y, y / mu) - (y + self.theta) * np.log1p((y - mu) / (mu + self.theta))))

    def saturated(self, y: Floats, weight: Floats, dispersion: float) -> Floats:
        log_ways = -np.log(y + self.theta) - betaln(self.theta, y + 1)
        return np.asarray(weight * (log_ways + xlogy(y, y / (y + self.theta)) - self.theta * np.log1p(y / self.theta)))

    @property
    def has_observed_information(self) -> bool:
        return self.link == "log"

    def information_ratio(self, y: Floats, mu: Floats) -> Floats:
        return (y + self.theta) / (mu + self.theta)

    @property
    def pilot(self) -> Family:
        return Poisson(link=self.link)

    def estimated(self, rows: FittedRows, leverage: float = 0.0) -> Self:
        """Fitted means lie closer to their targets than the true ones do. Cox and Reid's adjustment of the likelihood,
        -½ log |X'WX|, allows for that.
        """

        def score(log_theta: float) -> float:
            theta = np.exp(log_theta)

            def of_block(block: tuple[Floats, Floats, Floats]) -> float:
                y, weight, mu = block
                some = y > 0
                of_counts = weight[some] @ (digamma(y[some] + theta) - digamma(theta))
                of_means = weight @ ((mu - y) / (mu + theta) - np.log1p(mu / theta))
                adjustment = leverage / (2 * theta) * np.sum(mu / (mu + theta)) if leverage else 0
                return float(of_counts + of_means - adjustment)

            return float(theta * rows.reduce(of_block))

        if score(np.log(MAX_THETA)) >= 0:
            return replace(self, theta=MAX_THETA)
        if score(np.log(MIN_THETA)) <= 0:
            return replace(self, theta=MIN_THETA)
        root = scipy.optimize.brentq(score, np.log(MIN_THETA), np.log(MAX_THETA), xtol=1e-11)
        return replace(self, theta=float(np.exp(root)))

    @property
    def tolerance(self) -> float:
        return 1e-9 * max(1, self.theta)  # the likelihood flattens as θ grows

    def findings(self) -> list[Finding]:
        if self.theta < MAX_THETA:
            return []
        message = "The counts vary no more than Poisson counts do, so theta has no finite estimate."
        return [Finding("theta-unbounded", "warning", message, "Use the poisson family.")]
