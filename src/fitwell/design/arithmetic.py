"""Long sums as shallow nodes, and the sampled rows from which their constants are learned."""

from collections.abc import Callable, Sequence
from functools import wraps
from typing import Any, Concatenate, ParamSpec, TypeVar
from weakref import WeakKeyDictionary

import numpy as np
import polars as pl

from fitwell.core.arrays import Floats
from fitwell.design.column_statistics import ColumnStatistics
from fitwell.design.nodes import Constant, Node, call, evaluate
from fitwell.table import samples
from fitwell.table.source import collect

P = ParamSpec("P")
R = TypeVar("R")

MAX_ROWS = 50_000  # a judgement: enough to learn fills, components and clusters from


def balanced(function: str, nodes: Sequence[Node]) -> Node:
    """An associative function of n nodes, nested log₂ n deep, since SQL and spreadsheets limit the depth."""
    half = len(nodes) // 2
    return call(function, balanced(function, nodes[:half]), balanced(function, nodes[half:])) if half else nodes[0]


def linear(constant: float, weights: Floats, nodes: Sequence[Node]) -> Node:
    products = (call("*", weight, node) for weight, node in zip(weights.tolist(), nodes, strict=True) if weight)
    return balanced("+", [Constant(float(constant)), *products])


def values_of(nodes: Sequence[Node], frame: pl.DataFrame) -> Floats:
    return np.column_stack([evaluate(node, frame) for node in nodes])


def sampled(column_stats: ColumnStatistics, nodes: Sequence[Node], most: int = MAX_ROWS) -> Floats:
    """The nodes' values in all the rows or, past `most`, in about that many."""
    return values_of(nodes, collect(samples.sampled(column_stats.rows, most, seed=1)))


def cached_by_statistics(
    learn: Callable[Concatenate[ColumnStatistics, P], R],
) -> Callable[Concatenate[ColumnStatistics, P], R]:
    """Caches an answer while its `ColumnStatistics` lives, since each term and each model of a study asks for it
    again.
    """
    answers: WeakKeyDictionary[ColumnStatistics, dict[Any, R]] = WeakKeyDictionary()

    @wraps(learn)
    def recalled(column_stats: ColumnStatistics, /, *args: P.args, **kwargs: P.kwargs) -> R:
        known = answers.setdefault(column_stats, {})
        question = (args, *kwargs.items())
        if question not in known:
            known[question] = learn(column_stats, *args, **kwargs)
        return known[question]

    return recalled
