"""A model against the tariff that is charged today."""

from dataclasses import replace

import numpy as np
import polars as pl

from fitwell.assess.current import CurrentTariff, Relativities
from fitwell.core.arrays import Floats
from fitwell.core.task import Task
from fitwell.core.words import counted, figure
from fitwell.report import sentences
from fitwell.report.labels import Terms, label
from fitwell.report.page import Chart, Part, Table, Text
from fitwell.report.plot import pricing as plot
from fitwell.report.sections.pricing import double_lift_chart
from fitwell.workflow.record import Record

MAX_CHARTS = 8  # of the factors that change most; the others get a table


def current_tariff(result: CurrentTariff | None, record: Record) -> list[Part]:
    if result is None:
        return []
    task = record.task
    model = record.chosen
    terms = Terms.of(task)
    names = (model, "current" if result.column in ("actual", "rows", "ratio", model) else result.column)
    text = (
        f"`{model}` is compared with `{result.column}` on {counted(result.rows, 'row')} that it had not seen in "
        "cross-validation. The premiums are scaled to the model's total, so only their shape is judged. If they were "
        "set from these same rows, the comparison favours them."
    )
    return [
        Text(text),
        double_lift_chart(result.double_lift, names, terms),
        Chart(plot.two_lorenz(result.lorenz, names, terms), _ginis(result, model)),
        _loss_ratios(result, task),
        *_relativities(result, model if record.model().tables is not None else "readable", terms),
    ]


def _ginis(result: CurrentTariff, model: str) -> str:
    new, old = (curve.gini.value for curve in result.lorenz)
    gap = result.gini_gap
    return (
        f"The Gini index, which says how well the rows are put in order, is {new:.3f} for `{model}` and {old:.3f} for "
        f"`{result.column}`. The difference is {sentences.with_interval(gap, 2)}, "
        f"{'within' if gap.low <= 0 <= gap.high else 'beyond'} noise."
    )


def _loss_ratios(result: CurrentTariff, task: Task) -> Chart:
    """Counts and chances are in other units than a premium, so theirs are given against that of all rows."""
    is_money = task.family.support.is_amount or task.family.support.is_real
    unit = 1.0 if is_money else result.loss_ratio
    raw = result.loss_ratios
    bands = replace(raw, actual=raw.actual / unit, expected=raw.expected / unit, limits=raw.limits / unit)
    what = "Loss ratio" if is_money else "Loss ratio, against all rows"
    meaning = f"The loss ratio is `{task.target}` over `{result.column}`, which for all rows is "
    meaning += f"{result.loss_ratio:.1%}." if is_money else f"{figure(result.loss_ratio)}, and here counts as 100%."
    caption = (
        f"{meaning} It is {bands.actual[0]:.0%} in the band where the model would cut premiums most, and "
        f"{bands.actual[-1]:.0%} where it would raise them most. If today's premiums were right, it would be level."
    )
    numbers = {"ratio": bands.labels, "rows": bands.rows.astype(int), "premium": bands.exposure}
    numbers |= {"predicted": bands.expected, "actual": bands.actual}
    numbers |= {"conf_low": bands.limits[0], "conf_high": bands.limits[1]}
    return Chart(plot.loss_ratios(bands, result.loss_ratio / unit, what), caption, pl.DataFrame(numbers))


def _relativities(result: CurrentTariff, tabled: str, terms: Terms) -> list[Part]:
    factors = [factor for factor in result.relativities if np.isfinite(factor.old).any()]
    if not factors:
        return []
    text = (
        f"The new relativities are those of `{tabled}`, without its interactions. The old ones are implied by "
        f"`{result.column}`: they are its least-squares fit on the same lines, and on bands of the other columns. That "
        f"fit explains {result.explained:.0%} of its variance. The rest is from finer bands, interactions, discounts "
        f"or columns that are not in the study. Grey bars show the {terms.volume}."
    )
    parts: list[Part] = [Text("Old and new relativities", "heading"), Text(text)]
    for place, factor in enumerate(sorted(factors, key=_distance, reverse=True)):
        numbers = _numbers(factor, terms)
        if place < MAX_CHARTS:
            parts.append(Chart(plot.old_and_new(factor), _largest_change(factor), numbers, beside=True))
        else:
            parts.append(Table(numbers, f"Old and new: {label(factor.factor)}"))
    return parts


def _changes(factor: Relativities) -> Floats:
    return np.nan_to_num(factor.new - factor.old if factor.measure == "effect" else np.log(factor.new / factor.old))


def _distance(factor: Relativities) -> float:
    """The variance of the change over the exposure."""
    changes = _changes(factor)
    return float(np.average((changes - np.average(changes, weights=factor.exposure)) ** 2, weights=factor.exposure))


def _largest_change(factor: Relativities) -> str:
    if np.ptp(factor.new) == 0:
        return f"Today's premiums vary with `{factor.factor}`, for which the model has no table."
    line = int(np.abs(_changes(factor)).argmax())
    return (
        f"By `{factor.factor}`, the {factor.measure} changes most at `{factor.labels[line]}`: from "
        f"{figure(factor.old[line])} to {figure(factor.new[line])}."
    )


def _numbers(factor: Relativities, terms: Terms) -> pl.DataFrame:
    table = factor.table().rename({"exposure": terms.volume})
    if factor.measure == "effect":
        return table
    table = table.with_columns(pl.col("old").round(4))  # or 0.99999 would show as 1.0000
    return table.with_columns(change=pl.Series([None if c is None else f"{c:+z.1%}" for c in table["change"]]))
