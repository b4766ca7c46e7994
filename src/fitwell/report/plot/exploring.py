"""Columns and their associations."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from fitwell.assess.association_matrix import Associations
from fitwell.core.arrays import Floats
from fitwell.core.task import Task
from fitwell.report.canvas import BLUE, GREY, INK, ORANGE, RED, SKY, Canvas, canvas, chart, short
from fitwell.workflow.explore_columns import ColumnProfile, Trend

# White at 0, so that the sign shows as the hue.
_SIGNED = LinearSegmentedColormap.from_list("signed", [RED, "#FFFFFF", BLUE])
_MAX_CELLS_ACROSS = 40  # as many columns as can be labelled
_MAX_NUMBERED = 16  # columns, past which the cells are too small for their figures
_MAX_CLASSES = 6  # one for each colour


@chart
def column(profile: ColumnProfile, task: Task | None = None) -> Figure:
    """A column's distribution and, above it, the target along it."""
    crowded = len(profile.levels) > 1 and max(map(len, profile.levels)) * len(profile.levels) > 55
    figure = Canvas((6.0, (2.9 if profile.trend else 2.0) + 0.6 * crowded), layout="constrained")
    if profile.trend and task:
        top, bars = figure.subplots(2, sharex=True, height_ratios=(2.4, 1))
        _trend(top, profile.trend, task, not profile.levels)
    else:
        top = bars = figure.add_subplot()
    top.set_title(short(profile.name, 24 if task and task.outputs > 1 else 44))
    colour = SKY if top is not bars else BLUE
    if profile.levels:
        bars.bar(range(len(profile.levels)), profile.counts, color=colour)
        slant = {"rotation": 35, "ha": "right", "rotation_mode": "anchor"} if crowded else {}
        bars.set_xticks(range(len(profile.levels)), [short(level, 18) for level in profile.levels], **slant)
    elif profile.edges:
        bars.stairs(profile.counts, profile.edges, fill=True, color=colour)
        if profile.kind == "date":
            from matplotlib.dates import AutoDateLocator, ConciseDateFormatter

            bars.xaxis.set_major_locator(locator := AutoDateLocator(minticks=3, maxticks=8))  # type: ignore[no-untyped-call]
            bars.xaxis.set_major_formatter(ConciseDateFormatter(locator))  # type: ignore[no-untyped-call]
        else:
            bars.xaxis.set_major_locator(MaxNLocator(7, integer=profile.edges[0] % 1 == 0.5))
    bars.set_ylabel("Rows")
    bars.yaxis.set_major_locator(MaxNLocator(2 if top is not bars else 4, integer=True))
    for axes in figure.axes:
        axes.grid(False, axis="x")
    return figure


def _trend(axes: Axes, trend: Trend, task: Task, joined: bool) -> None:
    line = "o-" if joined else "o"
    placed = ~np.isnan(trend.places)
    if task.outputs > 1:
        for c in np.sort(np.argsort(-(trend.rows @ trend.means), kind="stable")[:_MAX_CLASSES]):
            axes.plot(trend.places, trend.means[:, c], line, label=f" {short(task.classes[c], 14)}")
        axes.set_ylabel("Share")
    else:
        axes.vlines(trend.places[placed], trend.low[placed], trend.high[placed], color=BLUE, linewidth=1, alpha=0.6)
        axes.plot(trend.places, trend.means, line, color=BLUE)
        if not placed.all():
            axes.axhline(trend.means[-1], color=ORANGE, linestyle="--", linewidth=1.2, label="where missing")
        name = f"share {short(task.classes[1], 14)}" if task.classes else f"mean {short(task.target, 16)}"
        axes.set_ylabel(f"{short(task.target, 16)}\nper {short(task.exposure, 16)}" if task.exposure else name)
    if task.classes:
        axes.yaxis.set_major_formatter(lambda share, _: f"{100 * share:.4g}%")
    axes.locator_params(axis="y", nbins=4)
    if axes.get_legend_handles_labels()[0]:
        axes.legend(fontsize=8, ncols=3, loc="lower right", bbox_to_anchor=(1, 1), borderaxespad=0, borderpad=0)


@chart
def associations(found: Associations) -> Figure:
    """The matrix, for at most the 40 columns that have the strongest partners.

    Parameters
    ----------
    found
        From `fw.associations`.

    Examples
    --------
    >>> fw.plot.associations(fw.associations(policies, ["age", "bonus", "region"]))
    """
    found = found.strongest(_MAX_CELLS_ACROSS)
    count = len(found.columns)
    names = [short(name, 18) for name in found.columns]
    side = min(9.0, max(4.4, 1.8 + 0.34 * count))
    figure, axes = canvas(side + 1, side)
    heat(axes, np.where(np.eye(count), np.nan, found.values), names, names, count <= _MAX_NUMBERED)
    axes.set_xticks(range(count), names, rotation=45, ha="right", rotation_mode="anchor")
    axes.set_title(f"Associations ({found.method.title()} between numbers)")
    return figure


def heat(axes: Axes, values: Floats, down: list[str], across: list[str], numbered: bool, reach: float = 1) -> None:
    """Signed values as cells, grey where there is none."""
    colours = _SIGNED.with_extremes(bad="#E6E9ED")
    image = axes.imshow(values, cmap=colours, vmin=-reach, vmax=reach, interpolation="none", aspect="auto")
    axes.set_xticks(range(len(across)), across)
    axes.set_yticks(range(len(down)), down)
    axes.tick_params(length=0, color=GREY)
    axes.grid(False)
    axes.spines[:].set_visible(False)
    if not numbered:
        axes.figure.colorbar(image, ax=axes, shrink=0.6, ticks=[-reach, 0, reach], format="%.2g")
    for (i, j), value in np.ndenumerate(values) if numbered else ():
        if not np.isnan(value):
            colour = "white" if abs(value) > 0.7 * reach else INK
            axes.text(j, i, f"{value:z.2f}".replace("0.", "."), ha="center", va="center", fontsize=8, color=colour)
