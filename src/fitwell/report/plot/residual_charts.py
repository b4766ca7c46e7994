"""Charts of a model's residuals. Each takes a model or a fitted estimator, and a table with the target."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from fitwell.assess.diagnostics import patterns
from fitwell.assess.diagnostics.patterns import Bins
from fitwell.assess.diagnostics.residuals import QuantileResiduals, residuals_of
from fitwell.assess.inputs import Fitted
from fitwell.core.arrays import Floats
from fitwell.core.errors import FitwellError, suggestion
from fitwell.fitted.model_of import model_of
from fitwell.report.canvas import BLUE, GREY, INK, PALE, RED, SKY, canvas, chart, named, panels, short
from fitwell.table.schema import kind_of
from fitwell.table.values import numbers

MAX_POINTS = 1000  # drawn one by one; more would hide each other and swell the SVG
_MAX_PANELS = 12  # about a page of them
_LOG_FROM = 4  # the ratio of the largest prediction to the median from which a linear axis crowds the rest


def residuals(model: Fitted, data: Any, seed: int = 0) -> Figure:
    """Residuals against predictions. Under a right model, their binned mean stays near 0 and their spread is even.

    Parameters
    ----------
    model
        A fitted estimator, a frozen model or its file, or a study or its folder.
    data
        Rows with their outcomes.
    seed
        Seeds the randomised residuals of a discrete target.

    Examples
    --------
    >>> fw.plot.residuals(model, policies)
    """
    return against_predictions(residuals_of(model, data, seed))


def residuals_by(model: Fitted, data: Any, columns: str | Sequence[str] | None = None, seed: int = 0) -> Figure:
    """Residuals against each of some columns.

    Parameters
    ----------
    model
        A fitted estimator, a frozen model or its file, or a study or its folder.
    data
        Rows with their outcomes.
    columns
        By default the predictors or, of many, the 12 with most pattern.
    seed
        Seeds the randomised residuals of a discrete target.

    Examples
    --------
    >>> fw.plot.residuals_by(model, policies, ["age", "region"])
    """
    rows = residuals_of(model, data, seed)
    frozen = model_of(model)
    known = [name for name in frozen.inputs.kinds if name in rows.frame.columns]
    if columns is None:
        return against_columns(rows, patterns.most_patterned(rows, frozen.predictor.columns, _MAX_PANELS))
    names = [columns] if isinstance(columns, str) else list(columns)
    for name in names:
        if name not in known:
            raise FitwellError(f"The model has no column `{name}`. {suggestion(name, known)}")
    return against_columns(rows, names)


def observed_predicted(model: Fitted, data: Any) -> Figure:
    """The observed mean in bins of the prediction, with its 95% interval. With an exposure, rates.

    Parameters
    ----------
    model
        A fitted estimator, a frozen model or its file, or a study or its folder.
    data
        Rows with their outcomes.

    Examples
    --------
    >>> fw.plot.observed_predicted(model, held_out)
    """
    return observed_against_predicted(residuals_of(model, data))


def qq(model: Fitted, data: Any, seed: int = 0) -> Figure:
    """Ranked residuals against normal quantiles, with a pointwise 95% band.

    Parameters
    ----------
    model
        A fitted estimator, a frozen model or its file, or a study or its folder.
    data
        Rows with their outcomes.
    seed
        Seeds the randomised residuals of a discrete target.

    Examples
    --------
    >>> fw.plot.qq(model, policies)
    """
    return against_normal(residuals_of(model, data, seed))


def residual_histogram(model: Fitted, data: Any, seed: int = 0) -> Figure:
    """A histogram of the residuals with the normal density, above their violin.

    Parameters
    ----------
    model
        A fitted estimator, a frozen model or its file, or a study or its folder.
    data
        Rows with their outcomes.
    seed
        Seeds the randomised residuals of a discrete target.

    Examples
    --------
    >>> fw.plot.residual_histogram(model, policies)
    """
    return histogram(residuals_of(model, data, seed))


def scale_location(model: Fitted, data: Any, seed: int = 0) -> Figure:
    """√|residual| against predictions, which is level if the family's variance is right.

    Parameters
    ----------
    model
        A fitted estimator, a frozen model or its file, or a study or its folder.
    data
        Rows with their outcomes.
    seed
        Seeds the randomised residuals of a discrete target.

    Examples
    --------
    >>> fw.plot.scale_location(model, policies)
    """
    return spread(residuals_of(model, data, seed))


def acf(model: Fitted, data: Any, seed: int = 0) -> Figure:
    """Autocorrelations of the residuals, in order of the model's `time` or else of the table, within any groups.

    Parameters
    ----------
    model
        A fitted estimator, a frozen model or its file, or a study or its folder.
    data
        Rows with their outcomes.
    seed
        Seeds the randomised residuals of a discrete target.

    Examples
    --------
    >>> fw.plot.acf(model, policies)
    """
    return by_lag(residuals_of(model, data, seed))


@dataclass(frozen=True)
class _Shown:
    """A value for each row. Up to `points` of them are drawn as they are, and more in bins, with `ribbons` or not."""

    values: Floats
    label: str
    points: int
    ribbons: bool = True

    @classmethod
    def of(cls, rows: QuantileResiduals, points: int) -> "_Shown":
        """The quantile residuals of many counts are mostly noise, which would hide a pattern in their means."""
        if len(rows) > points and not rows.distribution.is_continuous:
            return cls(rows.pearson, "Mean Pearson residual", points, ribbons=False)
        return cls(rows.normal, rows.kind.capitalize(), points)


@chart
def against_predictions(rows: QuantileResiduals, points: int = MAX_POINTS) -> Figure:
    return _by_prediction(rows, _Shown.of(rows, points), "Residuals against predictions", 0.0)


@chart
def spread(rows: QuantileResiduals, points: int = MAX_POINTS) -> Figure:
    root = np.sqrt(np.abs(rows.normal))
    return _by_prediction(rows, _Shown(root, f"√|{rows.kind}|", points), "Scale and location", float(root.mean()))


@chart
def against_columns(rows: QuantileResiduals, names: Sequence[str], points: int = MAX_POINTS) -> Figure:
    if not names:
        raise FitwellError("There is no predictor to draw the residuals against.")
    figure, grid = panels(len(names), across=2 if len(names) == 4 else 3, width=4.0)
    shown = _Shown.of(rows, points)
    for axes, name in zip(grid, names, strict=True):
        column = rows.frame[name]
        bins = Bins.of_column(column)
        if bins.labels:
            _levels(axes, bins, shown)
        else:
            _cloud(axes, numbers(column), bins, shown)
            if kind_of(name, column.dtype) == "date":
                axes.xaxis_date()
                axes.tick_params(axis="x", labelrotation=30)
            else:
                axes.locator_params(axis="x", nbins=4)
        axes.axhline(0, color=INK, linewidth=0.8)
        axes.set_title(named(name))
    figure.supylabel(shown.label, fontsize="medium")
    return figure


@chart
def observed_against_predicted(rows: QuantileResiduals, points: int = MAX_POINTS) -> Figure:
    figure, axes = canvas()
    task = rows.task
    table = patterns.observed_and_predicted(rows)
    predicted, observed, low, high = table["predicted", "observed", "conf_low", "conf_high"].to_numpy().T
    if rows.distribution.is_continuous and not task.exposure and len(rows) <= points:
        _dots(axes, rows.mean, rows.y)
    rate = rows.mean[0] / rows.exposure[0]
    axes.axline((rate, rate), slope=1, color=INK, linewidth=0.8)
    reach = np.abs([observed - low, high - observed])
    axes.errorbar(
        predicted, observed, reach, fmt="o", color=RED, elinewidth=1.2, label="Mean of a bin, with 95% interval"
    )
    what = short(task.target) + (f" per {short(task.exposure)}" if task.exposure else "")
    axes.set(title="Observed against predicted", xlabel=f"Predicted {what}", ylabel="Observed")
    _legend(figure)
    return figure


@chart
def against_normal(rows: QuantileResiduals, points: int = 150) -> Figure:
    figure, axes = canvas()
    table = patterns.normal_quantiles(rows.normal, points)
    axes.fill_between(table["expected"], table["low"], table["high"], color=PALE, label="95% band, point by point")
    axes.axline((0, 0), slope=1, color=INK, linewidth=0.8)
    axes.plot(table["expected"], table["observed"], "o", color=BLUE, markersize=3.2, markeredgewidth=0)
    axes.set(title="Normal Q-Q", xlabel="Normal quantile", ylabel=rows.kind.capitalize())
    axes.legend(loc="upper left")
    return figure


@chart
def histogram(rows: QuantileResiduals) -> Figure:
    figure, axes = canvas()
    heights, edges, table = patterns.densities(rows.normal)
    whole = patterns.binned(Bins.of(np.zeros(len(rows))), rows.normal)
    x = table["x"].to_numpy()
    smooth = table["smooth"].to_numpy()
    axes.stairs(heights, edges, fill=True, color=SKY, label="Residuals")
    axes.plot(x, table["normal"], color=INK, linewidth=1.2, label="Normal")
    top = max(heights.max(), 0.4)
    middle = -0.17 * top
    width = 0.12 * top * smooth / smooth.max()
    axes.fill_between(x, middle - width, middle + width, color=PALE, edgecolor=GREY, linewidth=0.6, label="Violin")
    for ends, thickness, label in ((("p5", "p95"), 1.2, "Middle 90%"), (("p25", "p75"), 5, "Middle 50%")):
        axes.plot(whole.select(ends).row(0), [middle] * 2, color=BLUE, lw=thickness, solid_capstyle="butt", label=label)
    axes.set_yticks([tick for tick in axes.get_yticks() if 0 <= tick <= 1.05 * top])
    beyond = int(((rows.normal < edges[0]) | (rows.normal > edges[-1])).sum())
    label = rows.kind.capitalize() + (f" ({beyond:,} beyond the axis)" if beyond else "")
    axes.set(title="Distribution of the residuals", xlabel=label, ylabel="Density")
    _legend(figure)
    return figure


@chart
def by_lag(rows: QuantileResiduals) -> Figure:
    figure, axes = canvas()
    table = patterns.autocorrelations(rows)
    task = rows.task
    axes.fill_between(table["lag"], -table["margin"], table["margin"], color=PALE, label="95% band of noise")
    axes.vlines(table["lag"], 0, table["correlation"], color=BLUE)
    axes.plot(table["lag"], table["correlation"], "o", color=BLUE)
    axes.axhline(0, color=INK, linewidth=0.8)
    axes.locator_params(axis="x", integer=True)
    reach = max(0.2, *map(abs, axes.get_ylim()))  # on a scale of its own, a correlation of 0.003 would look large
    order = f"in order of {short(task.time)}" if task.time else "in the table's order"
    order += f" within {short(task.group)}" if task.group else ""
    axes.set(title="Autocorrelation of the residuals", xlabel=f"Rows apart, {order}", ylabel="Correlation")
    axes.set(ylim=(-reach, reach), xlim=(0, None))
    _legend(figure)
    return figure


def _by_prediction(rows: QuantileResiduals, shown: _Shown, title: str, level: float) -> Figure:
    figure, axes = canvas()
    _cloud(axes, rows.mean, Bins.of(rows.mean), shown)
    axes.axhline(level, color=INK, linewidth=0.8)
    if rows.task.family.link == "log" and rows.mean.max() > _LOG_FROM * np.median(rows.mean):
        axes.set_xscale("log")
        axes.xaxis.set_major_formatter("{x:,g}")
        axes.tick_params(axis="x", which="minor", labelbottom=False)
        if np.divide(*axes.get_xlim()) > 1 / 300:
            axes.locator_params(axis="x", subs=(1, 2, 5))
    axes.set(title=title, xlabel=f"Predicted {named(rows.task.target)}", ylabel=shown.label)
    _legend(figure)
    return figure


def _cloud(axes: Axes, x: Floats, bins: Bins, shown: _Shown) -> None:
    """Every row if there are few. Of many, ribbons of their centiles: extreme rows would flatten the pattern."""
    values = shown.values
    points = shown.points
    table = patterns.binned(bins, shown.values)
    if len(values) <= points:
        _dots(axes, x, values)
    elif shown.ribbons:
        for low, high, alpha, label in (("p5", "p95", 0.25, "Middle 90%"), ("p25", "p75", 0.45, "Middle 50%")):
            axes.fill_between(table["place"], table[low], table[high], color=SKY, alpha=alpha, lw=0, label=label)
    _means(axes, table, "o-")


def _levels(axes: Axes, bins: Bins, shown: _Shown) -> None:
    values = shown.values
    points = shown.points
    table = patterns.binned(bins, shown.values)
    if len(values) <= points:
        _dots(axes, bins.index + np.random.default_rng(0).uniform(-0.25, 0.25, len(values)), values)
    elif shown.ribbons:
        width = min(18, 100 / len(table))
        for low, high, alpha in (("p5", "p95", 0.25), ("p25", "p75", 0.45)):
            axes.vlines(table["place"], table[low], table[high], color=SKY, alpha=alpha, linewidth=width)
    _means(axes, table, "o")
    labels = [short(label, 12) for label in bins.labels]
    crowded = max(map(len, labels)) * len(labels) > 30
    axes.set_xticks(bins.places, labels, rotation=60 * crowded, ha="right" if crowded else "center")
    axes.set_xlim(-0.6, len(labels) - 0.4)
    axes.grid(False, axis="x")


def _dots(axes: Axes, x: Floats, y: Floats) -> None:
    size, alpha = (4.5, 0.7) if len(x) <= 150 else (3, 0.4)
    axes.plot(x, y, "o", color=BLUE, markersize=size, alpha=alpha, markeredgewidth=0, label="Rows", zorder=1.5)


def _means(axes: Axes, table: pl.DataFrame, style: str) -> None:
    place, mean, margin = (table[name].to_numpy() for name in ("place", "mean", "margin"))
    ends = np.c_[mean - margin, mean + margin, np.full(len(mean), np.nan)]  # one broken line is far smaller in SVG
    axes.plot(np.repeat(place, 3), ends.ravel(), color=RED, linewidth=1)
    axes.plot(place, mean, style, color=RED, markersize=3.2, linewidth=1.3, label="Mean of a bin, with 95% interval")


def _legend(figure: Figure) -> None:
    figure.legend(loc="outside lower center", ncols=5, fontsize="small", columnspacing=1.2, handletextpad=0.5)
