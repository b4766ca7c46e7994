"""Charts of what-ifs."""

from collections.abc import Sequence

import numpy as np
import polars as pl
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from fitwell.report.canvas import BLUE, GREY, INK, ORANGE, canvas, chart, short
from fitwell.report.plot.listing import listing


@chart
def bars(labels: Sequence[str], values: pl.Series, what: str, title: str, ends: pl.DataFrame | None = None) -> Figure:
    """Signed amounts, with the intervals that `ends` has."""
    figure, axes = listing([short(label) for label in labels])
    places = np.arange(len(labels))
    axes.barh(places, values, 0.65, color=[ORANGE if value > 0 else BLUE for value in values])
    if ends is not None:
        axes.hlines(places, ends[:, 0].to_numpy(), ends[:, 1].to_numpy(), color=INK, linewidth=1.2)
    axes.axvline(0, color=GREY, linewidth=1)
    axes.set(xlabel=short(what, 60), title=short(title, 40))
    axes.locator_params(axis="x", nbins=6)
    return figure


@chart
def moves(bands: pl.DataFrame) -> Figure:
    figure, axes = canvas(height=3.4)
    side = len(bands) // 2
    axes.barh(bands["move"].to_list(), bands["share"], 0.65, color=[BLUE] * side + [GREY] + [ORANGE] * side)
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    axes.set(xlabel="Share of the rows", title="How far rows move")
    return figure
