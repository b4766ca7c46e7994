"""What the training rows were like, and how a model did on them, without any of them."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import polars as pl

from fitwell.core.arrays import Floats, Ints, Mask
from fitwell.core.metrics import Estimate
from fitwell.fitted.linear import Linear
from fitwell.fitted.overdispersion import Overdispersion
from fitwell.table.values import coded, numbers

# The last three bins of a column, counted from the end.
RARE = -3  # the listed levels that are not common
NEW = -2  # levels that are not listed, and numbers out of range
MISSING = -1  # missing values


@dataclass(frozen=True)
class TrainingDistribution:
    """The values that a column had: a range of numbers, or levels.

    `levels` lists only those that at least `MIN_CELL` training rows hold, so a rarer one cannot be told from a new one.

    The bins are the ranges between `edges`, or else the `common` levels; then three more, for the other listed levels,
    for what is not listed (a level, or a number out of range), and for missing values. `shares` are the bins' shares
    of the exposure, and `quantiles` lie at the middles of equal slices of it. `inflation` is the factor by which groups
    of rows multiply the variance of a share.

    Chance helps to decide which levels are listed and which are common, so new rows of the same kind have more of the
    others than the training rows had. `unlisted_margin` and `uncommon_margin` bound these two rises in share.
    """

    least: float = 0.0
    most: float = 0.0
    levels: tuple[str, ...] | None = None
    edges: tuple[float, ...] = ()
    common: tuple[str, ...] = ()
    shares: tuple[float, ...] = ()
    quantiles: tuple[float, ...] = ()
    inflation: float = 1.0
    unlisted_margin: float = 0.0
    uncommon_margin: float = 0.0

    @property
    def withholds_levels(self) -> bool:
        """Whether training had levels that are too rare to list."""
        return self.levels is not None and bool(self.shares) and self.shares[NEW] > 0

    @property
    def unlisted_share(self) -> float:
        """The most of the exposure that rows like those of training would have in levels that are not listed."""
        return min(1.0, self.shares[NEW] + self.unlisted_margin) if self.shares else 0.0

    def flags(self, column: pl.Series) -> dict[str, Mask]:
        """The rows that are missing, and those with a number out of range or a level that is not listed."""
        if self.levels is None:
            x = numbers(column)
            return {"missing": np.isnan(x), "out of range": (x < self.least) | (x > self.most)}
        bins = self.bins(column) - self.size
        unlisted = "rare or unseen level" if self.withholds_levels else "unseen level"
        return {"missing": bins == MISSING, unlisted: bins == NEW}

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
        labels, places = coded(column)
        new = self.size + NEW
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
class ResidualSums:
    """Sums by bin (rows) and by class (columns; one unless there are more than two classes).

    `actual` is Σwy, `expected` Σwμ, and `variance` that of their difference. Divided by `scale`, that difference is
    about the shift of the linear predictor that would remove it. `weight` is Σw, which format 1 lacks. A bin of under
    `MIN_CELL` rows is all zeros.
    """

    actual: Floats
    expected: Floats
    scale: Floats
    variance: Floats
    weight: Floats | None = None


@dataclass(frozen=True)
class Performance:
    """How a model did on rows that did not train it or, unless `cross_validated`, on the reference rows.

    `dispersion` is the variance of the rows' total over the family's, and `inflation` the factor by which groups of
    rows multiply it. For skewed amounts, `robust_level` is log(their number × geometric mean / expected total).
    """

    loss: Estimate
    effective_rows: float
    dispersion: float
    inflation: float
    overall: ResidualSums
    by_column: dict[str, ResidualSums]
    cross_validated: bool = True
    robust_level: Estimate | None = None


@dataclass(frozen=True)
class Profile:
    """`effective_rows` is (Σv)² / Σv² for the rows' exposures v, and `exposure` their mean.

    `max_exposure` is the greatest value of the exposure's column, if there is one and it was recorded.
    `refits` are a linear model as fitted without each fold in turn, whose scatter measures its uncertainty.
    Those of ordered classes each have their `refit_thresholds`. Under the log link, `refit_levels` are their totals
    for the same rows, over the mean of those.
    `overdispersion` is there if a study found its counts to vary more than Poisson counts.
    `rare_outcomes` counts the rows that a study left out because their classes were too rare.
    """

    columns: dict[str, TrainingDistribution]
    effective_rows: float = 0.0
    exposure: float = 1.0
    predicted: tuple[Predicted, ...] = ()
    performance: Performance | None = None
    refits: tuple[Linear, ...] = field(default=(), repr=False)
    rare_outcomes: int = 0
    overdispersion: Overdispersion | None = None
    refit_levels: tuple[float, ...] = field(default=(), repr=False)
    refit_thresholds: tuple[tuple[float, ...], ...] = field(default=(), repr=False)
    max_exposure: float | None = None
