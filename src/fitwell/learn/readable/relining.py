"""Giving a planned table other lines: bands, points or groups that the analyst has chosen."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import cast

import numpy as np

from fitwell.core.errors import FitwellError, suggestion
from fitwell.core.words import listed
from fitwell.design.nodes import Call, Lookup, Node
from fitwell.design.preparation import MISSING, OTHER
from fitwell.design.rounding import value_text
from fitwell.fitted.common_lines import number_of
from fitwell.fitted.dimensions import Dimension, level_name, named_groups, number_dimension
from fitwell.fitted.plan import PlannedTable
from fitwell.learn.readable.crossing import lower_order, projected
from fitwell.learn.readable.effects import EMPTY_WEIGHT
from fitwell.learn.readable.residuals import Residuals
from fitwell.learn.readable.search import GIVEN_RATIO
from fitwell.learn.readable.smoothing import CellSums, credible


def remarked(dimension: Dimension, marks: Sequence[float], is_curve: bool) -> Dimension:
    """A number's dimension with other points, or other breaks between its bands."""
    what = "points" if is_curve else "bands"
    if dimension.kind == "levels":
        raise FitwellError(f"`{dimension.name}` has levels, so it can have no `{what}`. Give `groups` or `merge`.")
    if len(marks) < 1 + is_curve:
        raise FitwellError(f"`{dimension.name}` needs at least {'two points' if is_curve else 'one break'}.")
    for low, high in pairwise(marks):
        if high <= low:
            first, second = (value_text(mark, dimension.dates) for mark in (low, high))
            raise FitwellError(f"The `{what}` of `{dimension.name}` must rise, but {first} is followed by {second}.")
    node, fill = number_of(dimension)
    whole = None if dimension.whole is None else np.array(dimension.whole)
    return number_dimension(dimension.name, node, np.array(marks, float), is_curve, fill, dimension.dates, whole)


def members_of(table: PlannedTable, axis: int = 0) -> dict[str, int]:
    """The line of each level, or of each postcode of a place."""
    dimension = table.dimensions[axis]
    levels = _levels_of(dimension)
    if levels is None:
        return {}
    members = {
        level_name(cast("str | float", key)): int(line) for key, line in zip(levels.keys, levels.values, strict=True)
    }
    for special, line in ((OTHER, levels.other), (MISSING, levels.missing)):
        is_shown = table.levels is not None and special in table.levels.labels
        if line is not None and (is_shown or special in dimension.labels[int(line)]):
            members[special] = int(line)
    return members


def _levels_of(dimension: Dimension) -> Lookup | None:
    """A place looks up its postcode first, if it has one, and then its square."""
    node = dimension.value.arguments[0] if isinstance(dimension.value, Call) else dimension.value
    is_square = isinstance(node, Lookup) and isinstance(node.argument, Call) and node.argument.function == "+"
    return node if dimension.kind == "levels" and isinstance(node, Lookup) and not is_square else None


def regrouped(table: PlannedTable, groups: Sequence[Sequence[str]], rest: bool) -> Dimension:
    """Each group of levels or of lines gets a line. Other levels share one more if `rest`, and else keep their own."""
    dimension = table.dimensions[0]
    if dimension.kind != "levels":
        raise FitwellError(f"`{dimension.name}` is a number, so it has no groups. Give `bands` or `points`.")
    members = members_of(table)
    count = len(dimension.labels)
    lines = np.zeros(count, int) if rest else np.arange(count)
    moved: dict[str, int] = {}
    named = [name for group in groups for name in group]
    if twice := [name for name in dict.fromkeys(named) if named.count(name) > 1]:
        raise FitwellError(f"{listed(twice)} is in two groups of `{dimension.name}`. Put it in one.")
    for place, group in enumerate(groups):
        for name in group:
            if name in members:
                moved[name] = count + place
            elif name in dimension.labels:
                lines[dimension.labels.index(name)] = count + place
            else:
                hint = suggestion(name, [*members, *dimension.labels])
                raise FitwellError(f"`{dimension.name}` has no level `{name}`. {hint}")
    own = {name: moved.get(name, int(lines[line])) for name, line in members.items()}
    # New lines stand where their first old line stood.
    origins = [
        *zip(members.values(), own.values(), strict=True),
        *(enumerate(lines.tolist()) if table.is_place else ()),
    ]
    order = {line: place for place, line in enumerate(dict.fromkeys(line for _, line in sorted(origins)))}
    if len(order) < 2:
        raise FitwellError(f"That would leave `{dimension.name}` one line. To do without it, drop it.")
    own = {name: order[line] for name, line in own.items()}
    successors = [order.get(int(line), 0) for line in lines]
    return _grouped(table, own, successors)


def _grouped(table: PlannedTable, own: Mapping[str, int], successors: Sequence[int]) -> Dimension:
    """`successors` has the new line of whatever was on each old line and is no member."""
    dimension = table.dimensions[0]
    levels = _levels_of(dimension)

    def moved(node: Node) -> Node:
        if isinstance(node, Call):
            return replace(node, arguments=tuple(map(moved, node.arguments)))
        assert isinstance(node, Lookup)
        values = own.values() if node is levels else (successors[int(line)] for line in node.values)
        other, missing = (
            None if line is None else float(own.get(special, successors[int(line)]))
            for special, line in ((OTHER, node.other), (MISSING, node.missing))
        )
        return replace(node, values=tuple(map(float, values))[: len(node.keys)], other=other, missing=missing)

    value = moved(dimension.value)
    count = max(*successors, *own.values()) + 1
    if table.is_place:
        squares = value.arguments[1] if isinstance(value, Call) else value
        assert isinstance(squares, Lookup)
        note = f"{dimension.note.rpartition(' ')[0]} {(squares.missing or 0) + 1:.0f}."
        return replace(dimension, labels=tuple(f"zone {line + 1}" for line in range(count)), value=value, note=note)
    assert isinstance(value, Lookup)
    return named_groups(dimension.name, value, own)


def relined(table: PlannedTable, dimensions: tuple[Dimension, ...], residuals: Residuals) -> PlannedTable:
    """With a prior so wide that the lines are fitted nearly as in a GLM. `residuals` still hold its effect."""
    shape = tuple(len(dimension.labels) for dimension in dimensions)
    sums = line_sums(dimensions, residuals)
    volume = sums.volume.reshape(shape)
    for axis, dimension in enumerate(dimensions):
        rows = np.moveaxis(sums.rows.reshape(shape), axis, 0).reshape(shape[axis], -1).sum(axis=1)
        if dimension.kind == "bands" and (empty := [dimension.labels[line] for line in np.flatnonzero(rows == 0)]):
            raise FitwellError(f"No training row has `{dimension.name}` in the band {listed(empty)}. Move its edge.")
    cells = np.eye(volume.size)
    pure = cells - projected(
        cells, sums.volume + EMPTY_WEIGHT * volume.mean(), lower_order([np.eye(size) for size in shape])
    )
    prior = np.sqrt(credible(sums, GIVEN_RATIO).own_variance) * pure
    base = tuple(map(int, np.unravel_index(volume.argmax(), shape)))
    directions = table.directions if table.imposed else (0,) * len(shape)
    return PlannedTable(dimensions, prior, base, directions, table.inflation, imposed=table.imposed)


def merged(table: PlannedTable, dimension: Dimension, residuals: Residuals) -> PlannedTable:
    """Each new line has the prior of the old lines of its rows, and a level that is split off gets a wide one too."""
    frame = residuals.rows.frame
    count = len(dimension.labels)
    shared = np.full((count, len(table.prior)), np.finfo(float).tiny)
    np.add.at(shared, (dimension.nearest(frame), table.dimensions[0].nearest(frame)), residuals.volume)
    shares = shared / shared.sum(axis=1, keepdims=True)
    is_split = shared.argmax(axis=0)[shares.argmax(axis=1)] != np.arange(count)
    own = np.sqrt(credible(line_sums((dimension,), residuals), GIVEN_RATIO).own_variance) * np.eye(count)[:, is_split]
    # What the analyst has set stays set, on each line that keeps its rows.
    is_kept = (shares.max(axis=1) > 1 - 1e-9) & ~is_split
    held = tuple(line for line in range(count) if is_kept[line] and shares[line].argmax() in table.held)
    fixed = None if table.fixed is None else shares @ table.fixed
    base = int(shared[:, table.base[0]].argmax())
    prior = np.hstack([shares @ table.prior, own])
    table = replace(table, dimensions=(dimension,), prior=prior, base=(base,), fixed=fixed, held=held)
    if table.levels is None:
        return table
    members = members_of(table)
    before = zip(table.levels.labels, shared.argmax(axis=0)[table.levels.line].tolist(), strict=True)
    return replace(table, levels=replace(table.levels, line=np.array([members.get(*level) for level in before], int)))


def line_sums(dimensions: Sequence[Dimension], residuals: Residuals) -> CellSums:
    """By the cell that is nearest to each row."""
    shape = [len(dimension.labels) for dimension in dimensions]
    cell = np.ravel_multi_index([dimension.nearest(residuals.rows.frame) for dimension in dimensions], shape)
    return residuals.sums(cell.astype(np.uint32), int(np.prod(shape)))
