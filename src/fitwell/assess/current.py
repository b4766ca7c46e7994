"""A model against the tariff that is charged today, which is known only by its premiums."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl
from scipy import sparse

from fitwell.assess import pricing
from fitwell.core.arrays import Floats
from fitwell.core.finding import Finding
from fitwell.core.metrics import Estimate
from fitwell.core.privacy import MIN_CELL
from fitwell.core.words import counted
from fitwell.design.binning import Bands
from fitwell.design.nodes import columns_of
from fitwell.fitted.dimensions import Dimension
from fitwell.fitted.outcomes import Outcomes
from fitwell.fitted.plan import measure_of
from fitwell.fitted.premiums import Premiums, rebased
from fitwell.fitted.rating import Rating, RatingTable

MIN_SHARE = 0.002  # of the premiums' variance; a column that explains less is only echoing one that is rated today
CHANCE = 4  # times the share that each band of an unrelated column explains by chance, which it must also pass
RIDGE = 1e-9  # as a share of all the exposure: it settles aliased lines, and moves no other
MAX_FACTORS = 100  # that are tried beside the model's own, so that the normal equations stay small


@dataclass(frozen=True, eq=False)
class Relativities:
    """One factor's lines under both tariffs, against the same base line. `old` is NaN for a line of too few rows."""

    factor: str
    measure: str
    labels: tuple[str, ...]
    ordered: bool
    exposure: Floats
    old: Floats
    new: Floats

    def table(self) -> pl.DataFrame:
        change = self.new - self.old if self.measure == "effect" else self.new / self.old - 1
        columns = {"exposure": self.exposure, "old": self.old, "new": self.new, "change": change}
        return pl.DataFrame({"line": self.labels} | columns, nan_to_null=True)


@dataclass(frozen=True, eq=False)
class CurrentTariff:
    """The model comes first in the `double_lift`, in the two curves of `lorenz`, and in their `gini_gap`.

    `loss_ratios` are actual and predicted totals over the premium, and `loss_ratio` is the actual one of all rows.
    `explained` is the share of the variance of the premiums, on the scale of the link, that the old relativities give.
    """

    column: str
    rows: int
    double_lift: pricing.DoubleLift
    lorenz: tuple[pricing.Lorenz, pricing.Lorenz]
    gini_gap: Estimate
    loss_ratio: float
    loss_ratios: pricing.FactorExperience
    relativities: tuple[Relativities, ...]
    explained: float


def against_current(
    outcomes: Outcomes, mean: Floats, column: str, rating: Rating, features: list[str]
) -> tuple[CurrentTariff | None, list[Finding]]:
    """`mean` is of rows that the model did not see. They hold the `column`, and the `features` that it might rate."""
    premiums = Premiums.of(outcomes.frame[column], outcomes)
    known = (premiums.means > 0) & (mean > 0)
    rows = replace(outcomes, frame=outcomes.frame.filter(known))
    if known.sum() < MIN_CELL or not pricing.is_priceable(rows):
        message = (
            f"The model was not compared with `{column}`. That needs rows in which it and the prediction are positive, "
            "and a target that is never negative."
        )
        return None, [Finding("no-current-premium", "warning", message, "Check the column.", (column,))]
    findings = list(premiums.findings)
    if lost := int((~known).sum()):
        message = (
            f"The comparison with `{column}` leaves out {counted(lost, 'row')} in which it, or the prediction, is "
            "missing or not positive. The models use them."
        )
        findings.append(Finding("no-current-premium", "info", message, "", (column,), {"rows": lost}))
    mean = mean[known]
    charged = premiums.means[known]
    current = rebased(rows, charged, mean)
    relativities, explained = old_against_new(rows, current, rating, features)
    compared = CurrentTariff(
        column,
        len(mean),
        pricing.double_lift_of(rows, mean, current),
        (pricing.lorenz_of(rows, mean), pricing.lorenz_of(rows, current)),
        pricing.gini_gap_of(rows, mean, current),
        float(rows.weight @ rows.y / (rows.weight @ charged)),
        pricing.loss_ratios_of(rows, mean, charged),
        relativities,
        explained,
    )
    return compared, findings


def old_against_new(
    rows: Outcomes, current: Floats, rating: Rating, features: list[str]
) -> tuple[tuple[Relativities, ...], float]:
    """The relativities that the premiums imply, by weighted least squares on the scale of the link, and its R².

    The regressors are the lines of the model's tables of one variable, and bands of the features that have none. So a
    factor that only the old tariff rates is not mistaken for another, and is listed too.
    """
    tables = [table.on_average for table in rating.tables if len(table.dimensions) == 1 and table.effect.size > 1]
    rated = {name for table in tables for name in columns_of(table.dimensions[0].value)}
    # The end of a band of birth dates would be someone's.
    unrated = [name for name in features if name not in rated and not rows.frame[name].dtype.is_temporal()][
        :MAX_FACTORS
    ]
    others = {name: Bands.of(rows.frame[name], rows.volume) for name in unrated}
    blocks = [_line_shares(table.dimensions[0], rows.frame) for table in tables]
    blocks += [sparse.eye_array(len(bands.labels), format="csr")[bands.index] for bands in others.values()]
    if not blocks:
        return (), 0.0
    volume = rows.volume / rows.volume.sum()
    eta = rows.task.family.eta(current) - rows.offset
    eta -= volume @ eta
    design = sparse.hstack(blocks, format="csr")
    weighted = design.T.multiply(volume)
    widths = [block.shape[1] for block in blocks]
    # What a table of the model and another column could both explain goes to the table.
    ridge = RIDGE * np.repeat([1] * len(tables) + [1000] * len(others), widths)
    beta = np.linalg.solve((weighted @ design).toarray() + np.diag(ridge), weighted @ eta)
    effects = np.split(beta, np.cumsum(widths)[:-1])
    variance = max(volume @ eta**2, RIDGE)

    unexplained = float(volume @ (eta - design @ beta) ** 2 / variance)
    noise = CHANCE * unexplained * (volume @ volume)
    found = [_of_table(table, effect) for table, effect in zip(tables, effects, strict=False)]
    for (name, bands), effect in zip(others.items(), effects[len(tables) :], strict=True):
        if np.cov(effect[bands.index], aweights=volume) > (MIN_SHARE + noise * len(effect)) * variance:
            found.append(_of_bands(name, bands, effect, rows, measure_of(rows.task)))
    return tuple(found), 1 - unexplained


def _line_shares(dimension: Dimension, frame: pl.DataFrame) -> sparse.csr_array:
    line, share = dimension.locate(frame)
    count = len(dimension.labels)
    share = np.nan_to_num(share)
    places = np.tile(np.arange(len(frame)), 2), np.r_[line, np.minimum(line + 1, count - 1)]
    return sparse.csr_array((np.r_[1 - share, share], places), (len(frame), count))


def _of_table(table: RatingTable, effect: Floats) -> Relativities:
    (dimension,) = table.dimensions
    old = np.where(table.rows >= MIN_CELL, table.shown(effect - effect[table.reference]), np.nan)
    is_ordered = dimension.kind != "levels"
    return Relativities(
        table.name, table.measure, dimension.labels, is_ordered, table.exposure, old, table.shown(table.effect)
    )


def _of_bands(name: str, bands: Bands, effect: Floats, rows: Outcomes, measure: str) -> Relativities:
    exposure = bands.sums(rows.volume)
    effects = np.array([effect - effect[exposure.argmax()], 0 * effect])[:, bands.shown]
    old, new = effects if measure == "effect" else np.exp(effects)
    labels = tuple(bands.labels[band] for band in bands.shown)
    return Relativities(name, measure, labels, bool(bands.starts), exposure[bands.shown], old, new)
