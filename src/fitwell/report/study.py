"""A study's report. The first screen and the last section come from the record alone, so a look can refresh them."""

from markupsafe import Markup

from fitwell.core.words import figure
from fitwell.report import sentences
from fitwell.report.page import Findings, Region, Section, fragment, page, region_html, with_region
from fitwell.report.sections import models, overview, scores
from fitwell.workflow.record import Record
from fitwell.workflow.study import Result


def study_report(result: Result) -> str:
    record = result.record
    notes = [Findings(found)] if (found := [*result.search.findings, *result.analysis.findings]) else []
    sections = [
        Section("Purpose and origin", overview.about(result.options, record)),
        Section("What happened to the data", overview.data(record, result.setup.findings)),
        Section("Effects and rating tables", models.effects(result)),
        Section("Model comparison", [*scores.comparison(record), *notes, *models.price(result)]),
        Section("Calibration by segment", models.by_segment(result)),
        Section("Diagnostics and remedies", models.checks(result)),
        Section("Stability", models.stability(result)),
        Section("What the black box sees", models.black_box(result)),
        Section("Limits and scoring rules", overview.limits(result.options, record)),
        Section("Reproducing this run", overview.reproduction(result.options, record)),
        Section("Looks at the test rows", [Region("looks", scores.looks(record))]),
    ]
    title = result.options.about.title or f"A model of {record.labels.get(record.task.target, record.task.target)}"
    return page(
        title, f"Run {record.run}, {record.when.day} {record.when:%B %Y}", sections, "study.html", lead=_lead(record)
    )


def refreshed(report: str, record: Record) -> str:
    """The same report after a look at the test rows."""
    return with_region(with_region(report, "lead", _lead(record)), "looks", region_html(scores.looks(record)))


def framed_lead(record: Record) -> str:
    """The first screen, in a frame that keeps its style apart from a notebook's."""
    document = page(f"A model of {record.task.target}", "", [], "study.html", lead=_lead(record))
    return str(
        Markup('<iframe sandbox srcdoc="{}" style="width:100%;height:760px;border:0"></iframe>').format(document)
    )


def _lead(record: Record) -> Markup:
    chosen = record.scores()
    skill, _, interval = sentences.percent_with_interval(chosen.skill).partition(" ")
    return fragment(
        "lead.html",
        record=record,
        modelled=sentences.modelled(record),
        source=sentences.source(record),
        skill=skill,
        interval=interval.strip("()"),
        baseline=figure(record.scores("baseline").loss.value, 4),
        loss=figure(chosen.loss.value, 4),
        challenge=sentences.challenge(record),
        chart=scores.calibration(record, record.look.calibration if record.look else record.calibration, (4.2, 2.7)),
        drivers=[sentences.labelled(driver, record) for driver in record.drivers],
        decisions=sentences.decisions(record),
    )
