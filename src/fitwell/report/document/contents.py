"""The sections of the model document, in order. What the report also shows comes from the report's own sections."""

from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from fitwell.core.finding import Finding
from fitwell.core.words import counted
from fitwell.fitted.drivers import PLAIN
from fitwell.report import sentences
from fitwell.report.document.changes import changes
from fitwell.report.document.judgements import judgements
from fitwell.report.document.method import method
from fitwell.report.document.prompts import BLANK, open_points, prompt
from fitwell.report.document.settings import settings_of
from fitwell.report.document.standards import standards
from fitwell.report.document.validation import fairness_parts, validation
from fitwell.report.document.word import word_file
from fitwell.report.labels import labelling
from fitwell.report.page import Findings, Part, Section, Table, Text
from fitwell.report.sections import claims, current, overview, periods, rating
from fitwell.workflow.assessment import SavedRun
from fitwell.workflow.record import Record

MAX_INLINE_ROWS = 50  # about a page; a longer table goes to an appendix
MAX_PRINTED_ROWS = 2000  # of one table, which then fills 40 pages

# What to ask the author for, by field of `About`, where the study was not told.
_PURPOSE = {
    "purpose": "What the model is for, and the decisions that will rest on it.",
    "minimum_skill": "How accurate it must be to serve that purpose.",
}
# Likewise, for the section on the data.
_ORIGIN = {
    "origin": "Where the data came from, who supplied them, and the period that they cover.",
    "terms_of_use": "The terms on which the data may be used.",
    "sampling_bias": "How these rows differ from those that the model will score.",
    "measurement_bias": "Known faults in how the columns were recorded.",
}


def model_document(run: SavedRun, before: SavedRun | None) -> bytes:
    """The Word file of a run. `before` is the run before it, if there is one."""
    record = run.record
    with labelling(record.labels):
        subtitle = f"Model document for run {record.run} of {sentences.date(record.when)}"
        title = overview.title(run.options, record)
        return word_file(title, subtitle, record.when, _front(record), _sections(run, before))


def _sections(run: SavedRun, before: SavedRun | None) -> list[Section]:
    record = run.record
    body = {
        "Summary": _summary(record),
        "Purpose": [*_stated(run, _PURPOSE), prompt("Who may rely on its results, and uses that it is not fit for.")],
        "Data and reconciliations": _data(run),
        "Method": method(run),
        "Rating tables": _tables(run),
        "Judgements": judgements(run),
        "Validation": validation(run),
        "Controls and time": periods.controls_and_time(run.assessment.over_time) if run.assessment else [],
        "Against today's premiums": current.current_tariff(run.assessment.current, record) if run.assessment else [],
        "Fairness": fairness_parts(run),
        "Limits": _limits(run),
        "Changes since the last run": changes(run, before),
        "Governance and reproduction": _governance(run),
        "Author and reviewer": _signatures(),
    }
    numbered = {title: f"{number}. {title}" for number, title in enumerate(filter(body.get, body), 1)}
    long_tables: list[Part] = []
    sections = [Section(numbered[title], _printed(body[title], long_tables)) for title in numbered]
    appendices = [
        Section("Appendix A. ASOP 56 and TAS 100", standards(numbered)),
        Section("Appendix B. What only a person can supply", open_points(sections)),
        Section("Appendix C. Long tables", long_tables),
    ]
    return [*sections, *(appendix for appendix in appendices if appendix.parts)]


def _front(record: Record) -> list[Part]:
    facts = {
        "model": record.chosen,
        "size": record.model().size,
        "verdict": record.verdict,
        "sealed test rows": "opened" if record.look else "not scored" if record.test.rows else "none",
        "fingerprint": record.fingerprint,
        "Fitwell": record.version,
    }
    return [
        Table(pl.DataFrame([facts])),
        Text(
            "Fitwell wrote this document from the saved study. It is a draft until its highlighted places, which "
            "Appendix B lists, are completed and it is signed."
        ),
    ]


def _summary(record: Record) -> list[Part]:
    skill = sentences.percent_with_interval(record.scores().skill)
    drivers = sentences.drivers(record)
    warnings = _warnings(record)
    return [
        Text(f"Fitwell's verdict: {record.verdict}. {record.reason}"),
        Text(sentences.modelled(record)),
        Text(
            f"The skill of `{record.chosen}`, {sentences.source(record)}, is {skill}. That is the share of the "
            "baseline's loss that it removes, with its 95% interval."
        ),
        *_balance(record),
        Text(sentences.against_rival(record)),
        *([Text(f"The study raised {counted(len(warnings), 'warning')}, under Limits.")] if warnings else ()),
        *([Text(f"Main drivers in `{record.tabled}`", "heading")] if drivers else ()),
        *(Text(driver, "bullet") for driver in drivers),
        prompt("Your conclusion: whether the model is fit for its purpose, and on what conditions."),
    ]


def _balance(record: Record) -> list[Part]:
    if (ratio := record.scores().actual_to_expected) is None:
        return []
    interval = f"95% interval {ratio.low:.3f} to {ratio.high:.3f}"
    return [Text(f"On the same rows, the actual total is {ratio.value:.3f} times the predicted one ({interval}).")]


def _warnings(record: Record) -> list[Finding]:
    return [finding for finding in sentences.worst_first(record.findings) if finding.severity != "info"]


def _stated(run: SavedRun, questions: dict[str, str]) -> list[Part]:
    """What the options say under `[about]`, or else a prompt for it."""
    given = overview.statements(run.options)
    return [given.get(name) or prompt(question) for name, question in questions.items()]


def _data(run: SavedRun) -> list[Part]:
    record = run.record
    findings = run.assessment.audit if run.assessment else record.findings
    reconciled = claims.claims(record)
    is_undated = bool(overview.undated(run.options, record))
    return [
        *_stated(run, _ORIGIN),
        *overview.column_notes(run.options),
        *([prompt("Whether every column is known at the moment when a prediction is needed.")] if is_undated else ()),
        Text("What happened to the rows", "heading"),
        *overview.data(record, list(findings)),
        *([Text("Claims", "heading"), *reconciled] if reconciled else ()),
        prompt("How the totals that were read agree with the accounts, or with the system that they came from."),
    ]


def _tables(run: SavedRun) -> list[Part]:
    record = run.record
    tables = run.model.rating
    assert tables is not None
    wording = run.assessment.wording if run.assessment else PLAIN
    is_tabled = record.model(run.shown).file == record.model(record.tabled).file
    text = f"These tables are the whole of `{run.shown}`."
    if run.shown != record.chosen:
        text += (
            f" They are not the chosen model, `{record.chosen}`, which has no tables, and which the rest of this "
            f"document describes. To make `{run.shown}` the chosen model, study again with `--goal explain`."
        )
    parts = claims.frequency_and_severity(record, run.models, wording, drawn=False)
    return [
        Text(text),
        *rating.rating_parts(tables, wording=wording, example=run.example if is_tabled else None),
        *([Text("Frequency and severity", "heading"), *parts] if parts else ()),
        prompt("How the tables were checked in the system that will use them, as with the quotes of `--to csv`."),
    ]


def _limits(run: SavedRun) -> list[Part]:
    record = run.record
    parts = overview.limits(run.options, record)
    if record.task.claims:
        text = "The model gives the expected cost of claims. It has no expenses, reinsurance, profit or tax."
        parts.insert(0, Text(text))
    parts.append(Text("Warnings", "heading"))
    if warnings := _warnings(record):
        parts += [Findings(warnings), prompt("What was done about each warning, or why it can be accepted.")]
    else:
        parts.append(Text("The study raised no warning."))
    return [*parts, prompt("Other weaknesses that you know of, and changes since the data that could matter.")]


def _governance(run: SavedRun) -> list[Part]:
    settings = pl.DataFrame(list(settings_of(run.options).items()), ["option", "setting"], orient="row")
    return [
        *overview.replay(run.record),
        Table(
            settings.filter(~pl.col("option").str.contains(r"^(about|columns)\.")), caption="The options that were set"
        ),
        prompt("Who owns the model and may change it, how it will be monitored, and when it is next reviewed."),
    ]


def _signatures() -> list[Part]:
    items = ["Name", "Role and qualification", "Scope of the work or review", "Standards followed", "Date", "Signature"]
    space = BLANK.ljust(40, "\N{NO-BREAK SPACE}") + "\n"  # room to write in
    return [
        Table(pl.DataFrame({"item": items} | dict.fromkeys(["author", "reviewer"], [space] * len(items)))),
        prompt("The author's and the reviewer's details and signatures, and any statement of compliance."),
    ]


def _printed(parts: Sequence[Part], appendix: list[Part]) -> list[Part]:
    """A table that a page folds away is left out, unless it is needed `whole`. A long one joins the `appendix`."""
    printed: list[Part] = []
    for part in parts:
        if not isinstance(part, Table) or not part.fold or (part.whole and len(part.frame) <= MAX_INLINE_ROWS):
            printed.append(part)
        elif part.whole:
            printed.append(Text(f"{part.fold}: see Appendix C.", "note"))
            appendix.append(replace(part, frame=part.frame.head(MAX_PRINTED_ROWS)))
            if (count := len(part.frame)) > MAX_PRINTED_ROWS:
                text = f"These are the first {MAX_PRINTED_ROWS:,} of {count:,} lines. `--to csv` writes them all."
                appendix.append(Text(text, "note"))
    return printed
