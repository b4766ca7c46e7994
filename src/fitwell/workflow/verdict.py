"""Which model to use, and whether it can be."""

from dataclasses import replace
from math import hypot

from fitwell.core.metrics import Z95
from fitwell.workflow.record import Record, Scores, Verdict

_MATTERS = 0.05  # of the skill of `best`: a smaller gain is not worth a model that cannot be read
_MISCALIBRATED = 0.05
_FEW_ROWS = 100


def choose(goal: str, scores: dict[str, Scores]) -> tuple[str, str]:
    """The chosen model's name, and the reason."""
    readable, best = scores["readable"], scores["best"]
    if goal != "auto":
        return ("readable" if goal == "explain" else "best"), f"the goal is to {goal}"
    if best.skill.low > 0 >= readable.skill.low:
        return "best", "`readable` does not clearly beat the baseline"
    if readable.gap.low <= 0:
        return "readable", "no other model beats it by more than noise"
    if best.skill.value - readable.skill.value <= _MATTERS * best.skill.value:
        return "readable", f"it keeps {readable.skill.value / best.skill.value:.1%} of the skill of `best`"
    return "best", "it beats `readable` by more than noise, and by enough to matter"


def judged(record: Record) -> Record:
    verdict, reason = _verdict(record)
    return replace(record, verdict=verdict, reason=reason)


def percent(skill: float, beside: float | None = None) -> str:
    """A small skill, or a figure that stands `beside` one, gets another digit."""
    return f"{skill:.{2 if abs(skill if beside is None else beside) < 0.05 else 1}%}"


def _verdict(record: Record) -> tuple[Verdict, str]:
    """Cross-validation has the more rows, so it decides whether there is skill. The test can contradict it."""
    cv, latest, minimum = record.model().cv.skill, record.scores(), record.minimum_skill
    where = "on the sealed rows" if record.look else "in cross-validation"
    skill, needed = percent(latest.skill.value), f"{minimum or 0:.1%}"
    if not cv.low > 0:
        return "unusable", "In cross-validation, the model does not clearly beat predicting the average for every row."
    if minimum and latest.skill.high < minimum:
        return "unusable", f"Its skill {where}, {skill}, is short of the {needed} that is needed."
    if dangers := [finding for finding in record.findings if finding.severity == "danger"]:
        return "caution", dangers[0].message
    if record.look and record.look.changed:
        return "caution", "The test rows were opened before for another model, so their score may flatter this one."
    if cv.value - latest.skill.value > max(Z95 * hypot(cv.se, latest.skill.se), 0.2 * cv.value):
        return "caution", f"Its skill fell from {percent(cv.value)} in cross-validation to {skill} {where}."
    if latest.skill.value <= 0:
        return "caution", "It beats the average in cross-validation, but the sealed rows do not confirm that."
    if (ratio := latest.actual_to_expected) and abs(ratio.value - 1) > max(_MISCALIBRATED, 3 * ratio.se):
        return "caution", f"Outcomes {where} are {ratio.value:.2f} times what the model predicts."
    if minimum and latest.skill.low < minimum:
        return "caution", f"Its skill {where}, {skill}, is not clearly above the {needed} needed."
    goal = f", above the {needed} that is needed" if minimum else ""
    rows = record.look.rows if record.look else record.rows_trained
    goal += f", though on only {rows} rows" * (rows < _FEW_ROWS)
    if latest.skill.low <= 0:
        agrees = f"The sealed rows agree, at {skill}, but are too few to show that alone."
        beats = f"The model clearly beats the average in cross-validation, with a skill of {percent(cv.value)}."
        return "usable", f"{beats} {agrees}"
    return "usable", f"The model clearly beats the average {where}, with a skill of {skill}{goal}."
