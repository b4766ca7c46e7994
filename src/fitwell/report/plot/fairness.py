"""Charts of a model by the groups of a protected trait."""

import numpy as np
from matplotlib.figure import Figure

from fitwell.report.canvas import BLUE, GREY, ORANGE, chart, panels, short
from fitwell.report.plot.intervals import error_bars
from fitwell.report.plot.listing import listing
from fitwell.workflow.audit.fairness import Trait

MAX_PANELS = 4  # groups; a judgement of what can be compared at a glance


@chart
def rates(trait: Trait) -> Figure:
    groups = trait.groups
    drawn, axes = listing([short(group.label) for group in groups], 0.3)
    places = np.arange(len(groups))
    errors = error_bars([group.actual for group in groups])
    axes.errorbar([group.actual.value for group in groups], places, xerr=errors, fmt="o", color=BLUE, label="actual")
    axes.plot([group.predicted for group in groups], places, "D", color=ORANGE, label="predicted", zorder=3)
    axes.set(title="Actual and predicted, by group", xlabel="Rate")
    drawn.legend(loc="outside lower center", ncols=2)
    return drawn


@chart
def calibration(trait: Trait) -> Figure:
    largest = sorted(trait.groups, key=lambda group: -group.rows)[:MAX_PANELS]
    groups = [group for group in trait.groups if group in largest]
    drawn, grid = panels(len(groups), 2, 3.0, 2.6 if len(groups) <= 2 else 1.9)
    for group, axes in zip(groups, grid, strict=True):
        x = [band.predicted for band in group.calibration]
        actual = [band.actual for band in group.calibration]
        axes.plot(x, x, color=GREY, linewidth=1)
        axes.errorbar(x, [one.value for one in actual], error_bars(actual), fmt="o", color=BLUE)
        axes.locator_params(nbins=3)
        axes.set(title=short(group.label, 22), xlabel="Predicted", ylabel="Actual")
    return drawn
