"""The first screen, and the answers to the study's open decisions."""

from typing import Any

from fitwell.core.errors import FitwellError
from fitwell.core.finding import Finding
from fitwell.deploy.service.schema import Json
from fitwell.report import sentences
from fitwell.workbench.session import Snapshot
from fitwell.workbench.status import bounded
from fitwell.workflow.options import named_options
from fitwell.workflow.record import Record


def overview(snapshot: Snapshot) -> Json:
    record = snapshot.record
    inspection = snapshot.inspection
    decisions, notes = _findings(record)
    lift = [{"predicted": band.predicted, "actual": bounded(band.actual)} for band in inspection.lift()]
    return {
        "verdict": record.verdict,
        "reason": record.reason,
        "modelled": sentences.modelled(record),
        "skills": {name: bounded(skill) for name, skill in inspection.skills().items()},
        "current": inspection.state.review.setup.current,
        "balance": inspection.balance(),
        "size": inspection.rating.size,
        "size_before": inspection.state.review.searched.model("readable").size,
        "lift": lift,
        "decisions": decisions,
        "notes": notes,
    }


def answered(snapshot: Snapshot, name: str, value: str) -> dict[str, Any]:
    """The option that an answer gives the next run. It must be one that a finding offers."""
    decisions, notes = _findings(snapshot.record)
    offered = [option for finding in (*decisions, *notes) for option in finding.options]
    is_offered = any(option.name == name and option.value in (None, value) for option in offered)
    if not (is_offered and named_options({name: value})):
        raise FitwellError(f"The study has no open decision that `{name}` would settle.")
    options = snapshot.inspection.state.review.options
    if name == "text" and options.reading.text:
        return {name: f"{options.reading.text},{value}"}
    before = getattr(options, name, None)
    if not isinstance(before, tuple):
        return {name: value}
    # A later answer overrules one that said the opposite of the same column.
    opposite = {"keep": "drop", "drop": "keep", "protected": "keep"}.get(name)
    overruled = {opposite: [column for column in getattr(options, opposite) if column != value]} if opposite else {}
    return overruled | {name: [*before, value]}


def _findings(record: Record) -> tuple[list[Finding], list[Finding]]:
    """What is to be decided, and all else that the study noticed."""
    decisions = [one for one in sentences.decisions(record, len(record.findings) + 2) if one.code != "finalize"]
    asked = {finding.message for finding in decisions}
    return decisions, [one for one in sentences.worst_first(record.findings) if one.message not in asked]
