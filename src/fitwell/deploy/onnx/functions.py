"""The nodes' functions in ONNX. NaN is missing, as in NumPy.

onnxruntime has no tangent, arctangent or error function in double precision, so those are built from what it has.
"""

from collections.abc import Callable, Sequence
from functools import partial
from math import inf, nan, pi, sqrt

import numpy as np

from fitwell.deploy import series
from fitwell.deploy.onnx.builder import DOUBLE, FLOAT, Operand, Tensor
from fitwell.design.nodes import DATE_PARTS

MAX_TANGENT = 1e30  # its arctangent is π/2 to the last digit, and single precision still holds it
CALENDAR_YEARS = 400  # after which the Gregorian calendar repeats
CALENDAR_DAYS = 146_097  # in those years


def polynomial(x: Tensor, coefficients: Sequence[Operand]) -> Tensor:
    """By Horner's rule, from the constant term up."""
    total = x * 0 + coefficients[-1]
    for coefficient in reversed(coefficients[:-1]):
        total = total * x + coefficient
    return total


def finite(x: Tensor) -> Tensor:
    return x.then("IsInf").choose(nan, x)


def _operator(name: str) -> Callable[..., Tensor]:
    return lambda x, *others: x.then(name, *others)


def _unless_missing(name: str) -> Callable[[Tensor, Tensor], Tensor]:
    """An operator that might otherwise give a number, or false, for a NaN."""
    return lambda a, b: (a.then("IsNaN") | b.then("IsNaN")).choose(nan, a.then(name, b).cast(DOUBLE))


def _series_near_zero(x: Tensor, coefficients: Sequence[float], plain: Tensor) -> Tensor:
    return (x.then("Abs") < series.MAX_SERIES).choose(x * polynomial(x, coefficients), plain)


def _atan(x: Tensor) -> Tensor:
    """A guess θ in single precision, plus tan(atan x - θ), which leaves a third of the cube of the guess's error."""
    x = (x.then("Abs") <= MAX_TANGENT).choose(x, x.then("Sign") * MAX_TANGENT)
    guess = x.cast(FLOAT).then("Atan").cast(DOUBLE)
    sine = guess.then("Sin")
    cosine = guess.then("Cos")
    return guess + (x * cosine - sine) / (cosine + x * sine)


def _scaled_tail(z: Tensor) -> Tensor:
    return polynomial((-z + 4) / (z + 4), series.normal_tail()) / (z + 4)


def _normal_cdf(x: Tensor) -> Tensor:
    z = x.then("Abs")
    tail = z.then("Greater", series.MAX_Z).choose(0, (z * z * -0.5).then("Exp") * _scaled_tail(z))
    return (x < 0).choose(tail, -tail + 1)


def _normal_quantile(p: Tensor) -> Tensor:
    """Newton's method on the log of the smaller tail."""
    is_lower = p < 0.5
    tail = is_lower.choose(p, -p + 1)
    target = tail.then("Log")
    z = (target * -2 - series.QUANTILE_START).then("Sqrt")
    for _ in range(series.NEWTON_STEPS):
        scaled = _scaled_tail(z)
        z = z + (scaled.then("Log") - z * z * 0.5 - target) * scaled * sqrt(2 * pi)
    z = tail.then("Equal", 0).choose(inf, z)
    z = tail.then("Equal", 0.5).choose(0, z)
    return is_lower.choose(-z, z)


def _remainder(x: Tensor, divisor: int) -> Tensor:
    return x - (x / divisor).then("Floor") * divisor


def _date_part(part: str, days: Tensor) -> Tensor:
    """A day's month is searched for among those of the calendar's cycle that begins in 1970."""
    seconds = (days * 86_400).then("Round")
    day = (seconds / 86_400).then("Floor")
    if part == "hour":
        return _remainder((seconds / 3600).then("Floor"), 24)
    if part == "weekday":
        return _remainder(day + 3, 7) + 1
    months = np.arange(12 * CALENDAR_YEARS)
    first_days = months.astype("M8[M]").astype("M8[D]").astype(float)
    in_cycle = _remainder(day, CALENDAR_DAYS)
    month = days.builder.reached(in_cycle, first_days[1:])
    if part == "day":
        return in_cycle - month.take(first_days) + 1
    if part == "month":
        return day * 0 + month.take(months % 12 + 1.0)
    if part == "year":
        return (day / CALENDAR_DAYS).then("Floor") * CALENDAR_YEARS + month.take(months // 12 + 1970.0)
    raise NotImplementedError(part)


# The operators for each function that a node may call; any other is refused.
FUNCTIONS: dict[str, Callable[..., Tensor]] = {
    "+": _operator("Add"),
    "-": _operator("Sub"),
    "*": _operator("Mul"),
    "/": _operator("Div"),
    "**": _unless_missing("Pow"),
    "<": _unless_missing("Less"),
    "<=": _unless_missing("LessOrEqual"),
    "==": _unless_missing("Equal"),
    "log": _operator("Log"),
    "exp": _operator("Exp"),
    "log1p": lambda x: _series_near_zero(x, series.LOG1P, (x + 1).then("Log")),
    "expm1": lambda x: _series_near_zero(x, series.EXPM1, x.then("Exp") - 1),
    "sin": _operator("Sin"),
    "cos": _operator("Cos"),
    "tan": lambda x: x.then("Sin") / x.then("Cos"),
    "atan": _atan,
    "normal_cdf": _normal_cdf,
    "normal_quantile": _normal_quantile,
    "sqrt": _operator("Sqrt"),
    "abs": _operator("Abs"),
    "floor": _operator("Floor"),
    "min": _unless_missing("Min"),
    "max": _unless_missing("Max"),
    "fill": lambda a, b: a.then("IsNaN").choose(b, a),
    "missing": lambda x: x.then("IsNaN").cast(DOUBLE),
    "finite": finite,
    "where": lambda condition, x: condition.then("Abs").then("Greater", 0).choose(x, nan),
    **{part: partial(_date_part, part) for part in DATE_PARTS},
}
