"""Charts of a classifier, from `fw.metrics` and `fw.cutoff`."""

import numpy as np
from matplotlib.figure import Figure

from fitwell.assess.classification import Classification, Confusion
from fitwell.assess.cutoff import Cutoff
from fitwell.assess.metrics import Metrics
from fitwell.core.errors import FitwellError
from fitwell.core.words import figure as number
from fitwell.report.canvas import COLOURS, GREY, INK, RED, WIDTH, canvas, chart, short
from fitwell.report.plot.calibration import calibration_bands

_SIZE = (WIDTH, 3.6)  # inches
_MAX_NUMBERED = 8  # classes, past which the cells are too small for their figures


@chart
def roc(result: Metrics | Classification) -> Figure:
    """Sensitivity against 1 - specificity, for the event or for each of the six largest classes.

    Parameters
    ----------
    result
        From `fw.metrics`, for a target with classes.

    Examples
    --------
    >>> fw.plot.roc(fw.metrics(classifier, held_out))
    """
    result = _classification(result)
    figure, axes = canvas(*_SIZE)
    axes.plot([0, 1], [0, 1], color=GREY, linewidth=1, linestyle="--")
    for curve in sorted(result.curves, key=lambda curve: -curve.share)[: len(COLOURS)]:
        label = f"AUC {curve.auc.value:.3f}: {short(curve.name, 20)}"
        axes.plot(np.r_[0, 1 - curve.specificity], np.r_[0, curve.sensitivity], label=label)
    if (table := result.confusion).cutoff is not None:
        axes.plot(
            1 - table.specificity[1], table.sensitivity[1], "o", color=RED, label=f"cut-off {number(table.cutoff)}"
        )
    axes.set(title="ROC curve", xlabel="1 - specificity", ylabel="Sensitivity")
    if result.curves:
        axes.legend(loc="lower right")
    return figure


@chart
def precision_recall(result: Metrics | Classification) -> Figure:
    """Precision against recall. Dashed lines mark each class's share, which is the precision of a guess.

    Parameters
    ----------
    result
        From `fw.metrics`, for a target with classes.

    Examples
    --------
    >>> fw.plot.precision_recall(fw.metrics(classifier, held_out))
    """
    result = _classification(result)
    figure, axes = canvas(*_SIZE)
    for curve, colour in zip(sorted(result.curves, key=lambda curve: -curve.share), COLOURS, strict=False):
        label = f"average {curve.average_precision:.3f}: {short(curve.name, 20)}"
        axes.plot(
            np.r_[0, curve.sensitivity],
            np.r_[curve.precision[0], curve.precision],
            color=colour,
            label=label,
            drawstyle="steps-pre" if len(curve.cutoffs) < 60 else "default",
        )
        axes.axhline(curve.share, color=colour, linewidth=0.8, linestyle="--")
    if (table := result.confusion).cutoff is not None and np.isfinite(table.precision[1]):
        axes.plot(table.sensitivity[1], table.precision[1], "o", color=RED, label=f"cut-off {number(table.cutoff)}")
    axes.set(title="Precision and recall", xlabel="Recall", ylabel="Precision", ylim=(0, 1.03))
    if result.curves:
        axes.legend(loc="best")
    return figure


def reliability(result: Metrics | Classification) -> Figure:
    """Calibration: the share of events against the predicted probability, in bands.

    Parameters
    ----------
    result
        From `fw.metrics`, for a target with classes.

    Examples
    --------
    >>> fw.plot.reliability(fw.metrics(classifier, held_out))
    """
    return calibration_bands(_classification(result).calibration, "probability", _SIZE)


@chart
def confusion(result: Metrics | Classification | Cutoff | Confusion) -> Figure:
    """The confusion matrix. Each cell is shaded by its share of the actual class.

    Parameters
    ----------
    result
        From `fw.metrics` or `fw.cutoff`.

    Examples
    --------
    >>> fw.plot.confusion(fw.metrics(classifier, held_out))
    """
    table = (
        result
        if isinstance(result, Confusion)
        else (result if isinstance(result, Cutoff) else _classification(result)).confusion
    )
    count = len(table.classes)
    totals = table.matrix.sum(axis=1, keepdims=True)
    shares = table.matrix / np.where(totals > 0, totals, 1)
    figure, axes = canvas(*(max(side, 0.2 * count) for side in _SIZE))
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1, aspect="auto", interpolation="none")
    for (down, across), share in np.ndenumerate(shares) if count <= _MAX_NUMBERED else ():
        weight = float(table.matrix[down, across])
        text = f"{weight:,.0f}" if weight.is_integer() else number(weight)
        text += f"\n{share:.0%}" if count <= 5 else ""
        axes.text(across, down, text, ha="center", va="center", color="white" if share > 0.6 else INK)
    labels = [short(name, 16) for name in table.classes]
    axes.set_xticks(range(count), labels, rotation=0 if sum(map(len, labels)) < 36 else 90)
    axes.set_yticks(range(count), labels)
    at = "" if table.cutoff is None else f" at a cut-off of {number(table.cutoff)}"
    axes.set(title=f"Confusion matrix{at}", xlabel="Predicted", ylabel="Actual")
    axes.grid(False)
    return figure


@chart
def cutoffs(result: Metrics | Classification) -> Figure:
    """What each cut-off would give.

    Parameters
    ----------
    result
        From `fw.metrics`, for two classes.

    Examples
    --------
    >>> fw.plot.cutoffs(fw.metrics(classifier, held_out))
    """
    result = _classification(result)
    if result.confusion.cutoff is None or not result.curves:
        raise FitwellError("Cut-offs need a target of two classes, and rows of both.")
    figure, axes = canvas(*_SIZE)
    curve = result.curves[0]
    for name in ("sensitivity", "specificity", "precision"):
        axes.plot(curve.cutoffs, getattr(curve, name), label=name)
    axes.axvline(result.confusion.cutoff, color=RED, linewidth=1, linestyle="--")
    axes.set(title="The choice of cut-off", xlabel="Cut-off", ylim=(0, 1.03))
    figure.legend(loc="outside lower center", ncols=3)
    return figure


@chart
def decision_curve(result: Metrics | Classification) -> Figure:
    """The net benefit of acting on the model's predictions at each threshold, beside acting on all rows or on none.

    Parameters
    ----------
    result
        From `fw.metrics`, for two classes.

    Examples
    --------
    >>> fw.plot.decision_curve(fw.metrics(classifier, held_out))
    """
    curve = _classification(result).decision_curve()
    figure, axes = canvas(*_SIZE)
    axes.plot(curve["threshold"], curve["model"], label="By the model")
    axes.plot(curve["threshold"], curve["all"], linewidth=1.2, label="On all rows")
    axes.axhline(0, color=GREY, linewidth=1, linestyle="--", label="On none")
    top = curve["model", "all"].to_numpy().max()
    axes.set(title="Decision curve", xlabel="Probability from which one acts", ylabel="Net benefit")
    axes.set(xlim=(0, None), ylim=(-0.15 * top, 1.1 * top) if top > 0 else None)
    axes.legend(loc="upper right")
    return figure


def _classification(result: Metrics | Classification) -> Classification:
    found = result.classification if isinstance(result, Metrics) else result
    if not isinstance(found, Classification):
        raise FitwellError("This chart needs the result of fw.metrics(model, data), for a target with classes.")
    return found
