"""Charts of a selection: its criteria by size, and how often each term is chosen."""

import polars as pl
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator, PercentFormatter

from fitwell.assess.resampling.selection import SelectionFrequency
from fitwell.core.errors import require_whole
from fitwell.core.words import counted
from fitwell.learn.components import PCR, PLS
from fitwell.learn.selection.best_subset import BestSubset
from fitwell.learn.selection.stepwise import Stepwise
from fitwell.report.canvas import BLUE, GREY, ORANGE, PALE, chart, named, panels, short
from fitwell.report.plot.listing import listing

# The title of each column that can be charted.
CRITERIA = {
    "loss": "Cross-validated loss",
    "cp": "Mallows' Cp",
    "aic": "AIC",
    "bic": "BIC",
    "qaic": "Quasi-AIC",
    "qbic": "Quasi-BIC",
    "adj_r2": "Adjusted R²",
}
_MAX_NAMED_STEPS = 25  # as many terms as can be labelled on one axis
_MAX_MARKED = 60  # points, past which the markers would run together


@chart
def criteria(model: Stepwise | BestSubset | PCR | PLS) -> Figure:
    """Each criterion against the size of the model, with the chosen one marked. Stepwise shows its steps in order.

    Parameters
    ----------
    model
        A fitted `Stepwise`, `BestSubset`, `PCR` or `PLS`.

    Examples
    --------
    >>> fw.plot.criteria(fw.Stepwise("premium ~ age + bonus + colour").fit(policies))
    """
    if isinstance(model, Stepwise):
        table = model.steps()
        across = "step"
        label = "Step"
    elif isinstance(model, BestSubset):
        table = model.subsets()
        across = "size"
        label = "Coefficients"
    else:
        table = model.cv()
        across = "components"
        label = "Components"
    names = [name for name in CRITERIA if name in table.columns and not table[name].has_nulls()]
    width, height = (6.4, 3.6) if len(names) == 1 else (4.4, 3.4) if across == "step" else (3.4, 2.5)
    figure, every = panels(len(names), 2 if len(names) == 4 else 3, width, height)
    for axes, name in zip(every, names, strict=True):
        _curve(axes, table, across, name)
        if across == "step" and len(table) <= _MAX_NAMED_STEPS:
            signs = {"start": "start", "add": "+ ", "drop": "− "}
            moves = [signs[action] + short(term or "", 18) for action, term in table.select("action", "term").rows()]
            axes.set_xticks(table[across], moves, rotation=45, ha="right", rotation_mode="anchor")
        else:
            axes.set_xlabel(label)
    every[0].legend()
    return figure


@chart
def selection_frequency(frequency: SelectionFrequency, most: int = 25) -> Figure:
    """The share of resamples that selected each term.

    Parameters
    ----------
    frequency
        From `fw.selection_frequency`.
    most
        The number of terms to draw, from the most frequent.

    Examples
    --------
    >>> fw.plot.selection_frequency(fw.selection_frequency(fw.Stepwise("premium ~ age + colour"), policies))
    """
    require_whole("most", most, 1)
    whole = frequency.table()
    table = whole.head(most)
    figure, axes = listing([named(term) for term in table["term"]])
    axes.barh(range(len(table)), table["share"], color=[BLUE if chosen else GREY for chosen in table["selected"]])
    axes.set(xlim=(0, 1), xlabel=f"Share of {counted(len(frequency.selections), 'resample')}")
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    axes.set_title(
        "How often each term is selected" + (f" (first {most} of {len(whole):,})" if len(whole) > most else "")
    )
    keys = [Patch(color=BLUE, label="selected on all rows"), Patch(color=GREY, label="not selected")]
    figure.legend(handles=keys, loc="outside lower center", ncols=2)
    return figure


def _curve(axes: Axes, table: pl.DataFrame, across: str, name: str) -> None:
    x = table[across]
    y = table[name]
    chosen = table.filter("chosen")
    if name == "loss":
        axes.fill_between(x, y - table["se"], y + table["se"], color=PALE, label="± one standard error")
    axes.plot(x, y, color=BLUE, marker="o" if len(table) <= _MAX_MARKED else None)
    axes.plot(chosen[across], chosen[name], "o", color=ORANGE, markersize=9, label="chosen")
    axes.set_title(CRITERIA[name])
    axes.xaxis.set_major_locator(MaxNLocator("auto", integer=True))
