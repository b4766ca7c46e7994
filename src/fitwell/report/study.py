"""A study's report. The first screen and the last section come from the record alone, so a look can refresh them."""

import re
from itertools import dropwhile

from markupsafe import Markup

from fitwell.core.finding import Finding
from fitwell.core.words import figure
from fitwell.report import sentences
from fitwell.report.canvas import short
from fitwell.report.labels import labelling
from fitwell.report.page import Findings, Region, Section, fragment, framed, page, region_html, with_region
from fitwell.report.sections import claims, current, models, overview, periods, revisions, scores, survival
from fitwell.workflow.record import Record
from fitwell.workflow.study import StudyRun

_ROOMY = 1400  # letters that the first screen holds in its usual type
_FULL = 2100  # and in its smaller type, beyond which the text is cut
_SENTENCE_END = re.compile(r"(?<=[.?]) (?=[A-Z`])")  # the space between two sentences


def study_report(result: StudyRun) -> str:
    with labelling(result.record.labels):
        return _report(result)


def _report(result: StudyRun) -> str:
    record = result.record
    found = [*result.search.findings, *result.analysis.findings]
    notes = [Findings(found)] if found else []
    is_search = not record.revisions
    gap = models.readability_gap(result) if is_search else []
    sections = [
        Section("Purpose and origin", overview.about(result.options, record)),
        Section("What happened to the data", overview.data(record, result.setup.findings)),
        Section("Claims and large losses", claims.claims(record)),
        Section("Effects and rating tables", models.effects(result)),
        Section(
            "Frequency and severity", claims.frequency_and_severity(record, result.models, result.analysis.wording)
        ),
        Section("Revisions by judgement", revisions.revisions(record)),
        Section("Controls and time", periods.controls_and_time(result.analysis.over_time)),
        Section("Model comparison", [*scores.comparison(record), *notes, *gap]),
        Section("Against today's premiums", current.current_tariff(result.analysis.current, record)),
        Section("Survival against predictions", survival.cross_validated(record)),
        Section("Calibration by segment", models.by_segment(result)),
        Section("Diagnostics", models.checks(result)),
        Section("Stability", models.stability(result) if is_search else []),
        Section("What the black box sees", models.black_box(result) if is_search else []),
        Section("Limits and scoring rules", overview.limits(result.options, record)),
        Section("Reproducing this run", overview.reproduction(result.options, record)),
        Section("Looks at the test rows", [Region("looks", scores.looks(record))]),
    ]
    subtitle = f"Run {record.run}, {sentences.date(record.when)}"
    return page(overview.title(result.options, record), subtitle, sections, "study.html", lead=_lead(record))


def refreshed(report: str, record: Record) -> str:
    """The same report after a look at the test rows."""
    return with_region(with_region(report, "lead", _lead(record)), "looks", region_html(scores.looks(record)))


def framed_lead(record: Record) -> str:
    """The first screen alone, for a notebook."""
    return framed(page(f"A model of {record.task.outcome}", "", [], "study.html", lead=_lead(record, linked=False)))


def _lead(record: Record, linked: bool = True) -> Markup:
    chosen = record.scores()
    skill, _, interval = sentences.percent_with_interval(chosen.skill).partition(" ")
    reason = _brief(record.reason, 330)
    modelled = _brief(sentences.modelled(record))
    drivers = [_brief(driver) for driver in sentences.drivers(record)]
    asked = sentences.decisions(record)
    decisions = [(_brief(finding.message), finding.remedy) for finding in asked]
    challenge = sentences.against_rival(record)
    dense = _letters(challenge, drivers, decisions) + len(reason) // 2 > _ROOMY
    if _letters(challenge, drivers, decisions) > _FULL:
        drivers = [_brief(driver, name_length=24) for driver in drivers]
        decisions = [(_brief(finding.message, 120, 24), _brief_remedy(finding)) for finding in asked]
    while len(drivers) > 1 and _letters(challenge, drivers, decisions) > _FULL:
        drivers.pop()
    return fragment(
        "lead.html",
        record=record,
        linked=linked,
        dense=dense,
        reason=reason,
        modelled=modelled,
        source=sentences.source(record),
        skill=skill,
        metrics=sentences.metrics(record, chosen) if chosen.metrics else sentences.survival_metrics(record),
        interval=interval.strip("()"),
        what_baseline=sentences.baseline(
            record, record.test.last_time is not None if record.leading_look else record.forward
        ),
        baseline=figure(record.scores("baseline").loss.value, 4),
        loss=figure(chosen.loss.value, 4),
        challenge=challenge,
        chart=scores.calibration(record, (record.leading_look or record).calibration, (4.2, 2.8)),
        drivers=drivers,
        decisions=decisions,
    )


def _letters(challenge: str, drivers: list[str], decisions: list[tuple[str, str]]) -> int:
    return sum(map(len, [challenge, *drivers, *map("".join, decisions)]))


def _brief_remedy(finding: Finding) -> str:
    """Without the sentences that come before its first option."""
    if not finding.options:
        return finding.remedy
    flag = finding.options[0].flag
    return " ".join(dropwhile(lambda sentence: flag not in sentence, _SENTENCE_END.split(finding.remedy)))


def _brief(text: str, most: int = 280, name_length: int = 36) -> str:
    """With long names cut, and without the sentences that pass `most` letters. The sections below have it whole."""
    text = re.sub("`([^`]*)`", lambda name: f"`{short(name[1], name_length)}`", text)
    first, *others = _SENTENCE_END.split(text)
    for sentence in others:
        if len(first) + len(sentence) > most:
            break
        first += f" {sentence}"
    return short(first, most + 60)
