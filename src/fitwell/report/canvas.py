"""The look that every chart shares. Figures are made without pyplot, so they need no display and leak no memory."""

import io
import re
import warnings
from collections.abc import Callable, Iterable, Sequence
from functools import wraps
from typing import Any, ParamSpec, TypeVar
from unicodedata import east_asian_width

import matplotlib
import numpy as np
from cycler import cycler
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.backends.backend_svg import FigureCanvasSVG
from matplotlib.dates import DateLocator
from matplotlib.figure import Figure
from matplotlib.ticker import ScalarFormatter

from fitwell.design.rounding import value_text
from fitwell.report.labels import label as label_of

P = ParamSpec("P")
R = TypeVar("R")

# Okabe and Ito's palette, which readers with any common colour blindness can tell apart.
BLUE, ORANGE, GREEN, RED, PURPLE, SKY = COLOURS = "#0072B2", "#E69F00", "#009E73", "#D55E00", "#CC79A7", "#56B4E9"
INK, GREY, PALE = "#1F2933", "#6B7785", "#DFE4EA"
WIDTH = 6.0  # inches: one of a page's two columns, so that text is the same size in every chart
_SAFE_DAYS = np.array(["1000", "5000"], "M8[D]").astype(float)  # no tick step takes these out of Matplotlib's range

_STYLE: Any = {
    "text.parse_math": False,  # a dollar sign in a user's label is a dollar sign
    "svg.fonttype": "none",  # text stays text, so the reader's fonts show any script
    "svg.hashsalt": "fitwell",
    "font.size": 9.5,
    "text.color": INK,
    "axes.titlesize": 10.5,
    "axes.titleweight": "bold",
    "axes.titlelocation": "left",
    "axes.titley": 1.0,  # searching for a title's place would measure every tick label again
    "axes.labelcolor": INK,
    "axes.edgecolor": GREY,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.prop_cycle": cycler(color=COLOURS),
    "axes.formatter.useoffset": False,
    "grid.color": "#EEF1F4",
    "xtick.color": GREY,
    "ytick.color": GREY,
    "xtick.labelcolor": INK,
    "ytick.labelcolor": INK,
    "legend.frameon": False,
    "lines.linewidth": 1.8,
    "lines.markersize": 4.5,
}


class _Separated(ScalarFormatter):
    """Thousands are separated on an axis that reaches five digits, so that years are left alone."""

    def format_ticks(self, values: list[float]) -> list[str]:
        plain = super().format_ticks(values)
        if not 1e4 <= max(map(abs, values), default=0) < 1e10 or any(value % 1 for value in values):
            return plain
        self.set_scientific(False)
        self.set_locs(values)
        return [self.fix_minus(f"{value + 0:,.0f}") for value in values]


def _mark_far_dates(axis: Axis) -> None:
    """Matplotlib fails if a margin or a round tick falls outside the years 1 to 9999, so near those we place ticks."""
    low, high = sorted(axis.get_view_interval())
    if _SAFE_DAYS[0] < low and high < _SAFE_DAYS[1]:
        return
    days = np.unique(np.floor(np.linspace(*axis.get_data_interval(), 4)))
    axis.set_ticks(days, [value_text(day, True) for day in days.tolist()])


def chart(draw: Callable[P, R]) -> Callable[P, R]:
    """Decorates every function that draws, so that it has Fitwell's style and leaves the user's settings alone."""

    @wraps(draw)
    def styled(*args: P.args, **kwargs: P.kwargs) -> R:
        with matplotlib.rc_context(_STYLE):
            result = draw(*args, **kwargs)
            for axes in result.axes if isinstance(result, Figure) else ():
                for axis in (axes.xaxis, axes.yaxis):
                    if type(axis.get_major_formatter()) is ScalarFormatter:
                        axis.set_major_formatter(_Separated())
                    elif isinstance(axis.get_major_locator(), DateLocator):
                        _mark_far_dates(axis)
                # Tick labels are otherwise made when the figure is drawn, outside this style.
                for label in (*axes.get_xticklabels(which="both"), *axes.get_yticklabels(which="both")):
                    label.set_parse_math("\\mathdefault" in label.get_text())
            return result

    return styled


class Canvas(Figure):
    """A figure that shows itself in a notebook even if pyplot was never imported."""

    def _repr_svg_(self) -> str:
        return svg(self)


def canvas(width: float = WIDTH, height: float = 3.6) -> tuple[Figure, Axes]:
    figure = Canvas((width, height), layout="constrained")
    return figure, figure.add_subplot()


def panels(count: int, across: int = 3, width: float = 3.2, height: float = 2.6) -> tuple[Figure, list[Axes]]:
    across = max(1, min(across, count))
    down = max(1, -(-count // across))
    figure = Canvas((width * across, height * down), layout="constrained")
    return figure, [figure.add_subplot(down, across, place + 1) for place in range(count)]


def short(label: str, most: int = 28) -> str:
    """A label cut in the middle, since names often differ only at their end."""
    label = "".join(letter if letter.isprintable() else " " for letter in label)
    return label if len(label) <= most else f"{label[: most * 2 // 3]}…{label[most * 2 // 3 - most + 1 :]}"


def named(column: str, most: int = 28) -> str:
    """A column as the user calls it, cut to fit."""
    return short(label_of(column), most)


def label_across(axes: Axes, places: Iterable[float], labels: Sequence[str], room: int = 60) -> None:
    """Ticks that slant if they would touch. `room` is the number of letters that fit along the axis."""
    widest = max((sum(1 + (east_asian_width(letter) in "WF") for letter in text) for text in labels), default=0)
    if (widest + 1) * len(labels) <= room:
        axes.set_xticks(list(places), labels)
    else:
        turn = 35 if 5 * len(labels) <= room else 60
        axes.set_xticks(list(places), labels, rotation=turn, ha="right", rotation_mode="anchor", fontsize=8)


def svg(figure: Figure) -> str:
    """The figure as an element to place in a page, where it takes the width of its container."""
    buffer = io.StringIO()
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the browser draws the text, with its own fonts
        # `savefig` would draw the whole figure twice, once only to lay it out.
        before, dpi, figure.dpi = figure.canvas, figure.dpi, 110
        printer: Any = FigureCanvasSVG(figure)
        try:
            printer.print_svg(buffer, metadata=dict.fromkeys(("Date", "Creator", "Format", "Type")))
        finally:
            figure.set_canvas(before)
            figure.dpi = dpi
    text = buffer.getvalue()
    return re.sub(r">\n\s*<", "><", text[text.index("<svg") :])
