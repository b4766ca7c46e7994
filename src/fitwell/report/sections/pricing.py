"""How well a model orders and prices the rows."""

from collections.abc import Collection

import numpy as np
import polars as pl

from fitwell.assess.pricing import ActualExpected, DoubleLift, Lift, Lorenz
from fitwell.core.words import counted, figure, listed, separated
from fitwell.report.labels import RATES, Terms
from fitwell.report.page import Chart, Part, Table, Text
from fitwell.report.plot import pricing as plot


def lorenz(result: Lorenz, terms: Terms = RATES) -> list[Part]:
    top = 1 - np.interp(0.8, result.exposure, result.actual)
    gini = result.gini
    caption = (
        f"The fifth of the {terms.volume} with the highest predictions has {top:.1%} of the actual total. The Gini "
        f"index, twice the area between the lines, is {gini.value:.3f} (95% interval {gini.low:.3f} to "
        f"{gini.high:.3f}). It would be 0 if the predictions put the rows in no useful order."
    )
    table = result.table().rename({"exposure_share": f"share of {terms.volume}", "actual_share": "share of actual"})
    return [Chart(plot.lorenz(result, terms), caption, table.gather_every(5))]


def lift(result: Lift, terms: Terms = RATES) -> list[Part]:
    low = result.bands[0]
    high = result.bands[-1]
    if low is high:
        return [Text("The model gives nearly all rows one prediction, so they cannot be put in bands.", "note")]
    caption = (
        "Lift is how far the model tells low from high. "
        f"The actual {terms.rate} goes from {figure(low.actual.value)} in the band with the lowest predictions to "
        f"{figure(high.actual.value)} in the highest. The model predicts {figure(low.predicted)} and "
        f"{figure(high.predicted)}."
    )
    return [Chart(plot.lift(result, terms), caption, _in_terms(result.table(), terms))]


def double_lift(result: DoubleLift, names: tuple[str, str], terms: Terms = RATES) -> list[Part]:
    """Nothing, if neither model is clearly the better."""
    return [] if result.gap.low <= 0 <= result.gap.high else [double_lift_chart(result, names, terms)]


def double_lift_chart(result: DoubleLift, names: tuple[str, str], terms: Terms = RATES) -> Chart:
    better = f"`{names[result.gap.value > 0]}` has the lower loss, beyond noise."
    first, second = (np.abs(one.actual - one.expected) for one in (result.first, result.second))
    caption = (
        "Rows are in bands by the ratio of the two predictions, so the models disagree most at the ends. "
        f"The actual {terms.rate} is nearer to `{names[0]}` in "
        f"{(first < second).sum()} of {counted(len(first), 'band')}, and to `{names[1]}` in {(second < first).sum()}. "
        + ("Their losses differ by no more than noise." if result.gap.low <= 0 <= result.gap.high else better)
    )
    table = _in_terms(result.table(), terms).drop("std_error").rename({"first": names[0], "second": names[1]})
    return Chart(plot.double_lift(result, names, terms), caption, table)


def actual_expected(result: ActualExpected, used: Collection[str], most: int = 4, terms: Terms = RATES) -> list[Part]:
    """The numbers of all factors. Of those that differ or that the model `used`, the `most` with the least likely gaps
    get a chart.
    """
    table = _in_terms(result.table(), terms)
    odd = table.filter("differs")["factor"]
    text = f"Actual and expected {terms.rate}s were compared in {counted(len(table), 'band')} of "
    text += f"{counted(len(result.factors), 'column')}. Allowing for so many comparisons, "
    text += (
        f"they differ in {len(odd):,}, of {listed(odd.unique(maintain_order=True))}."
        if len(odd)
        else "none differs beyond noise."
    )
    parts: list[Part] = [Text(text)]
    banded = [factor.factor for factor in result.factors if factor.labels]
    charted = [name for name in banded if name in used or name in odd][:most]
    for factor in map(result.__getitem__, charted):
        place = int(np.abs(factor.z).argmax())
        own = table.filter(pl.col("factor") == factor.factor)
        at = separated(factor.labels[place]) if factor.ordered else factor.labels[place]
        caption = (
            f"The clearest gap by `{factor.factor}` is at {at}: {figure(factor.actual[place])} "
            f"actual against {figure(factor.expected[place])} expected, "
            f"{'beyond' if own['differs'][place] else 'within'} noise. Grey bars show the {terms.volume}."
        )
        parts.append(
            Chart(plot.actual_expected(result, factor.factor, terms), caption, own.drop("factor", "std_error"))
        )
    if len(rest := table.filter(~pl.col("factor").is_in(charted))):
        parts.append(Table(rest.drop("std_error"), fold="The other columns" if charted else "The numbers"))
    return parts


def _in_terms(table: pl.DataFrame, terms: Terms) -> pl.DataFrame:
    return table.drop("exposure") if terms.volume == "rows" else table.rename({"exposure": terms.volume})
