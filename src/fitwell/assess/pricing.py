"""How well predicted rates order and price the rows. Rates are per unit of exposure, and weighted."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from scipy.special import ndtr

from fitwell.assess.calibration import Band, calibration
from fitwell.assess.inputs import Fitted, outcomes_and_both_means, outcomes_and_means, with_factors
from fitwell.assess.ranking import Ranking
from fitwell.core.arrays import Floats
from fitwell.core.display import Result, View
from fitwell.core.errors import FitwellError, require_choice, require_whole
from fitwell.core.metrics import Estimate, from_influence
from fitwell.core.privacy import MIN_CELL
from fitwell.design.binning import Bands
from fitwell.fitted.actual_expected import ActualExpectedRows
from fitwell.fitted.model_of import model_of
from fitwell.fitted.outcomes import Outcomes

_LORENZ_POINTS = 51  # one for each 2% of the exposure


@dataclass(frozen=True, eq=False, repr=False)
class Lorenz(Result):
    """From the lowest predicted rate up: shares of the `exposure`, and of the `actual` total with its error.

    `gini` is twice the area between the curve and the diagonal, and `normalised` its share of the Gini of hindsight,
    which orders the rows by their own outcomes.
    """

    gini: Estimate
    normalised: float
    exposure: Floats
    actual: Floats
    se: Floats

    def table(self) -> pl.DataFrame:
        return pl.DataFrame({"exposure_share": self.exposure, "actual_share": self.actual, "std_error": self.se})

    def _view(self) -> View:
        return [f"Gini {self.gini.value:.4f} (95%: {self.gini.low:.4f} to {self.gini.high:.4f})"]


@dataclass(frozen=True, eq=False, repr=False)
class Lift(Result):
    """Bands of equal exposure, from the lowest predicted rate up. `average` is the actual rate of all rows."""

    bands: tuple[Band, ...]
    average: float

    def table(self) -> pl.DataFrame:
        rows = [
            (place, band.rows, band.volume, band.predicted, band.actual.value, band.actual.low, band.actual.high)
            for place, band in enumerate(self.bands, 1)
        ]
        names = ["band", "rows", "exposure", "predicted", "actual", "conf_low", "conf_high"]
        table = pl.DataFrame(rows, names, orient="row")
        return table.with_columns(lift=pl.col("actual") / (self.average or None))

    def _view(self) -> View:
        return [self.table()]


@dataclass(frozen=True, eq=False)
class FactorExperience:
    """Actual and expected rates in the bands of one factor. `se` is the error of their gap and `z` its normal score.
    `limits` has the low and the high ends of the actual rates' 95% intervals.
    """

    factor: str
    labels: tuple[str, ...]
    ordered: bool
    rows: Floats
    exposure: Floats
    actual: Floats
    expected: Floats
    se: Floats
    z: Floats
    limits: Floats

    def table(self) -> pl.DataFrame:
        """`conf_low` and `conf_high` bound the ratio, which is null unless the expected rate is positive."""
        rates = {"exposure": self.exposure, "actual": self.actual, "expected": self.expected, "std_error": self.se}
        levels = pl.Series(self.labels, dtype=pl.String)
        table = pl.DataFrame({"factor": self.factor, "level": levels, "rows": self.rows.astype(int)} | rates)
        low, high = map(pl.lit, self.limits)
        expected = pl.when(pl.col("expected") > 0).then("expected")
        return table.with_columns(ratio=pl.col("actual") / expected, conf_low=low / expected, conf_high=high / expected)


@dataclass(frozen=True, eq=False, repr=False)
class ActualExpected(Result):
    """Factors in order of their least likely gap. `result["region"]` is one of them."""

    factors: tuple[FactorExperience, ...]

    def __getitem__(self, name: str) -> FactorExperience:
        by_name = {factor.factor: factor for factor in self.factors}
        require_choice("factor", name, by_name)
        return by_name[name]

    def table(self) -> pl.DataFrame:
        """`differs` marks gaps beyond noise at 5%, by Bonferroni's rule over all bands of all factors."""
        p = 2 * ndtr(-np.abs(np.concatenate([factor.z for factor in self.factors])))
        return pl.concat(factor.table() for factor in self.factors).with_columns(differs=pl.Series(p * len(p) < 0.05))

    def _view(self) -> View:
        return [self.table()]


@dataclass(frozen=True, eq=False, repr=False)
class DoubleLift(Result):
    """Bands of the first model's prediction over the second's. `gap` is the first's loss less the second's."""

    first: FactorExperience
    second: FactorExperience
    gap: Estimate

    def table(self) -> pl.DataFrame:
        table = self.first.table().select(pl.col("level").alias("ratio"), "rows", "exposure", "actual", "std_error")
        low, high = self.first.limits
        return table.with_columns(first=self.first.expected, second=self.second.expected, conf_low=low, conf_high=high)

    def _view(self) -> View:
        return [self.table()]


def is_priceable(outcomes: Outcomes) -> bool:
    """Whether the target is an amount, with a total of which shares can be taken."""
    return outcomes.task.outputs == 1 and bool(outcomes.y.min() >= 0 and outcomes.y.any())


def gini_of(outcomes: Outcomes, mean: Floats) -> Estimate:
    """2C - 1, where C is the chance that a unit of the target has a higher predicted rate than a unit of exposure."""
    area, influence = _ranking(outcomes, mean).concordance()
    return from_influence(2 * area - 1, 2 * influence, outcomes.cluster)


def gini_gap_of(outcomes: Outcomes, first: Floats, second: Floats) -> Estimate:
    """The first's Gini index less the second's, paired row by row."""
    (area, influence), (other, its_influence) = (_ranking(outcomes, mean).concordance() for mean in (first, second))
    return from_influence(2 * (area - other), 2 * (influence - its_influence), outcomes.cluster)


def lorenz_of(outcomes: Outcomes, mean: Floats) -> Lorenz:
    ranking = _ranking(outcomes, mean)
    shares = np.linspace(0, 1, _LORENZ_POINTS)
    amount = ranking.events / ranking.hits[-1]
    volume = ranking.others / ranking.false_alarms[-1]
    reached = np.r_[0, ranking.false_alarms / ranking.false_alarms[-1]]  # from the highest rate down
    above = np.interp(shares, reached, np.r_[0, ranking.recall])
    se = np.zeros(len(shares))
    for point in range(1, len(shares) - 1):
        edge = np.searchsorted(reached, shares[point]) - 1
        inside = np.clip((shares[point] - reached[:-1]) / np.maximum(np.diff(reached), 1e-300), 0, 1)[ranking.place]
        tied = ranking.place == edge
        # The rate at the edge prices the exposure that chance moves across it. A long tie shows its own rate.
        slope = (above[point + 1] - above[point - 1]) / (2 * shares[1])
        slope = amount[tied].sum() / volume[tied].sum() if volume[tied].sum() > shares[1] else slope
        influence = amount * (inside - above[point]) - slope * volume * (inside - shares[point])
        se[point] = from_influence(0.0, influence, outcomes.cluster).se
    index = gini_of(outcomes, mean)
    best = gini_of(outcomes, outcomes.y).value
    return Lorenz(index, index.value / best if best > 1e-12 else np.nan, shares, 1 - above[::-1], se[::-1])


def lift_of(outcomes: Outcomes, mean: Floats, bands: int = 10) -> Lift:
    _require_bands(outcomes)
    return Lift(calibration(outcomes, mean, bands), float(outcomes.weight @ outcomes.y / outcomes.volume.sum()))


def double_lift_of(outcomes: Outcomes, first: Floats, second: Floats, bands: int = 10) -> DoubleLift:
    _require_bands(outcomes)
    if wrong := int(np.count_nonzero((first <= 0) | (second <= 0))):
        raise FitwellError(f"A double lift needs positive predictions, and {wrong:,} are not. Use the log link.")
    cut = Bands.of(pl.Series((first / second).astype(np.float32)), outcomes.volume, bands)
    one, other = (
        experience_of("ratio", cut, outcomes.volume, ActualExpectedRows.of(outcomes, mean)) for mean in (first, second)
    )
    return DoubleLift(one, other, outcomes.gap(first, second))


def loss_ratios_of(outcomes: Outcomes, mean: Floats, premium: Floats, bands: int = 10) -> FactorExperience:
    """Actual and expected totals over the premium, in bands of equal premium. The bands are of the row's expected loss
    ratio over that of all rows.
    """
    volume = outcomes.weight * premium
    relative = mean / premium * volume.sum() / (outcomes.weight @ mean)
    cut = Bands.of(pl.Series(relative.astype(np.float32)), volume, bands)
    return experience_of("ratio", cut, volume, ActualExpectedRows.of(outcomes, mean))


def actual_expected_of(outcomes: Outcomes, mean: Floats, factors: pl.DataFrame, bands: int = 10) -> ActualExpected:
    """`factors` has a column for each factor, and the rows of `outcomes`."""
    _require_bands(outcomes)
    if not factors.width:
        raise FitwellError("The model has no predictor to take the rows apart by. Name columns with `by`.")
    compared = ActualExpectedRows.of(outcomes, mean)
    volume = outcomes.volume
    found = [experience_of(x.name, Bands.of(x, volume, bands, 3 * bands), volume, compared) for x in factors]
    return ActualExpected(tuple(sorted(found, key=lambda factor: -np.abs(factor.z).max(initial=0))))


def experience_of(name: str, bands: Bands, volume: Floats, compared: ActualExpectedRows) -> FactorExperience:
    totals = compared.totals(bands.index)
    shown = bands.shown
    exposure = bands.sums(volume)[shown]
    return FactorExperience(
        name,
        tuple(bands.labels[band] for band in shown),
        ordered=bool(bands.starts),
        rows=bands.sums()[shown],
        exposure=exposure,
        actual=totals.actual[shown] / exposure,
        expected=totals.expected[shown] / exposure,
        se=np.sqrt(totals.variance[shown]) / exposure,
        z=totals.z()[shown],
        limits=np.array(totals.limits())[:, shown] / exposure,
    )


def _require_bands(outcomes: Outcomes) -> None:
    _require_one_mean(outcomes)
    if len(outcomes.frame) < MIN_CELL:
        raise FitwellError(
            f"A band needs at least {MIN_CELL} rows, and the table has {len(outcomes.frame)} to judge. Give more."
        )


def _ranking(outcomes: Outcomes, mean: Floats) -> Ranking:
    _require_one_mean(outcomes)
    if not is_priceable(outcomes):
        raise FitwellError(
            f"A Lorenz curve shares out a positive total, but `{outcomes.task.target}` is negative in some of these "
            "rows, or 0 in all. Use fw.lift."
        )
    # Rates that differ only through dividing by the exposure must count as equal.
    rate = (mean / outcomes.exposure).astype(np.float32).astype(float) if outcomes.task.exposure else mean
    return Ranking.of(rate, outcomes.weight * outcomes.y, outcomes.volume)


def _require_one_mean(outcomes: Outcomes) -> None:
    if outcomes.task.outputs > 1:
        raise FitwellError(
            f"`{outcomes.task.target}` has more than two classes, so it has no rate. Model one class with `positive`."
        )


def gini(model: Fitted, data: Any) -> Lorenz:
    """The Gini index of the model's order of the rows, with its error and its Lorenz curve.

    Parameters
    ----------
    model
        A fitted estimator, a frozen model or its file, or a study or its folder.
    data
        Rows with their outcomes.

    Returns
    -------
    Lorenz
        With `gini`, its `normalised` form, and the curve in `table()`.

    Examples
    --------
    >>> fw.gini(model, held_out).gini
    """
    return lorenz_of(*outcomes_and_means(model, data))


def lift(model: Fitted, data: Any, *, bands: int = 10) -> Lift:
    """Actual and predicted rates in bands of equal exposure, in order of the predicted rate.

    Parameters
    ----------
    model
        A fitted estimator, a frozen model or its file, or a study or its folder.
    data
        Rows with their outcomes.
    bands
        How many.

    Returns
    -------
    Lift
        With the bands in `table()`.

    Examples
    --------
    >>> fw.lift(model, held_out, bands=5).table()
    """
    require_whole("bands", bands, 2)
    return lift_of(*outcomes_and_means(model, data), bands)


def double_lift(first: Fitted | str, second: Fitted | str, data: Any, *, bands: int = 10) -> DoubleLift:
    """Which of two models the actual rate follows where they disagree.

    Parameters
    ----------
    first, second
        The models. One may be the name of a column of premiums or predictions.
    data
        Rows with their outcomes.
    bands
        How many, in order of the ratio of the first's prediction to the second's.

    Returns
    -------
    DoubleLift
        With the bands in `table()`, and the `gap`, which is the first's loss less the second's.

    Examples
    --------
    >>> fw.double_lift(model, "premium", held_out).table()
    """
    require_whole("bands", bands, 2)
    return double_lift_of(*outcomes_and_both_means(first, second, data), bands)


def actual_expected(
    model: Fitted, data: Any, by: str | Iterable[str] | None = None, *, bands: int = 10
) -> ActualExpected:
    """Actual against expected totals in the bands of each factor, with a test of each gap.

    Parameters
    ----------
    model
        A fitted estimator, a frozen model or its file, or a study or its folder.
    data
        Rows with their outcomes.
    by
        Any columns of the table; by default every predictor.
    bands
        Numbers are cut into so many, and text keeps three times as many levels.

    Returns
    -------
    ActualExpected
        With `table()`, and the `factors` in order of their least likely gap.

    Examples
    --------
    >>> fw.actual_expected(model, held_out, by=["age", "fuel"]).table()
    """
    require_whole("bands", bands, 2)
    frozen = model_of(model)
    table = frozen.inputs.read(data)
    outcomes, mean = outcomes_and_means(frozen, table)
    return actual_expected_of(outcomes, mean, with_factors(outcomes, frozen, table, by), bands)
