"""The edits by hand that made `revised` from `readable`."""

import polars as pl

from fitwell.core.metrics import Estimate
from fitwell.core.words import counted, figure
from fitwell.report.page import Findings, Part, Table, Text
from fitwell.workflow.record import Record, Revision
from fitwell.workflow.verdict import percent


def revisions(record: Record) -> list[Part]:
    if not record.revisions:
        return []
    skipped = [finding for finding in record.findings if finding.code == "edit-skipped"]
    return [
        Text(
            f"`revised` is `readable` after {counted(len(record.revisions), 'edit')} by hand, which were made on the "
            "training rows alone. After each, the lines of the other tables were held and all was fitted again. An "
            "edit's cost is the rise in cross-validated loss, with a charge for each value that was frozen, so one "
            "below 0 is a gain. Moved is the mean change in a prediction. Balance is predicted over actual."
        ),
        Table(revision_table(record), whole=True),
        *([Findings(skipped)] if skipped else []),
        Text(
            f"In all, the edits take the skill from {percent(record.model('readable').cv.skill.value)} to "
            f"{percent(record.model().cv.skill.value)}. Whoever made them had seen the training rows, which no "
            "cross-validation can allow for. Only the sealed rows can judge choices that were made by hand."
        ),
        Text(
            "The search for `readable`, its stability and the black box are in the report of the run that made them, "
            "in the folder `runs`.",
            "note",
        ),
    ]


def revision_table(record: Record) -> pl.DataFrame:
    """A row for each edit, as text."""
    return pl.DataFrame([_row(number, revision) for number, revision in enumerate(record.revisions, 1)])


def _row(number: int, revision: Revision) -> dict[str, object]:
    cost = Estimate(revision.cost, revision.std_error)
    return {
        "edit": number,
        "table": f"{revision.table} ({revision.part})" if revision.part else revision.table,
        "change": revision.change,
        "reason": revision.reason,
        "cost": figure(cost.value, 2),
        "standard error": figure(cost.se, 2),
        "beyond noise": "yes" if cost.low > 0 or cost.high < 0 else "no",
        "moved": f"{revision.moved:.1%}",
        "balance": f"{revision.balance:.3f}",
    }
