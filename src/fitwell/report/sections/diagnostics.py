"""The checks of a model, the remedies that were tried, and charts of its residuals."""

import polars as pl

from fitwell.assess.diagnostics import patterns
from fitwell.assess.diagnostics.diagnosis import Check, Diagnosis
from fitwell.assess.diagnostics.residuals import QuantileResiduals
from fitwell.assess.diagnostics.trials import RemedyTrial
from fitwell.core.words import counted
from fitwell.report.page import Chart, Findings, Part, Table, Text
from fitwell.report.plot import estimate_charts, residual_charts

_POINTS = 120  # in a panel, which keeps the SVG small
_PANELS = 3  # columns whose residuals are drawn, for the same reason


def diagnostics(diagnosis: Diagnosis) -> list[Part]:
    ran = [one for one in diagnosis.checks if one.status != "not applicable"]
    if not ran:
        reasons = " ".join(dict.fromkeys(one.message for one in diagnosis.checks))
        return [Text(f"No check applies to this model. {reasons}")]
    failed = [one for one in ran if one.finding]
    parts: list[Part] = [
        Text(
            f"Of {counted(len(ran), 'check that applies', 'checks that apply')}, {len(failed) or 'none'} found a "
            "fault. A fault must be both beyond chance and large enough to matter."
        )
    ]
    shown: set[RemedyTrial] = set()
    for one in failed:
        parts += _fault(one, shown)
        shown.update(one.trials)
    table = diagnosis.table().select("check", "status", pl.col("message").str.replace_all("`", "").alias("result"))
    parts.append(Table(table, fold="All checks"))
    if diagnosis.residuals is not None:
        parts += _charts(diagnosis, diagnosis.residuals)
    return [*parts, *(Text(note, "note") for note in diagnosis.notes)]


def _fault(one: Check, shown: set[RemedyTrial]) -> list[Part]:
    assert one.finding is not None
    parts: list[Part] = [Findings([one.finding])]
    for trial in one.trials:
        if trial in shown:
            parts.append(Text(f"Remedy tried above. {trial.remedy}: {trial.verdict}."))
            continue
        parts.append(Text(f"Remedy tried. {trial.remedy}: {trial.verdict}. {trial.effect}"))
        if trial.estimates is not None:
            parts.append(Table(trial.estimates, fold="Estimates without and with this remedy"))
        if trial.helps:
            parts.append(Text(trial.code, "code"))
    return parts


def _charts(diagnosis: Diagnosis, rows: QuantileResiduals) -> list[Part]:
    """The usual views of residuals, and then one for each fault that has its own."""
    failed = {one.code for one in diagnosis.checks if one.finding}
    said = {one.code: one.message for one in diagnosis.checks if one.status != "not applicable"}
    table = patterns.observed_and_predicted(rows)
    outside = int((~table["predicted"].is_between(table["conf_low"], table["conf_high"])).sum())
    quantiles = patterns.normal_quantiles(rows.normal, _POINTS)
    inside = quantiles["observed"].is_between(quantiles["low"], quantiles["high"]).sum()
    shape = f"If the family is right, points follow the line. {inside} of the {len(quantiles)} drawn lie in its band."
    bends = [one.message for one in diagnosis.findings if one.code in ("exposure", "link", "underfitting")]
    bends.append("No check found a departure that is large enough to matter.")
    parts: list[Part] = [
        Chart(
            residual_charts.observed_against_predicted(rows, _POINTS),
            f"In {outside} of {counted(len(table), 'bin')}, the prediction is outside the observed mean's interval. "
            "Chance puts about 1 in 20 there.",
            table,
        ),
        Chart(
            residual_charts.against_predictions(rows, _POINTS),
            f"Under a right model, the mean of each bin is near 0. {bends[0]}",
        ),
    ]
    if rows.kind != "deviance residual" and not rows.task.classes:
        parts.append(Chart(residual_charts.against_normal(rows, _POINTS), f"{shape} {said.get('overdispersion', '')}"))
    if "normality" in failed:
        parts.append(Chart(residual_charts.histogram(rows), said["normality"]))
    if "unequal-variance" in failed:
        parts.append(Chart(residual_charts.spread(rows, _POINTS), said["unequal-variance"]))
    if "autocorrelation" in failed:
        parts.append(Chart(residual_charts.by_lag(rows), said["autocorrelation"]))
    if diagnosis.influence is not None and "influence" in failed:
        parts.append(Chart(estimate_charts.by_leverage(diagnosis.influence, _POINTS), said["influence"]))
    if "nonlinearity" in failed and (names := patterns.most_patterned(rows, diagnosis.predictors, _PANELS)):
        which = "The predictors whose residuals show most pattern. " if len(names) < len(diagnosis.predictors) else ""
        caption = f"{which}Red marks the mean of each bin. {said['nonlinearity']}"
        parts.append(Chart(residual_charts.against_columns(rows, names, 0), caption, wide=True))
    return parts
