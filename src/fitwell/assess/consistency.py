"""Whether each factor of a tariff has the same effect in every period.

The model's mean, without any table that reads the time and with a level for each period, is the null hypothesis. Each
line of a factor in each period then gets one scoring step from it, which under a log link is actual over expected.
Two score tests ask whether the steps are more than a line's part plus a period's: one of any pattern, and one of the
table growing or fading as a whole, which has the more power where there are many lines.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl
from scipy.special import chdtrc

from fitwell.core.arrays import Floats, Ints, Mask
from fitwell.core.metrics import Z95
from fitwell.design.binning import Bands
from fitwell.design.nodes import columns_of
from fitwell.engine.working import working
from fitwell.fitted.dimensions import look_up
from fitwell.fitted.outcomes import Outcomes
from fitwell.fitted.plan import Measure, measure_of
from fitwell.fitted.tariff import Tariff
from fitwell.table.schema import kind_of

ALPHA = 0.01  # the chance of any false alarm among one model's factors
MIN_SPREAD = 0.05  # between periods, as a share of the mean: the same calibration error that matters in monitoring
MAX_PERIODS = 6  # as many lines as a chart's colours can tell apart
EQUAL_PERIODS = 4  # into which a time with more values is cut
MIN_CELL_ROWS = 20  # under this, a cell's total is far from normal
MAX_CELL_ERROR = 0.45  # of a ratio's log, which five expected events give
UNUSED_BANDS = 5  # of a column that has no table
LEVEL_STEPS = 4  # of Newton's method, which brings a period that is out by half to within 0.01%
_RATIO_LINKS = ("log", "logit", "cloglog", "probit")  # on whose scale a difference is already a share


@dataclass(frozen=True, eq=False)
class RatingFactor:
    """A table's lines, with their `effect` and each row's `line`. A column with no table has bands, and no effect."""

    name: str
    columns: tuple[str, ...]
    labels: tuple[str, ...]
    effect: Floats
    base: int
    line: Ints
    has_table: bool = True
    inflation: float = 1.0


@dataclass(frozen=True, eq=False)
class ByPeriod:
    """`effects` and their `errors` are by line and period, and are NaN where the rows are too few.

    An effect is against the base line in the same period. The `p_value` allows for all the factors that were tested.
    `spread` is the root mean square of the differences between periods, less noise. A factor whose differences go away
    once another's are allowed for `follows` that one.
    """

    factor: RatingFactor
    periods: tuple[str, ...]
    measure: Measure
    effects: Floats
    errors: Floats
    p_value: float
    spread: float
    follows: str = ""

    @property
    def differs(self) -> bool:
        return self.p_value < ALPHA and self.spread >= MIN_SPREAD and not self.follows

    @property
    def is_testable(self) -> bool:
        """Whether two lines have enough rows in two periods."""
        return bool(((~np.isnan(self.effects)).sum(axis=1) > 1).sum() > 1)

    def shown(self, effect: Floats) -> Floats:
        return effect if self.measure == "effect" else np.exp(effect)

    def clearest(self) -> int:
        """The line whose effect differs most clearly between the periods."""
        precision = np.nan_to_num(1 / np.where(self.errors > 0, self.errors, np.nan) ** 2)
        effects = np.nan_to_num(self.effects)
        means = (precision * effects).sum(axis=1) / np.maximum(precision.sum(axis=1), np.finfo(float).tiny)
        return int((precision * (effects - means[:, None]) ** 2).sum(axis=1).argmax())

    def frame(self) -> pl.DataFrame:
        """A row for each line and period, with a 95% interval."""
        lines, periods = np.indices(self.effects.shape).reshape(2, -1)
        ends = {self.measure.replace(" ", "_"): 0, "conf_low": -Z95, "conf_high": Z95}
        figures = {name: self.shown(self.effects + z * self.errors).ravel() for name, z in ends.items()}
        labels = {"line": np.take(self.factor.labels, lines), "period": np.take(self.periods, periods)}
        return pl.DataFrame(labels | figures).fill_nan(None)


def periods_of(time: pl.Series) -> Bands:
    """A few values are the periods. Otherwise they are calendar years if those are few, or else of equal size."""
    if kind_of(time.name, time.dtype) == "date" and time.n_unique() > MAX_PERIODS:
        years = time.dt.year()
        if 2 <= years.n_unique() <= MAX_PERIODS and time.dt.strftime("%Y-%m").n_unique() >= 24:
            time = years
    return Bands.of(time, max_bands=EQUAL_PERIODS, max_levels=MAX_PERIODS, max_values=MAX_PERIODS)


def by_period(rows: Outcomes, tariff: Tariff, time: str, periods: Bands, columns: Sequence[str]) -> list[ByPeriod]:
    """Of each table of one variable, and of each of the other `columns`. Those that differ come first."""
    eta = tariff.eta(rows.frame) + rows.offset
    factors = []
    for table, effect in zip(tariff.plan.tables, tariff.effects, strict=True):
        side = table.dimensions[0]
        if any(time in columns_of(one.value) for one in table.dimensions):
            eta = eta - look_up(table.dimensions, effect.reshape(table.shape), rows.frame)
        elif len(table.dimensions) == 1:
            own = tuple(columns_of(side.value))
            line = side.nearest(rows.frame)
            factor = RatingFactor(
                side.name, own, side.labels, effect[:, 0], table.base[0], line, inflation=table.inflation
            )
            factors.append(factor)
    covered = {time, *(name for factor in factors for name in factor.columns)}
    factors += [_banded(rows, name) for name in columns if name not in covered]

    tester = _Tester(rows, periods, 2 * len(factors))
    null = tester.levelled(eta)
    results = {factor: tester.tested(factor, null) for factor in factors}
    latest = results
    while len(differing := [factor for factor in latest if latest[factor].differs]) > 1:
        strongest = min(differing, key=lambda factor: (latest[factor].p_value, -latest[factor].spread))
        null = tester.corrected(strongest, null)
        latest = {factor: tester.tested(factor, null) for factor in differing if factor is not strongest}
        results |= {one: replace(results[one], follows=strongest.name) for one in latest if not latest[one].differs}
    return sorted(results.values(), key=lambda result: not result.differs)


def _banded(rows: Outcomes, name: str) -> RatingFactor:
    bands = Bands.of(rows.frame[name], rows.volume, UNUSED_BANDS, 2 * UNUSED_BANDS)
    base = int(bands.sums(rows.volume).argmax())
    return RatingFactor(name, (name,), bands.labels, np.zeros(len(bands.labels)), base, bands.index, has_table=False)


@dataclass(frozen=True, eq=False)
class _Null:
    """Each row's η under the null hypothesis, with its score and information."""

    eta: Floats
    score: Floats
    information: Floats


@dataclass(frozen=True, eq=False)
class _Tester:
    rows: Outcomes
    periods: Bands
    tests: int

    @property
    def _is_ratio(self) -> bool:
        return self.rows.task.family.link in _RATIO_LINKS

    def levelled(self, eta: Floats) -> _Null:
        return self._fitted(eta, self.periods.index)

    def corrected(self, factor: RatingFactor, null: _Null) -> _Null:
        return self._fitted(null.eta, self._cell(factor))

    def tested(self, factor: RatingFactor, null: _Null) -> ByPeriod:
        """A cell's variance is the larger of the model's and its own, since one huge outcome can make a cell."""
        shape = len(factor.labels), len(self.periods.labels)
        cell = self._cell(factor)
        terms = [None, null.score, null.information, null.score**2, null.score * null.information, null.information**2]
        count, score, information, squares, products, sizes = (
            np.bincount(cell, term, np.prod(shape)).reshape(shape) for term in terms
        )
        dispersion = factor.inflation * squares.sum() / information.sum()
        is_ratio = self._is_ratio
        information = np.where(count >= MIN_CELL_ROWS, information, np.nan)
        with np.errstate(all="ignore"):
            step = score / information
            own = squares - 2 * step * products + step**2 * sizes
            variance = np.maximum(dispersion * information, own) / information**2
            usable = (variance > 0) & ((dispersion / information <= MAX_CELL_ERROR**2) | (not is_ratio))
        p_value, spread = _interaction(step, variance, usable, factor.effect)
        if not is_ratio:
            spread /= 2 * np.sqrt(dispersion / null.information.mean()) or 1  # as in monitoring: two deviations

        shift = np.where(usable, self._shift(step), np.nan)
        variance = np.where(usable, variance, np.nan)
        if self.rows.task.family.link == "log":
            variance = variance / np.exp(2 * shift.clip(0))
        effects = factor.effect[:, None] + shift - np.nan_to_num(shift[factor.base])
        errors = np.sqrt(variance + np.nan_to_num(variance[factor.base]))
        errors[factor.base] *= 0
        p_value = min(1.0, self.tests * p_value)
        return ByPeriod(factor, self.periods.labels, measure_of(self.rows.task), effects, errors, p_value, spread)

    def _cell(self, factor: RatingFactor) -> Ints:
        return np.asarray(factor.line * len(self.periods.labels) + self.periods.index)

    def _shift(self, step: Floats) -> Floats:
        """Under the log link, a step of s is exactly a ratio of 1 + s. A cell with no event is shown as a tenth."""
        return np.log1p(step.clip(-0.9)) if self.rows.task.family.link == "log" else step

    def _fitted(self, eta: Floats, cell: Ints) -> _Null:
        """With a level of its own for each cell, as far as the family allows those means."""
        null = self._null(eta)
        for _ in range(LEVEL_STEPS):
            information = np.bincount(cell, null.information)
            step = np.bincount(cell, null.score) / np.where(information > 0, information, np.inf)
            eta = null.eta + (self._shift(step).clip(-1, 1) if self._is_ratio else step)[cell]
            if not self.rows.task.family.accepts_mean(self.rows.task.family.mean(eta)).all():
                break
            null = self._null(eta)
        return null

    def _null(self, eta: Floats) -> _Null:
        rows = self.rows
        _, score, information = working(rows.task.family, np.array(rows.y), np.array(rows.fitting_weight), eta)
        return _Null(eta, score, information)


def _interaction(step: Floats, variance: Floats, usable: Mask, effect: Floats) -> tuple[float, float]:
    """The lesser p-value of the two tests, and the root mean square of the interaction beyond noise."""
    line, period = np.nonzero(usable)
    if not len(line):
        return 1.0, 0.0
    root = variance[usable] ** -0.5
    periods = np.eye(usable.shape[1])[period]
    additive = np.hstack([np.eye(len(usable))[line], periods])

    def left_by(columns: Floats) -> tuple[float, int]:
        """The χ² that weighted least squares on these columns leaves, and its degrees of freedom."""
        x = root[:, None] * columns
        y = root * step[usable]
        beta, _, rank, _ = np.linalg.lstsq(x, y, rcond=1e-10)
        return float(np.square(y - x @ beta).sum()), len(y) - int(rank)

    whole, freedom = left_by(additive)
    rest, rest_freedom = left_by(np.hstack([additive, effect[line, None] * periods]))
    tests = [(freedom, whole), (freedom - rest_freedom, max(whole - rest, 0))]
    p_value = min((float(chdtrc(*test)) for test in tests if test[0]), default=1.0)
    return p_value, float(np.sqrt(max(*(statistic - df for df, statistic in tests), 0) / (root @ root)))
