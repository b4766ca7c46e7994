"""How much more than Poisson counts a model's counts vary."""

from dataclasses import dataclass

import numpy as np
import polars as pl
import scipy

from fitwell.core.arrays import Floats
from fitwell.core.families.poisson import CountDistribution

REWEIGHTINGS = 5  # of the regression for the variance, which has then settled to well within its error


@dataclass(frozen=True)
class Overdispersion:
    """A count with the mean m has the variance m × (`constant` + `slope` × m), and is taken as negative binomial.

    That holds both usual forms: the quasi-Poisson has no slope, and the negative binomial family a constant of 1.
    """

    constant: float
    slope: float

    @classmethod
    def of(cls, counts: Floats, expected: Floats) -> "Overdispersion":
        """By the regression of squared Pearson residuals on the means, with errors in proportion to its own fit."""
        squares = (counts - expected) ** 2 / expected
        columns = np.column_stack([np.ones(len(expected)), expected])
        ratio = np.ones(len(expected))
        for _ in range(REWEIGHTINGS):
            excess = scipy.optimize.nnls(columns / ratio[:, None], (squares - 1) / ratio)[0]
            ratio = 1 + columns @ excess
        return cls(1 + float(excess[0]), float(excess[1]))

    def ratio(self, expected: Floats) -> Floats:
        """Of a count's variance to its mean."""
        return self.constant + self.slope * expected

    def distribution(self, frame: pl.DataFrame, mean: Floats, precision: Floats) -> CountDistribution:
        """Of rates over so many units."""
        return CountDistribution(mean, self.ratio(mean * precision) * mean / precision, precision)
