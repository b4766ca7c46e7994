"""Charts of drift."""

from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from fitwell.deploy.monitor.results import Relation, Shift
from fitwell.report.canvas import BLUE, GREY, RED, canvas, chart, short
from fitwell.report.plot.intervals import Bounded, error_bars
from fitwell.report.plot.listing import listing


@chart
def shares(shift: Shift) -> Figure:
    """The bins' shares of the exposure, in training and now."""
    kept = [i for i, pair in enumerate(zip(shift.before, shift.now, strict=True)) if max(pair) > 0]
    figure, axes = listing([short(shift.labels[i]) for i in kept], 0.2)
    places = np.arange(len(kept))
    axes.barh(places - 0.2, np.take(shift.before, kept), 0.4, color=GREY, alpha=0.55, label="training")
    axes.barh(places + 0.2, np.take(shift.now, kept), 0.4, color=RED if shift.reasons else BLUE, label="new rows")
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    axes.set(title=short(shift.name, 40), xlabel="Share of the exposure")
    figure.legend(loc="outside upper right", ncols=2)
    return figure


@chart
def relation(found: Relation, measure: str, source: str) -> Figure:
    """Actual against expected along a column, in training and now, with 95% intervals."""
    figure, axes = listing([short(level.label) for level in found.bins], 0.22)
    places = np.arange(len(found.bins))
    for side, label, colour, estimates in (
        (-0.15, source, GREY, [level.before for level in found.bins]),
        (0.15, "new rows", RED if found.alarm else BLUE, [level.now for level in found.bins]),
    ):
        errors = error_bars(estimates)
        axes.errorbar([e.value for e in estimates], places + side, None, errors, "o", color=colour, label=label)
    axes.axvline(1 if "/" in measure else 0, color=GREY, linewidth=1, linestyle="--")
    # One bin of a few rows would otherwise set the scale.
    widest = 6 * np.nanmedian([level.now.se for level in found.bins])
    if ends := [
        end for b in found.bins if b.now.se <= widest for end in (b.now.low, b.now.high, float("/" in measure))
    ]:
        margin = 0.15 * (max(ends) - min(ends)) or 1
        axes.set_xlim(min(ends) - margin, max(ends) + margin)
    axes.set(title=short(found.name, 40), xlabel=short(f"{measure} {found.label and f'for {found.label}'}", 50))
    figure.legend(loc="outside upper right", ncols=2)
    return figure


@chart
def over_time(labels: Sequence[str], values: Sequence[Bounded], before: float, what: str) -> Figure:
    figure, axes = canvas(height=3.2)
    places = np.arange(len(labels))
    step = -(-len(labels) // 12)
    axes.errorbar(places, [v.value for v in values], error_bars(values), fmt="o-", color=BLUE, elinewidth=1)
    axes.axhline(before, color=GREY, linewidth=1, linestyle="--", label="training")
    axes.set_xticks(places[::step], [short(label, 18) for label in labels[::step]], rotation=45, ha="right")
    axes.set_title(short(what[:1].upper() + what[1:], 50))
    figure.legend(loc="outside upper right")
    return figure
