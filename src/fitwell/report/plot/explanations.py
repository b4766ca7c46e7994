"""Charts that explain a model's predictions."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from fitwell.assess.conformal import Conformal
from fitwell.assess.explain.breakdown import Breakdown
from fitwell.assess.explain.dependence import Dependence
from fitwell.assess.explain.importance import Importance
from fitwell.assess.explain.interactions import Interactions
from fitwell.assess.explain.segments import WeakSegments
from fitwell.assess.inputs import outcomes_and_means
from fitwell.core.arrays import Floats
from fitwell.core.errors import FitwellError
from fitwell.core.metrics import Z95
from fitwell.core.task import Task
from fitwell.core.words import figure as number
from fitwell.core.words import separated
from fitwell.design.preparation import MISSING
from fitwell.report.canvas import (
    BLUE,
    COLOURS,
    GREY,
    INK,
    RED,
    SKY,
    WIDTH,
    canvas,
    chart,
    label_across,
    named,
    panels,
    short,
)
from fitwell.report.labels import RATES, Terms
from fitwell.report.plot.intervals import error_bars
from fitwell.report.plot.listing import listing
from fitwell.table.schema import kind_of
from fitwell.table.values import numbers

_MAX_BARS = 15  # a judgement of how many a reader will compare
_MAX_POINTS = 150  # rows whose intervals can be told apart across a chart
_MAX_EFFECTS = 40  # lines that fit a page


@chart
def importance(result: Importance) -> Figure:
    """The rise in loss when each of the most important columns is shuffled.

    Parameters
    ----------
    result
        From `fw.importance`.

    Examples
    --------
    >>> fw.plot.importance(fw.importance(model, held_out))
    """
    shown = result.columns[:_MAX_BARS]
    figure, axes = listing([named(one.column) for one in shown])
    errors = [Z95 * one.rise.se for one in shown]
    axes.barh(
        range(len(shown)),
        [one.rise.value for one in shown],
        0.65,
        xerr=errors,
        color=SKY,
        ecolor=INK,
        error_kw={"linewidth": 1},
    )
    axes.set(title="Permutation importance", xlabel=f"Rise in {result.loss_name}, with 95% interval")
    axes.locator_params(axis="x", nbins=5)
    return figure


@chart
def dependence(result: Dependence) -> Figure:
    """Of one column, the mean and its band among single rows' curves; of two, a map. Each class gets its own.

    Parameters
    ----------
    result
        From `fw.dependence`.

    Examples
    --------
    >>> fw.plot.dependence(fw.dependence(model, policies, "age"))
    """
    if len(result.grids) == 2:
        return _surface(result)
    figure, axes = canvas()
    grid = result.grids[0]
    is_text = kind_of(grid.name, grid.dtype) == "text"
    x = np.arange(len(grid)) if is_text else grid.to_numpy() if grid.dtype in (pl.Date, pl.Datetime) else numbers(grid)
    style = "o" if is_text else "o-" if len(grid) < 8 else "-"
    if result.task.outputs > 1:
        for place, colour in zip(_moving_classes(result, len(COLOURS)), COLOURS, strict=False):
            axes.plot(x, result.mean[:, place], style, color=colour, label=f" {short(result.task.classes[place], 16)}")
            if result.bounds:
                _band(axes, x, [bound[:, place] for bound in result.bounds], colour, is_text)
    else:
        lines = axes.plot(x, result.curves.T, color=GREY, linewidth=0.5, alpha=0.35)
        lines[0].set_label("single rows")
        axes.plot(x, result.mean, style, color=BLUE, linewidth=2.4, markersize=6, label="mean")
        if result.bounds:
            _band(axes, x, result.bounds, BLUE, is_text, "95% interval")
    if is_text:
        label_across(axes, range(len(grid)), _ticks(grid), 55)
    else:
        axes.tick_params(axis="x", labelrotation=30 if grid.dtype.is_temporal() else 0)
    axes.set(title=named(grid.name, 40), ylabel=_quantity(result.task))
    figure.legend(loc="outside lower center", ncols=3)
    return figure


def _band(axes: Axes, x: Any, bounds: Sequence[Floats], colour: str, is_text: bool, label: str = "") -> None:
    low, high = bounds
    if is_text:
        axes.vlines(x, low, high, color=colour, linewidth=6, alpha=0.35, label=label, zorder=2)
    else:
        axes.fill_between(x, low, high, color=colour, alpha=0.2, linewidth=0, label=label)


@chart
def marginal_effects(table: pl.DataFrame) -> Figure:
    """The effects or the adjusted means of `fw.marginal_effects`, with their intervals; at most the first 40.

    Parameters
    ----------
    table
        From `fw.marginal_effects`.

    Examples
    --------
    >>> fw.plot.marginal_effects(fw.marginal_effects(model, policies))
    """
    if not {"term", "estimate", "conf_low", "conf_high"} <= set(table.columns):
        raise FitwellError("This chart needs the table that fw.marginal_effects gives.")
    are_means = "value" in table.columns
    shown = table.head(_MAX_EFFECTS)
    groups = [name for name in table.columns[: table.columns.index("estimate")] if name not in ("term", "contrast")]
    parts = ([row["term"], *(value_words(row[name]) for name in groups)] for row in shown.iter_rows(named=True))
    figure, axes = listing([", ".join(short(part, 24) for part in label) for label in parts], 0.24)
    estimate, low, high = shown["estimate", "conf_low", "conf_high"].to_numpy().T
    axes.hlines(range(len(shown)), low, high, color=BLUE)
    axes.plot(estimate, range(len(shown)), "o", color=BLUE)
    if not are_means:
        axes.axvline(0, color=INK, linewidth=0.8)
    title = "Adjusted means" if are_means else "Average marginal effects"
    title += f": the first {len(shown)} of {len(table):,}" if len(shown) < len(table) else ""
    quantity = "Mean prediction" if are_means else "Change in the mean prediction"
    axes.set(title=title, xlabel=f"{quantity}, with its interval" if np.isfinite(low).any() else quantity)
    axes.locator_params(axis="x", nbins=6)
    return figure


@chart
def interactions(result: Interactions) -> Figure:
    """The strength of the strongest pairs' interactions.

    Parameters
    ----------
    result
        From `fw.interactions`.

    Examples
    --------
    >>> fw.plot.interactions(fw.interactions(model, policies))
    """
    shown = [pair for pair in result.pairs[:10] if pair.strength >= 0.01 * result.pairs[0].strength]
    figure, axes = listing([f"{named(pair.first, 18)} × {named(pair.second, 18)}" for pair in shown])
    bars = axes.barh(range(len(shown)), [pair.strength for pair in shown], 0.65, color=SKY)
    axes.bar_label(bars, [f"H {pair.h:.2f}" for pair in shown], padding=3, fontsize=8)
    axes.margins(x=0.18)
    axes.set(title="Interactions", xlabel=f"Strength, on the {result.link} scale", xlim=(0, None))
    axes.locator_params(axis="x", nbins=5)
    return figure


@chart
def contributions(result: Breakdown, row: int = 0) -> Figure:
    """One row's steps from the base to its prediction: of its likeliest class, if there are more than two.

    Parameters
    ----------
    result
        From `fw.contributions`.
    row
        Its place in the result, from 0.

    Examples
    --------
    >>> fw.plot.contributions(fw.contributions(model, held_out), row=2)
    """
    if not isinstance(row, int | np.integer) or not 0 <= row < len(result.mean):
        raise FitwellError(f"`row` counts from 0, and must be below {len(result.mean):,}, not {row!r}.")
    if np.isnan(result.mean[row]).any():
        raise FitwellError(f"Row {row} could not be scored, so it has no prediction to take apart.")
    task = result.task
    likeliest = int(np.argmax(result.mean[row]))

    def own(values: Floats) -> float:
        return float(np.ravel(values)[likeliest if np.size(values) > 1 else 0])

    steps = sorted(((label, own(part[row])) for label, part in result.parts.items()), key=lambda step: -abs(step[1]))
    if len(steps) > _MAX_BARS:
        steps[_MAX_BARS - 1 :] = [("all others", sum(size for _, size in steps[_MAX_BARS - 1 :]))]
    if task.exposure or task.offset:
        steps.append(("exposure" if not task.offset else "offset", float(result.offset[row])))
    figure, axes = listing([short(label) for label, _ in steps])
    sizes = np.array([size for _, size in steps])
    base = own(result.base)
    colours = [RED if size > 0 else BLUE for size in sizes]
    bars = axes.barh(range(len(steps)), sizes, 0.65, left=base + np.cumsum(sizes) - sizes, color=colours)
    axes.bar_label(bars, [f"{size:+.3g}" for size in sizes], padding=3, fontsize=8)
    axes.axvline(base + sizes.sum(), color=INK, linewidth=1, linestyle="--")
    axes.axvline(base, color=GREY, linewidth=1)
    axes.use_sticky_edges = False
    axes.margins(x=0.2)
    of = f" for {short(task.classes[likeliest], 16)}" if task.outputs > 1 else ""
    axes.set(
        title=f"Prediction {number(own(result.mean[row]))}{of}",
        xlabel=f"From the base (solid), on the {task.family.link} scale",
    )
    return figure


@chart
def weak_segments(result: WeakSegments, terms: Terms = RATES) -> Figure:
    """The segments in which a model errs most, each against its reference.

    Parameters
    ----------
    result
        From `fw.weak_segments`.
    terms
        The words for the axes, such as "rate" and "exposure".

    Examples
    --------
    >>> fw.plot.weak_segments(fw.weak_segments(model, held_out))
    """
    shown = result.segments
    labels = ["\nand ".join(short(part.replace("`", ""), 40) for part in one.rule.split(" and `")) for one in shown]
    figure, axes = listing(labels, 0.5)
    value, reference = {"bias": ("actual", "expected"), "loss": ("loss", "all rows"), "gap": ("loss", "other model")}[
        result.measure
    ]
    axes.set(title="Weak segments", xlabel=terms.rate.capitalize() if result.measure == "bias" else "Loss")
    if not shown:
        axes.text(0.5, 0.5, "No segment stands out beyond noise.", ha="center", transform=axes.transAxes)
        axes.set_axis_off()
        return figure
    places = range(len(shown))
    axes.errorbar(
        [one.value for one in shown],
        places,
        xerr=error_bars(shown),
        fmt="o",
        color=INK,
        elinewidth=1,
        label=f"{value}, 95% interval",
    )
    axes.plot([one.reference for one in shown], places, "s", color=BLUE, label=reference)
    figure.legend(loc="outside lower center", ncols=2)
    return figure


@chart
def conformal(result: Conformal, data: Any) -> Figure:
    """The intervals and outcomes of up to 150 rows, in order of prediction; for classes, the sizes of the sets.

    Parameters
    ----------
    result
        From `fw.conformal`.
    data
        Rows with their outcomes.

    Examples
    --------
    >>> fw.plot.conformal(fw.conformal(model, held_out), policies)
    """
    outcomes, mean = outcomes_and_means(result.model, data)
    figure, axes = canvas()
    axes.set_title(
        f"{result.coverage_of(outcomes, mean).value:.1%} of rows are covered, for a level of {100 * result.level:g}%"
    )
    if outcomes.task.classes:
        sizes, counts = np.unique(result.sets(mean).sum(axis=1), return_counts=True)
        axes.bar(sizes, counts / len(mean), 0.65, color=SKY)
        axes.set(xlabel="Classes in a row's set", ylabel="Share of rows", xticks=sizes)
        return figure
    rows = np.argsort(mean, kind="stable")[np.unique(np.linspace(0, len(mean) - 1, _MAX_POINTS).astype(int))]
    low, high = result.bounds(mean[rows], outcomes.precision[rows])
    y = outcomes.y[rows]
    x = np.arange(len(rows))
    axes.fill_between(x, low, high, step="mid", color=SKY, alpha=0.35, linewidth=0, label="interval")
    axes.plot(x, mean[rows], color=BLUE, label="prediction")
    for marked, colour, label in (
        ((low <= y) & (y <= high), INK, "covered"),
        ((y < low) | (high < y), RED, "not covered"),
    ):
        axes.plot(x[marked], y[marked], "o", color=colour, markersize=2.5, label=label)
    axes.set(xlabel="Rows, in order of prediction", ylabel=short(outcomes.task.target), xticks=[])
    axes.legend(loc="upper left")
    return figure


def _surface(result: Dependence) -> Figure:
    across, down = result.grids
    task = result.task
    classes = _moving_classes(result, 3) if task.outputs > 1 else [0]
    figure, grid = panels(len(classes), 3, WIDTH if len(classes) == 1 else 4.0, 3.9)
    for axes, place in zip(grid, classes, strict=True):
        mean = result.mean[..., place] if task.outputs > 1 else result.mean
        image = axes.imshow(mean.T, origin="lower", aspect="auto", cmap="viridis", interpolation="none")
        figure.colorbar(image, ax=axes, label=_quantity(task))
        label_across(axes, range(len(across)), _ticks(across), 30)
        axes.set_yticks(range(len(down)), _ticks(down), fontsize=8)
        title = short(task.classes[place]) if task.outputs > 1 else "Joint dependence"
        axes.set(title=title, xlabel=named(across.name), ylabel=named(down.name))
        axes.grid(False)
    return figure


def _moving_classes(result: Dependence, most: int) -> list[int]:
    """The classes whose probability moves most, in their own order."""
    means = np.nan_to_num(result.mean.reshape(-1, result.mean.shape[-1]))
    return sorted(np.argsort(-np.ptp(means, axis=0), kind="stable")[:most].tolist())


def _ticks(grid: pl.Series) -> list[str]:
    return [short(value_words(value), 18) for value in grid]


def value_words(value: object) -> str:
    """A value of a column, as a label."""
    if isinstance(value, float):
        return separated(f"{value:.0f}") if value.is_integer() else number(value)
    if isinstance(value, int):
        return separated(str(value))
    return MISSING if value is None else str(value)


def _quantity(task: Task) -> str:
    if task.survival:
        return "Hazard up to the horizon" if task.exposure else "Chance by the horizon"
    if task.family.has_classes:
        return f"Probability of {short(task.classes[1], 16)}" if len(task.classes) == 2 else "Probability"
    return (
        f"{named(task.target, 18)} per unit of {named(task.exposure, 14)}"
        if task.exposure
        else f"Predicted {named(task.target)}"
    )
