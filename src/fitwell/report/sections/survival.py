"""How well the models predict a time to an event."""

from math import isnan

import polars as pl

from fitwell.assess.survival_scores import SurvivalFit
from fitwell.core.metrics import Estimate
from fitwell.core.words import figure
from fitwell.report import sentences
from fitwell.report.page import Chart, Part, Table, Text
from fitwell.report.plot.survival_charts import group_names
from fitwell.report.plot.survival_charts import survival as survival_chart
from fitwell.workflow.record import Record

# The scores in plain words, for a reader who is no statistician.
_MEANINGS = (
    "Concordance is the share of pairs of rows in which the first to have the event was given the higher risk: 0.5 is "
    "chance. The Brier score is the mean squared error of the chance of the event by the horizon, with rows weighted "
    "to make up for those censored before it. Its skill is the share that is removed from one Kaplan-Meier curve's."
)


def cross_validated(record: Record) -> list[Part]:
    if record.survival is None:
        return []
    return [Text(_MEANINGS), scores(record, record.survival), curves(record.survival), *baseline(record)]


def sealed(record: Record) -> list[Part]:
    fit = record.look.survival if record.look else None
    return [] if fit is None else [scores(record, fit), curves(fit)]


def scores(record: Record, fit: SurvivalFit) -> Table:
    rows = [
        {
            "model": f"{name} (chosen)" if name == record.chosen else name,
            "concordance (95% interval)": _shown(own.concordance),
            "Brier score (95% interval)": _shown(own.brier),
            "Brier skill (95% interval)": "–"
            if isnan(own.brier_skill.value)
            else sentences.percent_with_interval(own.brier_skill),
        }
        for name, own in fit.scores.items()
    ]
    return Table(pl.DataFrame(rows))


def curves(fit: SurvivalFit) -> Chart:
    lines = [
        (name, group.rows, *values)
        for name, group in zip(group_names(fit), fit.groups, strict=True)
        for values in list(zip(fit.times, group.predicted, group.observed, group.low, group.high, strict=False))[8::8]
    ]
    numbers = pl.DataFrame(lines, ["group", "rows", "time", "predicted", "Kaplan-Meier", "from", "to"], orient="row")
    caption = (
        "The rows are grouped by predicted risk. Steps show how they fared, with 95% bands, and a dashed line should "
        "stay within its band most of the way."
    )
    if fit.times[-1] < fit.horizon:
        caption += f" Few or none of these rows were followed to the horizon, {figure(fit.horizon)}."
    return Chart(survival_chart(fit), caption, numbers)


def baseline(record: Record) -> list[Part]:
    """What takes a prediction from the horizon to another time."""
    survival = record.task.survival
    assert survival is not None
    (pieces,) = survival.baselines
    text = (
        "All the models share one baseline hazard, which is constant between the times below. For the chance by one "
        "of them, multiply a row's hazard H by its factor, and take 1 - exp(-H)."
    )
    table = pl.DataFrame({"time": pieces.times[1:], "factor": pieces.cumulative[1:]})
    return [Text(text), Table(table, fold="The baseline hazard")]


def _shown(score: Estimate) -> str:
    return "–" if isnan(score.value) else f"{score.value:.3f} ({max(score.low, 0):.3f} to {min(score.high, 1):.3f})"
