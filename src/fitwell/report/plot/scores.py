"""Models side by side."""

from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from fitwell.core.metrics import Z95, Estimate
from fitwell.report.canvas import BLUE, GREY, ORANGE, chart
from fitwell.report.plot.listing import listing


@chart
def interval_chart(estimates: dict[str, Estimate], marked: str, title: str) -> Figure:
    """Shares with their 95% intervals, the first at the top."""
    figure, axes = listing([f"{name} (chosen)" if name == marked else name for name in estimates])
    axes.axvline(0, color=GREY, linewidth=1)
    for place, (name, estimate) in enumerate(estimates.items()):
        colour, mark = (ORANGE, "D") if name == marked else (BLUE, "o")
        axes.errorbar(estimate.value, place, xerr=Z95 * estimate.se, fmt=mark, color=colour, elinewidth=1.4)
    axes.set(title=title, xlabel="Share of the baseline's loss, with 95% interval")
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    axes.locator_params(axis="x", nbins=6)
    return figure
