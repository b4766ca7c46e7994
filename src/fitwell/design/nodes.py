"""Expressions over columns, as plain data. Everything that a design has learned is a constant in one of these nodes.

A node's value is a number, or missing. `evaluate` computes it in NumPy, and the exports write it in other languages.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated, Any, Literal, TypeVar, assert_never, cast

import numpy as np
import polars as pl
from scipy import special

from fitwell.core.arrays import Floats, Ints
from fitwell.table.values import coded, numbers, reached

T = TypeVar("T")


@dataclass(frozen=True)
class Column:
    """A column of numbers or dates (as days from 1970), or the text that a `Lookup` reads."""

    name: str
    kind: Literal["column"] = "column"


@dataclass(frozen=True)
class Constant:
    value: float
    kind: Literal["constant"] = "constant"


@dataclass(frozen=True)
class Call:
    """One of `FUNCTIONS`. All but `fill` and `missing` are missing wherever an argument is."""

    function: str
    arguments: tuple["Node", ...]
    kind: Literal["call"] = "call"

    def __post_init__(self) -> None:
        if self.function not in FUNCTIONS:
            raise ValueError(f"unknown function {self.function!r}")


@dataclass(frozen=True)
class Lookup:
    """The value that goes with the argument's key: `other` for a key that is not listed, and `missing` for none.

    Keys are all text, and the argument then a text `Column`, or all numbers in rising order. None is a missing value.
    """

    argument: "Node"
    keys: tuple[str, ...] | tuple[float, ...]
    values: tuple[float, ...]
    other: float | None = None
    missing: float | None = None
    kind: Literal["lookup"] = "lookup"

    @property
    def reads_text(self) -> bool:
        return bool(self.keys) and isinstance(self.keys[0], str)

    @cached_property
    def table(self) -> dict[Any, float]:
        return dict(zip(self.keys, self.values, strict=True))

    @cached_property
    def arrays(self) -> tuple[Floats, Floats]:
        """Keys that are numbers, and then NaN; and the values, and then `other` and `missing`."""
        return np.array([*self.keys, np.nan]), np.array([*self.values, self.other, self.missing], float)


@dataclass(frozen=True)
class Cut:
    """The number of `breaks` that the argument has reached: a band includes its lower end."""

    argument: "Node"
    breaks: tuple[float, ...]
    kind: Literal["cut"] = "cut"


@dataclass(frozen=True)
class Curve:
    """A polynomial in each band: Σ_k coefficients[band][k] × (x - origins[band])^k, with bands as in `Cut`."""

    argument: "Node"
    breaks: tuple[float, ...]
    origins: tuple[float, ...]
    coefficients: tuple[tuple[float, ...], ...]
    kind: Literal["curve"] = "curve"

    @cached_property
    def array(self) -> Floats:
        return np.array(self.coefficients)


class _ByKind:
    """Tells pydantic to choose a node's class by its `kind`, without importing pydantic until a file is read."""

    def __get_pydantic_core_schema__(self, source: Any, handler: Any) -> Any:
        from pydantic import Discriminator

        return handler(Annotated[source, Discriminator("kind")])


BY_KIND = _ByKind()  # marks the union of nodes for pydantic
Node = Annotated[Column | Constant | Call | Lookup | Cut | Curve, BY_KIND]


def _test(compare: Callable[[Floats, Floats], Any]) -> Callable[[Floats, Floats], Floats]:
    return lambda a, b: np.where(np.isnan(a) | np.isnan(b), np.nan, compare(a, b))


def _date_part(part: Callable[[Any], Any]) -> Callable[[Floats], Floats]:
    def of(days: Floats) -> Floats:
        moments = np.round(np.nan_to_num(days) * 86_400).astype("datetime64[s]")
        return np.where(np.isnan(days), np.nan, part(moments))

    return of


def _count(moments: Any, unit: str) -> Any:
    return moments.astype(f"datetime64[{unit}]").astype(np.int64)


# Functions of a date, which is held as days from 1970.
DATE_PARTS = {
    "year": _date_part(lambda t: _count(t, "Y") + 1970),
    "month": _date_part(lambda t: _count(t, "M") % 12 + 1),
    "day": _date_part(lambda t: _count(t, "D") - _count(t.astype("datetime64[M]"), "D") + 1),
    "weekday": _date_part(lambda t: (_count(t, "D") + 3) % 7 + 1),  # Monday is 1
    "hour": _date_part(lambda t: _count(t, "h") % 24),
}

# All that a `Call` may name, so that loading a file can run nothing else.
FUNCTIONS: dict[str, Callable[..., Floats]] = {
    "+": np.add,
    "-": np.subtract,
    "*": np.multiply,
    "/": np.divide,
    "**": lambda a, b: np.where(np.isnan(a) | np.isnan(b), np.nan, np.power(a, b)),
    "<": _test(np.less),
    "<=": _test(np.less_equal),
    "==": _test(np.equal),
    "log": np.log,
    "exp": np.exp,
    "log1p": np.log1p,
    "expm1": np.expm1,
    "sin": np.sin,
    "cos": np.cos,
    "tan": np.tan,
    "atan": np.arctan,
    "normal_cdf": special.ndtr,
    "normal_quantile": special.ndtri,
    "sqrt": np.sqrt,
    "abs": np.abs,
    "floor": np.floor,
    "min": np.minimum,
    "max": np.maximum,
    "fill": lambda a, b: np.asarray(np.where(np.isnan(a), b, a)),
    "missing": lambda a: np.isnan(a).astype(float),
    "finite": lambda a: np.where(np.isfinite(a), a, np.nan),
    "where": lambda condition, a: np.where(np.abs(condition) > 0, a, np.nan),
    **DATE_PARTS,
}


def call(function: str, *arguments: Node | float) -> Call:
    return Call(function, tuple(Constant(float(a)) if isinstance(a, int | float) else a for a in arguments))


def parts_of(node: Node) -> tuple[Node, ...]:
    """The nodes whose values a node takes directly."""
    if isinstance(node, Column | Constant):
        return ()
    return node.arguments if isinstance(node, Call) else (node.argument,)


def with_parts(node: Node, parts: Sequence[Node]) -> Node:
    """The same operation on other `parts_of`."""
    if isinstance(node, Column | Constant):
        return node
    return replace(node, arguments=tuple(parts)) if isinstance(node, Call) else replace(node, argument=parts[0])


def columns_of(node: Node) -> list[str]:
    """The columns that a node reads, in order, each once."""
    if isinstance(node, Column):
        return [node.name]
    return list(dict.fromkeys(name for part in parts_of(node) for name in columns_of(part)))


def evaluate(node: Node, frame: pl.DataFrame) -> Floats:
    """A value for each row, NaN where it is missing. It may be a view of the frame, so do not write to it."""
    match node:
        case Column():
            return _read(numbers, frame, node.name)
        case Constant():
            return np.ndarray(len(frame), float, np.float64(node.value), strides=0)  # `broadcast_to`, but quicker
        case Call("fill", (argument, Constant(value))):  # the commonest call, which mostly has nothing to do
            x = evaluate(argument, frame)
            return np.where(np.isnan(x), value, x) if np.count_nonzero(np.isnan(x)) else x
        case Call():
            arguments = [evaluate(argument, frame) for argument in node.arguments]
            with np.errstate(all="ignore"):
                return FUNCTIONS[node.function](*arguments)
        case Lookup():
            table, places = looked_up(node, frame)
            return table.take(places)
        case Cut():
            x = evaluate(node.argument, frame)
            return np.where(np.isnan(x), np.nan, reached(x, node.breaks))
        case Curve():
            return piecewise(node, node.array, evaluate(node.argument, frame))
        case _:
            assert_never(node)


def piecewise(curve: Curve, coefficients: Floats, x: Floats) -> Floats:
    """A curve with other coefficients, by band and power. Any further axes of theirs follow the rows'."""
    band = reached(x, curve.breaks)
    distance = (x - np.take(curve.origins, band)).reshape(-1, *[1] * (coefficients.ndim - 2))
    total: Floats = 0.0 * distance
    with np.errstate(all="ignore"):
        for power in reversed(range(coefficients.shape[1])):
            total = total * distance + coefficients[:, power].take(band, axis=0)
    return total


# A frame that many nodes read, and what converts each of its columns once.
_SHARED: ContextVar[tuple[pl.DataFrame | None, Any]] = ContextVar("shared", default=(None, None))


@contextmanager
def reading_once(frame: pl.DataFrame) -> Iterator[None]:
    """Meanwhile, the nodes that read one column of this frame share the work of making it an array."""
    shared, converted = _SHARED.get()
    token = _SHARED.set((frame, converted if frame is shared else {}))
    try:
        yield
    finally:
        _SHARED.reset(token)


def _read(convert: Callable[[pl.Series], T], frame: pl.DataFrame, name: str) -> T:
    shared, converted = _SHARED.get()
    if frame is not shared:
        return convert(frame.get_column(name))
    if (convert, name) not in converted:
        converted[convert, name] = convert(frame.get_column(name))
    return cast(T, converted[convert, name])


def looked_up(node: Lookup, frame: pl.DataFrame) -> tuple[Floats, Ints]:
    """A lookup's values, as a short table and each row's place in it."""
    if not node.keys and isinstance(node.argument, Column):  # a column that was empty in training, of either kind
        return np.array([node.other, node.missing], float), frame[node.argument.name].is_null().cast(int).to_numpy()
    if node.reads_text:
        assert isinstance(node.argument, Column)
        labels, places = _read(coded, frame, node.argument.name)
        return np.array([*(node.table.get(label, node.other) for label in labels), node.missing], float), places
    x = evaluate(node.argument, frame)
    count = len(node.keys)
    keys, values = node.arrays
    places = np.searchsorted(keys[:-1], x)
    places[keys.take(places) != x] = count
    places[np.isnan(x)] = count + 1
    return values, places
