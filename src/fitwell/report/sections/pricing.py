"""How well a model orders and prices the rows."""

import numpy as np
import polars as pl

from fitwell.assess.pricing import ActualExpected, DoubleLift, Lift, Lorenz
from fitwell.core.words import counted, figure, listed, separated
from fitwell.report.page import Chart, Part, Table, Text
from fitwell.report.plot import pricing as plot


def lorenz(result: Lorenz) -> list[Part]:
    top, gini = 1 - np.interp(0.8, result.exposure, result.actual), result.gini
    caption = (
        f"The fifth of the exposure with the highest predicted rates has {top:.1%} of the actual total. The Gini "
        f"index, twice the area between the lines, is {gini.value:.3f} (95% interval {gini.low:.3f} to "
        f"{gini.high:.3f}). It would be 0 if the predictions put the rows in no useful order."
    )
    return [Chart(plot.lorenz(result), caption, result.table().gather_every(5))]


def lift(result: Lift) -> list[Part]:
    low, high = result.bands[0], result.bands[-1]
    if low is high:
        return [Text("The model gives nearly all rows one rate, so they cannot be put in bands.", "note")]
    caption = (
        "Lift is how far the model tells low from high. "
        f"The actual rate goes from {figure(low.actual.value)} in the band with the lowest predictions to "
        f"{figure(high.actual.value)} in the highest. The model predicts {figure(low.predicted)} and "
        f"{figure(high.predicted)}."
    )
    return [Chart(plot.lift(result), caption, result.table())]


def double_lift(result: DoubleLift, names: tuple[str, str]) -> list[Part]:
    first, second = (np.abs(one.actual - one.expected) for one in (result.first, result.second))
    better = names[0] if result.gap.high < 0 else names[1] if result.gap.low > 0 else None
    caption = (
        "Rows are in bands by the ratio of the two predictions, so the models disagree most at the ends. "
        f"The actual rate is nearer to `{names[0]}` in "
        f"{(first < second).sum()} of {counted(len(first), 'band')}, and to `{names[1]}` in {(second < first).sum()}. "
    )
    caption += (
        f"`{better}` has the lower loss, beyond noise." if better else "Their losses differ by no more than noise."
    )
    return [Chart(plot.double_lift(result, names), caption, result.table())]


def actual_expected(result: ActualExpected, most: int = 6) -> list[Part]:
    """Charts of the `most` factors with the least likely gaps, and the numbers of all."""
    table = result.table()
    odd = table.filter("differs")
    text = f"Actual and expected rates were compared in {counted(len(table), 'band')} of "
    text += f"{counted(len(result.factors), 'column')}. Allowing for so many comparisons, "
    text += (
        f"they differ in {len(odd):,}, of {listed(odd['factor'].unique(maintain_order=True))}."
        if len(odd)
        else "none differs beyond noise."
    )
    parts: list[Part] = [Text(text)]
    for factor in result.factors[:most]:
        place, own = int(np.abs(factor.z).argmax()), table.filter(pl.col("factor") == factor.factor)
        at = separated(factor.labels[place]) if factor.ordered else factor.labels[place]
        caption = (
            f"The clearest gap by `{factor.factor}` is at {at}: {figure(factor.actual[place])} "
            f"actual against {figure(factor.expected[place])} expected, "
            f"{'beyond' if own['differs'][place] else 'within'} noise. Grey bars show the exposure."
        )
        parts.append(Chart(plot.actual_expected(result, factor.factor), caption, own.drop("factor", "se")))
    if len(result.factors) > most:
        rest = table.filter(pl.col("factor").is_in([factor.factor for factor in result.factors[most:]]))
        parts.append(Table(rest.drop("se"), fold="The other columns"))
    return parts
