"""The look that every chart shares. Figures are made without pyplot, so they need no display and leak no memory."""

import io
import re
import warnings
from collections.abc import Callable, Iterable, Sequence
from contextvars import ContextVar
from functools import wraps
from html import escape
from math import ceil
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
from matplotlib.text import Text
from matplotlib.ticker import ScalarFormatter

from fitwell.core.errors import FitwellError
from fitwell.design.rounding import value_text
from fitwell.report.labels import label as label_of

P = ParamSpec("P")
R = TypeVar("R")

# Okabe and Ito's palette, which readers with any common colour blindness can tell apart.
COLOURS = ("#0072B2", "#E69F00", "#009E73", "#D55E00", "#CC79A7", "#56B4E9")
BLUE, ORANGE, GREEN, RED, PURPLE, SKY = COLOURS  # the same by name
INK = "#1F2933"  # of text
GREY = "#6B7785"  # of axes, and of what is shown for reference
PALE = "#DFE4EA"  # of faint lines and outlines
WIDTH = 6.0  # inches: one of a page's two columns, so that text is the same size in every chart
_PAD = 0.35  # around a chart, in font sizes: about that of the constrained layout
_SAFE_DAYS = np.array(["1000", "5000"], "M8[D]").astype(float)  # no tick step takes these out of Matplotlib's range

# Matplotlib's settings, applied only while a chart is drawn.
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


def _finish(axes: Axes) -> None:
    for axis in (axes.xaxis, axes.yaxis):
        if type(axis.get_major_formatter()) is ScalarFormatter:
            axis.set_major_formatter(_Separated())
        elif isinstance(axis.get_major_locator(), DateLocator):
            _mark_far_dates(axis)
    # Tick labels are otherwise made when the figure is drawn, and a user's axes made their titles, outside this style.
    for label in (*axes.get_xticklabels(which="both"), *axes.get_yticklabels(which="both")):
        label.set_parse_math("\\mathdefault" in label.get_text())
    for text in (*axes.get_children(), axes.xaxis.label, axes.yaxis.label):
        if isinstance(text, Text):
            text.set_parse_math(False)


def chart(draw: Callable[P, R]) -> Callable[P, R]:
    """Decorates every function that draws, so that it has Fitwell's style and leaves the user's settings alone."""

    @wraps(draw)
    def styled(*args: P.args, **kwargs: P.kwargs) -> R:
        with matplotlib.rc_context(_STYLE):
            result = draw(*args, **kwargs)
            if isinstance(result, Figure):
                for axes in result.given if isinstance(result, _Borrowed) else result.axes:
                    _finish(axes)
            return result

    return styled


class Canvas(Figure):
    """A figure that shows itself in a notebook even if pyplot was never imported."""

    def _repr_svg_(self) -> str:
        return svg(self)


GivenAxes = Axes | Sequence[Axes]


class _Borrowed(Figure):
    """Stands in for the figure of a chart that is drawn on a user's axes. That figure may hold other charts, so what
    would go around its edges goes on those axes.
    """

    def __init__(self, given: list[Axes]):
        super().__init__()
        self.given = given

    def divided(self, count: int, down: int, across: int) -> list[Axes]:
        """The axes for so many panels. A single one gives up its place to them."""
        if len(self.given) == 1 < count and (place := self.given[0].get_subplotspec()) is not None:
            grid = place.subgridspec(down, across)
            owner = self.given[0].figure
            self.given[0].set_axis_off()
            self.given = [owner.add_subplot(grid[panel]) for panel in range(count)]
        if len(self.given) != count:
            raise FitwellError(f"`ax` must be one subplot, or an Axes for each panel, and this chart has {count}.")
        return self.given

    def legend(self, *args: Any, **options: Any) -> Any:
        return self.given[0].legend(*args, **options | {"loc": "best", "ncols": 1, "fontsize": "small"})

    def suptitle(self, t: str, **options: Any) -> Any:
        return self.given[0].set_title(f"{t}\n{self.given[0].get_title('left')}")

    def supxlabel(self, t: str, **options: Any) -> Any:
        return self.given[-1].set_xlabel(f"{self.given[-1].get_xlabel()}\n{t}".strip(), fontsize="small")

    def supylabel(self, t: str, **options: Any) -> Any:
        return self.given[0].set_ylabel(t)

    def colorbar(self, *args: Any, **options: Any) -> Any:
        return self.given[0].figure.colorbar(*args, **options)


# The axes that a user gave as `ax`, while a chart draws on them.
_BORROWED: ContextVar[_Borrowed | None] = ContextVar("borrowed", default=None)


def drawn_on(ax: GivenAxes, draw: Callable[[], Figure]) -> Figure:
    """Draw a chart on a user's axes, which `canvas` and `panels` then give. Returns the user's figure."""
    given = list(np.ravel(np.array(ax, object)))
    if not given or not all(isinstance(axes, Axes) for axes in given):
        raise FitwellError(f"`ax` must be a matplotlib Axes, or one for each panel, not {type(ax).__name__}.")
    token = _BORROWED.set(_Borrowed(given))
    try:
        draw()
    finally:
        _BORROWED.reset(token)
    figure: Figure = given[0].get_figure(root=True)
    return figure


def canvas(width: float = WIDTH, height: float = 3.6) -> tuple[Figure, Axes]:
    figure, (axes,) = panels(1, 1, width, height)
    return figure, axes


def panels(count: int, across: int = 3, width: float = 3.2, height: float = 2.6) -> tuple[Figure, list[Axes]]:
    across = max(1, min(across, count))
    down = max(1, ceil(count / across))
    if (borrowed := _BORROWED.get()) is not None:
        return borrowed, borrowed.divided(count, down, across)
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
        before = figure.canvas
        dpi = figure.dpi
        engine = figure.get_layout_engine()
        if _is_plain(figure):
            figure.set_layout_engine("tight", pad=_PAD, h_pad=2 * _PAD, w_pad=2 * _PAD)
        figure.dpi = 110
        printer: Any = FigureCanvasSVG(figure)
        try:
            printer.print_svg(buffer, metadata=dict.fromkeys(("Date", "Creator", "Format", "Type")))
        finally:
            figure.set_canvas(before)
            figure.dpi = dpi
            figure.set_layout_engine(engine)
    text = buffer.getvalue()
    element = re.sub(r">\n\s*<", "><", text[text.index("<svg") :])
    return element.replace("<svg", f'<svg role="img" aria-label="{escape(_accessible_name(figure))}"', 1)


def _is_plain(figure: Figure) -> bool:
    """Whether it has only subplots. The tight layout then serves, and takes half as long as the constrained."""
    are_subplots = all(axes.get_subplotspec() and axes.get_aspect() == "auto" for axes in figure.axes)
    return are_subplots and not (figure.legends or figure.texts)


def _accessible_name(figure: Figure) -> str:
    """The figure's titles, and then what its first axes measure."""
    titles = [figure.get_suptitle(), *(ax.get_title("left") for ax in figure.axes)]
    measures = [" against ".join(filter(None, [ax.get_ylabel(), ax.get_xlabel()])) for ax in figure.axes[:1]]
    return ". ".join(filter(None, [*titles, *measures])) or "Chart"


def png(figure: Figure) -> bytes:
    """The figure as a picture that is sharp in print."""
    buffer = io.BytesIO()
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the table beside the chart has every label
        figure.savefig(buffer, format="png", dpi=160)
    return buffer.getvalue()
