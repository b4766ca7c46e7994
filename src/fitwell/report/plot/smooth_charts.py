"""Charts of a GAM's curves, surfaces, maps and random effects."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from fitwell.assess.diagnostics.patterns import Bins
from fitwell.assess.diagnostics.residuals import QuantileResiduals, residuals_of
from fitwell.core.arrays import Floats
from fitwell.core.errors import FitwellError
from fitwell.design.nodes import evaluate
from fitwell.design.penalised.smooths import Smooth
from fitwell.design.terms import Factor
from fitwell.learn.penalised.gam import GAM
from fitwell.report.canvas import BLUE, COLOURS, GREY, INK, WIDTH, chart, named, panels, short

MAX_PANELS = 24  # more would be too small to read on a page
MAX_POINTS = 2000  # partial residuals, past which they hide each other
MAX_NAMED_LEVELS = 40  # whose names fit down a page
_BINS = 30  # of partial residuals: about three for each knot of the usual curve
_RUG = 100  # ticks, each for the same share of the rows
_MIN_REACH = 1e-3  # of a surface's colours, in standard errors, so that rounding is not drawn as a pattern


@dataclass(frozen=True, eq=False)
class _Panel:
    """Some rows of a smooth's table, which begins with its variables and any factor `by`."""

    title: list[str]
    smooth: Smooth
    table: pl.DataFrame


@chart
def smooths(
    model: GAM,
    data: Any = None,
    terms: str | Sequence[str] | None = None,
    *,
    level: float = 0.95,
) -> Figure:
    """A GAM's curves with their bands, and its surfaces and maps, which are blank far from the training rows.

    Parameters
    ----------
    model
        A fitted `GAM`.
    data
        Rows that give the curves partial residuals: of each row or, for counts, classes and large tables, of bands.
    terms
        Some smooths or their variables; by default all.
    level
        The coverage of the bands.

    Examples
    --------
    >>> fw.plot.smooths(fw.GAM("premium ~ s(age)").fit(policies), policies)
    """
    model._require_fitted()
    names = [terms] if isinstance(terms, str) else terms
    chosen = model.fitted_.design.smooths if names is None else [model._smooth(name) for name in names]
    if not chosen:
        raise FitwellError("There is no smooth to draw. For levels, use fw.plot.random_effects.")
    parts = [panel for smooth in chosen for panel in _panels(model, smooth, level)]
    if len(parts) > MAX_PANELS:
        raise FitwellError(
            f"That takes {len(parts)} panels, and the most is {MAX_PANELS}. Name some `terms`, or draw from curve()."
        )
    residuals = None if data is None or model.model.task.outputs > 1 else residuals_of(model, data)
    figure, frames = _frames(len(parts))
    for panel, axes in zip(parts, frames, strict=True):
        title = "\n".join(short(line, 34 if len(parts) > 1 else 64) for line in panel.title)
        axes.set(title=title, xlabel=named(panel.smooth.names[0]))
        if panel.table.dtypes[0].is_temporal():
            locator = AutoDateLocator(minticks=3, maxticks=6)  # type: ignore[no-untyped-call]
            axes.xaxis.set_major_locator(locator)
            axes.xaxis.set_major_formatter(ConciseDateFormatter(locator))  # type: ignore[no-untyped-call]
        if len(panel.smooth.splines) > 1:
            _surface(axes, panel, _colour_levels([one for one in parts if one.smooth is panel.smooth]), _effect(model))
            continue
        _curves(axes, panel)
        axes.set_ylabel(_effect(model) if panel.smooth.scale is None else f"Slope of {named(_by(panel.smooth))}")
        if residuals is not None and panel.smooth.scale is None:
            _partial_residuals(axes, panel.smooth, model, residuals)
    return figure


@chart
def random_effects(model: GAM, group: str | None = None, *, level: float = 0.95) -> Figure:
    """The effects of a group's levels with their intervals, in order of size. A random slope has a panel of its own.

    Parameters
    ----------
    model
        A fitted `GAM`.
    group
        By default, the first.
    level
        The coverage of the intervals.

    Examples
    --------
    >>> fw.plot.random_effects(fw.GAM("premium ~ age + (1 | region)").fit(policies))
    """
    model._require_fitted()
    if not model.groups:
        raise FitwellError("The model has no random effect to draw. For curves, use fw.plot.smooths.")
    group = model.groups[0] if group is None else group
    table = model.random_effects(group, level)
    parts = table.partition_by([name for name in ("class", "term") if name in table.columns], as_dict=True)
    count = table["level"].n_unique()
    figure, frames = _frames(len(parts), 1.3 + 0.2 * count if count <= MAX_NAMED_LEVELS else None)
    for ((*outcome, term), part), axes in zip(parts.items(), frames, strict=True):
        part = part.sort("estimate", maintain_order=True)
        estimate, low, high = part.select("estimate", "conf_low", "conf_high").to_numpy().T
        if count <= MAX_NAMED_LEVELS:
            axes.hlines(range(count), low, high, color=BLUE, linewidth=1.2)
            axes.plot(estimate, range(count), "o", color=BLUE)
            axes.set_yticks(range(count), [short(name, 20) for name in part["level"]])
            axes.set_ylim(-0.6, count - 0.4)
        else:
            shown = np.unique(np.linspace(0, count - 1, MAX_POINTS).astype(int))
            axes.hlines(shown + 1, low[shown], high[shown], color=BLUE, linewidth=0.6, alpha=0.25)
            axes.plot(estimate[shown], shown + 1, color=BLUE)
            axes.set_ylabel(f"The {count:,} levels, in order")
        axes.axvline(0, color=INK, linewidth=0.8)
        title = ", ".join([named(group) if term == "Intercept" else f"{term} | {named(group)}", *outcome])
        label = _effect(model) if term == "Intercept" else "Difference in slope"
        axes.set(title=short(title, 36), xlabel=f"{label},\nwith its {100 * level:g}% interval")
    return figure


def _frames(count: int, height: float | None = None) -> tuple[Figure, list[Axes]]:
    if count == 1:
        return panels(1, width=WIDTH, height=height or 4.0)
    return panels(count, 2 if count == 4 else 3, 3.8, height or 3.0)


def _effect(model: GAM) -> str:
    task = model.model.task
    link = "log odds" if task.family.link in ("logit", "softmax") else task.family.link.replace("_", " ")
    return f"Effect on {named(task.target, 16)}" + ("" if link == "identity" else f" ({link})")


def _by(smooth: Smooth) -> str:
    return "" if smooth.by is None else smooth.by.label


def _panels(model: GAM, smooth: Smooth, level: float) -> list[_Panel]:
    """A panel for each class, for each level's surface, and for the ends and the middle of any third variable."""
    table = model.curve(smooth.label, level)
    count = len(smooth.splines)
    keys = ["class"] if model.model.task.outputs > 1 else []
    if count > 1 and isinstance(smooth.by, Factor):
        keys.append(table.columns[count])
    if count == 3:
        third = table.to_series(2)
        table = table.filter(third.is_in(third.unique().sort().gather([2, 7, 12]).to_list()))
        keys.append(third.name)
    name = f"{smooth.function}({', '.join(smooth.names)})" + (f" by {_by(smooth)}" if smooth.by else "")
    if not keys:
        return [_Panel([name], smooth, table)]

    def title(values: tuple[Any, ...]) -> list[str]:
        parts = (f"{key} = {v:.3g}" if isinstance(v, float) else str(v) for key, v in zip(keys, values, strict=True))
        return [name, ", ".join(parts)]

    return [_Panel(title(values), smooth, part) for values, part in table.partition_by(keys, as_dict=True).items()]


def _curves(axes: Axes, panel: _Panel) -> None:
    """Levels that are too many to tell by colour get neither bands nor names."""
    smooth = panel.smooth
    lines = panel.table.partition_by(panel.table.columns[1]) if isinstance(smooth.by, Factor) else [panel.table]
    for place, line in enumerate(lines):
        x = line.to_series(0).to_numpy()
        if len(lines) > len(COLOURS):
            axes.plot(x, line["estimate"], color=BLUE, linewidth=0.8, alpha=0.6)
            continue
        axes.fill_between(x, line["conf_low"], line["conf_high"], color=COLOURS[place], alpha=0.18, linewidth=0)
        axes.plot(x, line["estimate"], color=COLOURS[place], label=short(str(line[0, 1]), 20))
    if 1 < len(lines) <= len(COLOURS):
        axes.legend(handles=axes.lines[-len(lines) :], fontsize="small")
    axes.axhline(0, color=INK, linewidth=0.8)
    cells = smooth.cells.axes[0]
    ticks = np.unique(np.searchsorted(np.cumsum(cells.counts), np.linspace(0, cells.counts.sum(), _RUG)))
    rug = cells.values[ticks]  # Matplotlib counts dates in days from 1970 too
    axes.plot(rug, np.full(len(rug), 0.015), "|", color=GREY, mew=0.6, transform=axes.get_xaxis_transform())


def _partial_residuals(axes: Axes, smooth: Smooth, model: GAM, rows: QuantileResiduals) -> None:
    """The term's effect plus the working residual. Bands are averaged with the working weights."""
    family = rows.task.family
    slope = family.slope(family.eta(rows.mean))
    weight = rows.fitting_weight * slope**2 / family.variance(rows.mean)
    working = np.divide(rows.y - rows.mean, slope, out=np.zeros(len(rows)), where=slope != 0)
    partial = model.model.predictor.contributions(rows.frame).parts[smooth.label] + working
    x = evaluate(smooth.splines[0].argument, rows.frame)
    copy = np.zeros(len(x)) if not isinstance(smooth.by, Factor) else evaluate(smooth.by.code, rows.frame)
    for place, colour in enumerate(COLOURS[: len(smooth.copies)] if len(smooth.copies) <= len(COLOURS) else ()):
        own = copy == place
        if rows.distribution.is_continuous and len(rows) <= MAX_POINTS:
            axes.plot(x[own], partial[own], "o", color=colour, ms=2.5, alpha=0.4, mew=0)
        elif own.any():
            bins = Bins.of(x[own], _BINS // min(len(smooth.copies), 3))
            total = bins.sums(weight[own])
            means = (bins.sums((weight * values)[own]) / total for values in (x, partial))
            axes.plot(*means, "o", color=colour, ms=3.5, alpha=0.7, mew=0)


def _colour_levels(parts: list[_Panel]) -> Floats:
    """The panels of one smooth share a scale, with white at 0."""
    table = pl.concat(panel.table for panel in parts)
    least = _MIN_REACH * np.nanmax(table["std_error"].to_numpy(), initial=0)
    reach = max(np.abs(table.filter("near_data")["estimate"].to_numpy()).max(initial=0), least) or 1.0
    return np.asarray(MaxNLocator(14, symmetric=True).tick_values(-reach, reach))


def _surface(axes: Axes, panel: _Panel, levels: Floats, label: str) -> None:
    table = panel.table
    side = table.to_series(0).n_unique()
    x, y, values, is_near = (
        column.to_numpy().reshape(side, side) for column in table.select(*table.columns[:2], "estimate", "near_data")
    )
    shown = np.ma.masked_where(~is_near, values)
    filled = axes.contourf(x, y, shown, levels, cmap="RdBu_r")
    axes.contour(x, y, shown, levels, colors=INK, linewidths=0.3, alpha=0.5, negative_linestyles="solid")
    axes.figure.colorbar(filled, ax=axes, label=label, shrink=0.85)
    axes.set_ylabel(named(panel.smooth.names[1]))
    axes.grid(False)
    if panel.smooth.function == "geo":
        axes.set_aspect(1 / np.cos(np.radians(y.mean())))
        if x.max() > 180:
            axes.xaxis.set_major_formatter(lambda degrees, _: f"{(degrees + 180) % 360 - 180:g}")
