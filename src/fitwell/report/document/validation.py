"""How a run's chosen model did on rows that it had not seen."""

import polars as pl

from fitwell.report.document.prompts import prompt
from fitwell.report.labels import Terms
from fitwell.report.page import Part, Table, Text
from fitwell.report.sections import explanations, fairness, pricing, scores, survival
from fitwell.workflow.assessment import Assessment, SavedRun

_SKIPPED = "not applicable"  # the status of the checks that are left out
# For a run that was saved without its assessment.
_NOT_KEPT = "This run kept {} only in its report.html. Run the study again to have them here."


def validation(run: SavedRun) -> list[Part]:
    record = run.record
    fit: list[Part]
    if run.assessment is None:
        fit = [scores.calibration(record, record.calibration), Text(_NOT_KEPT.format("its other checks"))]
    else:
        fit = _fit(run, run.assessment)
    is_untested = record.test.rows and not record.look
    unopened = [prompt("The result on the sealed rows. Run `fitwell finalize`, and export this document again.")]
    return [
        Text("The sealed test rows", "heading"),
        *scores.looks(record),
        *(unopened if is_untested else ()),
        Text("Cross-validation", "heading"),
        *scores.comparison(record),
        *survival.cross_validated(record),
        Text("Actual against predicted", "heading"),
        Text(f"These are of `{record.chosen}`, on rows that it had not seen in cross-validation."),
        *fit,
        prompt("Any tests of sensitivity to the main assumptions, and whether the results are reasonable."),
    ]


def fairness_parts(run: SavedRun) -> list[Part]:
    if not run.options.protected:
        return [
            Text("No column was named as a protected trait, with `--protected`, so no groups were compared."),
            prompt("Which traits are protected where the model will be used, and how it was checked against them."),
        ]
    parts = fairness.fairness(run.assessment.fairness) if run.assessment else []
    return [
        *(parts or [Text(_NOT_KEPT.format("the figures by group"))]),
        prompt("Whether each gap, and each factor that stands in for a trait, is lawful and justified."),
    ]


def _fit(run: SavedRun, found: Assessment) -> list[Part]:
    record = run.record
    terms = Terms.of(record.task)
    parts: list[Part] = []
    parts += pricing.lift(found.lift, terms) if found.lift else [scores.calibration(record, record.calibration)]
    if found.lorenz:
        parts += pricing.lorenz(found.lorenz, terms)
    if found.class_scores:
        rows = [(name.replace("_", " "), score.value, score.se) for name, score in found.class_scores.items()]
        parts.append(Table(pl.DataFrame(rows, ["score", "value", "std_error"], orient="row")))
    if found.by_factor:
        parts += pricing.actual_expected(found.by_factor, run.models[record.chosen].columns, terms=terms)
    parts += explanations.segments(found.weak, terms=terms)
    if checks := [(code, status, text.replace("`", "")) for code, status, text in found.checks if status != _SKIPPED]:
        parts.append(Text("Checks of the residuals", "heading"))
        parts.append(Table(pl.DataFrame(checks, ["check", "status", "result"], orient="row")))
    return parts
