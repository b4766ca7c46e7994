"""From today's premiums to a model's, with a limit on each policy's move and a target for the total.

    proposed = clip(base × prediction, (1 - fall) × current, (1 + rise) × current)

The total of that rises with the base, so one root gives the base that meets the target.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from math import inf

import numpy as np
import polars as pl
from scipy.optimize import brentq

from fitwell.core.arrays import Floats, Mask
from fitwell.core.errors import FitwellError
from fitwell.core.finding import Finding
from fitwell.deploy.whatif.movement import PERCENTS, move_bands, telling_columns
from fitwell.deploy.whatif.population import Population
from fitwell.fitted.outcomes import Outcomes
from fitwell.fitted.premiums import Premiums
from fitwell.table.offending_rows import OffendingRows

ROUNDING = 1e-11  # of a total, as a share of it
DIGITS = 9  # of a move in percent, so that one at a limit of 10% is not counted as over 10%


@dataclass(frozen=True)
class MoveLimits:
    """The most that a premium may `fall` and `rise`, as shares of it."""

    fall: float = 1.0
    rise: float = inf


@dataclass(frozen=True, eq=False, repr=False)
class Proposal:
    """`base` multiplies the prediction of a policy that is within the limits. `unlimited_base` would meet the same
    total with no limits, and gives the indicated premiums.

    `policies` has a row for each of the table's. `limited` has one for the policies that are held down, for those held
    up, and for the others. `bands` counts the policies by their move, and `segments` has totals by segment.
    """

    column: str
    limits: MoveLimits
    total: float
    base: float
    unlimited_base: float
    policies: pl.DataFrame
    limited: pl.DataFrame
    bands: pl.DataFrame
    segments: pl.DataFrame
    findings: tuple[Finding, ...]


def propose(rows: Population, column: str, limits: MoveLimits, total: float, by: Sequence[str] = ()) -> Proposal:
    """A policy with no current premium gets the base times its prediction, and is in no total. One with no prediction
    keeps its premium.
    """
    model = rows.model
    premiums = Premiums.of(rows.column(column, "given as the current premium"), Outcomes(model.task, rows.frame))
    current = premiums.values
    with np.errstate(divide="ignore", invalid="ignore"):
        prediction = model.retransformed(rows.means()[:, 0]) / premiums.scale
    weight = np.nan_to_num(rows.weight) if premiums.is_per_weight else np.ones(len(current))
    in_force = current > 0
    scored = (prediction > 0) & np.isfinite(prediction)
    moving = in_force & scored
    if not weight[moving].any():
        raise FitwellError(f"No row has both a positive `{premiums.name}` and a positive prediction. Check the table.")

    kept = in_force & ~scored
    target = float((1 + total) * (weight[in_force] @ current[in_force]) - weight[kept] @ current[kept])
    unlimited_base = float(target / (weight[moving] @ prediction[moving]))
    base = solve_base(prediction[moving], current[moving], weight[moving], limits, target)
    indicated = np.where(scored, unlimited_base * prediction, np.nan)
    wanted = np.where(scored, base * prediction, np.nan)
    proposed = np.select([moving, kept], [_within(wanted, current, limits), current], wanted)
    change = proposed / np.where(in_force, current, np.nan) - 1
    held = np.select([moving & (proposed < wanted), moving & (proposed > wanted)], ["down", "up"], "")

    amounts = {"current": current, "indicated": indicated, "proposed": proposed}
    policies = pl.DataFrame({"row": np.arange(1, len(current) + 1)} | amounts | {"change": change}, nan_to_null=True)
    counted = np.c_[np.ones(len(current)), current, np.where(kept, current, indicated), proposed]
    counted[:, 1:] *= weight[:, None]
    counted[~in_force] = 0
    groups = {"held down": held == "down", "held up": held == "up", "within the limits": held == ""}
    segments = rows.segments(by or telling_columns(rows, model.predictor.columns, change))
    labels = pl.DataFrame(segments.labels, ["by", "segment"], orient="row").with_columns(pl.col("by").replace("", None))
    return Proposal(
        premiums.name,
        limits,
        total,
        base,
        unlimited_base,
        policies.with_columns(held=pl.Series(held).replace("", None)),
        pl.DataFrame({"policies": list(groups)}).hstack(_totals(np.array(list(groups.values())) @ counted)),
        move_bands((100 * change[in_force]).round(DIGITS), np.array(PERCENTS, float), "%"),
        labels.hstack(_totals(segments.sums(counted))),
        (*premiums.findings, *_left_out(rows, premiums.name, ~in_force, kept)),
    )


def solve_base(prediction: Floats, current: Floats, weight: Floats, limits: MoveLimits, target: float) -> float:
    """The multiple of the predictions at which the premiums, each within its limits, add up to the target."""

    def excess(base: float) -> float:
        return float(weight @ _within(base * prediction, current, limits) / target - 1)

    needed = target / (weight @ current) - 1
    if not (target > 0 and -limits.fall - ROUNDING / 2 <= needed <= limits.rise + ROUNDING / 2):
        bound = f"rise by at most {limits.rise:.1%}" if needed > 0 else f"fall by at most {limits.fall:.1%}"
        raise FitwellError(
            f"The total needs the premiums to move by {needed:+.1%} on average, but each may {bound}. Widen the "
            "limit, or change the total."
        )
    # At the least of these bases no premium moves by more than is needed, and at the greatest none by less.
    bases = (1 + needed) * current / prediction
    # Where every premium is at a limit, a range of bases meets the target, and the one without limits is preferred.
    for base in (target / float(weight @ prediction), float(bases.min()), float(bases.max())):
        if abs(excess(base)) <= ROUNDING:
            return base
    log_base = brentq(lambda log: excess(np.exp(log)), np.log(bases.min()), np.log(bases.max()), xtol=1e-14)
    return float(np.exp(log_base))


def _within(wanted: Floats, current: Floats, limits: MoveLimits) -> Floats:
    with np.errstate(invalid="ignore"):
        return np.asarray(np.clip(wanted, (1 - limits.fall) * current, (1 + limits.rise) * current))


def _totals(sums: Floats) -> pl.DataFrame:
    table = pl.DataFrame(sums, ["rows", "current", "indicated", "proposed"], orient="row").cast({"rows": pl.Int64})
    changes = {"indicated_change": "indicated", "change": "proposed"}
    return table.with_columns(
        (pl.col(amount) / pl.col("current") - 1).fill_nan(None).alias(name) for name, amount in changes.items()
    )


def _left_out(rows: Population, name: str, new: Mask, kept: Mask) -> list[Finding]:
    findings = []
    if offending := OffendingRows.of(rows.frame, new):
        message = (
            f"`{name}` is missing, 0 or negative in {offending}, which are priced with no limit and are in no total."
        )
        findings.append(Finding("no-current-premium", "warning", message, "Fill it in for any that renew.", (name,)))
    if offending := OffendingRows.of(rows.frame, kept):
        message = f"The model has no positive prediction for {offending}, whose premiums stay as they are."
        remedy = "Look for missing values, and for levels that the model never saw."
        findings.append(Finding("rows-unscored", "warning", message, remedy))
    return findings
