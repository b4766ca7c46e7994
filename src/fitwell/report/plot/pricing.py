"""Charts of how well a model orders and prices the rows."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from fitwell.assess.current import Relativities
from fitwell.assess.pricing import ActualExpected, DoubleLift, FactorExperience, Lift, Lorenz
from fitwell.core.arrays import Floats
from fitwell.core.metrics import Z95
from fitwell.core.words import separated
from fitwell.report.canvas import (
    BLUE,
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
from fitwell.report.labels import RATES, Terms
from fitwell.report.plot.intervals import error_bars

_SIZE = (WIDTH, 3.6)  # inches
_MAX_PANELS = 12  # about a page of them


@chart
def lorenz(result: Lorenz, terms: Terms = RATES) -> Figure:
    """The Lorenz curve: the share of the actual total against that of the exposure, in order of the predicted rate.

    Parameters
    ----------
    result
        From `fw.gini`.
    terms
        The words for the axes, such as "rate" and "exposure".

    Examples
    --------
    >>> fw.plot.lorenz(fw.gini(model, held_out))
    """
    figure, axes = canvas(*_SIZE)
    axes.plot([0, 1], [0, 1], color=GREY, linewidth=1, linestyle="--", label="no order")
    low, high = np.clip([result.actual - Z95 * result.se, result.actual + Z95 * result.se], 0, 1)
    axes.fill_between(result.exposure, low, high, color=BLUE, alpha=0.2, linewidth=0)
    axes.plot(result.exposure, result.actual, color=BLUE, label=f"Gini {result.gini.value:.3f}, with 95% band")
    _frame_lorenz(axes, terms)
    return figure


@chart
def lift(result: Lift, terms: Terms = RATES) -> Figure:
    """Actual and predicted rates in each band, from the lowest predicted rate up.

    Parameters
    ----------
    result
        From `fw.lift`.
    terms
        The words for the axes, such as "rate" and "exposure".

    Examples
    --------
    >>> fw.plot.lift(fw.lift(model, held_out))
    """
    figure, axes = canvas(*_SIZE)
    table = result.table()
    axes.axhline(result.average, color=GREY, linewidth=1, linestyle="--", label="all rows")
    axes.plot(table["band"], table["predicted"], "s-", color=BLUE, markersize=3.5, label="predicted")
    reach = error_bars([band.actual for band in result.bands])
    axes.errorbar(table["band"], table["actual"], reach, fmt="o", color=INK, elinewidth=1, label="actual, 95% interval")
    axes.set(title="Lift", xlabel=f"Equal shares of the {terms.volume}, by prediction", ylabel=terms.rate.capitalize())
    axes.set_xticks(table["band"][:: 1 + len(table) // 21])
    axes.legend(loc="upper left")
    return figure


@chart
def double_lift(result: DoubleLift, names: tuple[str, str] = ("first", "second"), terms: Terms = RATES) -> Figure:
    """The actual rate and both models' rates, in bands of the ratio of their predictions.

    Parameters
    ----------
    result
        From `fw.double_lift`.
    names
        What to call the two models.
    terms
        The words for the axes, such as "rate" and "exposure".

    Examples
    --------
    >>> fw.plot.double_lift(fw.double_lift(model, "premium", held_out), ("model", "today"))
    """
    figure, axes = canvas(*_SIZE)
    first, second = (short(name, 20) for name in names)
    _experience(axes, result.first, first, bars=False)
    axes.plot(result.second.expected, "^-", color=ORANGE, markersize=4, label=second)
    axes.set(title="Double lift", xlabel=f"Prediction of {first} over that of {second}", ylabel=terms.rate.capitalize())
    figure.legend(loc="outside lower center", ncols=3)
    return figure


@chart
def actual_expected(result: ActualExpected, by: str | Sequence[str] | None = None, terms: Terms = RATES) -> Figure:
    """Actual and expected rates in a panel for each factor. Grey bars show the exposure.

    Parameters
    ----------
    result
        From `fw.actual_expected`.
    by
        The factors; by default the twelve with the least likely gaps.
    terms
        The words for the axes, such as "rate" and "exposure".

    Examples
    --------
    >>> fw.plot.actual_expected(fw.actual_expected(model, held_out))
    """
    names = [by] if isinstance(by, str) else by
    factors = [result[name] for name in names] if names else result.factors[:_MAX_PANELS]
    figure, grid = panels(len(factors), 3, *(_SIZE if len(factors) == 1 else (3.9, 3.3)))
    for axes, factor in zip(grid, factors, strict=True):
        _experience(axes, factor, "expected", bars=True)
        axes.set(title=named(factor.factor, 36), ylabel=terms.rate.capitalize())
    figure.legend(*grid[0].get_legend_handles_labels(), loc="outside lower center", ncols=2)
    return figure


@chart
def two_lorenz(curves: Sequence[Lorenz], names: Sequence[str], terms: Terms = RATES) -> Figure:
    figure, axes = canvas(*_SIZE)
    axes.plot([0, 1], [0, 1], color=GREY, linewidth=1, linestyle="--", label="no order")
    for curve, name, colour in zip(curves, names, (BLUE, ORANGE), strict=True):
        axes.plot(curve.exposure, curve.actual, color=colour, label=f"{named(name, 20)}: Gini {curve.gini.value:.3f}")
    _frame_lorenz(axes, terms)
    return figure


@chart
def loss_ratios(bands: FactorExperience, overall: float, what: str) -> Figure:
    figure, axes = canvas(*_SIZE)
    axes.axhline(overall, color=GREY, linewidth=1, linestyle="--", label="all rows")
    _experience(axes, bands, "predicted", bars=False)
    axes.set(title="Loss ratio by band", xlabel="The model's price over today's, at the same total", ylabel=what)
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    figure.legend(loc="outside lower center", ncols=3)
    return figure


@chart
def old_and_new(factor: Relativities) -> Figure:
    figure, axes = canvas(WIDTH, 3.2)
    places = np.arange(len(factor.labels))
    line = "-" if factor.ordered else ""
    axes.axhline(0 if factor.measure == "effect" else 1, color=GREY, linewidth=0.8)
    axes.plot(places, factor.old, f"^{line}", color=ORANGE, label="old")
    axes.plot(places, factor.new, f"s{line}", color=BLUE, label="new")
    _volume(axes, factor.exposure)
    _bands_across(axes, factor.labels, factor.ordered)
    axes.set(title=f"Old and new: {named(factor.factor, 36)}", ylabel=factor.measure.capitalize())
    figure.legend(loc="outside lower center", ncols=2)
    return figure


def _frame_lorenz(axes: Axes, terms: Terms) -> None:
    across = f"Share of {terms.volume}, lowest prediction first"
    axes.set(title="Lorenz curve", xlabel=across, ylabel="Share of actual total")
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(PercentFormatter(1))
    axes.legend(loc="upper left")


def _volume(axes: Axes, exposure: Floats) -> None:
    places = np.arange(len(exposure))
    heights = 0.2 * exposure / exposure.max()
    steps = np.c_[heights, 0 * heights].ravel()
    edges = np.c_[places - 0.4, places + 0.4].ravel()
    axes.fill_between(edges, steps, step="post", color=PALE, linewidth=0, transform=axes.get_xaxis_transform())


def _bands_across(axes: Axes, labels: Sequence[str], ordered: bool) -> None:
    texts = [short(separated(label, labels) if ordered else label, 24) for label in labels]
    label_across(axes, range(len(labels)), texts, 55 if len(axes.figure.axes) == 1 else 35)
    axes.xaxis.grid(False)
    axes.tick_params(axis="x", length=0)


def _experience(axes: Axes, factor: FactorExperience, name: str, bars: bool) -> None:
    places = np.arange(len(factor.labels))
    if bars and factor.labels:
        _volume(axes, factor.exposure)
    axes.plot(places, factor.expected, "s-" if factor.ordered else "s", color=BLUE, markersize=5, label=name)
    label = "actual, 95% interval"
    reach = np.abs(factor.limits - factor.actual)
    axes.errorbar(places, factor.actual, reach, fmt="o", color=INK, markersize=3.5, elinewidth=1, label=label)
    _bands_across(axes, factor.labels, factor.ordered)
