"""What a study's record keeps of its claims."""

from collections.abc import Iterable
from dataclasses import dataclass

import polars as pl

from fitwell.core.finding import Finding, Severity

MIN_SERIOUS_SHARE = 0.005  # of the claims or of their cost, which is about the rounding of a rate


@dataclass(frozen=True)
class Item:
    """One line of a reconciliation. The first and the last are totals, and those between are changes to them.

    `rows` counts the rows that it concerns, and `action` says what was done about them.
    """

    code: str
    what: str
    rows: int
    claims: float
    amount: float
    action: str = ""

    def finding(self, total: "Item", message: str, remedy: str, *columns: str) -> list[Finding]:
        """None without rows, and a mere note if it changes little of the `total`."""
        shares = [
            abs(own) / (abs(whole) or 1) for own, whole in [(self.claims, total.claims), (self.amount, total.amount)]
        ]
        severity: Severity = "warning" if max(shares) >= MIN_SERIOUS_SHARE else "info"
        evidence = {"rows": self.rows, "claims": abs(self.claims), "amount": abs(self.amount)}
        return [Finding(self.code, severity, message, remedy, columns, evidence)] if self.rows else []


@dataclass(frozen=True)
class Threshold:
    """What a `cap` on each claim would do in the training rows. Without one, nothing is capped.

    `claims` is the number above it, and `excess` their cost beyond it. The `loading` is the whole cost over the capped
    cost. `variation` is the standard deviation of a capped claim over its mean.
    """

    cap: float | None
    claims: float
    claims_share: float
    excess: float
    excess_share: float
    loading: float
    loading_std_error: float
    variation: float


@dataclass(frozen=True)
class ClaimFigures:
    """The reconciliations of any file of `losses` and of the table of `policies`, and the caps that were weighed."""

    losses: tuple[Item, ...]
    policies: tuple[Item, ...]
    thresholds: tuple[Threshold, ...] = ()


def reconciliation_table(items: Iterable[Item]) -> pl.DataFrame:
    """As text, with a sign on each change."""
    first, *changes, last = items

    def row(item: Item, sign: str) -> tuple[str, ...]:
        claims, amount = (f"{value:{sign},.0f}" if round(value) else "0" for value in (item.claims, item.amount))
        return item.what.replace("`", ""), f"{item.rows:,}", claims, amount, item.action if item.rows else ""

    rows = [row(first, ""), *(row(item, "+") for item in changes), row(last, "")]
    return pl.DataFrame(rows, ["item", "rows", "claims", "amount", "what was done"], orient="row")


def threshold_table(thresholds: Iterable[Threshold], chosen: float | None) -> pl.DataFrame:
    """As text, with the cap that was used marked."""
    rows = [
        {
            "cap": ("none" if one.cap is None else f"{one.cap:,.10g}") + (" (used)" if one.cap == chosen else ""),
            "claims above": f"{one.claims:,.0f}",
            "share of claims": f"{one.claims_share:.2%}",
            "excess": f"{one.excess:,.0f}",
            "share of cost": f"{one.excess_share:.1%}",
            "loading": f"{one.loading:.3f}",
            "its std error": f"{one.loading_std_error:.3f}",
            "coefficient of variation": f"{one.variation:.2f}",
        }
        for one in thresholds
    ]
    return pl.DataFrame(rows)
