"""Every choice that shaped the model, with its reason and its cost as far as the run knows them."""

import polars as pl

from fitwell.core.words import figure
from fitwell.report.document.prompts import BLANK, prompt
from fitwell.report.document.settings import settings_of
from fitwell.report.page import Part, Table, Text
from fitwell.report.sections.revisions import revisions
from fitwell.workflow.assessment import SavedRun
from fitwell.workflow.record import Record

# Options that say what the data are or how to run, and so are no judgement on the model.
_NO_JUDGEMENT = frozenset(
    [
        *("target", "positive", "exposure", "offset", "weights", "group", "time", "claims", "key", "current"),
        *("event", "horizon"),
        *("reading", "losses_reading", "about", "columns", "save_predictions", "seed", "effort", "test_size"),
    ]
)
# The note under the edits of a model with two parts.
_OWN_LOSS = "Each edit's cost is in the loss of its own part, frequency or severity. Skill is that of their product."


def judgements(run: SavedRun) -> list[Part]:
    record = run.record
    settings = {name: value for name, value in settings_of(run.options).items() if _is_judgement(name)}
    rows = [_setting(name, value, record) for name, value in settings.items()]
    parts: list[Part] = [Text("Choice of model", "heading"), Text(_choice(record))]
    parts.append(Text("Set before the search", "heading"))
    if rows:
        parts += [
            Table(pl.DataFrame(rows, ["option", "setting", "reason", "cost"], orient="row")),
            prompt("The reason for each option that was set before the search."),
        ]
    else:
        parts.append(Text("No column was left out, capped or constrained by choice."))
    return [
        *parts,
        Text("Revisions by hand", "heading"),
        *(revisions(record) or [Text("No table was revised by hand.")]),
        *([Text(_OWN_LOSS, "note")] if record.revisions and record.parts else ()),
        prompt("Whether the judgements agree with each other and are reasonable together, and any that law requires."),
    ]


def _is_judgement(name: str) -> bool:
    return name.partition(".")[0] not in _NO_JUDGEMENT or (name.startswith("columns.") and name.endswith(".kind"))


def _choice(record: Record) -> str:
    text = f"`{record.chosen}` was chosen because {record.choice}."
    if record.model().file == record.model("best").file:
        return f"{text} No other was more accurate in cross-validation."
    gap = record.model().cv.gap
    baseline = record.model("baseline").cv_loss or 1.0
    return (
        f"{text} Against `best`, the most accurate model of the search, that {'costs' if gap.value >= 0 else 'gains'} "
        f"{figure(abs(gap.value), 2)} in cross-validated loss (standard error {figure(gap.se, 2)}), or "
        f"{100 * abs(gap.value) / baseline:.2f} points of skill."
    )


def _setting(name: str, value: str, record: Record) -> tuple[str, str, str, str]:
    claims = record.task.claims
    if name == "cap" and record.claims and claims:
        used = next(threshold for threshold in record.claims.thresholds if threshold.cap == claims.cap)
        cap = "no cap" if used.cap is None else f"{used.cap:,.10g}"
        cost = f"{used.excess_share:.1%} of the cost is loaded on all rows alike, and not rated by any factor."
        return name, f"{cap}, as Fitwell proposed" if value == "auto" else cap, BLANK, cost
    if name == "protected":
        return name, value, "No model may read a protected trait.", "Not measured"
    return name, value, BLANK, "That of the choice of model" if name == "goal" else "Not measured"
