"""What the training rows were like, and how a model did on them, without any of them."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import polars as pl

from fitwell.core.arrays import Floats, Ints, Mask
from fitwell.core.metrics import Estimate
from fitwell.fitted.linear import Linear
from fitwell.table.values import coded, numbers

RARE, NEW, MISSING = -3, -2, -1  # the last bins of a column


@dataclass(frozen=True)
class Seen:
    """The values that a column had: a range of numbers, or levels.

    Its bins are the ranges between `edges`, or else the `common` levels; then three more, for the other levels that
    training had, for what it never had (a new level, or a number out of range), and for missing values. `shares` are
    the bins' shares of the exposure, and `quantiles` lie at the middles of equal slices of it. `inflation` is the
    factor by which groups of rows multiply the variance of a share.
    """

    least: float = 0.0
    most: float = 0.0
    levels: tuple[str, ...] | None = None
    edges: tuple[float, ...] = ()
    common: tuple[str, ...] = ()
    shares: tuple[float, ...] = ()
    quantiles: tuple[float, ...] = ()
    inflation: float = 1.0

    def flags(self, column: pl.Series) -> dict[str, Mask]:
        """The rows that are missing, and those with a value of a kind that training never saw."""
        if self.levels is None:
            x = numbers(column)
            return {"missing": np.isnan(x), "out of range": (x < self.least) | (x > self.most)}
        bins = self.bins(column) - self.size
        return {"missing": bins == MISSING, "unseen level": bins == NEW}

    @property
    def size(self) -> int:
        """The number of bins."""
        return 3 + (len(self.edges) + 1 if self.levels is None else len(self.common))

    def bins(self, column: pl.Series) -> Ints:
        """Each row's bin, from 0."""
        if self.levels is None:
            x = numbers(column)
            bins = np.searchsorted(self.edges, x, side="right")
            bins[(x < self.least) | (x > self.most)] = self.size + NEW
            bins[np.isnan(x)] = self.size + MISSING
            return bins
        (labels, places), new = coded(column), self.size + NEW
        return np.array([*(self._bin_of.get(label, new) for label in labels), self.size + MISSING]).take(places)

    @cached_property
    def _bin_of(self) -> dict[str, int]:
        return dict.fromkeys(self.levels or (), self.size + RARE) | {level: i for i, level in enumerate(self.common)}


@dataclass(frozen=True)
class Predicted:
    """The distribution of a prediction per unit of exposure: its shares in the ranges between `edges`.

    A flexible model spreads the rows that trained it more widely than new ones, so `held_out` gives the shares of its
    out-of-fold predictions too.
    """

    mean: float
    edges: tuple[float, ...]
    shares: tuple[float, ...]
    held_out: tuple[float, ...]


@dataclass(frozen=True, eq=False)
class Residuals:
    """Sums by bin (rows) and by class (columns; one unless there are more than two classes).

    `actual` is Σwy, `expected` Σwμ, and `variance` that of their difference. Divided by `scale`, that difference is
    about the shift of the linear predictor that would remove it. A bin of very few rows is all zeros.
    """

    actual: Floats
    expected: Floats
    scale: Floats
    variance: Floats


@dataclass(frozen=True)
class Performance:
    """How a model did on rows that did not train it or, unless `cross_validated`, on the reference rows.

    `dispersion` is Pearson's, and `inflation` the factor by which groups of rows multiply the variance of a total.
    """

    loss: Estimate
    effective_rows: float
    dispersion: float
    inflation: float
    overall: Residuals
    by_column: dict[str, Residuals]
    cross_validated: bool = True


@dataclass(frozen=True)
class Profile:
    """`effective_rows` is (Σv)² / Σv² for the rows' exposures v, and `exposure` their mean.

    `refits` are a linear model as fitted without each fold in turn, whose scatter measures its uncertainty.
    """

    columns: dict[str, Seen]
    effective_rows: float = 0.0
    exposure: float = 1.0
    predicted: tuple[Predicted, ...] = ()
    performance: Performance | None = None
    refits: tuple[Linear, ...] = field(default=(), repr=False)
