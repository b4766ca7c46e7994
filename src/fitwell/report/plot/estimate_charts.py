"""Charts of a regression's coefficients, and of the rows that they rest on."""

from inspect import signature
from typing import Any

import numpy as np
import polars as pl
from matplotlib.figure import Figure

from fitwell.assess.checks.influence import limit
from fitwell.assess.inputs import Fitted
from fitwell.core.errors import FitwellError
from fitwell.fitted.model_of import model_of
from fitwell.learn.estimator import Estimator
from fitwell.report.canvas import BLUE, INK, RED, canvas, chart, short
from fitwell.report.plot.listing import listing

_MAX_TERMS = 40  # as many as can be labelled on a page
_NAMED_ROWS = 3  # the most influential; R's plots also label three
# What exp(coefficient) is called, under the links where it means something.
_RATIOS = {"log": "Relativity", "logit": "Odds ratio", "cloglog": "Hazard ratio"}


def influence(model: Estimator, data: Any) -> Figure:
    """Studentized residuals against leverage, with the Cook's distance past which a row is called influential.

    Parameters
    ----------
    model
        A fitted `GLM`.
    data
        The rows that it was fitted to.

    Examples
    --------
    >>> fw.plot.influence(model, policies)
    """
    if not hasattr(model, "influence"):
        raise FitwellError(f"Leverage needs a GLM, and this is {type(model).__name__}.")
    if model.model.task.outputs > 1:
        raise FitwellError("More than two classes have no studentized residual to draw. See the model's influence().")
    return by_leverage(model.influence(data))


@chart
def by_leverage(table: pl.DataFrame, points: int = 1000) -> Figure:
    """Of many rows, one is drawn for each cell of a grid, so every row that stands apart is there."""
    figure, axes = canvas()
    rank = max(round(table["leverage"].sum()), 1)
    alone = int((table["leverage"] >= 1).sum())
    table = table.filter(pl.col("studentized").is_finite()).sort("cooks_distance", descending=True, maintain_order=True)
    if table.is_empty():
        raise FitwellError("The model fits every row exactly, so no row has a studentized residual.")
    count = len(table)
    side = 256
    while len(table) > points:
        cells = [((c - c.min()) / (c.max() - c.min()) * side).floor() for c in map(pl.col, ("leverage", "studentized"))]
        table = table.filter(pl.struct(cells).is_first_distinct())
        side = side * 3 // 4
    label = "Rows" if len(table) == count else f"{count:,} rows, thinned where they crowd"
    axes.plot(table["leverage"], table["studentized"], "o", color=BLUE, ms=3.5, alpha=0.55, mew=0, label=label)
    named = table.head(_NAMED_ROWS).select("row", "leverage", "studentized").sort("studentized", descending=True)
    for place, (row, h, residual) in enumerate(named.rows()):
        leftward = h > 0.6 * axes.get_xlim()[1]
        axes.annotate(
            f"row {row}",
            (h, residual),
            (-22 if leftward else 22, (8, -4, -16)[place]),  # the three may lie together
            textcoords="offset points",
            ha="right" if leftward else "left",
            fontsize="small",
            bbox={"facecolor": "white", "edgecolor": "none", "alpha": 0.8, "pad": 1},
            arrowprops={"arrowstyle": "-", "color": INK, "linewidth": 0.6},
        )
    axes.margins(0.1)
    axes.locator_params(axis="x", nbins=6)
    axes.set(xlim=(0, min(axes.get_xlim()[1], 1.05)), ylim=axes.get_ylim())
    h = np.linspace(0.01, 1, 60) * min(axes.get_xlim()[1], 1)
    edge = np.sqrt(limit(rank) * rank * (1 - h) / h)
    if edge.min() < max(map(abs, axes.get_ylim())):
        line = np.r_[h, np.nan, h], np.r_[edge, np.nan, -edge]
        axes.plot(*line, "--", color=RED, linewidth=1, label=f"Cook's distance of about {limit(rank):.2g}")
    axes.axhline(0, color=INK, linewidth=0.8)
    unseen = f" (not drawn: {alone:,} with leverage 1, and so no residual)" if alone else ""
    axes.set(title="Leverage and influence", xlabel=f"Leverage{unseen}", ylabel="Studentized residual")
    figure.legend(loc="outside lower center", ncols=2, fontsize="small")
    return figure


@chart
def coefficients(model: Fitted, level: float = 0.95, ratios: bool = False) -> Figure:
    """Coefficients with their intervals, without the intercept.

    Of more than 40, those furthest from 0 in standard errors are drawn.

    Parameters
    ----------
    model
        A linear model.
    level
        The coverage of the intervals.
    ratios
        Whether to draw relativities or odds ratios instead.

    Examples
    --------
    >>> fw.plot.coefficients(model, ratios=True)
    """
    if not hasattr(model, "coefficients"):
        raise FitwellError(f"{type(model).__name__} has no coefficients to draw.")
    link = model_of(model).task.family.link
    if ratios and link not in _RATIOS:
        raise FitwellError(f"Ratios need the log or the logit link, and this model has {link}. Leave `ratios` out.")
    has_intervals = "level" in signature(model.coefficients).parameters  # shrunken estimates have none
    table: pl.DataFrame = (model.coefficients(level) if has_intervals else model.coefficients()).drop_nulls("estimate")
    if (table["term"] != "Intercept").any():
        table = table.filter(pl.col("term") != "Intercept")
    if "class" in table.columns:
        table = table.with_columns(term=pl.format("{}: {}", "class", "term"))
    count = len(table)
    size = pl.col("statistic").fill_null(pl.col("estimate")).abs()
    table = table.filter(size.rank("ordinal", descending=True) <= _MAX_TERMS)
    values = table.select("estimate", "conf_low", "conf_high").to_numpy().T
    estimate, low, high = np.exp(np.clip(values, -20, 20)) if ratios else values
    figure, axes = listing([short(term, 36) for term in table["term"]], 0.24)
    places = np.arange(len(table))
    axes.hlines(places, low, high, color=BLUE)
    axes.plot(estimate, places, "o", color=BLUE)
    axes.axvline(int(ratios), color=INK, linewidth=0.8)
    if ratios:
        axes.set_xscale("log")
        axes.xaxis.set_major_formatter("{x:,g}")
        axes.xaxis.set_minor_formatter("{x:,g}" if np.divide(*axes.get_xlim()) > 0.15 else "")
    interval = f", with its {100 * level:g}% interval" if np.isfinite(low).any() else ""
    title = "Coefficients" if count == len(table) else f"The {len(table)} leading coefficients of {count:,}"
    axes.set(title=title, xlabel=(_RATIOS[link] if ratios else "Estimate") + interval)
    return figure
