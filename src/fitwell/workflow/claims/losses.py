"""Claims in a file of their own: reading them, and matching them to the rows of their policies."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from fitwell.core.errors import FitwellError
from fitwell.core.finding import Finding, Option
from fitwell.core.words import counted, listed
from fitwell.table.offending_rows import OffendingRows
from fitwell.table.reading.convert import as_kind, as_text
from fitwell.table.reading.read import ReadOptions
from fitwell.table.reading.scan import OpenedTable, open_table
from fitwell.table.schema import Kind, find_column, find_columns, kind_of
from fitwell.table.source import ROW, collect
from fitwell.table.splits.copies import count_copies
from fitwell.table.values import numbers
from fitwell.workflow.claims.figures import Item

_ROUNDING = 1e-9  # of a policy's payments: a smaller balance is what cancelled ones leave in floating point


@dataclass(frozen=True, eq=False)
class MatchedLosses:
    """`claims` has the ROW of each claim's policy, its `amount`, and the `share` of it that falls to that row.

    `target` is the file's name for the amounts. If they `are_totals`, each is that of all its policy's claims.
    """

    target: str
    claims: pl.DataFrame
    are_totals: bool
    items: tuple[Item, ...]
    findings: list[Finding]


def for_losses(reading: ReadOptions) -> ReadOptions:
    """How the policies are read, less where their table lies in its file, which says nothing of the losses."""
    return replace(reading, sheet=None, header_line=None, text=None)


def matched_losses(
    policies: OpenedTable, losses: Any, reading: ReadOptions, target: str, key: Sequence[str], shares: Sequence[str]
) -> MatchedLosses:
    """The file's keys and amounts are held in memory, and the policies are only passed over.

    Rows of the policies that have one key share its claims, in proportion to the first of the `shares` that any has.
    """
    key = find_columns(key, policies.schema, "given as the key")
    kinds = {name: kind_of(name, policies.schema[name]) for name in key}
    target, given, findings = _read(losses, reading, target, kinds)
    rows = _rows_with(policies, kinds, given["key"].drop_nulls().unique(), shares)
    if len(given) and rows.is_empty():
        raise FitwellError(
            f"None of the {counted(len(given), 'claim')} in the losses file has the {listed(key)} of a policy. Check "
            "that the key is written alike in both, and that they cover the same period."
        )
    has_policy = pl.col("key").is_in(rows["key"].implode()).fill_null(False)
    matched = given.filter(has_policy)
    amount = pl.col("amount")
    paid = _net_of_recoveries(matched)
    recoveries = matched.filter(amount < 0)
    cancelled = len(matched.filter(amount > 0)) - len(paid)
    total = Item("losses", "In the losses file", len(given), len(given), _total(given))
    unmatched = _left_out("claims-without-policy", "With no policy", given.filter(~has_policy), "Left out")
    blank = _left_out("amounts-missing", "With no amount", matched.filter(amount.is_null()), "Left out")
    zero = _left_out("amounts-zero", "With an amount of 0", matched.filter(amount == 0), "Not counted as claims")
    negative = Item(
        "amounts-negative",
        "With a negative amount",
        len(recoveries),
        -len(recoveries) - cancelled,
        _total(paid) - _total(matched),
        "Taken off their policy's other claims, down to 0",
    )
    kept = Item("losses-matched", "Matched to policies", len(paid), len(paid), _total(paid))
    findings += _findings(total, unmatched, blank, zero, target, key)
    findings += negative.finding(
        total,
        f"`{target}` is negative in {counted(negative.rows, 'row')} of the losses file, by {-_total(recoveries):,.0f} "
        f"in all. These were taken off the other claims of their policies, which cancelled {cancelled:,}. The "
        f"{negative.amount:,.0f} that was left over is left out.",
        "If they are not recoveries, correct them.",
        target,
    )
    shared = rows.filter(pl.col("key").is_duplicated())
    findings += _repeated(count_copies(policies.rows(key), key), paid.join(shared, "key", "semi"), key, shares)
    counts = rows.filter(pl.col("key").is_in(paid["key"].implode()))[shares[0]] if shares else pl.Series([0])
    claims = paid.join(_with_share(rows, shares), "key").select(ROW, "amount", "share").sort(ROW, "amount")
    are_totals = bool(given["key"].drop_nulls().is_unique().all() and (counts > 1).any())
    return MatchedLosses(target, claims, are_totals, (total, unmatched, blank, zero, negative, kept), findings)


def _read(
    losses: Any, reading: ReadOptions, target: str, kinds: dict[str, Kind]
) -> tuple[str, pl.DataFrame, list[Finding]]:
    """The name of the amounts, each row's `key` and `amount`, and what reading those columns found."""
    try:
        table = open_table(losses, reading, kinds=kinds, prefer_memory=True, parse_text=True)
        target = find_column(target, table.schema, "given as the target")
        located = {find_column(name, table.schema, "given as the key"): kind for name, kind in kinds.items()}
        if target in located:
            raise FitwellError(f"`{target}` is the target, so it cannot be the key too.")
        require_numbers(table, target, "amounts")
        frame = collect(table.rows([*located, target]))
        amount = numbers(frame[target])
        if wrong := OffendingRows.of(frame, np.isinf(amount)):
            raise FitwellError(f"`{target}` is infinite in {wrong}. Correct them, or leave them out.")
    except FitwellError as error:
        raise FitwellError(f"In the losses file: {error}") from None
    findings = [
        replace(finding, message=f"In the losses file: {finding.message}")
        for finding in table.findings
        if not finding.columns or {target, *located} & set(finding.columns)
    ]
    return target, pl.DataFrame([_keys(frame, located), pl.Series("amount", amount, nan_to_null=True)]), findings


def require_numbers(table: OpenedTable, name: str, what: str) -> None:
    if (kind := kind_of(name, table.schema[name])) != "number":
        holds = "text" if kind == "text" else "dates"
        raise FitwellError(f"The {what} `{name}` must be numbers, but are {holds}. Correct the values that are not.")


def _keys(frame: pl.DataFrame, kinds: dict[str, Kind]) -> pl.Series:
    """One text for each row, or null if a part is missing. A spreadsheet drops leading zeros, so they do not count."""
    parts = []
    for name, kind in kinds.items():
        column = as_kind(frame[name], kind)
        text = as_text(pl.Series(numbers(column)) if kind == "date" else column)
        parts.append(text.str.strip_chars().str.replace(r"^0+(\d+)$", "$1").replace("", None))
    return pl.select(key=pl.concat_str(parts, separator="\0")).to_series()


def _rows_with(policies: OpenedTable, kinds: dict[str, Kind], keys: pl.Series, shares: Sequence[str]) -> pl.DataFrame:
    """The ROW, `key` and `shares` of the policies that have one of these keys."""

    def with_claims(frame: pl.DataFrame) -> pl.DataFrame:
        sizes = [pl.Series(name, np.nan_to_num(numbers(frame[name])).clip(0)) for name in shares]
        rows = pl.DataFrame([frame[ROW], _keys(frame, kinds), *sizes])
        return rows.filter(pl.col("key").is_in(keys.implode()))

    return collect(policies.rows([*kinds, *shares]).map(with_claims))


def _with_share(rows: pl.DataFrame, shares: Sequence[str]) -> pl.DataFrame:
    parts = [(pl.col(name) / pl.col(name).sum().over("key")).fill_nan(None) for name in shares]
    return rows.select(ROW, "key", share=pl.coalesce(*parts, 1 / pl.len().over("key"))).filter(pl.col("share") > 0)


def _net_of_recoveries(claims: pl.DataFrame) -> pl.DataFrame:
    """The positive amounts, each less its part of the negative ones of the same key."""
    amount = pl.col("amount")
    left = amount.sum().over("key") / amount.clip(0).sum().over("key")
    net = claims.sort("key", "amount").with_columns(left=left).filter(amount > 0, pl.col("left") > _ROUNDING)
    return net.select("key", amount * pl.col("left"))


def _total(claims: pl.DataFrame) -> float:
    return float(claims["amount"].sum())


def _left_out(code: str, what: str, claims: pl.DataFrame, action: str) -> Item:
    return Item(code, what, len(claims), -len(claims), -_total(claims), action)


def _findings(total: Item, unmatched: Item, blank: Item, zero: Item, target: str, key: Sequence[str]) -> list[Finding]:
    return [
        *unmatched.finding(
            total,
            f"Left out {counted(unmatched.rows, 'claim')} of the losses file whose {listed(key)} matches no policy. "
            f"That is {-unmatched.amount:,.0f}, or {-unmatched.amount / (total.amount or 1):.1%} of the total.",
            "Add their policies, or else raise the rates to cover them.",
            *key,
        ),
        *blank.finding(
            total,
            f"Left out {counted(blank.rows, 'claim')} of the losses file in which `{target}` is missing.",
            "If they are still open, fill in their estimates.",
            target,
        ),
        *zero.finding(
            total,
            f"`{target}` is 0 in {counted(zero.rows, 'row')} of the losses file. Such a row is no claim.",
            "If they are still open, fill in their estimates.",
            target,
        ),
    ]


def _repeated(copies: int, shared: pl.DataFrame, key: Sequence[str], shares: Sequence[str]) -> list[Finding]:
    """`shared` has the claims whose key is that of several rows."""
    if not copies:
        return []
    how = f"in proportion to `{shares[0]}`" if shares else "equally"
    message = f"{counted(copies, 'row')} of the policies {'repeats' if copies == 1 else 'repeat'} the {listed(key)} of "
    message += "an earlier one. "
    message += f"The {counted(len(shared), 'claim')} of such keys were shared among their rows, {how}."
    remedy = f"If another column tells the rows apart, such as the year, add it to {Option('key')}."
    evidence = {"rows": copies, "claims": len(shared), "amount": _total(shared)}
    severity: Any = "warning" if len(shared) else "info"
    return [Finding("repeated-keys", severity, message, remedy, tuple(key), evidence, (Option("key"),))]
