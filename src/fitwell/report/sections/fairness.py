"""A model by the groups of each protected trait."""

import polars as pl

from fitwell.core.privacy import MIN_CELL
from fitwell.core.words import counted, figure, listed
from fitwell.report.page import Chart, Part, Table, Text
from fitwell.report.plot import fairness as plot
from fitwell.workflow.audit.fairness import Fairness, Trait


def fairness(result: Fairness) -> list[Part]:
    parts: list[Part] = []
    for trait in result.traits:
        parts += [Text(f"By `{trait.name}`", "heading"), *_groups(result, trait), *_proxies(trait)]
    return parts


def _groups(result: Fairness, trait: Trait) -> list[Part]:
    notes = ["Each row was predicted by a model that did not see it."]
    if result.outputs > 1:
        notes.append("The rates are of the likeliest class being right.")
    if result.cutoff is not None:
        notes.append(f"False positives and negatives are shares, at a cut-off of {figure(result.cutoff)}.")
    if trait.hidden:
        notes.append(f"Groups of fewer than {MIN_CELL} rows are not shown ({counted(trait.hidden, 'row')} in all).")
    if not trait.groups:
        return [Text(notes[-1], "note")]
    odd = [group.label for group in trait.groups if group.differs]
    rates = (
        f"Actual and predicted rates differ by more than noise, and by enough to matter, for {listed(odd)}."
        if odd
        else "In no group do actual and predicted rates differ by more than noise and by enough to matter."
    )
    within = (
        f"Within {'the largest groups' if len(trait.groups) > plot.MOST_PANELS else 'each group'}, rows are in bands "
        "by their prediction. Points above the line are bands where the model predicts too little."
    )
    return [
        Chart(plot.rates(trait), f"{rates} Bars are 95% intervals."),
        Chart(plot.calibration(trait), within),
        Table(_table(result, trait)),
        Text(" ".join(notes), "note"),
    ]


def _table(result: Fairness, trait: Trait) -> pl.DataFrame:
    groups = trait.groups
    columns: dict[str, list[object]] = {
        "group": [group.label for group in groups],
        "rows": [group.rows for group in groups],
        "predicted": [group.predicted for group in groups],
        "actual": [group.actual.value for group in groups],
        "from": [group.actual.low for group in groups],
        "to": [group.actual.high for group in groups],
        result.loss_name: [group.loss.value for group in groups],
    }
    if result.cutoff is not None:
        columns["false positives"] = [group.false_positives for group in groups]
        columns["false negatives"] = [group.false_negatives for group in groups]
    return pl.DataFrame(columns)


def _proxies(trait: Trait) -> list[Part]:
    if not trait.proxies:
        return [Text(f"No single predictor says much about `{trait.name}`, though several together may.")]
    shares = listed([f"`{proxy.column}` ({proxy.skill.value:.0%})" for proxy in trait.proxies], 10, "")
    return [Text(f"Each of these predictors alone removes a share of the error in guessing `{trait.name}`: {shares}.")]
