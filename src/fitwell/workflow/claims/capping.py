"""Large losses: what each cap would do, the cap that is proposed, and the training rows under it."""

from dataclasses import replace
from typing import Literal

import numpy as np
import polars as pl

from fitwell.core.arrays import Floats
from fitwell.core.claims import Claims
from fitwell.core.errors import FitwellError
from fitwell.core.finding import Finding, Option
from fitwell.core.privacy import MIN_CELL
from fitwell.design.nodes import evaluate
from fitwell.learn.claims import cost_response
from fitwell.learn.training import Training
from fitwell.table.source import WEIGHT, Y
from fitwell.table.values import numbers
from fitwell.workflow.claims.figures import Threshold
from fitwell.workflow.claims.reconciliation import Reconciled

AUTO_SHARE = 0.01  # of the claims, the most that a proposed cap touches: the 99th percentile is the usual first choice
MAX_SHOWN_SHARE = 0.1  # of the claims: a cap that touches more is no longer about large ones
MAX_SHOWN = 10  # caps in the table
MAX_VARIANCE_RATIO = 4  # of uncapped claims to capped ones, past which a cap is worth more than four times the data
# Caps that a person would choose, in any currency's scale.
_ROUND_AMOUNTS = [float(f"{lead}e{power}") for power in range(-3, 15) for lead in (1, 1.5, 2, 2.5, 3, 4, 5, 7.5)]


def with_cap(
    training: Training, reconciled: Reconciled, cap: float | Literal["auto"] | None
) -> tuple[Training, tuple[Threshold, ...], list[Finding]]:
    """The rows with the task's `Claims`, and the caps that are worth showing.

    Under a cap, the target of every model is the capped amount times the loading. Its total is the actual one.
    """
    given = None if isinstance(cap, str) else cap
    every = thresholds(training, reconciled, sorted({*_ROUND_AMOUNTS, *filter(None, [given])}))
    uncapped = every[-1]
    offered = [one for one in every if one.cap in _ROUND_AMOUNTS and one.claims >= MIN_CELL and one.claims_share < 1]
    proposed = next((one for one in offered if one.claims_share <= AUTO_SHARE), offered[-1] if offered else uncapped)
    chosen = proposed if cap == "auto" else next(one for one in every if one.cap == given)
    offered = [one for one in offered if one.claims_share <= MAX_SHOWN_SHARE]
    shown = {*offered[:: 1 + len(offered) // MAX_SHOWN], proposed, chosen, uncapped}

    task = replace(training.task, claims=Claims(reconciled.count, chosen.cap, chosen.loading))
    training = replace(training, task=task, response=cost_response(task))
    if chosen.cap is not None:
        response = training.response
        rows = reconciled.capped(training.rows, chosen.cap)
        training = training.with_rows(
            rows.map(lambda frame: frame.with_columns(pl.Series(Y, evaluate(response, frame))))
        )
    findings = [_capped(task.target, chosen, cap == "auto")] if cap else _uncapped(task.target, proposed, uncapped)
    return training, tuple(one for one in every if one in shown), findings


def thresholds(training: Training, reconciled: Reconciled, caps: list[float]) -> list[Threshold]:
    """Of rising caps, and last of none, from one pass. A loading's error is that of a ratio, by the delta method."""

    def sums(frame: pl.DataFrame) -> Floats:
        place, amount, number = reconciled.each_claim(frame)
        band = np.searchsorted(caps, amount)
        weight = number * numbers(frame[WEIGHT])[place]
        terms = [number, weight, weight * amount, weight * amount**2]
        return np.array([np.bincount(band, term, len(caps) + 1) for term in terms], float)

    below = training.rows.reduce(sums).cumsum(axis=1)
    claims, weight, cost, _ = total = below[:, -1]
    if not cost:
        raise FitwellError(f"No training row has a claim with an amount in `{reconciled.target}`. Add rows that have.")
    found = []
    for cap, (_, _, small, small_squares), above in zip([*caps, None], below.T, total - below.T, strict=True):
        large_claims, large_weight, large, large_squares = above
        limit = cap or 0.0
        capped = small + limit * large_weight
        loading = cost / capped
        squared_errors = (1 - loading) ** 2 * small_squares + large_squares
        squared_errors += loading * limit * (loading * limit * large_weight - 2 * large)
        variation = np.sqrt(max((small_squares + limit**2 * large_weight) * weight / capped**2 - 1, 0))
        error = np.sqrt(max(squared_errors, 0) * weight / claims) / capped
        figures = [large_claims, large_claims / claims, cost - capped, 1 - capped / cost, loading, error, variation]
        found.append(Threshold(cap, *map(float, figures)))
    return found


def _capped(target: str, chosen: Threshold, is_proposed: bool) -> Finding:
    options = (Option("cap"),)
    if chosen.cap is None:
        return Finding("capped", "info", "The claims are too few, or too much alike, for a cap to be proposed.")
    message = f"Each claim in `{target}` is capped at {chosen.cap:,.10g}, "
    message += "a round amount near the 99th percentile. " if is_proposed else "as was asked. "
    if chosen.claims:
        message += (
            f"In the training rows that touches {chosen.claims:,.0f} ({chosen.claims_share:.2%}), whose excess of "
            f"{chosen.excess:,.0f} is {chosen.excess_share:.1%} of the cost. It is loaded back on every row, by a "
            f"factor of {chosen.loading:.4f} (standard error {chosen.loading_std_error:.3f}). The models are fitted "
            "to, and scored on, amounts that are capped and loaded in this way."
        )
    else:
        message += "No claim in the training rows is larger, so there is no loading."
    evidence = {name: getattr(chosen, name) for name in ("cap", "claims", "excess", "loading", "loading_std_error")}
    return Finding("capped", "info", message, f"Choose another with {options[0]}.", (target,), evidence, options)


def _uncapped(target: str, proposed: Threshold, uncapped: Threshold) -> list[Finding]:
    if proposed.cap is None or uncapped.variation**2 <= MAX_VARIANCE_RATIO * proposed.variation**2:
        return []
    message = (
        f"A few large losses dominate `{target}`: the {proposed.claims:,.0f} claims above {proposed.cap:,.10g} have "
        f"{proposed.excess_share:.0%} of the cost beyond that amount. They make severity, and every score, unsteady."
    )
    option = Option("cap", "auto")
    evidence = {"cap": proposed.cap, "claims": proposed.claims, "excess": proposed.excess}
    remedy = f"Cap them, and spread the excess, with {option}."
    return [Finding("large-losses", "warning", message, remedy, (target,), evidence, (option,))]
