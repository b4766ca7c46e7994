"""Keeping one seal over all the runs in a folder, and saying when that fails."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from fitwell.core.arrays import Floats
from fitwell.core.finding import Finding, Option
from fitwell.core.words import counted, listed
from fitwell.table.keys import keys
from fitwell.table.schema import kind_of
from fitwell.table.source import KEY, WHEN, Rows, where
from fitwell.table.splits.seal import Seal, latest_start, learn_seal, with_lookalikes
from fitwell.table.values import numbers
from fitwell.workflow.record import Record

_MAX_SEALED_KEYS = 200_000  # 1.6 MB, and enough to notice a change to one sealed row in 10,000
# The remedy when a seal has been lost.
_FRESH = "Treat the test score as optimistic, or test on rows that no run has seen."


@dataclass(frozen=True)
class Sealed:
    """`sealed_keys` are the least keys of the rows that any run has sealed: a later run must find them sealed still.

    A seal is `inherited` if it was not learned from this table, so that a replay needs its rule.
    """

    seal: Seal
    training: Rows
    test: Rows
    sealed_keys: Floats
    spent: bool
    inherited: bool
    findings: list[Finding]

    @property
    def last_time(self) -> float | None:
        if not self.seal.time or not self.test.length:
            return None
        return self.test.reduce(lambda frame: float(numbers(frame[WHEN]).max(initial=-np.inf)), max)


def seal_rows(rows: Rows, wanted: Seal, earlier: Record | None, sealed_keys: Floats, replayed: Seal | None) -> Sealed:
    """The seal is that of the folder's earlier runs, or else that of a `replayed` run, or else learned as `wanted`."""
    old = earlier.seal if earlier else replayed
    obstacle = _obstacle(old, wanted, rows.first().schema) if old else None
    findings = []
    if old and not obstacle:
        seal = old
        rows = seal.keyed(rows)
    else:
        seal, rows = learn_seal(rows, wanted)
    inherited = seal is old
    if obstacle and not earlier:
        findings.append(Finding("seal-new", "warning", f"The replayed seal cannot be used: {obstacle}.", _FRESH))
        obstacle = None
    present = _sealed_keys(where(rows, seal.holds), seal)
    spent = bool(earlier and earlier.test.spent)

    if not wanted.share:
        if earlier and len(present):
            spent = True
            message = "With --test-size 0, the rows that earlier runs sealed are now training rows."
            findings.append(Finding("seal-spent", "warning", message, "No honest test is left in this folder."))
        return Sealed(seal, rows, rows.map(pl.DataFrame.clear), sealed_keys, spent, inherited, findings)
    if inherited and seal.start is not None and (start := latest_start(rows, seal)) > seal.start:
        findings.append(_moved(rows, seal, start))
        seal = replace(seal, start=start)
        # Rows later than all that any run has had are a fresh test, whatever became of the last.
        spent = spent and not (earlier and earlier.test.last_time is not None and start > earlier.test.last_time)
    if obstacle or spent:
        spent = True
        message = f"The seal is broken: {obstacle or 'earlier runs trained on rows that are test rows now'}."
        findings.append(Finding("seal-broken", "danger", message, _FRESH))
    else:
        findings += _lost(sealed_keys, present, seal)
    findings += _notes(seal, wanted)

    test = where(rows, seal.holds)
    training = where(rows, lambda frame: ~seal.holds(frame)).cache()
    if inherited:
        training = _rekeyed(training, seal)
    lost = np.setdiff1d(sealed_keys, present) if not obstacle else np.zeros(0)
    still_sealed = present if seal is old or not inherited else _sealed_keys(test, seal)
    return Sealed(seal, training, test, _least(np.r_[lost, still_sealed]), spent, inherited, findings)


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


def _moved(rows: Rows, seal: Seal, start: float) -> Finding:
    released = where(rows, lambda frame: seal.holds(frame) & (numbers(frame[WHEN]) < start)).length
    message = (
        f"The test has moved forward in `{seal.time}`, to the latest {seal.share:.0%} of the table as it is now. "
        f"{counted(released, 'row')} that the earlier test would have held now train the models."
    )
    remedy = "Test scores of earlier runs are for an earlier period."
    return Finding("seal-moved", "info", message, remedy, (str(seal.time),), {"rows": released})


def _lost(sealed_keys: Floats, present: Floats, seal: Seal) -> list[Finding]:
    # Past the limit, only keys below the greatest that was kept can be looked for.
    sought = sealed_keys[sealed_keys <= present[-1]] if len(present) == _MAX_SEALED_KEYS else sealed_keys
    if not (lost := np.count_nonzero(~np.isin(sought, present))):
        return []
    unit = "time" if _is_by_time(seal) else "group" if seal.group else "distinct row"
    message = (
        f"The seal is broken: {lost:,} of {counted(len(sought), unit)} that earlier runs sealed have been changed or "
        "removed, and those that were changed may now be training rows."
    )
    return [Finding("seal-broken", "danger", message, f"Restore them. Or: {_FRESH.lower()}")]


def _notes(seal: Seal, wanted: Seal) -> list[Finding]:
    findings = []
    if (seal.share, seal.seed) != (wanted.share, wanted.seed):
        message = f"The test rows stay those of the study's first run ({seal.share:.0%}, seed {seal.seed})."
        findings.append(Finding("seal-kept", "info", message, "Use a new folder for another split."))
    if seal.by_position:
        message = "Many rows look alike, and in a table this large they are told apart by their position."
        remedy = "For later runs, add new rows at the end and keep the order, or name an identifier with --group."
        findings.append(Finding("seal-by-position", "info", message, remedy, options=(Option("group"),)))
    if seal.group and _is_by_time(seal):
        message = (
            f"Most groups of `{seal.group}` run to the end of `{seal.time}`, so rows are split by time alone. The "
            "scores are for later rows of known groups."
        )
        findings.append(Finding("panel", "info", message, "Leave out --time to score new groups.", (seal.group,)))
    return findings


def _rekeyed(training: Rows, seal: Seal) -> Rows:
    """A profile may have become common since the seal was made. That cannot change the seal, but it can the folds."""
    if seal.group or seal.separate_copies:
        return training
    current = with_lookalikes(training, seal)
    is_known = not current.separate_copies and set(current.shared_profiles) <= set(seal.shared_profiles)
    return training if is_known else current.keyed(training)


def _is_by_time(seal: Seal) -> bool:
    return bool(seal.time) and not seal.times_by_group


def _sealed_keys(test: Rows, seal: Seal) -> Floats:
    def least(frame: pl.DataFrame) -> Floats:
        return _least(keys([frame[WHEN]], seal.seed) if _is_by_time(seal) else numbers(frame[KEY]))

    return test.reduce(least, lambda some, more: _least(np.r_[some, more]))


def _least(values: Floats) -> Floats:
    return np.unique(values)[:_MAX_SEALED_KEYS]
