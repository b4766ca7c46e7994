"""Charts of rating tables, and of what a smaller readable model costs."""

import numpy as np
import polars as pl
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator

from fitwell.core.arrays import Floats, Ints
from fitwell.core.errors import FitwellError
from fitwell.core.words import counted, separated
from fitwell.core.words import figure as written
from fitwell.design.rounding import value_text
from fitwell.fitted.dimensions import Dimension
from fitwell.fitted.rating import RatingTable
from fitwell.report.canvas import (
    BLUE,
    COLOURS,
    GREY,
    INK,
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

_MAX_LINES = 6  # one for each colour
_MAX_LEVELS = 24  # as many as can be labelled on one axis
_MAX_PANELS = 4  # for the third variable of an interaction; a judgement of what can be compared at a glance
_MAX_TICKS = 12  # as many labels as fit across a chart
_STEPS = 8  # drawn between two points of a curve, so that one which bends on this scale looks smooth
_MAP_INK = 18_000  # square points that a map's dots share, which nearly fills a country
_WIDEST_LINEAR = 30  # the ratio of the largest relativity to the least, past which they get a logarithmic axis


@chart
def rating_table(table: RatingTable) -> Figure:
    """One variable's effect with its interval, above its observed and fitted means and bars of exposure.

    An interaction has a line for each band of its second variable, and a panel for each of its third. Where there are
    many, those with the most exposure are drawn.

    Parameters
    ----------
    table
        One of the tables of a model's `rating`.

    Examples
    --------
    >>> fw.plot.rating_table(fw.load("motor", "readable").rating.tables[0])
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
    shown = _along(along, exposure.sum(axis=(1, 2)))
    lines = _largest(exposure.sum(axis=(0, 2)), _MAX_LINES)
    sheets = _largest(exposure.sum(axis=(0, 1)), _MAX_PANELS)
    figure, plots = panels(len(sheets), 2, *((WIDTH / 2, 2.6) if others else (WIDTH, 3.6)))
    colours = COLOURS if across.kind == "levels" else colormaps["viridis"](np.linspace(0, 0.85, len(lines)))
    names = [other.name for other in others]
    for axes, sheet in zip(plots, sheets, strict=True):
        for colour, line in zip(colours, lines, strict=False):
            _draw(axes, table, along, shown, effect[:, line, sheet], colour, short(lines_of(across)[line], 22))
        _frame(axes, table, along, shown, _MAX_TICKS // (1 + len(others)))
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
def zone_map(table: RatingTable) -> Figure:
    """The areas of a place's rating table, by longitude and latitude, in the colours of their zones.

    Parameters
    ----------
    table
        The rating table of a place.

    Examples
    --------
    >>> readable = fw.Readable("value ~ longitude + latitude").fit(houses)
    >>> fw.plot.zone_map(readable.tables(houses).tables[0])
    """
    if table.levels is None or not len(table.levels.places):
        raise FitwellError(f"The table `{table.name}` is not that of a place, so it has no map.")
    areas = table.levels
    (dimension,) = table.dimensions
    figure, axes = canvas(height=4.2)
    size = np.clip(_MAP_INK / len(areas.line) * np.sqrt((areas.rows + 1) / (areas.rows + 1).mean()), 2, 120)
    ranked = np.argsort(table.effect)
    for zone, colour in zip(ranked, colormaps["viridis_r"](np.linspace(0, 1, len(ranked))), strict=True):
        own = areas.line == zone
        key = f"{dimension.labels[zone]}: {written(float(table.shown(table.effect[zone])))}"
        axes.scatter(areas.places[own, 0], areas.places[own, 1], size[own], color=colour, linewidths=0)
        axes.plot([], [], "o", color=colour, markersize=7, label=key)
    # A degree of longitude shrinks away from the equator.
    axes.set_aspect(1 / np.cos(np.radians(areas.places[:, 1].mean())), "datalim")
    axes.set(title=f"Zones of {named(table.name)}", xlabel="Longitude", ylabel="Latitude")
    figure.legend(*axes.get_legend_handles_labels(), title=table.measure.capitalize(), loc="outside right center")
    return figure


@chart
def size_curve(sizes: pl.DataFrame) -> Figure:
    """Skill on new rows against the number of lines, with the chosen size marked.

    Parameters
    ----------
    sizes
        From `Readable.sizes`.

    Examples
    --------
    >>> fw.plot.size_curve(fw.Readable("premium ~ age + bonus").fit(policies).sizes())
    """
    figure, axes = canvas()
    sizes = sizes.filter(pl.col("loss").is_finite())
    chosen = sizes.filter("chosen")
    axes.plot(sizes["lines"], sizes["skill"], "o-", color=BLUE)
    for lines, skill, tables in sizes.select("lines", "skill", "tables").iter_rows():
        axes.annotate(counted(tables, "table"), (lines, skill), (5, -11), textcoords="offset points", color=GREY)
    axes.margins(0.12)
    axes.plot(chosen["lines"], chosen["skill"], "o", color=ORANGE, markersize=9, label="chosen")
    axes.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{100 * value:.4g}%"))
    axes.set(title="Size against skill", xlabel="Lines", ylabel="Estimated skill on new rows")
    axes.legend(loc="lower right")
    return figure


def lines_of(dimension: Dimension) -> list[str]:
    return [text if dimension.kind == "levels" else separated(text, dimension.labels[-3:]) for text in dimension.labels]


def _single(table: RatingTable, title: str) -> Figure:
    (dimension,) = table.dimensions
    shown = _along(dimension, table.exposure)
    figure, (above, below) = panels(2, 1, WIDTH, 2.1)
    _effects(above, table, shown)
    _experience(below, table, shown)
    above.set_title(title)
    above.set_xlim(below.get_xlim())
    above.tick_params(labelbottom=False)
    return figure


def _effects(axes: Axes, table: RatingTable, shown: Ints) -> None:
    (dimension,) = table.dimensions
    x = _places(dimension, shown)
    low = table.shown(table.low)[shown]
    high = table.shown(table.high)[shown]
    if np.isfinite(high).all():
        joined = shown < len(dimension.points)
        if joined.any():
            along = _between(x[joined])
            lower, upper = (table.shown(_between(end[shown][joined])) for end in (table.low, table.high))
            axes.fill_between(along, lower, upper, color=BLUE, alpha=0.15, linewidth=0)
        axes.vlines(x[~joined], low[~joined], high[~joined], color=BLUE, alpha=0.45)
        # A thin band's interval can be vast, and must not flatten the rest.
        least, most = _padded(table.shown(table.effect[shown]))
        axes.set_ylim(_padded(np.clip([low, high], 2 * least - most, 2 * most - least)))
    _draw(axes, table, dimension, shown, table.effect, BLUE, None)
    _frame(axes, table, dimension, shown, _MAX_TICKS)
    _scale(axes, table, table.effect[shown])


def _experience(axes: Axes, table: RatingTable, shown: Ints) -> None:
    """The observed and fitted means of each line's rows, over bars of their exposure."""
    (dimension,) = table.dimensions
    x = _places(dimension, shown)
    bars = axes.twinx()
    spots, spot = np.unique(x, return_inverse=True)
    heights = np.bincount(spot, table.exposure[shown])
    bars.bar(spots, heights, 0.03 * np.ptp(x) if dimension.points else 0.7, color=PALE)
    bars.set(ylim=(0, 1.6 * heights.max()), yticks=[])
    bars.grid(False)
    axes.set_zorder(1)
    axes.patch.set_visible(False)
    axes.plot(x, table.observed[shown], "o", color=INK, label="observed")
    axes.plot(x, table.fitted[shown], "o", color=ORANGE, markerfacecolor="none", markersize=8, label="fitted")
    axes.margins(y=0.2)
    axes.legend(ncols=2, loc="lower right", bbox_to_anchor=(1, 0.96), borderaxespad=0, handletextpad=0.1)
    axes.set_ylabel("Mean of its rows")
    _ticks(axes, table, dimension, shown, _MAX_TICKS)


def _between(values: Floats) -> Floats:
    """Values at even steps from each point of a curve to the next."""
    return np.interp(np.linspace(0, len(values) - 1, _STEPS * (len(values) - 1) + 1), np.arange(len(values)), values)


def _draw(
    axes: Axes, table: RatingTable, dimension: Dimension, shown: Ints, effect: Floats, colour: object, key: str | None
) -> None:
    x = _places(dimension, shown)
    y = table.shown(effect[shown])
    joined = (shown != dimension.blank) & (dimension.kind != "levels")
    style = "default" if dimension.points else "steps-mid"
    path = x[joined], effect[shown][joined]
    if dimension.points:  # straight on the scale of the link, and so bent as a ratio
        path = _between(path[0]), _between(path[1])
    axes.plot(path[0], table.shown(path[1]), color=colour, drawstyle=style, label=key if joined.any() else None)
    dotted = ~joined | (key is None)
    axes.plot(x[dotted], y[dotted], "o", color=colour, label=None if joined.any() else key)


def _frame(axes: Axes, table: RatingTable, dimension: Dimension, shown: Ints, most_ticks: int) -> None:
    axes.axhline(float(table.shown(np.array(0.0))), color=GREY, linewidth=0.8)
    axes.set(xlabel=named(dimension.name, 40) if len(table.dimensions) > 1 else "", ylabel=table.measure.capitalize())
    _ticks(axes, table, dimension, shown, most_ticks)


def _ticks(axes: Axes, table: RatingTable, dimension: Dimension, shown: Ints, most_ticks: int) -> None:
    axes.grid(False, axis="x")
    x = _places(dimension, shown)
    if not dimension.points:
        step = 1 if dimension.kind == "levels" else -(-len(shown) // most_ticks)
        ticks = x[::step].tolist()
        labels = [short(lines_of(dimension)[line], 20) for line in shown[::step]]
    else:
        first = dimension.points[0]
        last = dimension.points[-1]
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
            ticks = [*ticks, x[-1]]
            labels = [*labels, "missing"]
    label_across(axes, ticks, labels, (5 if len(table.dimensions) == 1 else 4) * most_ticks)


def _scale(axes: Axes, table: RatingTable, effect: Floats) -> None:
    if table.measure != "effect" and np.ptp(effect) > np.log(_WIDEST_LINEAR):
        axes.set(ylim=np.exp(np.clip(_padded(effect), -200, 200)), yscale="log")
        axes.yaxis.set_major_formatter("{x:,g}")
        axes.minorticks_off()


def _along(dimension: Dimension, exposure: Floats) -> Ints:
    return _largest(exposure, _MAX_LEVELS if dimension.kind == "levels" else len(exposure))


def _largest(exposure: Floats, count: int) -> Ints:
    return np.sort(np.argsort(-exposure, kind="stable")[:count])


def _places(dimension: Dimension, shown: Ints) -> Floats:
    if not dimension.points:
        return np.arange(len(shown), dtype=float)
    return np.array([*dimension.points, dimension.points[-1] + 0.15 * np.ptp(dimension.points)])[shown]


def _padded(values: Floats) -> tuple[float, float]:
    margin = 0.08 * float(np.ptp(values)) or 0.1
    return float(values.min()) - margin, float(values.max()) + margin
