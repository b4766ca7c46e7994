"""The values of a column between which its effect is measured."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from fitwell.core.errors import FitwellError
from fitwell.core.words import figure
from fitwell.design.nodes import DATE_PARTS, Call, Column, Cut, Lookup, Node, call, columns_of, parts_of
from fitwell.design.rounding import value_text
from fitwell.design.terms import Factor
from fitwell.design.underlying import within
from fitwell.fitted.dimensions import level_name
from fitwell.fitted.model import Model
from fitwell.table.reading.frames import as_series
from fitwell.table.values import numbers

DERIVATIVE_STEP = 1e-4  # of a column's spread: a central difference is then right to about eight digits
# Functions that move in steps, so that a derivative says nothing of them.
_STEPWISE = {"<", "<=", "==", "floor", *DATE_PARTS}

Level = str | float


@dataclass(frozen=True, eq=False)
class Contrast:
    """Σ weight × the prediction with a column set to some values, over the `parts`. Each has a value for every row."""

    term: str
    description: str
    parts: Sequence[tuple[pl.Series, Any]]


@dataclass(frozen=True)
class Variable:
    """One of a model's columns, in some conformed rows."""

    model: Model
    name: str
    frame: pl.DataFrame

    def levels(self) -> list[Level]:
        """Those that the model tells apart, with its reference first. A number that varies freely has none."""
        lookups = [node for node in self._nodes if isinstance(node, Lookup) and node.argument == self._column]
        keys: list[Level] = list(dict.fromkeys(key for lookup in lookups for key in lookup.keys))
        if not self._is_text and self._is_used_as_number:
            keys = []
        if self._is_text and len(keys) < 2:
            keys = sorted({*keys, *self.frame[self.name].drop_nulls().cast(pl.String)})
        elif not keys and self.model.inputs.hints.notation(self.name).type == "boolean":
            keys = [0.0, 1.0]
        factor = self._factor
        reference = factor.levels[factor.reference] if factor and factor.reference is not None else None
        return sorted(keys, key=lambda key: self._label(key) != reference)

    def given(self, values: Any) -> list[Level]:
        """A user's values, as the model reads them."""
        values = values if np.ndim(values) else [values]
        table = as_series(self.name, values).to_frame()
        (column,) = self.model.inputs.conform(table, {self.name: self.name}, self.model.levels)
        if column.has_nulls() or column.is_empty():
            raise FitwellError(
                f"`at` must give `{self.name}` values of its own kind, and no missing one, not {values}."
            )
        return list(dict.fromkeys(column.cast(pl.String) if self._is_text else numbers(column).tolist()))

    def quartiles(self) -> list[Level]:
        return list(np.unique(np.nanquantile(self._numbers, [0.25, 0.5, 0.75], method="inverted_cdf")).tolist())

    def means(self, levels: Sequence[Level]) -> list[Contrast]:
        return [Contrast(self.name, self._label(level), [(self._set_to(level), 1)]) for level in levels]

    def differences(self, levels: Sequence[Level]) -> list[Contrast]:
        """Of each level from the first."""
        first, *others = levels
        stem = self._factor.label if self._factor else self.name
        is_a_number = not (self._is_text or self._factor) and list(levels) == [0, 1]
        return [
            Contrast(
                self.name if is_a_number else f"{stem}[T.{self._label(level)}]",
                f"{self._label(level)} - {self._label(first)}",
                [(self._set_to(level), 1), (self._set_to(first), -1)],
            )
            for level in others
        ]

    def slope(self) -> Contrast:
        """The derivative or, where predictions move in steps, the slope over a standard deviation about each value."""
        x = self._numbers
        spread = float(np.nanstd(x))
        if self._is_smooth:
            reach = DERIVATIVE_STEP * (spread or float(np.nanmax(np.abs(x))) or 1)
            low = x - reach
            high = x + reach
        elif spread:
            low = np.maximum(x - spread / 2, np.nanmin(x))
            high = np.minimum(x + spread / 2, np.nanmax(x))
        else:
            raise FitwellError(f"Predictions move in steps along `{self.name}`, which is constant here. Give it `at`.")
        parts = [(pl.Series(self.name, high), 1 / (high - low)), (pl.Series(self.name, low), 1 / (low - high))]
        return Contrast(self.name, "slope" if self._is_smooth else f"slope over {figure(spread)}", parts)

    @property
    def _is_text(self) -> bool:
        return self.model.inputs.kinds[self.name] == "text"

    @property
    def _numbers(self) -> Any:
        x = numbers(self.frame[self.name])
        if np.isnan(x).all():
            raise FitwellError(f"`{self.name}` is missing in all of these rows. Give it values with `at`.")
        return x

    @property
    def _nodes(self) -> list[Node]:
        whole = (node for node in self.model.predictor.expressions if self.name in columns_of(node))
        return [part for node in whole for part in within(node) if self.name in columns_of(part)]

    @property
    def _is_used_as_number(self) -> bool:
        others = (
            node for node in self._nodes if not isinstance(node, Lookup) and node != call("missing", self._column)
        )
        return self._column in self.model.predictor.expressions or any(self._column in parts_of(one) for one in others)

    @property
    def _column(self) -> Column:
        return Column(self.name)

    @property
    def _is_smooth(self) -> bool:
        jumps = (
            isinstance(node, Cut | Lookup) or (isinstance(node, Call) and node.function in _STEPWISE)
            for node in self._nodes
        )
        return self.model.predictor.linear is not None and not any(jumps)

    @property
    def _factor(self) -> Factor | None:
        """The one whose coefficients are those of this column's levels."""
        linear = self.model.predictor.linear
        factors = (one for term in (linear.design.terms if linear else ()) for one in term.variables)
        own = (one for one in factors if isinstance(one, Factor) and isinstance(one.code, Lookup))
        return next((one for one in own if parts_of(one.code) == (self._column,)), None)

    def _set_to(self, level: Level) -> pl.Series:
        return pl.repeat(level, len(self.frame), dtype=pl.String if self._is_text else pl.Float64, eager=True).alias(
            self.name
        )

    def _label(self, level: Level) -> str:
        is_date = self.model.inputs.kinds[self.name] == "date"
        return value_text(float(level), True) if is_date else level_name(level)
