"""The nodes' functions in SQL. Each takes names or literals, and gives a name."""

from collections.abc import Callable
from functools import partial
from math import pi, sqrt

from fitwell.deploy import series
from fitwell.deploy.sql.expressions import LARGEST, Expressions
from fitwell.design.nodes import DATE_PARTS

MAX_EXPONENT = 709.78  # above it exp overflows, and some engines raise
MIN_EXPONENT = -700.0  # a little below it exp underflows, and some engines raise


def _case(branches: str) -> Callable[..., str]:
    """A function that is one CASE, of `{0}` and `{1}`."""

    def written(sql: Expressions, *arguments: str) -> str:
        words = {"zero": sql.value(0), "one": sql.value(1), "infinity": sql.dialect.infinity, "log": sql.dialect.log}
        words |= {"high": sql.value(MAX_EXPONENT), "low": sql.value(MIN_EXPONENT), "largest": sql.value(LARGEST)}
        return sql.name(f"CASE {branches.format(*arguments, **words)} END")

    return written


_log = _case("WHEN {0} > 0 THEN {log}({0}) WHEN {0} = 0 THEN -{infinity}")
_exp = _case("WHEN {0} > {high} THEN {infinity} WHEN {0} < {low} THEN {zero} ELSE EXP({0})")
_min = _case("WHEN {0} <= {1} THEN {0} WHEN {0} > {1} THEN {1}")


def _divide(sql: Expressions, a: str, b: str) -> str:
    quotient = sql.quotient(a, f"NULLIF({b}, 0)")
    if not sql.dialect.has_infinity:
        return sql.name(quotient)
    return sql.not_nan(f"CASE WHEN {b} = 0 THEN {a} * {sql.dialect.infinity} ELSE {quotient} END")


def _power(sql: Expressions, a: str, b: str) -> str:
    zero = sql.value(0)
    infinity = sql.dialect.infinity
    size = sql.not_nan(f"CASE WHEN {a} <> 0 THEN {b} * {sql.dialect.log}(ABS({a})) END")
    sign = f"CASE WHEN {a} < 0 AND FLOOR({b} / 2) * 2 <> {b} THEN -1 ELSE 1 END"
    return sql.name(
        f"CASE WHEN {a} IS NULL OR {b} IS NULL THEN NULL WHEN {b} = 0 THEN {sql.value(1)} "
        f"WHEN {a} = 0 AND {b} > 0 THEN {zero} WHEN {a} = 0 THEN {infinity} "
        f"WHEN {a} < 0 AND {a} >= {sql.value(-LARGEST)} AND FLOOR({b}) <> {b} THEN NULL "
        f"WHEN {size} > {sql.value(MAX_EXPONENT)} THEN {sign} * {infinity} "
        f"WHEN {size} < {sql.value(MIN_EXPONENT)} THEN {zero} "
        f"ELSE POWER({sql.name(a)}, {sql.name(b)}) END"
    )


def _expm1(sql: Expressions, x: str) -> str:
    return _series_near_zero(sql, x, series.EXPM1, f"{_exp(sql, x)} - 1")


def _log1p(sql: Expressions, x: str) -> str:
    return _series_near_zero(sql, x, series.LOG1P, _log(sql, sql.name(f"1 + {x}")))


def _series_near_zero(sql: Expressions, x: str, coefficients: tuple[float, ...], plain: str) -> str:
    """x times a polynomial, where the `plain` formula would lose its digits."""
    near = f"{x} * {sql.polynomial(sql.flushed(x), coefficients)}"
    return sql.name(f"CASE WHEN ABS({x}) < {sql.value(series.MAX_SERIES)} THEN {near} ELSE {plain} END")


def _normal_cdf(sql: Expressions, x: str) -> str:
    z = sql.flushed(sql.bounded(sql.name(f"ABS({x})"), ">", series.MAX_Z))
    tail = sql.name(f"EXP(-{z} * {z} / 2) * {_scaled_tail(sql, z)}")
    return sql.name(f"CASE WHEN {x} < {sql.value(-series.MAX_Z)} THEN 0 WHEN {x} < 0 THEN {tail} ELSE 1 - {tail} END")


def _normal_quantile(sql: Expressions, p: str) -> str:
    """Newton's method on log Φ(-z) = log of the smaller tail, which is concave, so the steps fall towards the root."""
    log = sql.dialect.log
    tail = _min(sql, p, sql.name(f"1 - {p}"))
    target = sql.name(f"CASE WHEN {tail} > 0 THEN {log}({tail}) END")
    z = sql.name(f"SQRT(-2 * {target} - {sql.value(series.QUANTILE_START)})")
    for _ in range(series.NEWTON_STEPS):
        scaled = _scaled_tail(sql, z)
        z = sql.name(f"{z} + ({log}({scaled}) - {z} * {z} / 2 - {target}) * {scaled} * {sql.value(sqrt(2 * pi))}")
    infinity = sql.dialect.infinity
    return sql.name(
        f"CASE WHEN {p} = 0 THEN -{infinity} WHEN {p} = 1 THEN {infinity} "
        f"WHEN {p} < {sql.value(0.5)} THEN -{z} ELSE {z} END"
    )


def _scaled_tail(sql: Expressions, z: str) -> str:
    """Φ(-z) exp(z² / 2) for z ≥ 0, to 13 digits. Few engines have an error function, and none is exact in the tail."""
    u = sql.name(f"(4 - {z}) / (4 + {z})")
    return sql.name(f"{sql.polynomial(u, series.normal_tail())} / (4 + {z})")


def _date_part(part: str, sql: Expressions, days: str) -> str:
    """By arithmetic alone, on years that begin in March so that the leap day comes last."""
    name = sql.name

    def whole(x: str, by: int) -> str:
        return f"FLOOR(({x}) / {sql.value(by)}) * {sql.value(1)}"  # in Spark, FLOOR gives an integer

    seconds = name(f"FLOOR({sql.finite(days)} * 86400 + {sql.value(0.5)})")
    day = name(whole(seconds, 86_400))
    if part == "hour":
        return name(f"{whole(seconds, 3600)} - 24 * {day}")
    if part == "weekday":
        return name(f"{day} + 4 - 7 * {whole(f'{day} + 3', 7)}")
    century = name(whole(f"4 * ({day} + 719468) + 3", 146_097))
    julian = name(f"{day} + 719468 + {century} - {whole(century, 4)}")  # as if every fourth year were a leap year
    year = name(whole(f"4 * {julian} + 3", 1461))
    of_year = name(f"{julian} - {whole(f'1461 * {year}', 4)}")
    month = name(whole(f"5 * {of_year} + 2", 153))
    if part == "day":
        return name(f"{of_year} + 1 - {whole(f'153 * {month} + 2', 5)}")
    return name(f"{year} + {whole(month, 10)}" if part == "year" else f"{month} + 3 - 12 * {whole(month, 10)}")


# The SQL for each function that a node may call; any other is refused.
FUNCTIONS: dict[str, Callable[..., str]] = {
    "+": lambda sql, a, b: sql.not_nan(f"{a} + {b}"),
    "-": lambda sql, a, b: sql.not_nan(f"{a} - {b}"),
    "*": lambda sql, a, b: sql.not_nan(sql.product(a, b)),
    "/": _divide,
    "**": _power,
    "<": _case("WHEN {0} < {1} THEN {one} WHEN {0} >= {1} THEN {zero}"),
    "<=": _case("WHEN {0} <= {1} THEN {one} WHEN {0} > {1} THEN {zero}"),
    "==": _case("WHEN {0} = {1} THEN {one} WHEN {0} <> {1} THEN {zero}"),
    "log": _log,
    "exp": _exp,
    "log1p": _log1p,
    "expm1": _expm1,
    "sin": _case("WHEN ABS({0}) <= {largest} THEN SIN({0})"),
    "cos": _case("WHEN ABS({0}) <= {largest} THEN COS({0})"),
    "tan": _case("WHEN ABS({0}) <= {largest} THEN TAN({0})"),
    "atan": lambda sql, x: sql.name(f"ATAN({x})"),
    "normal_cdf": _normal_cdf,
    "normal_quantile": _normal_quantile,
    "sqrt": _case("WHEN {0} >= 0 THEN SQRT({0})"),
    "abs": lambda sql, x: sql.name(f"ABS({x})"),
    "floor": _case("WHEN {0} IS NOT NULL THEN FLOOR({0}) * {one}"),  # in Spark, FLOOR gives an integer
    "min": _min,
    "max": _case("WHEN {0} >= {1} THEN {0} WHEN {0} < {1} THEN {1}"),
    "fill": _case("WHEN {0} IS NULL THEN {1} ELSE {0}"),
    "missing": _case("WHEN {0} IS NULL THEN {one} ELSE {zero}"),
    "finite": Expressions.finite,
    "where": _case("WHEN {0} <> 0 THEN {1}"),
    **{part: partial(_date_part, part) for part in DATE_PARTS},
}
