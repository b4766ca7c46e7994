"""How the terms were selected, and how steady the selection is."""

import polars as pl

from fitwell.assess.resampling.selection import SelectionFrequency
from fitwell.core.words import counted, listed
from fitwell.learn.selection.stepwise import Stepwise
from fitwell.report.page import Chart, Part, Table, Text
from fitwell.report.plot.selection import CRITERIA, criteria, selection_frequency

_STEADY = 0.8  # the share of resamples from which a term counts as steadily selected


def steps_parts(model: Stepwise) -> list[Part]:
    table = model.steps()
    name = next(name for name in CRITERIA if name in table.columns)
    last = table.filter("chosen").row(0, named=True)
    kept = listed(model.selected_, 12) or "no term"
    by = {"p_value": "p-values", "cv": "cross-validation"}.get(model.criterion, CRITERIA[name])
    parts: list[Part] = [Text(f"Stepwise selection by {by} took {counted(last['step'], 'step')}, and kept {kept}.")]
    if len(table) > 1:
        moves = table.with_columns(change=pl.col(name).diff()).filter(pl.col("step").is_between(1, last["step"]))
        caption = f"{CRITERIA[name]} after each step. No step improved on the first model."
        if len(moves):
            largest = moves.sort(pl.col("change").abs()).row(-1, named=True)
            verb = {"add": "adding", "drop": "dropping"}[largest["action"]]
            caption = f"{CRITERIA[name]} after each step. The largest change came from {verb} `{largest['term']}`."
        parts += [Chart(criteria(model), caption, wide=name == "loss"), Table(table, fold="The steps")]
    return [*parts, Text(model.caveat(), "note")]


def frequency_parts(frequency: SelectionFrequency, unit: str = "fold") -> list[Part]:
    """`unit` is what the resamples are called. For a study's folds, pass `SelectionFrequency.of(whole, folds)`."""
    table = frequency.table()
    among = counted(len(frequency.selections), unit)
    if not table["count"].sum():
        return [Text(f"No term was selected in any of the {among}.")]
    chosen = table.filter("selected")
    unsteady = chosen.filter(pl.col("share") < _STEADY)["term"]
    missed = table.filter(~pl.col("selected"), pl.col("share") >= 0.5)["term"]
    caption = f"The selection was repeated in {among}. "
    if len(unsteady):
        caption += f"The choice of {listed(unsteady)} depends on the sample: fewer than {_STEADY:.0%} of them made it."
    elif len(chosen):
        least = "all" if (chosen["share"] == 1).all() else f"at least {_STEADY:.0%}"
        caption += f"Every term of the model was selected in {least} of them."
    if len(missed):
        caption = f"{caption.strip()} At least half also selected {listed(missed)}, which the model leaves out."
    note = "Resamples share most of their rows, so even a term that is noise can be selected in many of them."
    if not len(unsteady) and not len(missed):
        return [Text(caption.strip()), Table(table, fold="The numbers"), Text(note, "note")]
    return [Chart(selection_frequency(frequency), caption.strip(), table), Text(note, "note")]
