"""A model by the groups of each protected trait."""

import numpy as np
import polars as pl

from fitwell.core.privacy import MIN_CELL
from fitwell.core.words import counted, figure, listed
from fitwell.report.labels import label
from fitwell.report.page import Chart, Part, Table, Text
from fitwell.report.plot import fairness as plot
from fitwell.report.plot.changes import bars
from fitwell.workflow.audit.fairness import Fairness, Trait

MAX_FACTORS = 12  # of a gap; the smaller ones are added up
MAX_BESIDE = 4  # groups whose figures fit beside the chart


def fairness(result: Fairness) -> list[Part]:
    parts: list[Part] = []
    for trait in result.traits:
        parts += [Text(f"By `{trait.name}`", "heading"), *_groups(result, trait), *_proxies(trait), *_gaps(trait)]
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
        f"Within {'the largest groups' if len(trait.groups) > plot.MAX_PANELS else 'each group'}, rows are in bands "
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


def _gaps(trait: Trait) -> list[Part]:
    """Gaps are in percent of the reference group's mean, unless that is small beside them or not positive."""
    if (gaps := trait.gaps) is None:
        return []
    totals = gaps.parts.sum(axis=0)
    is_relative = gaps.level > 0 and bool((totals > -gaps.level).all())
    parts = gaps.parts * (100 / gaps.level if is_relative else 1)
    factors = [" × ".join(map(label, factor.split(":"))) for factor in gaps.factors]
    if len(factors) > MAX_FACTORS:
        parts = np.vstack([parts[: MAX_FACTORS - 1], parts[MAX_FACTORS - 1 :].sum(axis=0)])
        factors[MAX_FACTORS - 1 :] = [f"the other {len(factors) - MAX_FACTORS + 1}"]

    def signed(value: float) -> str:
        return f"{value:+z.1f}%" if is_relative else f"{'+' if value > 0 else ''}{figure(value)}"

    widest = int(np.abs(totals).argmax())
    own = parts[:, widest]
    leading = int(np.argmax(own * np.sign(totals[widest])))
    what = "prediction" if gaps.outcome is None else f"chance of `{gaps.outcome}`"
    caption = (
        f"Against `{gaps.reference}`, the largest group, the mean {what} differs most for `{gaps.groups[widest]}`, by "
        f"{signed(own.sum())}. Of that, {signed(own[leading])} comes from `{factors[leading]}`. The models never see "
        f"`{trait.name}`, so each part arises from the groups' having different values of a factor. It is what the "
        "factor does to the price in this model, and says nothing of whether that is justified."
    )
    columns = [
        pl.Series(f"{trait.name}: {group}", [*map(signed, one), signed(one.sum())])
        for group, one in zip(gaps.groups, parts.T, strict=True)
    ]
    table = pl.DataFrame([pl.Series("factor", [*factors, "the whole gap"]), *columns])
    title = f"{gaps.groups[widest]} against {gaps.reference}"
    axis = f"Part of the gap in the mean prediction{' (%)' if is_relative else ''}"
    chart = bars(factors, pl.Series(own), axis, title)
    return (
        [Chart(chart, caption, table, beside=True)]
        if len(columns) <= MAX_BESIDE
        else [Chart(chart, caption), Table(table)]
    )


def _proxies(trait: Trait) -> list[Part]:
    if not trait.proxies:
        return [Text(f"No single predictor says much about `{trait.name}`, though several together may.")]
    shares = listed([f"`{proxy.column}` ({proxy.skill.value:.0%})" for proxy in trait.proxies], 10, "")
    return [Text(f"Each of these predictors alone removes a share of the error in guessing `{trait.name}`: {shares}.")]
