"""Keeping one seal over all the runs in a folder, and saying when that fails."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from fitwell.core.arrays import Floats
from fitwell.core.finding import Finding
from fitwell.core.words import counted, listed
from fitwell.table.keys import keys
from fitwell.table.schema import kind_of
from fitwell.table.seal import Seal, learn_seal
from fitwell.table.source import KEY, WHEN, Rows, where
from fitwell.table.values import numbers
from fitwell.workflow.record import Record

_MOST_WITNESSES = 200_000
_FRESH = "Treat the test score as optimistic, or test on rows that no run has seen."


@dataclass(frozen=True)
class Sealed:
    """`witnesses` are the least keys of the rows that any run has sealed: a later run must find them sealed still."""

    seal: Seal
    training: Rows
    test: Rows
    witnesses: Floats
    spent: bool
    findings: list[Finding]


def seal_rows(rows: Rows, wanted: Seal, earlier: Record | None, witnesses: Floats) -> Sealed:
    findings, spent = [], bool(earlier and earlier.test.spent)
    obstacle = _obstacle(earlier.seal, wanted, rows.first().schema) if earlier else None
    if earlier and not obstacle:
        seal, rows = earlier.seal, earlier.seal.keyed(rows)
    else:
        seal, rows = learn_seal(rows, wanted)
    test = where(rows, seal.holds)
    present = test.reduce(lambda frame: _least(_witness(seal, frame)), lambda a, b: _least(np.r_[a, b]))

    if not wanted.share:
        if len(present):
            spent = True
            message = "With --test-size 0, the rows that earlier runs sealed are now training rows."
            findings.append(Finding("seal-spent", "warning", message, "No honest test is left in this folder."))
        return Sealed(seal, rows, rows.map(pl.DataFrame.clear), witnesses, spent, findings)
    if obstacle or spent:
        spent = True
        message = f"The seal is broken: {obstacle or 'earlier runs trained on rows that are test rows now'}."
        findings.append(Finding("seal-broken", "danger", message, _FRESH))
    else:
        # Past the limit, only keys below the greatest that was kept can be looked for.
        sought = witnesses[witnesses <= present[-1]] if len(present) == _MOST_WITNESSES else witnesses
        if lost := np.count_nonzero(~np.isin(sought, present)):
            message = (
                f"The seal is broken: {lost:,} of {counted(len(sought), _unit(seal))} that earlier runs sealed have "
                "been changed or removed, and those that were changed may now be training rows."
            )
            findings.append(Finding("seal-broken", "danger", message, f"Restore them. Or: {_FRESH.lower()}"))
    if (seal.share, seal.seed) != (wanted.share, wanted.seed):
        message = f"The test rows stay those of this folder's first run ({seal.share:.0%}, seed {seal.seed})."
        findings.append(Finding("seal-kept", "info", message, "Use a new folder for another split."))
    if seal.by_position:
        message = "Many rows look alike, and in a table this large they are told apart by their position."
        remedy = "For later runs, add new rows at the end and keep the order, or name an identifier with --group."
        findings.append(Finding("seal-by-position", "info", message, remedy))
    if seal.time and seal.group and not seal.times_by_group:
        message = (
            f"Most groups of `{seal.group}` run to the end of `{seal.time}`, so rows are split by time alone. The "
            "scores are for later rows of known groups."
        )
        findings.append(Finding("panel", "info", message, "Leave out --time to score new groups.", (seal.group,)))
    training = where(rows, lambda frame: ~seal.holds(frame)).cache()
    return Sealed(seal, training, test, _least(np.r_[witnesses[: 0 if obstacle else None], present]), spent, findings)


def _obstacle(old: Seal, wanted: Seal, schema: pl.Schema) -> str | None:
    """Why the earlier seal cannot be applied, if it cannot."""
    if (old.group, old.time) != (wanted.group, wanted.time):
        return "the group or the time differs from that of earlier runs, so other rows are sealed"
    if gone := [name for name in dict.fromkeys([*old.columns, old.target]) if name not in schema]:
        return f"it was keyed on {listed(gone)}, which the table no longer has (--drop leaves a column out safely)"
    is_text = kind_of(old.target, schema[old.target]) == "text"
    if (old.classes and not is_text) or (old.edges and is_text):
        return f"`{old.target}` has changed between text and numbers"
    return "earlier runs sealed no rows and trained on all" if wanted.share and not old.share else None


def _witness(seal: Seal, frame: pl.DataFrame) -> Floats:
    return keys([frame[WHEN]], seal.seed) if seal.time and not seal.times_by_group else numbers(frame[KEY])


def _unit(seal: Seal) -> str:
    return "time" if seal.time and not seal.times_by_group else "group" if seal.group else "distinct row"


def _least(values: Floats) -> Floats:
    return np.unique(values)[:_MOST_WITNESSES]
