"""Working out the rating tables of any linear model, by probing its terms."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import prod

import numpy as np
import polars as pl

from fitwell.core.arrays import Floats
from fitwell.core.errors import FitwellError
from fitwell.core.metrics import Z95
from fitwell.design.column_statistics import ColumnStatistics
from fitwell.design.nodes import Column, Node
from fitwell.design.terms import Term
from fitwell.design.underlying import renamed, underlying_variables
from fitwell.fitted.experience import CASES, Experience, experiences
from fitwell.fitted.linear import Linear
from fitwell.fitted.model import Model
from fitwell.fitted.probing import Probed, TableVariable
from fitwell.fitted.rating import Rating, RatingTable
from fitwell.table.source import Rows

MAX_CELLS = 200_000  # of one table, which a worksheet can still hold

_MAX_DEVIATIONS = 20_000_000  # cells × coefficients for which Wald intervals are worked out


def linear_rating(model: Model, linear: Linear, rows: Rows, cases: pl.DataFrame) -> Rating:
    """A variable's table shows its whole effect when the others are on their reference lines, which are those with the
    most exposure. An interaction's table holds what is left.
    """
    column_stats = ColumnStatistics(rows)
    names: dict[Node, str] = {}
    for node in (node for term in linear.design.terms for node in underlying_variables(term)):
        names.setdefault(node, str(len(names)))

    def described(node: Node, column: str) -> TableVariable:
        kind = model.inputs.kinds[node.name] if isinstance(node, Column) else "number"
        return TableVariable(node, column, None if kind == "text" else column_stats.value_counts(node), kind == "date")

    known = {column: described(node, column) for node, column in names.items()}
    values = {column: variable.values(cases) for column, variable in known.items()}
    terms = [(renamed(term, names), span) for term, span in linear.design if span]
    classes = model.task.linear_predictors
    root = linear.root if classes == 1 else None
    errors = None if root is None else _Sum([(term, root[span]) for term, span in terms], root[0])
    makers = [_TableBuilder(model, rows, known, values, k, _Sum.of(terms, linear, k), errors) for k in range(classes)]
    tables = tuple(table for maker in makers for table in maker.tables())
    return Rating(model.task, tuple(maker.base() for maker in makers), tables, "none" if errors is None else "wald")


@dataclass(frozen=True, eq=False)
class _Sum:
    """Terms that read their underlying variables from plain columns, with their coefficients."""

    parts: list[tuple[Term, Floats]]
    intercept: Floats

    @classmethod
    def of(cls, terms: list[tuple[Term, range]], linear: Linear, k: int) -> "_Sum":
        beta = linear.coefficients.reshape(len(linear.coefficients), -1)[:, k]
        parts = [(term, beta[span]) for term, span in terms if beta[span].any()]
        return cls(parts, beta[: linear.design.intercept].sum())

    @cached_property
    def reads(self) -> list[frozenset[str]]:
        return [frozenset(term.columns) for term, _ in self.parts]

    def having(self, columns: tuple[str, ...], alone: bool = False) -> "_Sum":
        """The terms that read all of these columns, and if `alone` no others."""
        wanted = set(columns)
        kept = (
            part
            for part, its in zip(self.parts, self.reads, strict=True)
            if (its == wanted if alone else its >= wanted)
        )
        return _Sum(list(kept), 0 * self.intercept)

    def at(self, base: dict[str, pl.Series], varied: Sequence[pl.Series] = ()) -> Floats:
        """The value on the grid of some columns' values, with the others at their `base`."""
        shape = tuple(map(len, varied))
        cells = np.indices(shape).reshape(len(shape), prod(shape))
        columns = {name: base[name].gather(np.zeros(prod(shape), int)) for name in frozenset().union(*self.reads)}
        frame = pl.DataFrame(columns | {v.name: v.gather(lines) for v, lines in zip(varied, cells, strict=True)})
        return self.on(frame, shape)

    def mean_contrast(self, cases: dict[str, pl.Series], base: pl.Series, varied: pl.Series) -> Floats:
        """The mean over the `cases` at each value of one column, less that at its `base`."""
        means = np.nanmean(self.over(cases, pl.concat([base, varied])), axis=1)
        return np.asarray(means[1:] - means[0])

    def over(self, cases: dict[str, pl.Series], varied: pl.Series) -> Floats:
        """The value at each of one column's values (the first axis) in each of the `cases` (the second)."""
        shape = len(varied), CASES
        lines, rows = np.indices(shape).reshape(2, -1)
        columns = {name: cases[name].gather(rows) for name in frozenset().union(*self.reads)}
        return self.on(pl.DataFrame(columns | {varied.name: varied.gather(lines)}), shape)

    def on(self, frame: pl.DataFrame, shape: tuple[int, ...]) -> Floats:
        total = np.zeros((prod(shape), *np.shape(self.intercept))) + self.intercept
        with np.errstate(all="ignore"):
            return sum((term.effect(frame, beta) for term, beta in self.parts), total).reshape(shape + total.shape[1:])

    def contrast(self, base: dict[str, pl.Series], varied: Sequence[pl.Series]) -> Floats:
        """The grid less its value at the base and, if it has several columns, less what each does alone."""
        centre = self.at(base)
        grid = self.at(base, varied) - centre
        for axis, values in enumerate(varied if len(varied) > 1 else ()):
            grid -= np.expand_dims(self.at(base, [values]) - centre, [i for i in range(len(varied)) if i != axis])
        return grid


@dataclass(frozen=True, eq=False)
class _TableBuilder:
    """Makes the tables of one class, or of the whole model if it has no more than two."""

    model: Model
    rows: Rows
    variables: dict[str, TableVariable]
    cases: dict[str, pl.Series]
    outcome: int
    own: _Sum
    errors: _Sum | None

    @cached_property
    def sides(self) -> dict[tuple[str, ...], list[Probed]]:
        """The dimensions of each table."""
        terms: dict[tuple[str, ...], list[Term]] = defaultdict(list)
        for term, _ in self.own.parts:
            for key in {tuple(sorted(term.columns, key=int)), *((column,) for column in term.columns)} - {()}:
                terms[key].append(term)
        sides = {key: [self.variables[c].probe(some, len(key) == 1) for c in key] for key, some in terms.items()}
        for probed in sides.values():
            if (cells := prod(len(side.values) for side in probed)) > MAX_CELLS:
                name = ":".join(side.dimension.name for side in probed)
                raise FitwellError(
                    f"The table `{name}` has {cells:,} cells, and the most is {MAX_CELLS:,}. Merge levels."
                )
        return dict(sorted(sides.items()))

    @cached_property
    def experience(self) -> dict[tuple[str, ...], Experience]:
        tables = [tuple(side.dimension for side in probed) for probed in self.sides.values()]
        return dict(zip(self.sides, experiences(self.model, self.rows, tables), strict=True))

    @cached_property
    def reference(self) -> dict[str, pl.Series]:
        """Each variable's value on the line with the most exposure, among those that occur."""
        singles = ((key, probed[0]) for key, probed in self.sides.items() if len(key) == 1)
        return {
            key[0]: side.values.gather(
                [int(np.where(side.dimension.occurs, self.experience[key].exposure, -1).argmax())]
            )
            for key, side in singles
        }

    def base(self) -> float:
        return float(self.own.at(self.reference))

    def tables(self) -> list[RatingTable]:
        return [self._table(key) for key in self.sides if self.own.having(key).parts]

    def _table(self, key: tuple[str, ...]) -> RatingTable:
        terms = self.own.having(key, alone=len(key) > 1)
        experience = self.experience[key]
        varied = [side.values for side in self.sides[key]]
        effect = terms.contrast(self.reference, varied)
        effect[np.abs(effect) < 1e-14 * np.abs(effect).max()] = 0  # rounding errors
        error = self._error(key, lambda some: some.contrast(self.reference, varied), effect.size)
        lines = zip(key, experience.dimensions, strict=True)
        reference = tuple(self.variables[column].line(dimension, self.reference[column]) for column, dimension in lines)
        table = experience.table(self.outcome, reference, effect, error)
        if len(key) > 1 or all(len(its) == 1 for its in terms.reads):
            return table

        def mean(some: _Sum) -> Floats:
            return some.mean_contrast(self.cases, self.reference[key[0]], varied[0])

        margin = np.broadcast_to(Z95 * self._error(key, mean, effect.size * CASES), effect.shape)
        return replace(table, averaged=(mean(terms), np.array(margin)))

    def _error(self, key: tuple[str, ...], contrast: Callable[[_Sum], Floats], cells: int) -> Floats | float:
        if self.errors is None or cells * len(self.errors.intercept) > _MAX_DEVIATIONS:
            return np.nan
        return np.asarray(np.linalg.norm(contrast(self.errors.having(key, alone=len(key) > 1)), axis=-1))
