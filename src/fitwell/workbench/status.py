"""What every screen shows: the score, the history, and any job that is running."""

from pathlib import Path

from fitwell.core.metrics import Estimate
from fitwell.core.task import Task
from fitwell.deploy.service.schema import Json
from fitwell.fitted.actual_expected import Interval
from fitwell.report import sentences
from fitwell.workbench.history import NO_REASON, HistoryEntry
from fitwell.workbench.session import Session, Snapshot
from fitwell.workflow.revision.inspection import Inspection


def status(session: Session) -> Json:
    job = session.job  # read first, since a job ends after it has made its snapshot
    snapshot = session.snapshot
    return {
        "data": Path(session.library.data).name,
        "folder": str(session.folder.path),
        "job": job,
        "failure": session.failure,
        "version": snapshot.version if snapshot else "",
        "draft": snapshot and _draft(snapshot),
        "downloads": list(session.library.exports),
    }


def bounded(estimate: Estimate | Interval) -> Json:
    return {"value": estimate.value, "low": estimate.low, "high": estimate.high}


def rate_name(task: Task, outcome: int = -1) -> str:
    """What is observed and fitted, as the title of an axis."""
    if task.survival:
        return "Hazard up to the horizon"
    if task.classes:
        return f"Share of {task.classes[outcome]}"
    return f"{task.target} per unit" if task.exposure else f"Mean {task.target}"


def _draft(snapshot: Snapshot) -> Json:
    record = snapshot.record
    task = record.task
    inspection = snapshot.inspection
    return {
        "run": record.run,
        "chosen": record.chosen,
        "is_saved": snapshot.is_saved,
        "can_redo": bool(snapshot.history.undone),
        "history": [_entry(entry, inspection) for entry in snapshot.history.entries],
        "skill": inspection.skill.value,
        "skill_lost": bounded(inspection.skill_lost(inspection.cost)),
        "rate": "Chance of a class" if task.outputs > 1 else rate_name(task),
        "classes": task.classes if task.outputs > 1 else (),
        "parts": [part.name for part in record.parts],
        "sealed": record.test.rows,
        "looks": sentences.looks(record),
        "tested": record.look and bounded(record.look.scores[record.chosen].skill),
    }


def _entry(entry: HistoryEntry, inspection: Inspection) -> Json:
    edit = entry.edit
    reason = "" if edit.reason == NO_REASON else edit.reason
    said = {"table": edit.table, "part": edit.part, "change": edit.described, "reason": reason}
    if entry.problem:
        return said | {"problem": entry.problem}
    revision = entry.state.revisions[-1]
    lost = inspection.skill_lost(Estimate(revision.cost, revision.std_error), revision.part)
    return said | {"part": revision.part, "skill_lost": bounded(lost), "moved": revision.moved}
