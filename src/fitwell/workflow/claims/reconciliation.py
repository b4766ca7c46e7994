"""Making each policy's count of claims agree with its amount, and saying what that took."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from fitwell.core.arrays import Floats, Ints, Mask
from fitwell.core.errors import FitwellError
from fitwell.core.finding import Finding
from fitwell.core.words import counted
from fitwell.table.offending_rows import OffendingRows
from fitwell.table.reading.read import ReadOptions
from fitwell.table.reading.scan import OpenedTable
from fitwell.table.schema import find_column, match_column
from fitwell.table.source import ROW, Rows
from fitwell.table.values import numbers
from fitwell.workflow.claims.figures import ClaimFigures, Item
from fitwell.workflow.claims.losses import MatchedLosses, matched_losses, require_numbers

# For each finding's code: which policies it concerns, and what was done with them.
_CHANGES = {
    "amounts-negative": ("With a negative amount", "Taken as having no claim"),
    "counts-without-amount": ("With a count but no amount", "Taken as having no claim"),
    "amounts-without-count": ("With an amount but no count", "Counted as claims"),
    "counts-differ": ("With another count than the losses file", "The file's count is used"),
}


@dataclass(frozen=True, eq=False)
class Reconciled:
    """In the `table`, a row's `count` is that of its claims that cost something, and its `target` is their total."""

    table: OpenedTable
    target: str
    count: str
    losses: MatchedLosses | None
    items: tuple[Item, ...]
    findings: list[Finding]

    def each_claim(self, frame: pl.DataFrame) -> tuple[Ints, Floats, Floats]:
        """Of some of the table's rows: each claim's place among them, its amount, and how many such claims there are.

        Unless a file gives them one by one, the claims of a row are taken to be equal.
        """
        if self.losses and not self.losses.are_totals:
            return _claims_in(frame, self.losses)
        count = numbers(frame[self.count])
        place = np.flatnonzero(count > 0)
        return place, numbers(frame[self.target])[place] / count[place], count[place]

    def capped(self, rows: Rows, cap: float | None) -> Rows:
        """The rows, with a target that adds up their capped claims."""

        def capped(frame: pl.DataFrame) -> pl.DataFrame:
            place, amount, number = self.each_claim(frame)
            total = np.bincount(place, number * np.minimum(amount, cap or np.inf), len(frame))
            return frame.with_columns(pl.Series(self.target, np.minimum(total, numbers(frame[self.target]))))

        return rows if cap is None else rows.map(capped)

    def figures(self, complete: Rows) -> ClaimFigures:
        """Down to the `complete` rows, which are those that a study can train or test on."""

        def sums(frame: pl.DataFrame) -> Floats:
            return np.array([len(frame), numbers(frame[self.count]).sum(), numbers(frame[self.target]).sum()])

        rows, claims, amount = complete.reduce(sums).tolist()
        first = self.items[0]
        lost = first.rows - int(rows)
        lost_claims = claims - sum(item.claims for item in self.items) if lost else 0.0
        lost_amount = amount - sum(item.amount for item in self.items) if lost else 0.0
        items = (
            *self.items,
            Item("rows-missing", "With a missing value that a study needs", lost, lost_claims, lost_amount, "Left out"),
            Item("studied", "In the study", int(rows), claims, amount),
        )
        return ClaimFigures(self.losses.items if self.losses else (), items)


def reconcile(
    table: OpenedTable,
    target: str,
    count: str,
    losses: Any = None,
    key: Sequence[str] = (),
    exposure: str | None = None,
    reading: ReadOptions | None = None,
) -> Reconciled:
    """With `losses`, the amounts come from that file, and so do the counts if the table has none."""
    if losses is not None and not key:
        raise FitwellError("The losses must be matched to their policies. Name the column that both have, with --key.")
    if key and losses is None:
        raise FitwellError("--key matches a file of claims to the policies. Give that file with --losses.")
    own_count = match_column(count, table.schema)
    if own_count:
        require_numbers(table, own_count, "counts of claims")
    matched = None
    if losses is None:
        target = find_column(target, table.schema, "given as the target")
        require_numbers(table, target, "amounts")
    else:
        shares = [name for name in (own_count, exposure and match_column(exposure, table.schema)) if name]
        shares = [name for name in shares if table.schema[name].is_numeric()]
        matched = matched_losses(table, losses, reading or ReadOptions(), target, key, shares)
        matched = replace(matched, are_totals=matched.are_totals and bool(own_count))
        target = match_column(target, table.schema) or matched.target
    count = own_count or count
    if count == target:
        raise FitwellError(f"`{target}` is the target, which holds amounts, so it cannot count the claims too.")

    given = [name for name in (own_count, None if matched else target) if name]
    has_zeros = (
        bool(own_count) and table.rows([count]).reduce(lambda frame: int((numbers(frame[count]) == 0).sum())) > 0
    )
    rule = _Rule(target, count, matched, bool(own_count), blank_is_none=bool(matched) or not has_zeros)
    sums = table.rows(given or list(table.schema)[:1]).reduce(rule.sums).tolist()

    def rows(names: list[str]) -> Rows:
        read = [*(name for name in names if name not in (target, count)), *given] or list(table.schema)[:1]
        return table.rows(read).map(lambda frame: rule.applied(frame)[list(dict.fromkeys([*names, ROW]))])

    first = "In the policies, with the matched amounts" if matched and own_count else "In the table of policies"
    lines = {"policies": (first, ""), **_CHANGES}
    items = {
        code: Item(code, what, int(number), claims, amount, action)
        for (code, (what, action)), (number, claims, amount) in zip(lines.items(), sums, strict=True)
    }
    findings = [*(matched.findings if matched else ()), *_findings(items, target, count)]
    if matched and target in table.schema:
        message = f"The policies have a column `{target}` too, which the totals of the losses file replace."
        findings.append(Finding("amounts-replaced", "info", message, "Leave out --losses to use it.", (target,)))
    del items["amounts-negative" if matched else "counts-differ"]
    schema = pl.Schema({**table.schema, target: pl.Float64(), count: pl.Float64()})
    return Reconciled(replace(table, schema=schema, rows=rows), target, count, matched, tuple(items.values()), findings)


def _claims_in(frame: pl.DataFrame, losses: MatchedLosses) -> tuple[Ints, Floats, Floats]:
    claims = frame.select(ROW).with_row_index("place").join(losses.claims, ROW, maintain_order="left_right")
    return claims["place"].to_numpy().astype(np.intp), numbers(claims["amount"]), numbers(claims["share"])


@dataclass(frozen=True, eq=False)
class _Rule:
    """A claim is one that cost something. A row with neither a count nor an amount is unknown, unless `blank_is_none`,
    as it is where no count is 0: that is how a join leaves the policies that had no claim.
    """

    target: str
    count: str
    losses: MatchedLosses | None
    has_count: bool
    blank_is_none: bool

    def applied(self, frame: pl.DataFrame) -> pl.DataFrame:
        given_count, given_amount, count = self._columns(frame)
        is_unknown = np.isnan(given_count) & np.isnan(given_amount) & (not self.blank_is_none)
        amount = np.where(is_unknown, np.nan, np.fmax(given_amount, 0))
        return frame.with_columns(pl.Series(self.target, amount), pl.Series(self.count, count))

    def sums(self, frame: pl.DataFrame) -> Floats:
        """The rows, claims and amount as given, and then for each of the `_CHANGES`."""
        given_count, given_amount, count = map(np.nan_to_num, self._columns(frame))
        kinds: list[Mask] = [
            given_amount < 0,
            (given_amount == 0) & (given_count > 0),
            (given_amount > 0) & (given_count == 0),
            (given_amount > 0) & (given_count > 0) & ~np.isclose(count, given_count),
        ]
        changes = np.array([np.ones(len(frame)), count - given_count, -given_amount.clip(None, 0)])
        return np.vstack([[len(frame), given_count.sum(), given_amount.sum()], np.array(kinds) @ changes.T])

    def _columns(self, frame: pl.DataFrame) -> tuple[Floats, Floats, Floats]:
        """The count and the amount as they are given, and the count that is used."""
        if self.losses:
            place, size, share = _claims_in(frame, self.losses)
            amount = np.bincount(place, share * size, len(frame)).astype(float)
            found = np.bincount(place, share, len(frame)).astype(float)
        else:
            amount = numbers(frame[self.target])
            found = np.ones(len(frame))
        count = numbers(frame[self.count]) if self.has_count else found
        if wrong := OffendingRows.of(frame, (count < 0) | np.isinf(count)):
            raise FitwellError(f"The count `{self.count}` is negative or infinite in {wrong}. Correct them.")
        if wrong := OffendingRows.of(frame, np.isinf(amount)):
            raise FitwellError(f"`{self.target}` is infinite in {wrong}. Correct them, or leave them out.")
        if not self.losses or self.losses.are_totals:
            found = np.where(count > 0, count, found)
        return count, amount, np.where(amount > 0, found, 0)


def _findings(items: dict[str, Item], target: str, count: str) -> list[Finding]:
    total, negative, unpaid, uncounted, differing = items.values()
    paid = sum(item.claims for item in items.values())
    return [
        *negative.finding(
            total,
            f"`{target}` is negative in {counted(negative.rows, 'row')}, by {negative.amount:,.0f} in all. They are "
            "taken as having no claim.",
            "If they are recoveries, take them off the claims that they belong to.",
            target,
        ),
        *unpaid.finding(
            total,
            f"{counted(unpaid.rows, 'row has', 'rows have')} claims in `{count}` but no amount. Frequency counts only "
            f"claims that cost something, so it leaves out {-unpaid.claims:,.0f}.",
            "That is right if they closed without payment. If they are open or missing, add their amounts: at the "
            f"average, they would raise the cost by {-unpaid.claims / (paid or 1):.1%}.",
            count,
            target,
        ),
        *uncounted.finding(
            total,
            f"{counted(uncounted.rows, 'row has', 'rows have')} an amount but no claim in `{count}`. They are given "
            f"{uncounted.claims:,.0f} in all.",
            "Correct their counts.",
            count,
            target,
        ),
        *differing.finding(
            total,
            f"In {counted(differing.rows, 'row')}, `{count}` differs from the number of amounts in the losses file, "
            f"which is used instead. That changes the number of claims by {differing.claims:+,.0f}.",
            "If the file has a row for each payment, add up those of each claim.",
            count,
        ),
    ]
