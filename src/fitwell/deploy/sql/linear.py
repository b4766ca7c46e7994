"""A linear predictor as SQL."""

from dataclasses import replace
from itertools import chain, product
from math import prod

import numpy as np

from fitwell.core.arrays import Floats
from fitwell.deploy.grid import coefficient_grid
from fitwell.deploy.sql.expressions import Expressions
from fitwell.design.nodes import Lookup
from fitwell.design.terms import Design, Factor, Numbers, Term
from fitwell.fitted.linear import ESTIMABLE, Linear


def linear_etas(sql: Expressions, linear: Linear) -> list[str]:
    """η for each class, or the only one."""
    design = linear.design
    etas = [_product(sql, design, beta) for beta in linear.coefficients.reshape(len(linear.coefficients), -1).T]
    if not linear.aliased:
        return etas
    share, failures = sql.value(ESTIMABLE), []
    for direction in linear.null_space.T:
        gap, size = _product(sql, design, direction, True), _product(sql, design, np.abs(direction), True, True)
        failures.append(f"CASE WHEN ABS({gap}) > {sql.product(share, size)} THEN 1 ELSE 0 END")
    return [sql.name(f"CASE WHEN {sql.program.sum(failures)} = 0 THEN {eta} END") for eta in etas]


def _product(sql: Expressions, design: Design, beta: Floats, sparse: bool = False, absolute: bool = False) -> str:
    """Xβ. Unless `sparse`, terms without an effect stay, since a missing value in them leaves the row unscored."""
    kept = ((term, beta[span]) for term, span in design if beta[span].any() or (not sparse and (span or term.is_coded)))
    parts = (part for term, own in kept for part in _effects(sql, term, own, absolute))
    return sql.program.sum(chain(map(sql.value, beta[: design.intercept]), parts))


def _effects(sql: Expressions, term: Term, beta: Floats, absolute: bool) -> list[str]:
    """A part for each product of the term's numbers: that product times the coefficient of the row's levels."""
    factors = [variable for variable in term.variables if isinstance(variable, Factor)]
    numbers = [variable.nodes for variable in term.variables if isinstance(variable, Numbers)]
    numbers_first = np.argsort([isinstance(variable, Factor) for variable in term.variables], kind="stable")
    tables = coefficient_grid(term, beta).transpose(numbers_first).reshape(prod(map(len, numbers)), -1)
    return [
        sql.product(_coefficient(sql, factors, table), *(f"ABS({x})" if absolute else x for x in map(sql.of, nodes)))
        for nodes, table in zip(product(*numbers), tables, strict=True)
    ]


def _coefficient(sql: Expressions, factors: list[Factor], table: Floats) -> str:
    if not factors:
        return sql.value(table[0])
    if len(factors) == 1 and isinstance(code := factors[0].code, Lookup):  # straight from level to coefficient
        other, missing = (None if place is None else float(table[int(place)]) for place in (code.other, code.missing))
        values = tuple(table[np.array(code.values, int)].tolist())
        return sql.of(replace(code, values=values, other=other, missing=missing))
    cell = sql.of(factors[0].code)
    for factor in factors[1:]:
        cell = sql.name(f"{cell} * {len(factor.levels)} + {sql.of(factor.code)}")
    return sql.look_up(cell, list(map(str, range(len(table)))), table.tolist(), 0.0, None)
