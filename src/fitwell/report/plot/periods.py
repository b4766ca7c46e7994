"""A factor's effects, period by period."""

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure

from fitwell.assess.consistency import ByPeriod
from fitwell.core.metrics import Z95
from fitwell.report.canvas import GREY, canvas, chart, label_across, named, short

MAX_LINES = 12  # of a factor, past which the periods' marks run together
_GROUP_WIDTH = 0.5  # of the space between two lines, over which the periods are set side by side


@chart
def factor_by_period(result: ByPeriod, time: str) -> Figure:
    """With 95% intervals. Of a factor with many lines, those that are best known are drawn."""
    factor = result.factor
    known = np.flatnonzero(~np.isnan(result.effects).all(axis=1))
    shown = np.sort(known[np.argsort(np.nanmean(result.errors[known], axis=1), kind="stable")[:MAX_LINES]])
    places = np.arange(len(shown))
    count = len(result.periods)
    colours = colormaps["viridis"](np.linspace(0, 0.85, count))
    figure, axes = canvas(height=3.2)
    for period, side in enumerate(np.linspace(-_GROUP_WIDTH / 2, _GROUP_WIDTH / 2, count)):
        effects = result.effects[shown, period]
        margins = Z95 * result.errors[shown, period]
        low = result.shown(effects - margins)
        high = result.shown(effects + margins)
        axes.vlines(places + side, low, high, color=colours[period], alpha=0.45)
        key = short(result.periods[period], 24)
        axes.plot(places + side, result.shown(effects), "o", color=colours[period], label=key)
    axes.axhline(float(result.shown(np.array(0.0))), color=GREY, linewidth=0.8)
    axes.grid(False, axis="x")
    axes.set(title=named(factor.name, 50), ylabel=result.measure.capitalize(), xlim=(-0.6, len(shown) - 0.4))
    label_across(axes, places, [short(factor.labels[line], 20) for line in shown], 45)
    figure.legend(title=named(time, 18), loc="outside right center")
    return figure
