"""The tables that a fitted plan lacks, each found in what the plan leaves."""

from dataclasses import replace
from functools import cached_property
from math import inf

import numpy as np
import polars as pl

from fitwell.core.arrays import Floats
from fitwell.core.errors import FitwellError, suggestion
from fitwell.fitted.outcomes import Outcomes
from fitwell.fitted.plan import PlannedTable
from fitwell.fitted.tariff import Tariff
from fitwell.learn.readable.axes import Axis, Side
from fitwell.learn.readable.backfit import Backfit
from fitwell.learn.readable.crossing import Crossing
from fitwell.learn.readable.effects import FineEffect, Key
from fitwell.learn.readable.line_penalty import LinePenalty
from fitwell.learn.readable.rules import MAX_ORDER, Rules
from fitwell.learn.readable.screening import pairs
from fitwell.learn.readable.search import EFFORTS, MAX_TRIED, SIDE_CELLS, PlanSearch
from fitwell.learn.readable.smoothing import CellSums, Smoothed


class Additions:
    """`null` is the intercept of the model with one mean, and `axes` are all the variables that may have a table."""

    def __init__(self, rows: Outcomes, null: Floats, axes: list[Axis], rules: Rules, tariff: Tariff):
        self.rows = rows
        self.tariff = tariff
        self.axes = {axis.name: axis for axis in axes if axis.sources.isdisjoint(rules.controls)}
        self.search = PlanSearch(Backfit(rows, null), axes, rules, EFFORTS["normal"])
        self.residuals = self.search.fit.residuals
        self.residuals.expand(tariff.eta(rows.frame).reshape(len(rows.frame), -1).T, tariff.parameters)
        self.search.line_penalty = LinePenalty(()).given(self.residuals)

    def table(self, name: str) -> PlannedTable:
        """With at least two lines a side, however little they gain."""
        key = self.key(name)
        self.search.line_penalty = replace(self.search.line_penalty, forced=[key])
        fine = self._fine(key)
        table = None if fine is None else self.search.line_penalty.simplified_if_worthwhile(fine)
        if table is None:
            raise FitwellError(f"`{name}` cannot be added, since the rows give it no effect at all.")
        return table.effect().planned()

    def key(self, name: str) -> Key:
        names = [name] if name in self.axes else [part.strip() for part in name.split(":")]
        for part in names:
            if part not in self.axes:
                raise FitwellError(f"`{part}` is not a variable that the model may use. {suggestion(part, self.axes)}")
        if len(set(names)) < len(names) or len(names) > MAX_ORDER:
            raise FitwellError(f"A table has 1 to {MAX_ORDER} variables that differ, so there can be no `{name}`.")
        key = tuple(axis for axis in self.axes.values() if axis.name in names)
        if self._is_forbidden(key):
            raise FitwellError(f"The study's options forbid `{name}`.")
        return key

    def ranked(self) -> pl.DataFrame:
        """Each absent variable and the likeliest interactions, with the fall in loss that each is expected to give."""
        present = {table.name for table in self.tariff.plan.tables}

        def is_new(key: Key) -> bool:
            return ":".join(axis.name for axis in key) not in present and not self._is_forbidden(key)

        leading = sorted(self.axes.values(), key=lambda axis: axis.name not in present)[: self.search.effort.crossed]
        sides = {axis: self._side(axis, SIDE_CELLS[2]) for axis in self.axes.values() if axis in leading}
        evidence = dict(pairs(sides, self.residuals, is_new))
        likeliest = sorted(evidence, key=lambda key: -evidence[key])[:MAX_TRIED]
        per_row = self.residuals.dispersion / self.rows.weight.sum()
        rows = []
        for key in [*filter(is_new, zip(self.axes.values())), *likeliest]:
            fine = self._fine(key)
            gain = fine.sums.loss(fine.smoothed.values) * per_row if fine else 0.0
            rows.append((":".join(axis.name for axis in key), gain, fine.smoothed.evidence if fine else 0.0))
        schema = {"table": pl.String, "gain": pl.Float64, "evidence": pl.Float64}
        return pl.DataFrame(rows, schema, orient="row").sort("gain", descending=True, maintain_order=True)

    def _is_forbidden(self, key: Key) -> bool:
        sources = frozenset().union(*(axis.sources for axis in key))
        return any(banned <= sources for banned in self.search.rules.forbidden)

    def _fine(self, key: Key) -> FineEffect | None:
        if len(key) == 1:
            return self.search.believed(key, key[0], -inf)
        crossing = Crossing(tuple(self._side(axis, SIDE_CELLS[len(key)]) for axis in key))
        fine = self.search.believed(key, crossing, -inf)
        return fine and self.search.with_jumps(fine, crossing)

    def _side(self, axis: Axis, cells: int) -> Side:
        """Many levels or areas are grouped by their effects in the variable's own table."""
        sums: CellSums = self.residuals.sums(axis.code, axis.size)
        effects = np.zeros_like(sums.total)
        if axis.name in self._effects:
            np.add.at(effects, axis.code, self._effects[axis.name].reshape(len(axis.code), -1))
        own = Smoothed(effects / np.maximum(sums.rows, 1)[:, None], 0.0, 0.0, effects[:, :0])
        fine = FineEffect((axis,), axis, sums, own)
        side = axis.side(own, fine.weights, cells)
        assert side is not None
        return side

    @cached_property
    def _effects(self) -> dict[str, Floats]:
        return self.tariff.contributions(self.rows.frame).parts
