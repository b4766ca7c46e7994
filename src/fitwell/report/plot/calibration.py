"""Actual against predicted, by band."""

from collections.abc import Sequence

from matplotlib.figure import Figure

from fitwell.assess.calibration import Band
from fitwell.report.canvas import BLUE, GREY, WIDTH, canvas, chart
from fitwell.report.plot.intervals import error_bars


@chart
def calibration_bands(bands: Sequence[Band], what: str, size: tuple[float, float] = (WIDTH, 3.6)) -> Figure:
    figure, axes = canvas(*size)
    predicted = [band.predicted for band in bands]
    actual = [band.actual.value for band in bands]
    ends = [min(predicted + actual, default=0), max(predicted + actual, default=1)]
    axes.plot(ends, ends, color=GREY, linewidth=1, linestyle="--", label="actual = predicted")
    errors = error_bars([band.actual for band in bands])
    axes.errorbar(predicted, actual, errors, fmt="o", color=BLUE, elinewidth=1.2, label="band, with 95% interval")
    axes.locator_params(nbins=round(1.2 * size[0]))
    axes.set(title="Actual against predicted", xlabel=f"Predicted {what}", ylabel=f"Actual {what}")
    axes.legend(loc="upper left")  # the bands lie along the other diagonal
    return figure
