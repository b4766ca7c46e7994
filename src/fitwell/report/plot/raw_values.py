"""Charts of a table's own values: box plots and scatter plots. None of them hides an outlier."""

from collections.abc import Sequence
from itertools import product
from math import ceil
from typing import Any

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.cbook import boxplot_stats
from matplotlib.colors import to_rgba_array
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from fitwell.core.arrays import Floats, Ints, Mask
from fitwell.core.errors import FitwellError, warn
from fitwell.core.words import counted, listed
from fitwell.design.preparation import MISSING, OTHER
from fitwell.report.canvas import BLUE, COLOURS, INK, SKY, WIDTH, canvas, chart, panels, short
from fitwell.table.reading.read import read
from fitwell.table.schema import find_column, find_columns, kind_of
from fitwell.table.values import numbers

MAX_BOX_PANELS = 24  # about a page
MAX_BOXES = 30  # in a panel; smaller groups are pooled
MAX_MATRIX_COLUMNS = 8  # beyond which a panel is under an inch wide
MAX_POINTS = 5000  # of a chart's random sample: more only overprint, and make a large file
CELLS_ACROSS = 100  # of a panel, each about as wide as a point
BINS = 20  # of a small panel's histogram; a judgement

Groups = dict[str, Mask]


@chart
def box(data: Any, columns: str | Sequence[str] | None = None, by: str | None = None) -> Figure:
    """Tukey's box plots.

    A box spans the quartiles, a whisker reaches the last value within 1.5 times that span, and a point is an outlier.

    Parameters
    ----------
    data
        A frame, a file, or a folder or pattern of files.
    columns
        By default, all the numbers.
    by
        A column with a box for each of its values.

    Examples
    --------
    >>> fw.plot.box(policies, "premium", by="region")
    """
    frame = read(data)
    groups = _groups(frame, by, MAX_BOXES)
    names = _number_columns(frame, columns, by, MAX_BOX_PANELS)
    width = WIDTH if len(names) == 1 else 4.2
    figure, all_axes = panels(len(names), 2, width, 0.9 + 0.3 * len(groups))
    for axes, name in zip(all_axes, names, strict=True):
        values = _finite(frame[name])
        boxes = [boxplot_stats(values[rows & ~np.isnan(values)])[0] for rows in groups.values()]
        axes.bxp(
            [one | {"fliers": _distinguishable(one["fliers"], np.nanmax(values) - np.nanmin(values))} for one in boxes],
            widths=0.6,
            orientation="horizontal",
            patch_artist=True,
            boxprops={"facecolor": SKY, "edgecolor": INK},
            medianprops={"color": INK, "linewidth": 1.8},
            flierprops={"markeredgecolor": BLUE, "markersize": 3.5},
        )
        axes.set_yticks(range(1, len(groups) + 1) if by else [], list(groups) if by else [])
        axes.set_title(f"{short(name, 22)} by {short(by, 16)}" if by else short(name, 40))
        axes.invert_yaxis()
        axes.yaxis.grid(False)
        axes.locator_params(axis="x", nbins=5)
    return figure


@chart
def scatter(data: Any, x: str, y: str, by: str | None = None) -> Figure:
    """One column against another.

    Of more than 5,000 rows it draws a sample, and beside that any row that no drawn point would stand for.

    Parameters
    ----------
    data
        A frame, a file, or a folder or pattern of files.
    x, y
        Columns of numbers or dates.
    by
        A column with a colour for each of its values.

    Examples
    --------
    >>> fw.plot.scatter(policies, "age", "premium", by="fuel")
    """
    frame = read(data)
    across, up = (_drawable(frame, name) for name in (x, y))
    figure, axes = canvas(height=4.2)
    groups = _groups(frame, by, len(COLOURS))
    drawn, complete = _points(axes, across, up, groups, MAX_POINTS)
    rows = counted(complete, "row") if drawn == complete else f"sampled from {complete:,} rows, with the outliers"
    axes.set(title=f"{short(y, 20)} against {short(x, 20)}", xlabel=f"{short(x, 30)} ({rows})", ylabel=short(y, 40))
    if by:
        figure.legend(handles=_swatches(groups), title=short(by, 16), loc="outside right upper")
    return figure


@chart
def scatter_matrix(data: Any, columns: Sequence[str] | None = None, by: str | None = None) -> Figure:
    """Each pair of some columns, with their histograms on the diagonal.

    Parameters
    ----------
    data
        A frame, a file, or a folder or pattern of files.
    columns
        By default, the first 8 numbers.
    by
        A column with a colour for each of its values.

    Examples
    --------
    >>> fw.plot.scatter_matrix(policies, ["age", "bonus", "power"])
    """
    frame = read(data)
    groups = _groups(frame, by, len(COLOURS))
    names = _number_columns(frame, columns, by, MAX_MATRIX_COLUMNS)
    if (count := len(names)) < 2:
        raise FitwellError(f"A scatter matrix needs at least 2 columns of numbers, and there is only `{names[0]}`.")
    side = max(1.35, WIDTH / count)
    figure, all_axes = panels(count**2, count, side, side)
    for axes, (up, across) in zip(all_axes, product(names, repeat=2), strict=True):
        if up == across:
            _histogram(axes, _finite(frame[up]), groups)
        else:
            _points(axes, frame[across], frame[up], groups, ceil(MAX_POINTS / count))
        axes.locator_params(nbins=3)
        axes.tick_params(labelsize=8, labelleft=across == names[0] != up, labelbottom=up == names[-1])
        axes.set_xlabel(short(across, 18) if up == names[-1] else "")
        axes.set_ylabel(short(up, 18) if across == names[0] else "")
    if by:
        figure.legend(handles=_swatches(groups), title=short(by, 16), loc="outside upper center", ncols=len(groups))
    return figure


def _swatches(groups: Groups) -> list[Patch]:
    return [Patch(color=colour, label=f" {label}") for label, colour in zip(groups, COLOURS, strict=False)]


def _histogram(axes: Axes, values: Floats, groups: Groups) -> None:
    is_known = ~np.isnan(values)
    stacks = [values[rows & is_known] for rows in groups.values()]
    axes.hist(stacks, BINS, color=COLOURS[: len(stacks)], histtype="stepfilled", stacked=True)
    axes.set_yticks([])


def _points(axes: Axes, across: pl.Series, up: pl.Series, groups: Groups, most: int) -> tuple[int, int]:
    """Gives the number of rows drawn, and of those that have both values."""
    places = np.column_stack([_finite(across), _finite(up)])
    complete = np.flatnonzero(~np.isnan(places).any(axis=1))
    drawn = complete[_representatives(places[complete], most)]
    x, y = (one.to_numpy() if _is_date(one) else numbers(one) for one in (across, up))
    size = 18 if len(drawn) < most / 10 else 7
    colours = to_rgba_array(COLOURS)[np.argmax([rows[drawn] for rows in groups.values()], axis=0)]
    axes.scatter(x[drawn], y[drawn], size, colours, alpha=0.6, linewidths=0)
    return len(drawn), len(complete)


def _representatives(places: Floats, most: int) -> Ints:
    """A random sample, and one row from each cell of a grid that the sample leaves empty.

    They come in a random order, so that no group covers another.
    """
    order = np.random.default_rng(0).permutation(len(places))
    if len(places) <= most:
        return order
    steps = (places - places.min(axis=0)) / np.maximum(np.ptp(places, axis=0), np.finfo(float).tiny)
    cells = np.rint(steps * CELLS_ACROSS) @ [1, CELLS_ACROSS + 1]
    _, firsts = np.unique(cells[order], return_index=True)
    return order[np.union1d(np.arange(most), firsts)]


def _distinguishable(outliers: Floats, span: float) -> Floats:
    """One of those that would overprint."""
    _, firsts = np.unique(np.rint(outliers / (span or 1) * 10 * CELLS_ACROSS), return_index=True)
    return outliers[firsts]


def _groups(frame: pl.DataFrame, by: str | None, most: int) -> Groups:
    """The rows of each value, in the values' order. If there are too many, the smallest are pooled."""
    if by is None:
        return {"": np.ones(len(frame), bool)}
    column = frame[find_column(by, frame.columns, "in `by`")].alias("value")
    if kind_of(by, column.dtype) != "text" and column.n_unique() > most:
        raise FitwellError(f"`{by}` has {column.n_unique():,} values, and `by` shows {most}. Cut it into bands.")
    counts = column.value_counts().sort("count", "value", descending=[True, False])
    shown = counts["value"].head(most if len(counts) <= most else most - 1).sort(nulls_last=True)
    groups = {MISSING if value is None else str(value): column.eq_missing(value).to_numpy() for value in shown}
    if len(shown) < len(counts):
        groups[OTHER] = groups.get(OTHER, False) | ~np.any(list(groups.values()), axis=0)
    shortened = {short(label, 24): rows for label, rows in groups.items()}
    return shortened if len(shortened) == len(groups) else groups


def _number_columns(frame: pl.DataFrame, columns: str | Sequence[str] | None, by: str | None, most: int) -> list[str]:
    if columns is None:
        names = [one.name for one in frame if one.dtype.is_numeric() and one.name != by and _has_values(one)]
    else:
        names = find_columns([columns] if isinstance(columns, str) else columns, frame.columns, "to be drawn")
    if dates := [name for name in names if _is_date(_drawable(frame, name))]:
        raise FitwellError(f"This chart is of numbers, and {listed(dates)} holds dates. Use plot.scatter.")
    if not names:
        raise FitwellError("There is no column of numbers to draw.")
    if len(names) > most:
        warn(f"Drew the first {most} of {len(names):,} columns. Name others with `columns`.")
    return names[:most]


def _drawable(frame: pl.DataFrame, name: str) -> pl.Series:
    column = frame[find_column(name, frame.columns, "to be drawn")]
    if kind_of(name, column.dtype) == "text":
        raise FitwellError(f"`{name}` holds text, which has no place on an axis. Give it as `by`.")
    if not _has_values(column):
        raise FitwellError(f"`{name}` has no value to draw.")
    return column


def _is_date(column: pl.Series) -> bool:
    return kind_of(column.name, column.dtype) == "date"


def _has_values(column: pl.Series) -> bool:
    return bool(np.isfinite(numbers(column)).any())


def _finite(column: pl.Series) -> Floats:
    """With NaN for an infinity."""
    values = numbers(column)
    return np.where(np.isfinite(values), values, np.nan)
