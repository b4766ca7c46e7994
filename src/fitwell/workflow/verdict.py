"""Which model to use, and whether it can be."""

from collections.abc import Iterable
from dataclasses import replace
from math import hypot

from fitwell.core.finding import Finding
from fitwell.core.metrics import Z95
from fitwell.core.words import counted, listed
from fitwell.workflow.record import Record, Scores, Verdict

_MATTERS = 0.05  # of the skill of `best`: a smaller gain is not worth a model that cannot be read
_MISCALIBRATED = 0.05  # an error in the total that would matter to a tariff or a budget
_FALL = 0.2  # of the cross-validated skill: the usual luck of choosing among models explains less
_FEW_ROWS = 100  # below this, even a clear skill is known only roughly

# What a warning from each check means. The first kind puts the predictions or their scores in doubt. The second
# concerns only how outcomes scatter about them.
MEAN_CHECKS = {
    "exposure": "outcomes are not proportional to the exposure",
    "overfitting": "the predictions differ more than new rows bear out",
    "autocorrelation": "neighbouring rows are not independent",
}
# The second kind.
SCATTER_CHECKS = {
    "overdispersion": "outcomes vary more than the family allows",
    "excess-zeros": "there are more zeros than the family allows",
    "unequal-variance": "the spread of the outcomes is uneven",
    "normality": "outcomes lack the family's shape",
    "outliers": "some outcomes are extreme",
}


def choose(goal: str, scores: dict[str, Scores], metric: str | None = None) -> tuple[str, str]:
    """The chosen model's name, and the reason. `metric` is the label of the user's own."""
    readable = scores["readable"]
    best = scores["best"]
    if goal != "auto":
        return ("readable" if goal == "explain" else "best"), f"the goal is to {goal}"
    if best.skill.low > 0 >= readable.skill.low:
        return "best", "`readable` does not clearly beat the baseline"
    if metric:
        return _by_metric(scores, metric)
    if readable.gap.low <= 0:
        return "readable", "no other model beats it by more than noise"
    if best.skill.value - readable.skill.value <= _MATTERS * best.skill.value:
        return "readable", f"it keeps {readable.skill.value / best.skill.value:.1%} of the skill of `best`"
    return "best", "it beats `readable` by more than noise, and by enough to matter"


def _by_metric(scores: dict[str, Scores], label: str) -> tuple[str, str]:
    """The same rule, with the lead of `best` over the baseline in place of its skill."""
    gap = scores["readable"].metric_gap
    lead = scores["baseline"].metric_gap
    assert gap is not None
    assert lead is not None
    if not gap.low > 0:
        return "readable", f"no other model beats its {label} by more than noise"
    if gap.value <= _MATTERS * lead.value:
        return "readable", f"it keeps {1 - gap.value / lead.value:.1%} of the gain in {label} that `best` makes"
    return "best", f"it beats the {label} of `readable` by more than noise, and by enough to matter"


def judged(record: Record) -> Record:
    verdict, reason = _verdict(record)
    if verdict != "unusable" and (warnings := _findings(record, MEAN_CHECKS)):
        return replace(record, verdict="caution", reason=f"{reason} But the checks warn that {warnings}.")
    if verdict != "unusable" and (warnings := _findings(record, SCATTER_CHECKS)):
        reason += f" Trust it for averages only: the checks warn that {warnings}."
    return replace(record, verdict=verdict, reason=reason)


def _findings(record: Record, meanings: dict[str, str]) -> str:
    warned = {finding.code for finding in record.findings if finding.severity != "info"}
    return listed((meaning for code, meaning in meanings.items() if code in warned), quote="")


def allowed_dispersion(findings: Iterable[Finding]) -> float | None:
    """The dispersion above 1 that a study found in its counts, and allowed for."""
    ratios = (one.evidence["ratio"] for one in findings if one.code == "overdispersion" and one.severity == "info")
    return next((ratio for ratio in ratios if ratio > 1), None)


def percent(skill: float, beside: float | None = None) -> str:
    """A small skill, or a figure that stands `beside` one, gets another digit."""
    return f"{skill:.{2 if abs(skill if beside is None else beside) < 0.05 else 1}%}"


def _verdict(record: Record) -> tuple[Verdict, str]:
    """Cross-validation has the more rows, so it decides whether there is skill. The test can contradict it."""
    cv = record.model().cv.skill
    latest = record.scores()
    minimum = record.minimum_skill
    where = "on the sealed rows" if record.leading_look else "in cross-validation"
    skill = percent(latest.skill.value)
    needed = f"{minimum or 0:.1%}"
    if not cv.low > 0:
        average = "each later period's own average" if record.forward else "predicting the average for every row"
        return "unusable", f"In cross-validation, the model does not clearly beat {average}."
    if minimum and latest.skill.high < minimum:
        return "unusable", f"Its skill {where}, {skill}, is short of the {needed} that is needed."
    if dangers := [finding for finding in record.findings if finding.severity == "danger"]:
        return "caution", dangers[0].message
    if record.look and record.look.changed:
        return "caution", "The test rows were opened before for another model, so their score may flatter this one."
    if cv.value - latest.skill.value > max(Z95 * hypot(cv.se, latest.skill.se), _FALL * cv.value):
        return "caution", f"Its skill fell from {percent(cv.value)} in cross-validation to {skill} {where}."
    if latest.skill.value <= 0:
        return "caution", "It beats the average in cross-validation, but the sealed rows do not confirm that."
    if (ratio := latest.actual_to_expected) and abs(ratio.value - 1) > max(_MISCALIBRATED, 3 * ratio.se):
        return "caution", f"Outcomes {where} are {ratio.value:.2f} times what the model predicts."
    if minimum and latest.skill.low < minimum:
        return "caution", f"Its skill {where}, {skill}, is not clearly above the {needed} needed."
    goal = f", above the {needed} that is needed" if minimum else ""
    rows = record.leading_look.rows if record.leading_look else record.rows_trained
    if rows < _FEW_ROWS:
        goal += f", though on only {rows} rows"
    if latest.skill.low <= 0:
        agrees = f"The sealed rows agree, at {skill}, but are too few to show that alone."
        beats = f"The model clearly beats the average in cross-validation, with a skill of {percent(cv.value)}."
        return "usable", f"{beats} {agrees}"
    reason = f"The model clearly beats the average {where}, with a skill of {skill}{goal}."
    if record.look and not record.leading_look:
        reason += f" The {counted(record.look.rows, 'sealed row')} say too little to confirm or contradict that."
    return "usable", reason
