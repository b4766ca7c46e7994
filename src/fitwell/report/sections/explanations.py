"""What a model's predictions rest on, and where they fail."""

import numpy as np
import polars as pl

from fitwell.assess.explain.dependence import Dependence
from fitwell.assess.explain.importance import Importance
from fitwell.assess.explain.interactions import Interactions
from fitwell.assess.explain.segments import WeakSegments
from fitwell.assess.explain.summary import Explanations
from fitwell.core.words import counted, figure, listed
from fitwell.report.labels import RATES, Terms
from fitwell.report.page import Chart, Part, Table, Text
from fitwell.report.plot import explanations as plot
from fitwell.report.sentences import with_interval

_MIN_H = 0.05  # for interactions to be worth a chart


def explanations(result: Explanations, curves: bool = True) -> list[Part]:
    """With `curves`, also the dependence on those columns whose importance is beyond noise."""
    if not result.importance.columns:
        return [Text("The model uses no column, so there is nothing to explain.")]
    parts = importance(result.importance) + interactions(result.interactions)
    clear = {one.column for one in result.importance.columns if one.rise.low > 0}
    drawn = [one for one in result.dependence if curves and clear.issuperset(one.columns)]
    return parts + [part for one in drawn for part in dependence(one)]


def importance(result: Importance) -> list[Part]:
    clear = [one.column for one in result.columns if one.rise.low > 0]
    caption = f"The model leans most on {listed(clear[:3])}. " if clear else ""
    loss = f"the {result.loss_name} of {counted(result.rows, 'held-out row')}"
    if len(result.columns) == 1 and not result.unmeasured:
        (only,) = result.columns
        return [Text(f"Shuffling `{only.column}`, the only column, raises {loss} by {with_interval(only.rise, 3)}.")]
    caption += (
        f"Shuffling a column raises {loss} beyond noise for {len(clear) or 'none'} of "
        f"{counted(len(result.columns), 'column')}. Related columns share their importance."
    )
    if result.unmeasured:
        caption += f" Another {result.unmeasured:,}, with smaller parts in the predictions, were not measured."
    return [Chart(plot.importance(result), caption, result.table())]


def dependence(result: Dependence) -> list[Part]:
    mean = result.mean
    task = result.task
    what = "prediction"
    if np.isnan(mean).all():
        return []
    if task.survival:
        what = "hazard up to the horizon"
    if task.outputs > 1:
        flat = mean.reshape(-1, mean.shape[-1])
        place = int(np.argmax(np.nanmax(flat, axis=0) - np.nanmin(flat, axis=0)))
        mean = mean[..., place]
        what = f"probability of `{task.classes[place]}`"

    def at(flat: np.intp) -> str:
        places = np.unravel_index(flat, mean.shape)
        values = (plot.value_words(grid[int(place)]) for grid, place in zip(result.grids, places, strict=True))
        return f"{figure(float(mean[places]))} (at {' and '.join(values)})"

    caption = f"With {listed(result.columns)} set alike in every row, the mean {what} "
    caption += (
        f"runs from {at(np.nanargmin(mean))} to {at(np.nanargmax(mean))}."
        if np.nanmax(mean) > np.nanmin(mean)
        else "does not move."
    )
    caption += " Its 95% band comes from the scatter of the folds' models." if result.bounds else ""
    return [Chart(plot.dependence(result), caption, result.table())]


def interactions(result: Interactions) -> list[Part]:
    if not result.pairs:
        return []
    top = result.pairs[0]
    if not top.strength:
        return [Text(f"On the {result.link} scale, the leading columns' parts simply add up: none interact.", "note")]
    caption = (
        f"Of {counted(len(result.pairs), 'pair')} of leading columns, `{top.first}` and `{top.second}` interact most: "
        f"what is left after adding their own parts is {top.h:.0%} of the size of their joint part (Friedman's H)."
    )
    if top.h < _MIN_H or len(result.pairs) == 1:
        return [Text(caption)]
    return [Chart(plot.interactions(result), caption, result.table())]


def segments(
    result: WeakSegments, names: tuple[str, str] = ("this model", "the other"), terms: Terms = RATES
) -> list[Part]:
    """`names` are those of the two models whose losses were compared, if they were."""
    what = {
        "bias": "actual and predicted differ",
        "loss": "the loss is higher than overall",
        "gap": f"`{names[0]}` has a higher loss than `{names[1]}`",
    }[result.measure]
    if not result.segments:
        return [Text(f"A search found no segment of the rows where {what} beyond noise.")]
    top = result.segments[0]
    caption = (
        f"Segments where {what}. The clearest is where {top.rule} ({top.share:.1%} of the {terms.volume}): "
        f"{figure(top.value)} against {figure(top.reference)}. Half of the rows proposed "
        f"{counted(result.tested, 'segment')}, and the other half confirmed and measured {len(result.segments)}."
    )
    if len(result.segments) == 1:
        return [Text(caption)]
    table = result.table().with_columns(pl.col("segment").str.replace_all("`", ""))
    return [Chart(plot.weak_segments(result, terms), caption), Table(table, fold="The segments")]
