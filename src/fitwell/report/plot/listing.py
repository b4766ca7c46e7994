"""The frame of a chart that has a line for each of some names."""

from collections.abc import Sequence

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from fitwell.report.canvas import canvas


def listing(labels: Sequence[str], step: float = 0.27) -> tuple[Figure, Axes]:
    """Name i is at y = i, and the first is at the top. Each adds `step` inches."""
    figure, axes = canvas(height=1.3 + step * max(len(labels), 2))
    axes.set_yticks(range(len(labels)), labels)
    axes.set_ylim(max(len(labels), 1) - 0.4, -0.6)
    axes.yaxis.grid(False)
    return figure, axes
