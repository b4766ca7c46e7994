"""Frequency times severity as one set of rating tables."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Literal

import numpy as np

from fitwell.core.arrays import Floats
from fitwell.core.claims import Claims
from fitwell.core.families import Gamma, Poisson
from fitwell.core.task import Task
from fitwell.design.nodes import Constant, Lookup
from fitwell.design.preparation import MISSING, OTHER
from fitwell.fitted.common_lines import CommonLines, common_lines
from fitwell.fitted.dimensions import Dimension, level_name
from fitwell.fitted.plan import LevelEffects, Plan, PlannedTable
from fitwell.fitted.tariff import Tariff

PARTS = ("frequency", "severity")  # in the order of their columns of effects
LARGE_LOSSES = "large losses"  # the name of the table that holds the loading for capped claims

_NO_PRIOR = np.zeros((0, 0))  # a product's tables are derived from its parts', and never fitted


def claims_of(task: Task) -> Claims:
    assert task.claims is not None
    return task.claims


def part_tasks(task: Task) -> dict[str, Task]:
    """Frequency is the Poisson rate of claims. Severity is the gamma mean of one claim, with no exposure or offset."""
    count = claims_of(task).count
    own = replace(task, claims=None, rate_weighted=False, weight_kind="precision")
    return {
        "frequency": replace(own, target=count, family=Poisson(link="log")),
        "severity": replace(own, family=Gamma(link="log"), exposure=None, offset=None, weights=count),
    }


@dataclass(frozen=True, eq=False)
class Product(Tariff):
    """A tariff whose effects are those of a frequency plus those of a severity, on the log scale.

    For each table, `shares` has those two on its own cells, in a column each. The loading for large losses, which is a
    table of one line, has neither. The plan describes the tables, but only the plans of the parts can be fitted.
    """

    kind: Literal["product"] = "product"  # type: ignore[assignment]
    shares: tuple[Floats, ...] = ()

    def parts_of(self, name: str) -> dict[str, Floats]:
        """The effects of frequency and of severity in one table, with an axis for each of its dimensions."""
        table = self.plan.table(name)
        shares = self.shares[self.plan.tables.index(table)]
        return {part: effect.reshape(table.shape) for part, effect in zip(PARTS, shares.T, strict=False)}


@dataclass(frozen=True, eq=False)
class _Table:
    """`shares` has the effects of frequency and of severity, and `variances` theirs, in a column each."""

    planned: PlannedTable
    shares: Floats
    variances: Floats

    @property
    def variables(self) -> frozenset[str]:
        return frozenset(dimension.name for dimension in self.planned.dimensions)


def product_of(frequency: Tariff, severity: Tariff, loading: float = 1.0) -> Product:
    """Tables of the same variables become one, on the union of their lines, with the base line of the frequency's.

    The zones of two maps have no short list of common lines, so the severity's keep a table of their own. The errors
    of the two parts are independent, since their likelihoods are.
    """
    tables = {table.variables: table for table in _tables(frequency, 0)}
    apart = []
    base = frequency.base + severity.base
    for table in _tables(severity, 1):
        if table.variables not in tables:
            tables[table.variables] = table
        elif merged := _merged(tables[table.variables], table):
            tables[table.variables], shift = merged
            base = base + shift
        else:
            apart.append(_renamed(table, tables[table.variables]))
    every = [*tables.values(), *apart]
    planned = [table.planned for table in every]
    shares = [table.shares for table in every]
    effects = [table.shares.sum(axis=1, keepdims=True) for table in every]
    errors = [np.sqrt(table.variances.sum(axis=1, keepdims=True)) for table in every]
    if loading != 1:
        line = Dimension(LARGE_LOSSES, "levels", ("every row",), Constant(0.0))
        planned.append(PlannedTable((line,), _NO_PRIOR, (0,), (0,)))
        shares.append(np.zeros((1, 0)))
        effects.append(np.log([[loading]]))
        errors.append(np.zeros((1, 1)))
    return Product(Plan(tuple(planned)), base, tuple(effects), tuple(errors), shares=tuple(shares))


def _tables(tariff: Tariff, part: int) -> list[_Table]:
    column = np.eye(len(PARTS))[part]
    own = zip(tariff.plan.tables, tariff.effects, tariff.errors, strict=True)
    return [_Table(planned, effect * column, error**2 * column) for planned, effect, error in own]


def _renamed(table: _Table, other: _Table) -> _Table:
    """With the sides marked that it cannot share with the other."""
    sides = {side.name: side for side in other.planned.dimensions}
    dimensions = tuple(
        side if common_lines(sides[side.name], side) else replace(side, name=f"{side.name} (severity)")
        for side in table.planned.dimensions
    )
    return replace(table, planned=replace(table.planned, dimensions=dimensions))


def _merged(first: _Table, second: _Table) -> tuple[_Table, float] | None:
    """The table of both, and what moves from it into the base so that its base line has no effect."""
    others = {side.name: side for side in second.planned.dimensions}
    found = [common_lines(side, others[side.name]) for side in first.planned.dimensions]
    common = [lines for lines in found if lines]
    if len(common) < len(found):
        return None
    dimensions = tuple(lines.dimension for lines in common)
    base = tuple(_base_line(lines, line) for lines, line in zip(common, first.planned.base, strict=True))
    shares = np.zeros(())
    variances = np.zeros(())
    shift = 0.0
    for part, table in enumerate((first, second)):
        weights = _cell_shares(common, part, table.planned.dimensions)
        if len(dimensions) == 1:
            shift += float(weights[base[0]] @ table.shares[:, part])
            weights = weights - weights[base[0]]
        shares = shares + weights @ table.shares
        variances = variances + np.outer(_variances(table, weights), np.eye(len(PARTS))[part])
    levels = _levels(dimensions[0], first.planned.levels, second.planned.levels)
    planned = PlannedTable(dimensions, _NO_PRIOR, base, (0,) * len(dimensions), levels=levels)
    return _Table(planned, shares, variances), shift


def _base_line(lines: CommonLines, own: int) -> int:
    """The first line that lies wholly in the frequency's base line."""
    return int(np.argmax(lines.shares[0][:, own]))


def _cell_shares(common: Sequence[CommonLines], part: int, own: Sequence[Dimension]) -> Floats:
    """For each common cell, the share of each cell of one part's table, whose sides may be in another order."""
    shares = [lines.shares[part] for lines in common]
    names = [lines.dimension.name for lines in common]
    grid = reduce(lambda left, right: np.asarray(np.kron(left, right)), shares).reshape(
        -1, *(side.shape[1] for side in shares)
    )
    return np.asarray(grid.transpose(0, *(1 + names.index(side.name) for side in own)).reshape(len(grid), -1))


def _variances(table: _Table, weights: Floats) -> Floats:
    """Of weighted sums of a table's effects. A tariff keeps no covariances, so the prior gives the correlations."""
    planned = table.planned
    root = planned.prior - planned.prior[planned.base[0]] if len(planned.shape) == 1 else planned.prior
    lengths = np.linalg.norm(root, axis=1)
    scale = np.sqrt(table.variances.sum(axis=1)) / np.where(lengths > 0, lengths, np.inf)
    return np.asarray(np.square(weights @ (scale[:, None] * root)).sum(axis=1))


def _levels(side: Dimension, frequency: LevelEffects | None, severity: LevelEffects | None) -> LevelEffects | None:
    """Each level's two estimates together. Its rows and its credibility are those of the frequency."""
    code = side.value
    if frequency is None or severity is None or not isinstance(code, Lookup):
        return None
    lines = {OTHER: code.other, MISSING: code.missing} | {level_name(key): line for key, line in code.table.items()}
    if not lines.keys() >= set(frequency.labels):
        return None
    effects = dict(zip(severity.labels, severity.effect[:, 0], strict=True))
    added = np.array([[effects.get(label, effects.get(OTHER, 0.0))] for label in frequency.labels])
    line = np.array([lines[label] for label in frequency.labels]).astype(int)
    return replace(frequency, line=line, effect=frequency.effect + added)
