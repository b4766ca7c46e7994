"""Models side by side."""

from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from fitwell.core.metrics import Z95, Estimate
from fitwell.report.canvas import BLUE, GREY, ORANGE, WIDTH, canvas, chart


@chart
def interval_chart(estimates: dict[str, Estimate], marked: str, title: str) -> Figure:
    """Shares with their 95% intervals, the first at the top."""
    figure, axes = canvas(WIDTH, 1.3 + 0.28 * len(estimates))
    axes.axvline(0, color=GREY, linewidth=1)
    for place, (name, estimate) in enumerate(estimates.items()):
        colour, mark = (ORANGE, "D") if name == marked else (BLUE, "o")
        axes.errorbar(estimate.value, place, xerr=Z95 * estimate.se, fmt=mark, color=colour, elinewidth=1.4)
    axes.set_yticks(range(len(estimates)), [f"{name} (chosen)" if name == marked else name for name in estimates])
    axes.set(title=title, xlabel="Share of the baseline's loss, with 95% interval", ylim=(len(estimates) - 0.5, -0.5))
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    axes.locator_params(axis="x", nbins=6)
    return figure
