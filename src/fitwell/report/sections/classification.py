"""How well a classifier ranks and classifies, and its cut-off."""

import numpy as np
import polars as pl

from fitwell.assess.classification import Classification, Confusion
from fitwell.assess.cutoff import Cutoff
from fitwell.assess.metrics import Metrics
from fitwell.core.words import figure
from fitwell.report.page import Chart, Findings, Part, Table, Text
from fitwell.report.plot import classification as plot

_MIN_BENEFIT = 0.01  # of the most that any model could give: a smaller lead cannot be seen in the chart
# Each metric in plain words, for a reader who is no statistician.
_MEANINGS = {
    "log loss": "grows as less probability is given to what happened",
    "brier": "the mean squared error of the probabilities",
    "auc": "how often an event is ranked above another row",
    "accuracy": "the share of rows given their own class",
    "average precision": "precision, averaged over all cut-offs",
    "sensitivity": "the share of events that are found, also called recall",
    "specificity": "the share of other rows that are not called events",
    "precision": "the share of rows called events that are",
    "f1": "the harmonic mean of precision and sensitivity",
}


def classification(result: Classification, cutoff: Cutoff | None = None) -> list[Part]:
    """`cutoff` is the choice behind the result's own cut-off, if there was one."""
    table = result.confusion
    parts = list[Part]()
    if table.cutoff is None:
        parts.append(Text("Each row is given its likeliest class. The AUC and the rates are means over the classes."))
    else:
        why = (
            "No cut-off was chosen, so this is the usual one"
            if cutoff is None
            else f"It was chosen on out-of-fold predictions, {cutoff.rule}"
        )
        why = "It was given" if cutoff and cutoff.rule.kind == "fixed" else why
        parts.append(Text(f"`{table.classes[1]}` is predicted from a probability of {figure(table.cutoff)} up. {why}."))
    if cutoff and cutoff.findings:
        parts.append(Findings(cutoff.findings))
    scores = Metrics(result.scores).table().drop("std_error").with_columns(pl.col("metric").str.replace_all("_", " "))
    scores = scores.with_columns(meaning=pl.col("metric").replace_strict(_MEANINGS, default=""))
    parts.append(Table(scores.rename({"conf_low": "95% from", "conf_high": "to"})))
    if result.curves:
        parts += [Chart(plot.roc(result), _ranking(result)), Chart(plot.precision_recall(result), _precision(result))]
    parts.append(Chart(plot.confusion(result), _confusion(table), table.table()))
    if table.cutoff is None:
        parts.append(Table(table.by_class(), fold="Rates by class"))
    elif result.curves:
        caption = f"A cut-off lower than {figure(table.cutoff)} (dashed) finds more events, with more false alarms."
        parts.append(Chart(plot.cutoffs(result), caption, result.curves[0].table().drop("class").gather_every(10)))
        curve = result.decision_curve()
        parts.append(Chart(plot.decision_curve(result), _benefit(curve), curve.gather_every(5, 4)))
    return parts


def _benefit(curve: pl.DataFrame) -> str:
    meaning = (
        "Net benefit is the events found in each row, less the false alarms, which weigh as much as the odds at which "
        "one would act."
    )
    better = curve.filter(pl.col("model") > pl.col("all").clip(0) + _MIN_BENEFIT * curve["all"][0])["threshold"]
    if better.is_empty():
        return f"{meaning} At no threshold does the model clearly beat acting on all rows or on none."
    span = f"from {better[0]:g} to {better[-1]:g}"
    which = "all" if curve["threshold"].is_between(better[0], better[-1]).sum() == len(better) else "some"
    return f"{meaning} The model beats acting on every row, and on none, at {which} thresholds {span}."


def _ranking(result: Classification) -> str:
    if result.confusion.cutoff is not None:
        return (
            f"A row of `{result.curves[0].name}` gets a higher probability than others {result.auc.value:.1%} of the "
            "time (the AUC). A guess would do so half of the time."
        )
    worst, *_, best = sorted(result.curves, key=lambda curve: curve.auc.value)
    return (
        f"Each class against the rest. `{best.name}` is told apart best (AUC {best.auc.value:.3f}), and `{worst.name}` "
        f"least well ({worst.auc.value:.3f})."
    )


def _precision(result: Classification) -> str:
    curve = min(result.curves, key=lambda curve: curve.share)
    return (
        f"`{curve.name}` is {curve.share:.1%} of the rows, which is the precision of a guess (dashed). Averaged over "
        f"all recalls, the model's precision for it is {curve.average_precision:.1%}."
    )


def _confusion(table: Confusion) -> str:
    usual = table.matrix.sum(axis=1)
    text = (
        f"{table.accuracy:.1%} of the rows get their own class; always naming `{table.classes[usual.argmax()]}` would "
        f"give {usual.max() / usual.sum():.1%}."
    )
    if table.cutoff is None:
        return text
    if np.isnan(table.precision[1]):
        return f"{text} No row reaches this cut-off: choose one with `--cutoff`."
    if np.isnan(table.sensitivity[1]):
        return text
    text += f" The model finds {table.sensitivity[1]:.1%} of `{table.classes[1]}`"
    text += f", and is right {table.precision[1]:.1%} of the times that it names it."
    return text + (" To find more, choose a lower `--cutoff`." if table.sensitivity[1] < 0.25 else "")
