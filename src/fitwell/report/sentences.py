"""What a study found, in the words that the report and the terminal share."""

import re
from collections.abc import Iterable
from dataclasses import replace
from datetime import datetime
from math import isnan

from fitwell.core.finding import Finding, Option
from fitwell.core.metrics import Estimate
from fitwell.core.words import counted, figure, listed
from fitwell.workflow.record import ModelRecord, Record, Scores
from fitwell.workflow.verdict import allowed_dispersion, percent

_NEARLY_ALL = 0.98  # of the skill of `best`: the rest is not worth a question


def percent_with_interval(share: Estimate) -> str:
    return f"{percent(share.value)} ({percent(share.low, share.value)} to {percent(share.high, share.value)})"


def with_interval(estimate: Estimate, digits: int = 4) -> str:
    return f"{figure(estimate.value, digits)} ({figure(estimate.low, digits)} to {figure(estimate.high, digits)})"


def date(when: datetime) -> str:
    return f"{when.day} {when:%B %Y}"


def drivers(record: Record) -> tuple[str, ...]:
    """A model with no skill has nothing that drives it."""
    return record.drivers if record.model(record.tabled).cv.skill.low > 0 else ()


def metrics(record: Record, scores: Scores) -> dict[str, str]:
    """Each of the record's metrics with its interval, by label."""
    return {label: _metric(scores.metrics.get(name)) for name, label in record.metrics.items()}


def _metric(score: Estimate | None) -> str:
    if score is None or isnan(score.value):
        return "–"
    return with_interval(score, 3) if score.se > 0 else figure(score.value, 3)


def labelled(text: str, record: Record) -> str:
    """A sentence with its columns called what the user calls them."""
    return re.sub("`([^`]*)`", lambda name: f"`{record.labels.get(name[1], name[1])}`", text)


def target_phrase(record: Record) -> str:
    """What is predicted, such as "`claims` per unit of `years`"."""
    task = record.task
    target = f"`{record.task.target}`"
    if task.survival:
        target = f"the chance that {target} is `{task.survival.event}` {task.survival.by_horizon}"
    elif len(task.classes) == 2:
        target = f"the chance that {target} is `{task.classes[1]}`"
    elif task.classes:
        target = f"the chance of each of the {len(task.classes)} classes of {target}"
    elif task.exposure:
        target += f" per unit of `{task.exposure}`"
    if task.exposure and task.classes:
        target += f", given the exposure `{task.exposure}`"
    if task.offset:
        target += f", given the offset `{task.offset}`"
    return labelled(target, record)


def modelled(record: Record) -> str:
    sealed = f"; {record.test.rows:,} more were sealed for the test" if record.test.rows else "; none were sealed"
    family = f"{record.task.family.name.replace('_', ' ')} family"
    if record.task.survival:
        family = "proportional hazards"
    if dispersion := allowed_dispersion(record.findings):
        family += f", with a dispersion of {dispersion:.1f}"
    return (
        f"Predicts {target_phrase(record)} ({family}) from "
        f"{counted(len(record.features), 'column')}, trained on {counted(record.rows_trained, 'row')}{sealed}."
    )


def source(record: Record) -> str:
    if record.leading_look:
        return f"on the {record.leading_look.rows:,} sealed test rows"
    how = ", forward in time" if record.forward else ", in whole groups" if record.task.group else ""
    return f"from {record.folds}-fold cross-validation{how}"


def survival_metrics(record: Record) -> dict[str, str]:
    """As `metrics`, for a time to an event: the chosen model's, on the rows that make the headline."""
    if (fit := (record.leading_look or record).survival) is None:
        return {}
    scores = fit.scores[record.chosen]
    return {"concordance": _metric(scores.concordance), "Brier score": _metric(scores.brier)}


def baseline(record: Record, is_own_average: bool) -> str:
    if record.task.survival and not is_own_average:
        return "The baseline gives every row one survival curve."
    if is_own_average:
        return "The baseline is the tested period's own average, which no model can know in advance."
    return "The baseline predicts the average for every row."


def looks(record: Record) -> str:
    opened = len(record.looks_at_test)
    if not opened:
        before = " Earlier looks were at an earlier period." if record.test.opened else ""
        return f"The test rows have not been opened.{before}" if record.test.rows else "No rows were sealed."
    times = {1: "once", 2: "twice"}.get(opened, f"{opened} times")
    if not record.look:
        last = record.looks_at_test[-1]
        how = "for an earlier run" if last.by == "finalize" else f"last by `{last.by}`"
        return f"The test rows have been opened {times}, {how}. Another look will be reported as such."
    if record.look.changed:
        return (
            f"The test rows have been opened {times}, and the model changed between looks. Choices made after a look "
            "can fit the test rows, so this score may be optimistic."
        )
    return f"The test rows have been opened {times}{'' if opened == 1 else ', always for this model'}."


def against_rival(record: Record) -> str:
    """The chosen model against its strongest rival, in the cross-validation that chose it."""
    readable = record.model("readable")
    best = record.model("best")
    if record.revisions:
        skills = [percent(model.cv.skill.value) for model in (record.model(), readable, best)]
        return (
            f"`revised` is `readable` with {counted(len(record.revisions), 'edit')} by hand, and has "
            f"{record.model().size}. Its skill in cross-validation is {skills[0]}, against {skills[1]} for `readable` "
            f"and {skills[2]} for `best`. Only the sealed rows can judge choices that were made by hand."
        )
    if not max(best.cv.skill.low, readable.cv.skill.low) > 0:
        return "Neither `readable` nor `best`, the most accurate model, clearly beat the baseline in cross-validation."
    if record.metric:
        return _challenge_by_metric(record, record.metrics[record.metric])
    if best.file == readable.file:
        rivals = [model for model in record.compared if model.file != readable.file]
        rival = min(rivals, key=lambda model: model.cv_loss)
        skill = rival.cv.skill.value
        return (
            f"`readable`, with {readable.size}, was the most accurate in cross-validation, so it is "
            f"also `best`. Next came `{rival.name}`, with a skill of {percent(skill)}."
        )
    scores = readable.cv
    baseline = record.model("baseline").cv_loss
    gap = Estimate(100 * scores.gap.value / baseline, 100 * scores.gap.se / baseline)
    points = f"{abs(gap.value):.2f} points {'more' if gap.value >= 0 else 'less'} skill"
    low, high = sorted([gap.low, gap.high] if gap.value >= 0 else [-gap.low, -gap.high])
    what = best.description if best.file == "best" else f"which is `{best.file}`"
    return (
        f"In cross-validation, `best` ({what}) has {points} (95% interval {low:.2f} to "
        f"{high:.2f}) than `readable`, which has {readable.size}. `{record.chosen}` was chosen "
        f"because {record.choice}."
    )


def _challenge_by_metric(record: Record, label: str) -> str:
    readable = record.model("readable")
    best = record.model("best")
    own = metrics(record, readable.cv)[label]
    if best.file == readable.file:
        return f"`readable`, with {readable.size}, had the best {label} in cross-validation, so it is also `best`."
    what = best.description if best.file == "best" else f"which is `{best.file}`"
    return (
        f"In cross-validation, the {label} is {metrics(record, best.cv)[label]} for `best` ({what}), and {own} for "
        f"`readable`, which has {readable.size}. `{record.chosen}` was chosen because {record.choice}."
    )


def part(record: Record, model: ModelRecord) -> str:
    """How frequency or severity did by its own loss."""
    assert model.task is not None
    if not model.tables:
        return f"`{model.name}` is one value for every row, since no column clearly bears on it."
    skill = percent_with_interval(record.scores(model.name).skill)
    return f"`{model.name}` has {model.size}, and removes {skill} of its {model.task.family.name} deviance."


def worst_first(findings: Iterable[Finding]) -> list[Finding]:
    return sorted(findings, key=lambda finding: ("danger", "warning", "info").index(finding.severity))


def merged(findings: Iterable[Finding]) -> list[Finding]:
    """The worst first. Of those that say the same of several columns, the first speaks for the others."""
    kinds: dict[object, list[Finding]] = {}
    for finding in worst_first(findings):
        is_of_one = finding.columns and finding.options
        kinds.setdefault((finding.code, finding.severity) if is_of_one else str(finding), []).append(finding)
    return [_speaking_for(first, others) for first, *others in kinds.values()]


def _speaking_for(first: Finding, others: list[Finding]) -> Finding:
    columns = [other.columns[0] for other in others if other.columns]
    if not columns:
        return first
    options = dict.fromkeys(option for finding in (first, *others) for option in finding.options)
    return replace(first, remedy=f"{first.remedy} Likewise for {listed(columns, 3)}.", options=tuple(options))


def serious(record: Record) -> list[Finding]:
    return merged(finding for finding in record.findings if finding.severity != "info")


def leak_questions(record: Record) -> list[Finding]:
    if record.verdict == "unusable":
        return []
    return merged(finding for finding in record.findings if finding.code == "possible-leak")


def decisions(record: Record, most: int = 3) -> list[Finding]:
    """What the user should settle, each with the option that settles it. Routine questions come last."""
    asked = [finding for finding in serious(record) if finding.options]
    readable = record.model("readable")
    if record.verdict == "unusable":
        advice = "If so, add them and study again. If not, do not use this model."
        return [*asked[: most - 1], Finding("unusable", "info", "Are there more rows, or other columns?", advice)]
    is_behind = readable.cv.gap.low > 0 and readable.cv.skill.value < _NEARLY_ALL * record.model("best").cv.skill.value
    is_choice = is_behind and not record.revisions and readable.parameters > record.model("baseline").parameters
    if is_choice and record.chosen == "readable":
        question = "Is accuracy worth more to you than a model that can be read?"
        asked.append(_goal(question, "predict", "best"))
    elif is_choice:
        question = "Must the model be one that a person can read?"
        asked.append(_goal(question, "explain", "readable"))
    asked += [*leak_questions(record), *(finding for finding in record.findings if finding.code == "protected-trait")]
    if record.test.rows and not record.look:
        advice = "Then open the test rows, once: `fitwell finalize DIR`."
        asked.append(Finding("finalize", "info", "Is the model settled?", advice))
    return asked[:most]


def _goal(question: str, goal: str, model: str) -> Finding:
    option = Option("goal", goal)
    return Finding("goal", "info", question, f"Then use {option}, or `--model {model}`.", options=(option,))
