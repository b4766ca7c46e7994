"""Identical rows, also those that differ only in a row number or identifier. This rule runs before the seal."""

from collections.abc import Collection, Sequence

import polars as pl

from fitwell.core.finding import Finding, Severity
from fitwell.core.words import counted, listed
from fitwell.table.source import Rows, where
from fitwell.table.splits.copies import count_copies
from fitwell.table.splits.seal import Seal
from fitwell.workflow.audit.identifiers import is_identifier

_MANY = 0.25  # the share of copies from which they overstate the evidence enough for a warning


def keyed_columns(sample: pl.DataFrame, columns: Sequence[str], exempt: Collection[str]) -> tuple[str, ...]:
    """The columns in which copies of a row agree: all but the identifiers."""
    rows = sample[list(columns)].unique(maintain_order=True)
    kept = tuple(name for name in columns if name in exempt or not is_identifier(rows.get_column(name)))
    return kept if len(kept) > 1 else tuple(columns)


def duplicates(rows: Rows, seal: Seal, columns: Sequence[str]) -> list[Finding]:
    """`columns` are the table's, and a seal without a group keys those of them that count."""
    compared = columns if seal.group else [name for name in seal.columns if name in columns]
    count = rows.length
    findings = []
    if seal.shared_profiles:
        rows = where(rows, lambda frame: ~seal.are_lookalikes(frame))
        findings.append(_shared_profiles(count - rows.length, len(seal.shared_profiles), count))
    if not compared or not (copies := count_copies(rows, compared)):
        return findings
    ignored = [name for name in columns if name not in compared]
    message = f"{counted(copies, 'row')} of {count:,} {'repeats' if copies == 1 else 'repeat'} an earlier row"
    message += f" in all but {listed(ignored)}." if ignored else "."
    evidence: dict[str, float] = {"copies": copies, "rows": count}
    if seal.separate_copies:
        message += " The columns are coarse enough for different cases to look alike, so each is split on its own."
        return [Finding("lookalike-rows", "info", message, evidence=evidence)]
    message += " They are kept, and the copies of a row stay on one side of every split."
    remedy = "If they are one case saved more than once, remove them, since each copy adds weight."
    severity: Severity = "warning" if copies > _MANY * count else "info"
    return [*findings, Finding("duplicate-rows", severity, message, remedy, (), evidence)]


def _shared_profiles(sharing: int, profiles: int, count: int) -> Finding:
    message = (
        f"{sharing:,} of {counted(count, 'row')} share {counted(profiles, 'set')} of values, as dormant accounts or "
        "people with no record do. They are too many or too varied to be copies, so each is split on its own."
    )
    return Finding("lookalike-rows", "info", message, evidence={"sharing": sharing, "rows": count})
