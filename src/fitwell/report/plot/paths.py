"""Charts of a penalised fit along its path."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

from fitwell.core.arrays import Floats
from fitwell.core.words import figure as worded
from fitwell.learn.elastic_net import ElasticNet
from fitwell.report.canvas import BLUE, COLOURS, GREEN, GREY, INK, ORANGE, PALE, PURPLE, RED, SKY, canvas, chart, short

_MAX_LINES = 30  # more would hide each other
_UNNAMED_POINTS = 18  # on each minor path, which keeps the SVG small


@chart
def coefficient_paths(model: ElasticNet) -> Figure:
    """Each coefficient, per standard deviation of its column, as the penalty falls. The largest in the chosen fit are
    named.

    Parameters
    ----------
    model
        A fitted `ElasticNet`.

    Examples
    --------
    >>> fw.plot.coefficient_paths(fw.ElasticNet("premium ~ age + bonus + region").fit(policies))
    """
    search = model._result
    lambdas = search.path.lambdas
    effects = search.standardised(search.path)
    labels = search.labels().rows()[-effects.shape[1] :]
    reach = np.abs(effects).max(axis=0)
    order = np.lexsort((-reach, -np.abs(effects[search.step])))[: np.count_nonzero(reach)]
    figure, axes = canvas(7.2, 3.8)
    some = np.unique(np.linspace(0, len(lambdas) - 1, _UNNAMED_POINTS).round().astype(int))
    others = [np.c_[lambdas[some], effects[some, j]] for j in order[len(COLOURS) : _MAX_LINES]]
    axes.add_collection(LineCollection(others, colors=GREY, linewidths=0.7, alpha=0.45))
    lines = [
        axes.plot(lambdas, effects[:, j], marker="o" if len(lambdas) < 10 else "")[0] for j in order[: len(COLOURS)]
    ]
    names = [short(" | ".join(labels[j])) for j in order[: len(lines)]]
    chosen = axes.axvline(model.lambda_, color=INK, linestyle="--", linewidth=1)
    figure.legend([*lines, chosen], [*names, "chosen lambda"], loc="outside right upper")
    axes.set_ylabel("Effect of one standard deviation")
    axes.set_title(
        "Coefficient paths" + (f" (largest {_MAX_LINES} of {len(order):,})" if len(order) > _MAX_LINES else "")
    )
    _lambda_axis(axes, lambdas)
    return figure


@chart
def penalty_curve(model: ElasticNet) -> Figure:
    """The cross-validated loss against lambda, with its least value and the one-standard-error rule marked.

    Parameters
    ----------
    model
        A fitted `ElasticNet`.

    Examples
    --------
    >>> fw.plot.penalty_curve(fw.ElasticNet("premium ~ age + bonus + region").fit(policies))
    """
    search = model._result
    table = model.cv()
    path = search.path
    figure, axes = canvas(6.4, 3.9)
    loss = np.where(np.isfinite(path.loss), path.loss, np.nan)
    axes.fill_between(path.lambdas, loss - path.se, loss + path.se, color=PALE, label="± one standard error")
    name = f"l1_ratio {path.l1_ratio:g}" if len(search.paths) > 1 else None
    axes.plot(path.lambdas, loss, color=BLUE, marker="o" if len(loss) < 10 else "", label=name)
    for place, other in enumerate(other for other in search.paths if other is not path):
        colour = (SKY, PURPLE, RED, GREY)[place % 4]
        axes.plot(other.lambdas, other.loss, color=colour, linewidth=1, label=f"l1_ratio {other.l1_ratio:g}")
    for rule, step, colour in (("least", path.best, ORANGE), ("one standard error", path.simplest, GREEN)):
        kept = np.count_nonzero(search.standardised(path)[step])
        label = f"{rule}: {worded(path.lambdas[step])}, keeps {kept:,}" + (" (chosen)" if step == search.step else "")
        axes.axvline(path.lambdas[step], color=colour, linestyle="--", linewidth=1.3, label=label)
    figure.legend(loc="outside lower center", ncols=2)
    axes.set_title(f"Cross-validated {model.model.task.loss_name}")
    _lambda_axis(axes, table["lambda"].to_numpy())
    return figure


def _lambda_axis(axes: Axes, lambdas: Floats) -> None:
    """Logarithmic, but for a linear stretch to a lambda of 0."""
    if lambdas.all():
        axes.set_xscale("log")
    elif lambdas.any():
        axes.set_xscale("symlog", linthresh=lambdas[lambdas > 0].min())
    axes.autoscale_view()
    axes.invert_xaxis()
    axes.set_xlabel("Lambda (the penalty falls to the right)")
