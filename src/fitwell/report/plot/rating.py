"""Charts of rating tables, and of what a smaller readable model costs."""

import numpy as np
import polars as pl
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator

from fitwell.core.arrays import Floats, Ints
from fitwell.core.words import figure as written
from fitwell.core.words import separated
from fitwell.design.rounding import value_text
from fitwell.fitted.dimensions import Dimension
from fitwell.fitted.rating import RatingTable
from fitwell.report.canvas import (
    BLUE,
    COLOURS,
    GREY,
    ORANGE,
    PALE,
    WIDTH,
    canvas,
    chart,
    label_across,
    named,
    panels,
    short,
)
from fitwell.report.labels import label

_MOST_LINES, _MOST_LEVELS, _MOST_PANELS, _MOST_TICKS = 6, 24, 4, 12
_STEPS = 8
_WIDEST_LINEAR = 30  # the ratio of the largest relativity to the least, past which they get a logarithmic axis


@chart
def rating_table(table: RatingTable) -> Figure:
    """One variable's effect with its interval, over bars of exposure. An interaction has a line for each band of its
    second variable, and a panel for each of its third. Where there are many, those with the most exposure are drawn.
    """
    every = [label(dimension.name) for dimension in table.dimensions]
    title = " × ".join(short(name, 50 if len(" × ".join(every)) <= 50 else 50 // len(every)) for name in every)
    title += f" ({short(table.outcome, 16)})" if table.outcome else ""
    if len(table.dimensions) == 1:
        return _single(table, title)
    order = sorted(
        range(len(table.dimensions)), key=lambda i: -table.effect.shape[i] - 3 * bool(table.dimensions[i].points)
    )
    along, across, *others = (table.dimensions[i] for i in order)
    effect, exposure = (
        a.transpose(order).reshape(len(along.labels), len(across.labels), -1) for a in (table.effect, table.exposure)
    )
    shown, lines = _along(along, exposure.sum(axis=(1, 2))), _largest(exposure.sum(axis=(0, 2)), _MOST_LINES)
    sheets = _largest(exposure.sum(axis=(0, 1)), _MOST_PANELS)
    figure, plots = panels(len(sheets), 2, *((WIDTH / 2, 2.6) if others else (WIDTH, 3.6)))
    colours = COLOURS if across.kind == "levels" else colormaps["viridis"](np.linspace(0, 0.85, len(lines)))
    names = [other.name for other in others]
    for axes, sheet in zip(plots, sheets, strict=True):
        for colour, line in zip(colours, lines, strict=False):
            _draw(axes, table, along, shown, effect[:, line, sheet], colour, short(lines_of(across)[line], 22))
        _frame(axes, table, along, shown, _MOST_TICKS // (1 + len(others)))
        at = np.unravel_index(sheet, [len(other.labels) for other in others]) if others else ()
        where = ", ".join(
            f"{named(name, 14)}: {short(lines_of(o)[i], 18)}" for name, o, i in zip(names, others, at, strict=True)
        )
        axes.set_title(where or title, fontweight="normal" if others else "bold")
        if axes is not plots[0]:
            axes.sharey(plots[0])
            axes.set_ylabel("")
    plots[0].autoscale(axis="y")
    if others:
        plots[0].set_ylim(_padded(table.shown(effect[np.ix_(shown, lines, sheets)])))
        figure.suptitle(title, x=0.01, ha="left", fontweight="bold", fontsize=10.5)
    for axes in plots:
        _scale(axes, table, effect[np.ix_(shown, lines, sheets)])
    figure.legend(*plots[0].get_legend_handles_labels(), title=named(across.name, 18), loc="outside right center")
    return figure


@chart
def size_curve(sizes: pl.DataFrame) -> Figure:
    """`Readable.sizes()`: skill on unseen rows against the number of parameters, with the chosen size marked."""
    figure, axes = canvas()
    sizes = sizes.filter(pl.col("loss").is_finite())
    chosen = sizes.filter("chosen")
    axes.plot(sizes["parameters"], sizes["skill"], "o-", color=BLUE)
    axes.plot(chosen["parameters"], chosen["skill"], "o", color=ORANGE, markersize=9, label="chosen")
    axes.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{100 * value:.4g}%"))
    axes.set(title="Size against skill", xlabel="Parameters", ylabel="Cross-validated skill")
    axes.legend(loc="lower right")
    return figure


def lines_of(dimension: Dimension) -> list[str]:
    return [text if dimension.kind == "levels" else separated(text, dimension.labels[-3:]) for text in dimension.labels]


def _single(table: RatingTable, title: str) -> Figure:
    (dimension,) = table.dimensions
    shown, (figure, axes) = _along(dimension, table.exposure), canvas(height=3.1)
    x, values = _places(dimension, shown), table.shown(table.effect)
    low, high = table.shown(table.low)[shown], table.shown(table.high)[shown]
    bars = axes.twinx()
    spots, spot = np.unique(x, return_inverse=True)
    heights = np.bincount(spot, table.exposure[shown])
    bars.bar(spots, heights, 0.025 * np.ptp(x) if dimension.points else 0.7, color=PALE)
    bars.set(ylim=(0, 3 * heights.max()), yticks=[])
    bars.grid(False)
    axes.set_zorder(1)
    axes.patch.set_visible(False)
    if np.isfinite(high).all():
        joined = shown < len(dimension.points)
        axes.fill_between(x[joined], low[joined], high[joined], color=BLUE, alpha=0.15, linewidth=0)
        axes.vlines(x[~joined], low[~joined], high[~joined], color=BLUE, alpha=0.45)
        # A thin band's interval can be vast, and must not flatten the rest.
        least, most = _padded(values[shown])
        axes.set_ylim(_padded(np.clip([low, high], 2 * least - most, 2 * most - least)))
    _draw(axes, table, dimension, shown, table.effect, BLUE, None)
    _frame(axes, table, dimension, shown, _MOST_TICKS)
    _scale(axes, table, table.effect[shown])
    axes.set_title(title)
    return figure


def _draw(
    axes: Axes, table: RatingTable, dimension: Dimension, shown: Ints, effect: Floats, colour: object, key: str | None
) -> None:
    x, y = _places(dimension, shown), table.shown(effect[shown])
    joined = (shown != dimension.blank) & (dimension.kind != "levels")
    style = "default" if dimension.points else "steps-mid"
    path = x[joined], effect[shown][joined]
    if dimension.points:  # straight on the scale of the link, and so bent as a ratio
        steps = np.linspace(0, joined.sum() - 1, _STEPS * (joined.sum() - 1) + 1)
        path = np.interp(steps, np.arange(joined.sum()), path[0]), np.interp(steps, np.arange(joined.sum()), path[1])
    axes.plot(path[0], table.shown(path[1]), color=colour, drawstyle=style, label=key if joined.any() else None)
    dotted = ~joined | (key is None)
    axes.plot(x[dotted], y[dotted], "o", color=colour, label=None if joined.any() else key)


def _frame(axes: Axes, table: RatingTable, dimension: Dimension, shown: Ints, most_ticks: int) -> None:
    axes.axhline(float(table.shown(np.array(0.0))), color=GREY, linewidth=0.8)
    axes.set(xlabel=named(dimension.name, 40) if len(table.dimensions) > 1 else "", ylabel=table.measure.capitalize())
    axes.grid(False, axis="x")
    x = _places(dimension, shown)
    if not dimension.points:
        step = 1 if dimension.kind == "levels" else -(-len(shown) // most_ticks)
        ticks, labels = x[::step].tolist(), [short(lines_of(dimension)[line], 20) for line in shown[::step]]
    else:
        first, last = dimension.points[0], dimension.points[-1]
        ticks = [
            t
            for t in MaxNLocator(most_ticks // 2, steps=[1, 2, 5, 10], integer=dimension.dates).tick_values(first, last)
            if first <= t <= last
        ]
        labels = [
            value_text(float(t), True)
            if dimension.dates
            else separated(f"{t:.10g}", dimension.labels[-3:])
            if t
            else written(0.0)
            for t in ticks
        ]
        if dimension.blank is not None:
            ticks, labels = [*ticks, x[-1]], [*labels, "missing"]
    label_across(axes, ticks, labels, (5 if len(table.dimensions) == 1 else 4) * most_ticks)


def _scale(axes: Axes, table: RatingTable, effect: Floats) -> None:
    if table.measure != "effect" and np.ptp(effect) > np.log(_WIDEST_LINEAR):
        axes.set(ylim=np.exp(np.clip(_padded(effect), -200, 200)), yscale="log")
        axes.yaxis.set_major_formatter("{x:,g}")
        axes.minorticks_off()


def _along(dimension: Dimension, exposure: Floats) -> Ints:
    return _largest(exposure, _MOST_LEVELS if dimension.kind == "levels" else len(exposure))


def _largest(exposure: Floats, count: int) -> Ints:
    return np.sort(np.argsort(-exposure, kind="stable")[:count])


def _places(dimension: Dimension, shown: Ints) -> Floats:
    if not dimension.points:
        return np.arange(len(shown), dtype=float)
    return np.array([*dimension.points, dimension.points[-1] + 0.15 * np.ptp(dimension.points)])[shown]


def _padded(values: Floats) -> tuple[float, float]:
    margin = 0.08 * float(np.ptp(values)) or 0.1
    return float(values.min()) - margin, float(values.max()) + margin
