"""A term's coefficients in the shape that the exports look them up in."""

import numpy as np

from fitwell.core.arrays import Floats
from fitwell.design.terms import Factor, Term


def coefficient_grid(term: Term, beta: Floats) -> Floats:
    """An axis for each variable, along its levels or its numbers. Reference levels hold 0."""
    grid = beta.reshape([v.width if isinstance(v, Factor) else len(v.nodes) for v in term.variables], order="F")
    for axis, variable in enumerate(term.variables):
        if isinstance(variable, Factor) and variable.reference is not None:
            grid = np.insert(grid, variable.reference, 0, axis)
    return grid
