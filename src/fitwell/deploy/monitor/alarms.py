"""Alarms and advice, in words."""

from collections.abc import Sequence
from dataclasses import replace
from math import isfinite

from fitwell.core.finding import Finding
from fitwell.core.task import Task
from fitwell.core.words import figure, listed
from fitwell.deploy.monitor.results import Advice, Batch, Concept, Level, Relation, Shift

URGENCY = ("keep", "watch", "recalibrate", "refit")  # the kinds of advice, from the least urgent
# The remedy for drift in a column.
_CHECK = "Check that it is recorded as before. If the change is real and lasts, refit with recent rows."


def alarms(task: Task, source: str, whole: Batch, periods: Sequence[Batch]) -> list[Finding]:
    """Those of all the rows; then those of each period that are not already known."""
    found = _of_batch(task, source, whole)
    known = {(finding.code, finding.columns) for finding in found}
    later: dict[tuple[str, tuple[str, ...]], list[tuple[str, Finding]]] = {}
    for batch in periods:
        for finding in _of_batch(task, source, batch):
            if (key := (finding.code, finding.columns)) not in known:
                later.setdefault(key, []).append((batch.label, finding))
    for cases in later.values():
        label, last = cases[-1]
        others = list(dict.fromkeys(other for other, _ in cases if other != label))
        message = f"In {label}: {last.message}" + (f" So too in {listed(others, quote='')}." if others else "")
        found.append(replace(last, message=message))
    return found


def later_dates(batch: Batch) -> list[Finding]:
    if not (later := [shift.name for shift in batch.columns if shift.is_later]):
        return []
    message = f"The new rows are later than those of training in {listed(later)}, which is no drift."
    if any(shift.is_later for shift in batch.predictions):
        message += " The model reads the time, so the prediction has moved with it."
    return [Finding("later-dates", "info", message, columns=tuple(later))]


def advise(whole: Batch, periods: Sequence[Batch], unknown: Sequence[Finding]) -> tuple[Advice, str]:
    """What all the rows call for or, if it is more, the latest period. An alarm that has passed is one to watch.

    `unknown` has any finding of outcomes that the model does not know.
    """
    if unknown and unknown[0].code == "new-class":
        return "refit", f"{unknown[0].message} The model can never predict those."
    batch = max([whole, *periods[-1:]], key=lambda batch: URGENCY.index(batch.advice))
    concept = batch.concept
    when = "" if batch is whole else f" in {batch.label}"
    if batch.advice == "refit" and concept:
        along = listed([relation.name for relation in concept.changed])
        what = f"The relation changed along {along}" if along else "The loss rose"
        return "refit", f"{what}{when}, which no change of level can mend."
    if batch.advice == "recalibrate" and concept:
        reason = f"The level moved{when}, with no clear change along any column: {concept.correction}."
        for last in periods[-1:]:
            if last.advice == "recalibrate" and last.concept and last.concept.correction != concept.correction:
                reason += f" To fit {last.label} alone, {last.concept.correction}."
        return "recalibrate", reason
    if batch.advice == "watch":
        holds = "The outcomes show no clear change." if concept else "Only outcomes can show whether the model holds."
        moved = listed(shift.name for shift in batch.moved)
        return "watch", f"The rows{when} differ from those of training in {moved}. {holds}"
    if passed := [period.label for period in periods if period.advice != "keep"]:
        return "watch", f"There was drift in {listed(passed, quote='')}, but not in the latest period or overall."
    if unknown and unknown[0].severity != "info":
        return "watch", f"{unknown[0].message} The other rows show no clear drift."
    return "keep", f"No {'' if concept else 'data '}drift is both clear and large enough to matter."


def _of_batch(task: Task, source: str, batch: Batch) -> list[Finding]:
    findings = _concept(task, source, batch.concept) if batch.concept else []
    findings += [_column(shift, batch) for shift in batch.columns if shift.reasons]
    for shift in (shift for shift in batch.predictions if shift.reasons):
        message = f"The {shift.name} is spread differently (PSI {shift.psi:.2f}): {shift.reasons[0]}."
        remedy = "The mix of rows has changed. That alone does not make the model wrong."
        findings.append(Finding("data-drift", "warning", message, remedy, ("prediction",), _evidence(shift)))
    return findings


def _column(shift: Shift, batch: Batch) -> Finding:
    message = f"`{shift.name}` has moved: {'; '.join(shift.reasons)}."
    if shift.effect == 0:
        message += " This does not move the prediction."
    elif shift.effect is not None:
        what = f"probability of `{shift.effect_class}`" if shift.effect_class else "prediction"
        before = batch.means[0][0] if len(batch.means) == 1 else 0
        share = f" ({shift.effect / before:+.1%})" if before > 0 else ""
        sign = "+" if shift.effect > 0 else ""
        message += f" Alone, this moves the mean {what} by {sign}{figure(shift.effect)}{share}."
    return Finding("data-drift", "warning", message, _CHECK, (shift.name,), _evidence(shift))


def _evidence(shift: Shift) -> dict[str, float]:
    evidence = {"psi": shift.psi, "p_value": shift.p_value, "missing": shift.missing[1], "unseen": shift.unseen}
    return evidence if shift.effect is None else evidence | {"effect": shift.effect}


def _concept(task: Task, source: str, concept: Concept) -> list[Finding]:
    findings = [_relation(task, relation) for relation in concept.changed]
    young = "Check that the outcomes are complete: recent ones are often reported late."
    for level in (level for level in concept.levels if level.alarm):
        remedy = f"{young} Then {'refit' if concept.changed else f'recalibrate: {concept.correction}'}."
        findings.append(Finding("concept-drift", "warning", _beside(level, source), remedy, (), _figures(level)))
    if concept.loss.alarm:
        message = _beside(concept.loss, source)
        remedy = "Refit with recent rows."
        findings.append(Finding("concept-drift", "warning", message, remedy, (), _figures(concept.loss)))
    return findings


def _beside(level: Level, source: str) -> str:
    now = level.now
    return (
        f"The {level.label} is {figure(now.value)} (95% interval {figure(now.low)} to {figure(now.high)}), against "
        f"a {source} {figure(level.before.value)}."
    )


def _figures(level: Level) -> dict[str, float]:
    return {"now": level.now.value, "std_error": level.now.se, "before": level.before.value, "p_value": level.p_value}


def _relation(task: Task, relation: Relation) -> Finding:
    bins = [level for level in relation.bins if isfinite(level.now.se)]
    low = min(bins, key=lambda level: level.now.high)
    high = max(bins, key=lambda level: level.now.low)
    measure = "actual - expected" if task.family.support.is_real else "actual / expected"
    message = (
        f"The relation of `{task.target}` to `{relation.name}` has changed: {measure}"
        f"{relation.label and f' for `{relation.label}`'} runs from {figure(low.now.value)} (`{low.label}`) to "
        f"{figure(high.now.value)} (`{high.label}`)."
    )
    remedy = "Refit with recent rows: a recalibration would leave this pattern."
    evidence = {"size": relation.size, "p_value": relation.p_value}
    return Finding("concept-drift", "danger", message, remedy, (relation.name,), evidence)
