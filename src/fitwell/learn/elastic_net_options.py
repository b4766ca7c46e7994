"""The elastic net's options, checked and put as the solver takes them."""

from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np

from fitwell.core.arrays import Floats
from fitwell.core.errors import FitwellError, suggestion
from fitwell.design.terms import Design
from fitwell.engine.net.penalty import ElasticNetPenalty

_SIGNS = {"+": 1.0, "-": -1.0, 1: 1.0, -1: -1.0}  # the ways of writing a coefficient's required sign


def descending_values(name: str, given: Any, most: float = np.inf) -> Floats:
    """The distinct values of an option that is a number or several, from the largest."""
    values = np.atleast_1d(np.array(given, dtype=object))
    if not len(values) or not all(
        isinstance(value, Real) and 0 <= float(value) <= min(most, 1e100) for value in values
    ):
        bounds = "of 0 or more" if most == np.inf else f"from 0 to {most:g}"
        raise FitwellError(f"`{name}` must be a number {bounds}, or a list of such numbers, not {given!r}.")
    return np.unique(values.astype(float))[::-1].copy()


def penalty_of(
    design: Design,
    factors: Mapping[str, float] | None,
    signs: Mapping[str, str | int] | None,
    grouped: bool,
    outputs: int,
) -> ElasticNetPenalty:
    """Column 0 is the intercept's place, whether or not the design has one. Each column has `outputs` coefficients."""
    if signs and outputs > 1:
        raise FitwellError("With more than two classes an effect has no one sign. Leave `signs` out.")
    by = int(not design.intercept)
    width = design.layout.width + by
    terms = {label: slice(span.start + by, span.stop + by) for label, span in design.groups.items()}
    names = design.names if factors or signs else []
    columns = {name: slice(j, j + 1) for j, name in enumerate(names, by) if j} | terms
    weights = np.r_[0.0, np.ones(width - 1)]
    sides = np.zeros(width)
    for name, place, factor in _located("penalty_factors", factors, terms if grouped else columns):
        if not isinstance(factor, Real) or not 0 <= float(factor) < np.inf:
            raise FitwellError(f"The penalty factor of `{name}` must be a finite number of 0 or more, not {factor!r}.")
        weights[place] = float(factor)
    for name, place, sign in _located("signs", signs, columns):
        if not isinstance(sign, str | Real) or sign not in _SIGNS:
            raise FitwellError(f"The sign of `{name}` must be '+' or '-', not {sign!r}.")
        sides[place] = _SIGNS[sign]
    begins = np.ones(width * outputs + 1, bool)
    for place in terms.values() if grouped else ():
        begins[place.start * outputs + 1 : place.stop * outputs] = not weights[place].any()
    return ElasticNetPenalty.of(np.flatnonzero(begins), np.repeat(weights, outputs), np.repeat(sides, outputs))


def _located(option: str, given: Mapping[str, Any] | None, known: dict[str, slice]) -> list[tuple[str, slice, Any]]:
    """Whole terms come first, so that what is said of one column overrides what is said of its term."""
    if given is None:
        return []
    if not isinstance(given, Mapping):
        raise FitwellError(f"`{option}` must be a dictionary whose keys are terms of the formula, not {given!r}.")
    for name in given:
        if name not in known:
            raise FitwellError(f"`{option}` names `{name}`, which is not a term. {suggestion(str(name), known)}")
    return sorted(
        ((name, known[name], value) for name, value in given.items()), key=lambda it: it[1].start - it[1].stop
    )
