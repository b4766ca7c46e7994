"""A computation as a list of steps, each of which makes new columns from the table's and from those of earlier steps.

This is the form that the exports translate. It is flat, so a value that is used twice is computed once.
"""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import count
from typing import Protocol, runtime_checkable

import numpy as np
import polars as pl

from fitwell.core.arrays import Floats
from fitwell.design.nodes import Column, Constant, Node, call, evaluate, parts_of, with_parts

Value = Column | Constant


@runtime_checkable
class Operator(Protocol):
    """What a step may be, other than a node. It is hashable, and equal operators give equal results."""

    @property
    def arguments(self) -> Sequence[Node]: ...

    def evaluate(self, frame: pl.DataFrame) -> list[Floats]:
        """The columns that it makes, from a frame that has those of its arguments."""


@dataclass(frozen=True)
class Sum:
    """`constant` + Σ weight × argument. It is missing wherever an argument is, even one whose weight is 0."""

    arguments: tuple[Value, ...]
    weights: tuple[float, ...]
    constant: float

    def evaluate(self, frame: pl.DataFrame) -> list[Floats]:
        total = np.full(len(frame), self.constant)
        with np.errstate(invalid="ignore", over="ignore"):
            for argument, weight in zip(self.arguments, self.weights, strict=True):
                total += weight * evaluate(argument, frame)
        return [total]


@dataclass(frozen=True, eq=False)
class Step:
    """Every argument of the `operation` is a `Value`."""

    operation: Node | Operator
    results: tuple[Column, ...]

    @property
    def reads(self) -> list[Column]:
        arguments = self.operation.arguments if isinstance(self.operation, Operator) else parts_of(self.operation)
        return [argument for argument in dict.fromkeys(arguments) if isinstance(argument, Column)]

    def evaluate(self, frame: pl.DataFrame, earlier: Mapping[Column, Floats]) -> dict[Column, Floats]:
        frame = frame.with_columns(pl.Series(read.name, earlier[read]) for read in self.reads if read in earlier)
        operation = self.operation
        values = operation.evaluate(frame) if isinstance(operation, Operator) else [evaluate(operation, frame)]
        return dict(zip(self.results, values, strict=True))


class Graph:
    """Steps in the order of computing, over a table that has `columns`. Adding a step again gives its first results.

    >>> graph = Graph(["x"])
    >>> hidden = graph.call("max", Column("x"), 0)
    >>> graph.evaluate([graph.sum([hidden, graph.call("exp", hidden)], [2, -1])], frame)
    """

    def __init__(self, columns: Collection[str]) -> None:
        self.steps: list[Step] = []
        self._names = (name for number in count(1) if (name := f"__step_{number}__") not in columns)
        self._results: dict[Node | Operator, tuple[Column, ...]] = {}
        self._added: dict[int, tuple[Node, Value]] = {}  # by identity: a node's hash would visit all of its parts

    def new_column(self) -> Column:
        return Column(next(self._names))

    def add(self, node: Node) -> Value:
        """The value of a node, with a step for it and for each of its parts."""
        if isinstance(node, Value):
            return node
        if id(node) not in self._added:
            (result,) = self.apply(with_parts(node, [self.add(part) for part in parts_of(node)]))
            self._added[id(node)] = (node, result)
        return self._added[id(node)][1]

    def apply(self, operation: Node | Operator, width: int = 1) -> tuple[Column, ...]:
        """The `width` results of an operation whose arguments are values already."""
        if operation not in self._results:
            self._results[operation] = tuple(self.new_column() for _ in range(width))
            self.steps.append(Step(operation, self._results[operation]))
        return self._results[operation]

    def call(self, function: str, /, *arguments: Node | float) -> Node:
        """One of the nodes' `FUNCTIONS`."""
        return self.add(call(function, *arguments))

    def sum(self, nodes: Sequence[Node], weights: Iterable[float] | None = None, constant: float = 0.0) -> Node:
        arguments = tuple(map(self.add, nodes))
        weights = (1.0,) * len(nodes) if weights is None else tuple(map(float, weights))
        if not arguments:
            return Constant(float(constant))
        if weights == (1.0,) and not constant:
            return arguments[0]
        return self.apply(Sum(arguments, weights, float(constant)))[0]

    def reduce(self, function: str, nodes: Sequence[Node]) -> Node:
        """An associative function of many values, taken by halves so that the graph stays shallow."""
        half = len(nodes) // 2
        if not half:
            return self.add(nodes[0])
        return self.call(function, self.reduce(function, nodes[:half]), self.reduce(function, nodes[half:]))

    def needed_for(self, outputs: Iterable[Node]) -> list[Step]:
        wanted = set(map(self.add, outputs))
        steps = []
        for step in reversed(self.steps):
            if not wanted.isdisjoint(step.results):
                wanted.update(step.reads)
                steps.append(step)
        return steps[::-1]

    def evaluate(self, outputs: Sequence[Node], frame: pl.DataFrame) -> list[Floats]:
        """The outputs for conformed rows, in NumPy. Any other value is held only until its last use."""
        wanted = [self.add(output) for output in outputs]
        steps = self.needed_for(wanted)
        uses = Counter([*wanted, *(read for step in steps for read in step.reads)])
        values: dict[Column, Floats] = {}
        for step in steps:
            values |= step.evaluate(frame, values)
            for read in step.reads:
                uses[read] -= 1
                if not uses[read]:
                    values.pop(read, None)
        return [values[one] if isinstance(one, Column) and one in values else evaluate(one, frame) for one in wanted]
