"""The chart of a search over options. It stands apart because Optuna is slow to load."""

import numpy as np
import polars as pl
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from fitwell.assess.tuning.tuned import Tuned
from fitwell.report.canvas import BLUE, GREY, RED, chart, panels, short


@chart
def tuning(tuned: Tuned) -> Figure:
    """The trials' scores in order, and against each option.

    Parameters
    ----------
    tuned
        From `fw.tune`.

    Examples
    --------
    >>> fw.plot.tuning(fw.tune(fw.Tree("premium ~ age"), policies, space={"cp": (1e-4, 0.1, "log")}, trials=8))
    """
    history = tuned.history().filter(pl.col("state") != "failed")
    names = ["trial", *history.columns[1 : 1 + len(tuned.best_)]]
    figure, all_axes = panels(len(names))
    loss = history[tuned.scorer_.name].to_numpy()
    complete = (history["state"] == "complete").to_numpy()
    chosen = complete & np.array([trial.settings is tuned.best_ for trial in tuned.trials_ if trial.state != "failed"])
    for name, axes in zip(names, all_axes, strict=True):
        column = history[name]
        if column.dtype.is_numeric() and not column.has_nulls():
            x = column.to_numpy()
            if name != "trial" and x.min() > 0 and x.max() > 20 * x.min():
                axes.set_xscale("log")
                axes.xaxis.set_major_formatter("{x:g}")
                axes.xaxis.set_minor_formatter("")
            elif column.dtype.is_integer():
                axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
        else:
            labels, x = np.unique([str(value) for value in column], return_inverse=True)
            axes.set_xticks(range(len(labels)), [short(label, 14) for label in labels])
            axes.set_xlim(-0.5, len(labels) - 0.5)
        axes.plot(x[~complete], loss[~complete], "o", color=GREY, fillstyle="none", label="Pruned (estimated)")
        axes.plot(x[complete], loss[complete], "o", color=BLUE, label="Complete")
        axes.plot(x[chosen], loss[chosen], "*", color=RED, markersize=11, label="Chosen")
        axes.set_title(short(name))
    figure.supylabel(f"Cross-validated {tuned.scorer_.label}", fontsize=9.5)
    figure.legend(*all_axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=3)
    return figure
