"""A design's terms, times their coefficients, as steps of a graph."""

from collections.abc import Sequence
from dataclasses import replace
from math import prod

import numpy as np

from fitwell.core.arrays import Floats
from fitwell.design.graph import Graph
from fitwell.design.nodes import Constant, Curve, Cut, Lookup, Node
from fitwell.design.terms import Design, Factor, Numbers, Term


def lower_product(graph: Graph, design: Design, beta: Floats, sparse: bool = False, absolute: bool = False) -> Node:
    """Xβ for one column of coefficients or, if `absolute`, |X|β.

    Unless it is `sparse`, terms without an effect stay, since a missing value in them leaves the row unscored.
    """
    parts = []
    for term, span in design:
        if beta[span].any() or (not sparse and (span or term.is_coded)):
            parts += _Effect(graph, term, absolute).parts(beta[span])
    return _total(graph, parts, float(beta[: design.intercept].sum()))


def _total(graph: Graph, parts: Sequence[tuple[Node, float]], constant: float = 0.0) -> Node:
    return graph.sum([node for node, _ in parts], [weight for _, weight in parts], constant)


class _Effect:
    """A term's effect, as a weighted sum.

    A basis of curves with the same pieces is summed into one curve, whose coefficients may depend on the row's levels.
    So a tensor product of two bases is Σ_j b_j(z) f_j(x): a product of two curves for each function of the narrower.
    """

    def __init__(self, graph: Graph, term: Term, absolute: bool) -> None:
        self.graph = graph
        self.term = term
        self.absolute = absolute
        self.factors = [variable for variable in term.variables if isinstance(variable, Factor)]

    def parts(self, beta: Floats) -> list[tuple[Node, float]]:
        variables = self.term.variables
        axes = sorted(range(len(variables)), key=lambda axis: self._order(variables[axis]))
        numbers = [variable for axis in axes if isinstance(variable := variables[axis], Numbers)]
        grid = self.term.grid(beta).transpose(axes)
        cells = prod(len(factor.levels) for factor in self.factors)
        return self._expanded(numbers, grid.reshape(*grid.shape[: len(numbers)], cells))

    def _order(self, variable: Numbers | Factor) -> tuple[bool, int]:
        """Numbers come before factors, and last of them the widest basis that collapses."""
        if isinstance(variable, Factor):
            return True, 0
        return False, variable.width if self._collapses(variable) else 0

    def _collapses(self, numbers: Numbers) -> bool:
        """With factors it then takes a look-up for each power, in place of one for each function of the basis."""
        if self.absolute or numbers.curves is None:
            return False
        return not self.factors or numbers.width > numbers.curves[1].shape[-1]

    def _expanded(self, numbers: Sequence[Numbers], grid: Floats) -> list[tuple[Node, float]]:
        """`grid` has an axis for each of the `numbers`, and then one for the factors' cells."""
        if not numbers:
            return [(self._by_cell(grid), 1.0)]
        first, *others = numbers
        if not others and first.curves and self._collapses(first):
            curve, basis = first.curves
            return [(self._curve(curve, np.tensordot(grid, basis, (0, 0))), 1.0)]
        nodes = [self.graph.call("abs", node) if self.absolute else node for node in first.nodes]
        if not others and not self.factors:
            return list(zip(nodes, grid[:, 0].tolist(), strict=True))
        slopes = [_total(self.graph, self._expanded(others, inner)) for inner in grid]
        return [(self.graph.call("*", slope, node), 1.0) for slope, node in zip(slopes, nodes, strict=True)]

    def _curve(self, pieces: Curve, coefficients: Floats) -> Node:
        """A curve with other coefficients, by cell, band and power."""
        graph = self.graph
        if not self.factors:
            return graph.add(replace(pieces, coefficients=tuple(map(tuple, coefficients[0].tolist()))))
        bands = len(pieces.origins)
        place = graph.sum([self._cell(), Cut(pieces.argument, pieces.breaks)], [bands, 1])
        distance = graph.add(replace(pieces, coefficients=((0.0, 1.0),) * bands))
        total, *lower = (_take(graph, place, power.ravel()) for power in np.moveaxis(coefficients, -1, 0)[::-1])
        for coefficient in lower:  # Horner's rule
            total = graph.sum([graph.call("*", total, distance), coefficient])
        return total

    def _by_cell(self, table: Floats) -> Node:
        if not self.factors:
            return Constant(float(table[0]))
        code = self.factors[0].code
        if len(self.factors) > 1 or not isinstance(code, Lookup):
            return _take(self.graph, self._cell(), table)

        def at(place: float | None) -> float | None:
            return None if place is None else float(table[int(place)])

        values = tuple(table[np.array(code.values, int)].tolist())  # straight from level to coefficient
        return self.graph.add(replace(code, values=values, other=at(code.other), missing=at(code.missing)))

    def _cell(self) -> Node:
        """The place of a row's combination of levels, with the last factor's changing fastest."""
        sizes = [len(factor.levels) for factor in self.factors]
        strides = [prod(sizes[place + 1 :]) for place in range(len(sizes))]
        return self.graph.sum([factor.code for factor in self.factors], strides)


def _take(graph: Graph, place: Node, table: Floats) -> Node:
    (filled,) = np.nonzero(table)
    return graph.add(Lookup(place, tuple(filled.astype(float).tolist()), tuple(table[filled].tolist()), other=0.0))
