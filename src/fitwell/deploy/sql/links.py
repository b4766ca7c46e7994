"""Links and their inverses as SQL, with the bounds that `core.links` keeps."""

from collections.abc import Sequence
from functools import cache
from math import inf, pi, sqrt

import numpy as np
from numpy.polynomial import chebyshev
from scipy.special import erfcx

from fitwell.core.links import LINKS
from fitwell.deploy.sql.expressions import Expressions

_LEAST, _MOST = LINKS["logit"].mean(np.array([-inf, inf])).tolist()
_NEWTON_STEPS = 5


def mean(sql: Expressions, link: str, eta: str) -> str:
    """μ = g⁻¹(η)."""
    name, one = sql.name, sql.value(1)
    match link:
        case "identity":
            return eta
        case "log":
            return sql.call("exp", eta)
        case "sqrt":
            return sql.call("**", name(f"CASE WHEN {eta} > 0 THEN {eta} END"), sql.value(2))
        case "inverse":
            return name(f"{one} / NULLIF({eta}, 0)")
        case "inverse_squared":
            return name(f"CASE WHEN {eta} > 0 THEN {one} / SQRT({eta}) END")
        case "logit":
            chance = f"{one} / (1 + EXP(-{sql.clip(eta, -200, 200)}))"
        case "probit":
            held = sql.flushed(sql.clip(eta, -20, 20))
            tail = name(f"EXP(-{held} * {held} / 2) * {_scaled_tail(sql, name(f'ABS({held})'))}")
            chance = f"CASE WHEN {held} < 0 THEN {tail} ELSE 1 - {tail} END"
        case "cloglog":
            rate = name(f"EXP({sql.clip(eta, -200, 5)})")
            series = sql.polynomial(rate, (0, 1, -1 / 2, 1 / 6, -1 / 24))
            chance = f"CASE WHEN {rate} < {sql.value(1e-3)} THEN {series} ELSE 1 - EXP(-{rate}) END"
        case _:
            chance = f"{sql.value(0.5)} + ATAN({eta}) / {sql.value(pi)}"
    return sql.clip(name(chance), _LEAST, _MOST)


def softmax(sql: Expressions, etas: Sequence[str]) -> list[str]:
    top = greatest(sql, etas)
    odds = [sql.name(f"EXP({sql.clip(sql.name(f'{eta} - {top}'), -200, inf)})") for eta in etas]
    total = sql.program.sum(odds)
    return [sql.clip(sql.name(f"{part} / {total}"), _LEAST, _MOST) for part in odds]


def greatest(sql: Expressions, values: Sequence[str]) -> str:
    """NULL if any value is."""
    half = len(values) // 2
    return sql.call("max", greatest(sql, values[:half]), greatest(sql, values[half:])) if half else values[0]


def eta(sql: Expressions, link: str, mu: str) -> str:
    """η = g(μ)."""
    name, one = sql.name, sql.value(1)
    match link:
        case "identity":
            return mu
        case "log" | "softmax":
            return sql.call("log", mu)
        case "sqrt":
            return sql.call("sqrt", mu)
        case "inverse":
            return sql.call("/", one, mu)
        case "inverse_squared":
            return sql.call("/", one, sql.call("*", mu, mu))
        case "logit":
            return sql.call("log", sql.call("/", mu, name(f"1 - {mu}")))
        case "probit":
            return _normal_quantile(sql, mu)
        case "cloglog":
            series, exact = sql.polynomial(mu, (0, 1, 1 / 2, 1 / 3, 1 / 4)), sql.call("log", name(f"1 - {mu}"))
            return sql.call("log", name(f"CASE WHEN {mu} < {sql.value(1e-3)} THEN {series} ELSE -{exact} END"))
        case _:
            return name(f"TAN({sql.value(pi)} * ({mu} - {sql.value(0.5)}))")


def _scaled_tail(sql: Expressions, z: str) -> str:
    """Φ(-z) exp(z² / 2) for z ≥ 0, to 13 digits. Few engines have an error function, and none is exact in the tail."""
    u = sql.name(f"(4 - {z}) / (4 + {z})")
    return sql.name(f"{sql.polynomial(u, _tail_coefficients())} / (4 + {z})")


@cache
def _tail_coefficients() -> list[float]:
    """(4 + z) Φ(-z) exp(z² / 2) is smooth in u = (4 - z) / (4 + z), so it is interpolated at Chebyshev's points."""
    series = chebyshev.chebinterpolate(lambda u: 4 / (1 + u) * erfcx(4 * (1 - u) / (1 + u) / sqrt(2)), 20)
    return list(map(float, chebyshev.cheb2poly(series)))


def _normal_quantile(sql: Expressions, p: str) -> str:
    """Newton's method on log Φ(-z) = log of the smaller tail, which is concave, so the steps fall towards the root."""
    name, log = sql.name, sql.dialect.log
    tail = sql.call("min", p, name(f"1 - {p}"))
    target = name(f"CASE WHEN {tail} > 0 THEN {log}({tail}) END")
    z = name(f"SQRT(-2 * {target} - {sql.value(1.38)})")
    for _ in range(_NEWTON_STEPS):
        scaled = _scaled_tail(sql, z)
        z = name(f"{z} + ({log}({scaled}) - {z} * {z} / 2 - {target}) * {scaled} * {sql.value(sqrt(2 * pi))}")
    return name(f"CASE WHEN {p} < {sql.value(0.5)} THEN -{z} ELSE {z} END")
