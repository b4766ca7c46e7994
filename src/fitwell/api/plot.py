"""Charts of models and results, as matplotlib figures. Each takes `ax`, to draw in a figure of your own."""

from collections.abc import Callable, Collection, Sequence
from functools import cache, wraps
from inspect import Parameter, getdoc, signature
from numbers import Integral, Real
from types import NoneType, UnionType
from typing import Annotated, Any, Union, get_args, get_origin

import numpy as np
from matplotlib.figure import Figure

from fitwell.api.given import or_saved
from fitwell.core.errors import FitwellError, suggestion
from fitwell.report import plot
from fitwell.report.canvas import GivenAxes, drawn_on

__all__ = plot.__all__

# What may be given where a signature names one of these, such as NumPy's integers for `int`.
_ALSO_ACCEPTED: dict[type, type] = {int: Integral, float: Real}
# What every chart's docstring gains between its own parameters and its examples.
_AX_AND_RESULT = """
ax
    A matplotlib Axes to draw on, or one for each panel. By default the chart makes its own figure.

Returns
-------
matplotlib.figure.Figure"""


@cache
def __getattr__(name: str) -> Callable[..., Figure]:
    if name not in __all__:
        raise AttributeError(f"fitwell.plot has no chart {name!r}")
    return _public(getattr(plot, name))


def __dir__() -> list[str]:
    return __all__


def _public(draw: Callable[..., Figure]) -> Callable[..., Figure]:
    """The chart with `ax`, for saved models too, and with its arguments checked against its signature."""
    own = signature(draw)

    @wraps(draw)
    def checked(*args: Any, ax: GivenAxes | None = None, **kwargs: Any) -> Figure:
        for name in kwargs.keys() - own.parameters.keys():
            raise FitwellError(f"plot.{draw.__name__} has no option `{name}`. {suggestion(name, own.parameters)}")
        try:
            arguments = own.bind(*args, **kwargs).arguments
        except TypeError as error:
            raise FitwellError(f"plot.{draw.__name__} takes {', '.join(own.parameters)}: {error}.") from None
        for name, value in arguments.items():
            _require_type(f"`{name}` of plot.{draw.__name__}", value, own.parameters[name].annotation)
        return draw(**arguments) if ax is None else drawn_on(ax, lambda: draw(**arguments))

    ax = Parameter("ax", Parameter.KEYWORD_ONLY, default=None, annotation=GivenAxes | None)
    checked.__signature__ = own.replace(parameters=[*own.parameters.values(), ax])  # type: ignore[attr-defined]
    before, heading, examples = (getdoc(draw) or "").partition("\n\nExamples\n")
    checked.__doc__ = before + _AX_AND_RESULT + heading + examples
    chart = or_saved(checked)
    chart.__module__ = __name__  # where pickle will find it
    return chart


def _require_type(what: str, value: object, annotation: Any) -> None:
    members = get_args(annotation) if get_origin(annotation) in (Union, UnionType) else (annotation,)
    classes = [_class_of(member) for member in members]
    if any(_is_of(value, member) for member in classes):
        return
    names = " or ".join(member.__name__ for member in classes if member is not NoneType)
    raise FitwellError(f"{what} must be {names}, not {type(value).__name__}. See help() on the chart.")


def _class_of(annotation: Any) -> Any:
    origin = get_origin(annotation)
    return _class_of(get_args(annotation)[0]) if origin is Annotated else origin or annotation


def _is_of(value: object, kind: Any) -> bool:
    if kind is Any:
        return True
    if kind in (Sequence, tuple, np.ndarray):
        return isinstance(value, Collection) and not isinstance(value, str)
    return isinstance(value, _ALSO_ACCEPTED.get(kind, kind))
