"""Kaplan-Meier curves against predictions."""

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from fitwell.assess.metrics import Metrics
from fitwell.assess.survival_scores import SurvivalFit
from fitwell.core.errors import FitwellError
from fitwell.report.canvas import BLUE, GREEN, GREY, ORANGE, RED, canvas, chart, named

# The label and colour of each risk group, by their number.
_GROUPS = {
    1: {"all rows": BLUE},
    2: {"lower risk": BLUE, "higher risk": RED},
    3: {"low risk": BLUE, "middle": ORANGE, "high risk": RED},
    4: {"lowest risk": BLUE, "lower": GREEN, "higher": ORANGE, "highest risk": RED},
}


def group_names(fit: SurvivalFit) -> list[str]:
    return list(_GROUPS.get(len(fit.groups), ()))


@chart
def survival(result: Metrics | SurvivalFit) -> Figure:
    """Kaplan-Meier curves with 95% bands, beside the mean predicted survival, in groups of predicted risk.

    Parameters
    ----------
    result : Metrics
        From `fw.metrics`, of a model of a time to an event.

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> fw.plot.survival(fw.metrics(cox, data))
    """
    fit = result if isinstance(result, SurvivalFit) else result.survival
    if fit is None:
        raise FitwellError("Survival curves are for a time to an event. Give the fw.metrics of such a model.")
    figure, axes = canvas()
    for group, (name, colour) in zip(fit.groups, _GROUPS.get(len(fit.groups), {}).items(), strict=True):
        times = np.array(fit.times[: len(group.observed)])
        axes.fill_between(times, group.low, group.high, step="post", color=colour, alpha=0.12, linewidth=0)
        axes.step(times, group.observed, where="post", color=colour, linewidth=1.5, label=name)
        axes.plot(times, group.predicted, color=colour, linewidth=1.5, linestyle="--")
    axes.plot([], [], color=GREY, linewidth=1.5, linestyle="--", label="predicted")
    axes.axvline(fit.horizon, color=GREY, linewidth=1, linestyle=":", label="horizon")
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.set(title="Kaplan-Meier against predicted", xlabel=named(fit.duration), ylabel="Still without the event")
    axes.set_xlim(left=0)
    figure.legend(loc="outside right center")
    return figure
