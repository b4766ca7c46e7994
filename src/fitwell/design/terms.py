"""A design: the frozen terms of a model, which turn rows into blocks."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, product
from math import prod
from typing import Annotated, Any, Literal

import numpy as np
import polars as pl

from fitwell.core.arrays import Floats, Ints
from fitwell.core.block import Block, Layout
from fitwell.core.errors import FitwellError
from fitwell.design.nodes import BY_KIND, Curve, Lookup, Node, columns_of, evaluate, looked_up, piecewise
from fitwell.table.source import OFFSET, WEIGHT, Y


@dataclass(frozen=True)
class Numbers:
    """A number, or the several columns of a basis."""

    label: str
    nodes: tuple[Node, ...]
    kind: Literal["numbers"] = "numbers"

    @property
    def names(self) -> list[str]:
        return [self.label] if len(self.nodes) == 1 else [f"{self.label}[{i + 1}]" for i in range(len(self.nodes))]

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(name for node in self.nodes for name in columns_of(node)))

    @property
    def width(self) -> int:
        return len(self.nodes)

    @cached_property
    def curves(self) -> tuple[Curve, Floats] | None:
        """If the nodes are curves with the same pieces: the first, and the coefficients of them all."""
        curves = [node for node in self.nodes if isinstance(node, Curve)]
        pieces = {(curve.argument, curve.breaks, curve.origins, len(curve.coefficients[0])) for curve in curves}
        if len(curves) < len(self.nodes) or len(pieces) != 1:
            return None
        return curves[0], np.array([curve.coefficients for curve in curves])

    def combined(self, frame: pl.DataFrame, weights: Floats, absolute: bool = False) -> Floats:
        """Σ_j node_j × weights[j] in each row. Curves are added before they are evaluated."""
        if self.curves and not absolute:
            curve, coefficients = self.curves
            return piecewise(curve, np.tensordot(coefficients, weights, (0, 0)), evaluate(curve.argument, frame))
        total = np.zeros((len(frame), *weights.shape[1:]))
        for node, weight in zip(self.nodes, weights, strict=True):
            values = evaluate(node, frame)
            total += np.multiply.outer(np.abs(values) if absolute else values, weight)
        return total


@dataclass(frozen=True)
class Factor:
    """`code` gives a row's place among `levels`, or is missing. Each level but the `reference` has a column."""

    label: str
    code: Node
    levels: tuple[str, ...]
    reference: int | None = 0
    kind: Literal["factor"] = "factor"

    @property
    def names(self) -> list[str]:
        mark = "" if self.reference is None else "T."
        return [f"{self.label}[{mark}{level}]" for i, level in enumerate(self.levels) if i != self.reference]

    @property
    def nodes(self) -> tuple[Node, ...]:
        return (self.code,)

    @property
    def columns(self) -> list[str]:
        return columns_of(self.code)

    @property
    def width(self) -> int:
        return len(self.levels) - (self.reference is not None)

    def codes(self, frame: pl.DataFrame) -> Ints:
        """Each row's column, from 1; 0 for the reference level, and -1 for a row that has no level."""
        table = np.arange(1, len(self.levels) + 2, dtype=np.int32)
        table[-1] = -1
        if self.reference is not None:
            table[self.reference + 1 : -1] -= 1
            table[self.reference] = 0
        if isinstance(self.code, Lookup):  # recode the lookup's few values, not the many rows
            values, places = looked_up(self.code, frame)
            table = table.take(np.nan_to_num(values, nan=-1).astype(int))
            used = int(places.max(initial=0)) + 1
            return places.astype(np.int32) if (table[:used] == np.arange(used)).all() else table.take(places)
        return table.take(np.nan_to_num(evaluate(self.code, frame), nan=-1).astype(int))


Variable = Annotated[Numbers | Factor, BY_KIND]


@dataclass(frozen=True)
class Term:
    """The products of the columns of some variables, with the first variable's changing fastest."""

    label: str
    variables: tuple[Variable, ...]

    @property
    def names(self) -> list[str]:
        return [":".join(parts[::-1]) for parts in product(*(variable.names for variable in self.variables[::-1]))]

    @property
    def width(self) -> int:
        return prod(variable.width for variable in self.variables)

    @cached_property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(name for variable in self.variables for name in variable.columns))

    @cached_property
    def is_coded(self) -> bool:
        return all(isinstance(variable, Factor) for variable in self.variables)

    def codes(self, frame: pl.DataFrame) -> Ints:
        """For a term of factors: each row's column as `Factor.codes` gives it."""
        first, *others = (variable for variable in self.variables if isinstance(variable, Factor))
        codes = first.codes(frame)
        stride = first.width
        for factor in others:
            more = factor.codes(frame)
            least = np.minimum(codes, more)
            codes = np.where(least > 0, codes + stride * (more - 1), least)
            stride = stride * factor.width
        return codes

    def numbers(self, frame: pl.DataFrame) -> list[Floats]:
        """The term's columns written out."""
        first, *others = [_written_out(variable, frame) for variable in self.variables]
        for more in others:
            first = [a * b for b in more for a in first]
        return first

    def effect(self, frame: pl.DataFrame, coefficients: Floats, absolute: bool = False) -> Floats:
        """The term's part of the linear predictor, NaN where it is unknown. It may have a column per class.

        If `absolute`, the term's numbers are taken without their signs.
        """
        if self.is_coded:
            return _at_codes(coefficients, self.codes(frame))
        factors = [variable for variable in self.variables if isinstance(variable, Factor)]
        numbers = [variable for variable in self.variables if isinstance(variable, Numbers)]
        # An axis for each variable, with the factors' first and as one, and then any for the classes.
        classes = coefficients.shape[1:]
        table = coefficients.reshape(*(variable.width for variable in self.variables[::-1]), *classes)
        places = {id(variable): place for place, variable in enumerate(self.variables)}
        axes = [len(self.variables) - 1 - places[id(one)] for one in (*factors[::-1], *numbers)]
        table = np.moveaxis(table, axes, range(len(axes)))
        if factors:
            table = table.reshape(prod(factor.width for factor in factors), *table.shape[len(factors) :])
            total = _at_codes(table, self.codes(frame))
        else:
            total = numbers.pop(0).combined(frame, table, absolute)
        for variable in numbers:
            values = np.array([evaluate(node, frame) for node in variable.nodes])
            total = np.einsum("kn,nk...->n...", np.abs(values) if absolute else values, total)
        return total

    def grid(self, beta: Floats) -> Floats:
        """One column of coefficients, with an axis along each variable's levels or numbers. Reference levels hold 0."""
        grid = beta.reshape([variable.width for variable in self.variables], order="F")
        for axis, variable in enumerate(self.variables):
            if isinstance(variable, Factor) and variable.reference is not None:
                grid = np.insert(grid, variable.reference, 0, axis)
        return grid

    def entries(self, frame: pl.DataFrame) -> tuple[Ints, Floats]:
        """Each row's columns that may not be 0, and its values in them. What is unknown is 0."""
        columns = np.zeros((len(frame), 1), np.int64)
        values = np.ones((len(frame), 1))
        stride = 1
        for variable in self.variables:
            if isinstance(variable, Factor):
                codes = variable.codes(frame)[:, None]
                own_columns = np.maximum(codes - 1, 0)
                own_values = (codes > 0).astype(float)
            else:
                own_values = np.column_stack([evaluate(node, frame) for node in variable.nodes])
                own_columns = np.arange(variable.width)[None]
            shape = len(frame), own_values.shape[1] * values.shape[1]
            columns = (stride * own_columns[:, :, None] + columns[:, None, :]).reshape(shape)
            values = (own_values[:, :, None] * values[:, None, :]).reshape(shape)
            stride *= variable.width
        return columns, np.nan_to_num(values)


def _at_codes(table: Floats, codes: Ints) -> Floats:
    """The table's rows at codes from 1, with 0 for the reference and NaN for a row that has no level."""
    edge = np.zeros((1, *table.shape[1:]))
    return np.concatenate([edge, table, edge + np.nan]).take(codes, axis=0)


def _written_out(variable: Variable, frame: pl.DataFrame) -> list[Floats]:
    if isinstance(variable, Numbers):
        return [evaluate(node, frame) for node in variable.nodes]
    codes = variable.codes(frame)
    return [np.where(codes < 0, np.nan, codes == column + 1) for column in range(variable.width)]


@dataclass(frozen=True)
class Design:
    """Learned preparation. A row is encoded from its own values alone, so its score never depends on its batch.

    An interaction without its main effects may take several terms of one label to be of full rank.
    """

    terms: tuple[Term, ...] = ()
    intercept: bool = True

    @property
    def names(self) -> list[str]:
        """The name of each column of the model matrix."""
        names = [name for term in self.terms for name in term.names]
        return ["Intercept", *names] if self.intercept else names

    @property
    def columns(self) -> list[str]:
        """The table's columns that it reads."""
        return list(dict.fromkeys(name for term in self.terms for name in term.columns))

    @property
    def expressions(self) -> list[Node]:
        return [node for term in self.terms for variable in term.variables for node in variable.nodes]

    @cached_property
    def spans(self) -> tuple[range, ...]:
        """Each term's columns of the model matrix."""
        starts = list(accumulate((term.width for term in self.terms), initial=int(self.intercept)))
        return tuple(map(range, starts[:-1], starts[1:]))

    @property
    def groups(self) -> dict[str, range]:
        """The columns of each term of the formula, by label."""
        groups: dict[str, range] = {}
        for term, span in self:
            groups[term.label] = range(groups.get(term.label, span).start, span.stop)
        return groups

    @cached_property
    def layout(self) -> Layout:
        numbers = tuple(column for term, span in self if not term.is_coded for column in span)
        return Layout(self.intercept, numbers, tuple(span for term, span in self if term.is_coded))

    def __iter__(self) -> Iterator[tuple[Term, range]]:
        return zip(self.terms, self.spans, strict=True)

    def require_coefficients(self) -> None:
        if not self.layout.width:
            raise FitwellError("The formula has no term and no intercept, so there is nothing to fit.")

    def only(self, labels: Iterable[str]) -> "Design":
        wanted = set(labels)
        return Design(tuple(term for term in self.terms if term.label in wanted), self.intercept)

    def encode(self, frame: pl.DataFrame) -> Block:
        """Training rows, which have the Task's columns and a value for every term."""
        numbers = tuple(values for term in self.terms if not term.is_coded for values in term.numbers(frame))
        codes = tuple(term.codes(frame) for term in self.terms if term.is_coded)
        codes = tuple((code if code.min(initial=0) >= 0 else np.maximum(code, 0)).view(np.uint32) for code in codes)
        y, weight, offset = (frame.get_column(name).to_numpy() for name in (Y, WEIGHT, OFFSET))
        return Block(self.layout, numbers, codes, y, weight, offset)

    def sparse_matrix(self, frame: pl.DataFrame) -> Any:
        """The model matrix as compressed sparse rows, with 0 for what is unknown."""
        from scipy import sparse

        entries = [Term("Intercept", ()).entries(frame)] if self.intercept else []
        for term, span in self:
            if span:
                columns, values = term.entries(frame)
                entries.append((span.start + columns, values))
        columns, values = (np.hstack(side) for side in zip(*entries, strict=True))
        starts = np.arange(len(frame) + 1) * values.shape[1]
        return sparse.csr_array((values.ravel(), columns.ravel(), starts), (len(frame), self.layout.width))

    def matrix(self, frame: pl.DataFrame) -> Floats:
        """The model matrix of any rows, with dummies written out and NaN for what is unknown."""
        columns = [np.ones(len(frame))] if self.intercept else []
        columns += [x for term in self.terms for x in term.numbers(frame)]
        return np.array(columns).reshape(len(columns), len(frame)).T
