"""What a predictor uses in place of a value that is missing, unseen or out of range.

Each answer is found by trial: two values are scored alike if every expression that reads their column agrees on them.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar

import numpy as np
import polars as pl

from fitwell.core.arrays import Floats
from fitwell.design.nodes import Call, Constant, Node, columns_of, evaluate
from fitwell.design.preparation import MISSING, OTHER
from fitwell.design.rounding import value_text
from fitwell.design.underlying import within
from fitwell.fitted import profile
from fitwell.fitted.levels import named_levels
from fitwell.fitted.predictor import Predictor
from fitwell.table.schema import Kind

T = TypeVar("T", str, float)

TYPICAL = "(typical)"  # stands for the fill of a column that had no missing values in training

_NEW_LEVEL = "\0"  # stands for an unseen level; real labels hold no NUL
_STEPS_BEYOND = np.array([0.37, 11.13, 1009.7])  # uneven, so that they fall on no one weekday, month or hour


@dataclass(frozen=True, eq=False)
class Substitutes:
    """For one column of a predictor. `seen` is its profile, if the model has one."""

    predictor: Predictor
    name: str
    kind: Kind
    seen: profile.TrainingDistribution | None

    @cached_property
    def unseen(self) -> str:
        """A level, or the pooled rare ones."""
        return self._first_alike(self._nodes, self._levels, [_NEW_LEVEL]) or OTHER

    @cached_property
    def missing(self) -> str:
        """A value or, if none stands in, the rule that was learned from missing values or made for want of any."""
        if self.kind == "text":
            is_pooled = self._first_alike(self._nodes, [_NEW_LEVEL], [None])
            return self.unseen if is_pooled else MISSING
        if (fill := self._first_alike(self._nodes, self._constants("fill"), [None])) is not None:
            return self.text(fill)
        had_none = self.seen and self.seen.shares and not self.seen.shares[profile.MISSING]
        return TYPICAL if had_none else MISSING

    @cached_property
    def floor(self) -> float | None:
        """The number that all lower ones are scored as, unless the model follows them down."""
        assert self.seen is not None
        return self._limit(self.seen.least, -1, "max")

    @cached_property
    def ceiling(self) -> float | None:
        assert self.seen is not None
        return self._limit(self.seen.most, 1, "min")

    def text(self, value: float) -> str:
        return value_text(value, dates=True) if self.kind == "date" else value_text(float(f"{value:.10g}"))

    def _limit(self, end: float, direction: int, clamp: str) -> float | None:
        assert self.seen is not None
        nodes = [node for node in self.predictor.extrapolated if self.name in columns_of(node)]
        steps = direction * _STEPS_BEYOND * max(self.seen.most - self.seen.least, 1)
        further = [limit for limit in self._constants(clamp) if direction * (limit - end) > 0]
        for limit in [end, *sorted(further, reverse=direction < 0)]:
            if self._first_alike(nodes, [limit], (limit + steps).tolist()) is not None:
                return limit
        return None

    @cached_property
    def _nodes(self) -> list[Node]:
        return [node for node in self.predictor.expressions if self.name in columns_of(node)]

    @property
    def _levels(self) -> list[str]:
        """The largest first, where that is known, since a readable model may score several alike."""
        shares = dict(zip(self.seen.common, self.seen.shares, strict=False)) if self.seen else {}
        return sorted(named_levels(self._nodes).get(self.name, ()), key=lambda level: (-shares.get(level, 0), level))

    def _constants(self, function: str) -> list[float]:
        calls = (part for node in self._nodes for part in within(node) if isinstance(part, Call))
        arguments = (argument for call in calls if call.function == function for argument in call.arguments)
        return sorted({argument.value for argument in arguments if isinstance(argument, Constant)})

    def _first_alike(self, nodes: list[Node], candidates: Sequence[T], values: Sequence[T | None]) -> T | None:
        """The first candidate that is scored as all the values are."""
        results = self._results(nodes, [*candidates, *values])
        of_candidates, of_values = np.split(results, [len(candidates)])
        alike = (of_candidates[:, None] == of_values).all(axis=(1, 2))
        return candidates[int(alike.argmax())] if alike.any() else None

    def _results(self, nodes: list[Node], values: Sequence[object]) -> Floats:
        """A row for each value, and a column for each node. Any other column that a node reads is held at 1."""
        others = dict.fromkeys((name for node in nodes for name in columns_of(node)), 1.0)
        column = pl.Series(values, dtype=pl.String if self.kind == "text" else pl.Float64)
        frame = pl.DataFrame(others | {self.name: column})
        return np.array([evaluate(node, frame) for node in nodes]).reshape(len(nodes), len(values)).T
