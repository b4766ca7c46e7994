"""One side of a table as lines that an engine can match: a level, a band, or a missing or unseen value."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from fitwell.core.arrays import Floats
from fitwell.design.inputs import Repair
from fitwell.design.nodes import Call, Column, Constant, Cut, Lookup, Node, evaluate
from fitwell.design.rounding import value_text
from fitwell.design.underlying import swapped, within, written
from fitwell.fitted.dimensions import Dimension, level_name
from fitwell.fitted.model import Model

UNSEEN = "(unseen)"  # stands for any level that is not listed
CODE_WIDTH = 1e-9  # of the band that holds a code for missing, as a share of it: within a spreadsheet's 15 digits


@dataclass(frozen=True, eq=False)
class Key:
    """A column, or a function of columns, that a table is looked up by. It has `levels`, or else `cuts` between bands.

    `spellings` are other names of the levels, and `codes` are numbers that stand for missing.
    """

    node: Node
    levels: tuple[str, ...] | tuple[float, ...] | None = None
    cuts: tuple[float, ...] = ()
    dates: bool = False
    spellings: tuple[tuple[str, str], ...] = ()
    codes: tuple[float, ...] = ()
    is_text: bool = False

    @property
    def name(self) -> str:
        return written(self.node)

    @property
    def unseen(self) -> str | float:
        return UNSEEN if self.is_text else max(map(float, self.levels or ()), default=0) + 1

    def column(self, part: str) -> str:
        """A column of a side's `lines`: a "value" on the line, or its "level", "from", "below" or "special"."""
        return f"{part} {self.name}"

    def ordinary_lines(self) -> pl.DataFrame:
        if self.levels is not None:
            names = {level_name(level): level for level in self.levels}
            names |= dict(self.spellings)
            return self._lines(list(names.values()), level=pl.Series(list(names), dtype=pl.String))
        ends = [float(f"{code + CODE_WIDTH * max(abs(code), 1):.12g}") for code in self.codes]
        ends = [code + 1 for code in self.codes] if self.dates else ends
        cuts = np.unique([*self.cuts, *self.codes, *ends])
        inside = np.r_[np.nextafter(cuts[0], -np.inf) if len(cuts) else 0.0, cuts]
        edges = self._written(cuts)
        blank = edges.clear(1)
        bounds = {"from": pl.concat([blank, edges]), "below": pl.concat([edges, blank])}
        return self._lines([None if x in self.codes else x for x in inside.tolist()], **bounds)

    def special_lines(self) -> pl.DataFrame:
        values = {"missing": None} | ({} if self.levels is None else {"unseen": self.unseen})
        return self._lines(list(values.values()), special=pl.Series(list(values)))

    def _lines(self, values: Sequence[object], **parts: pl.Series) -> pl.DataFrame:
        value = pl.Series(values, dtype=pl.String if self.is_text else pl.Float64)
        return pl.DataFrame({self.column(part): column for part, column in (parts | {"value": value}).items()})

    def _written(self, cuts: Floats) -> pl.Series:
        if self.dates:
            return pl.Series([value_text(cut, True) for cut in cuts.tolist()], dtype=pl.String)
        is_whole = (np.array(self.cuts) % 1 == 0).all() and not self.codes and (np.abs(cuts) < 2**53).all()
        return pl.Series(cuts, dtype=pl.Float64).cast(pl.Int64 if is_whole else pl.Float64)


@dataclass(frozen=True, eq=False)
class ExportedSide:
    """The `plain` dimension reads the columns of values in the `lines`, where the model's own reads its keys."""

    keys: tuple[Key, ...]
    plain: Dimension
    lines: pl.DataFrame


def side_of(dimension: Dimension, model: Model) -> ExportedSide:
    """Of a dimension that has no curve, or whose curve has been put in bands."""
    readers = _readers(dimension.value)
    keys = tuple(_key(reader, dimension, model) for reader in readers)
    value = dimension.value
    for key in keys:
        value = swapped(value, key.node, Column(key.column("value")))
    plain = replace(dimension, value=value)
    if not keys:
        return ExportedSide(keys, plain, pl.DataFrame({f"every row {dimension.name}": [True]}))
    if len(keys) == 1:
        return ExportedSide(keys, plain, _stacked(keys[0].ordinary_lines(), keys[0].special_lines()))
    return ExportedSide(keys, plain, _place_lines(keys, plain))


def _readers(value: Node) -> list[Cut | Lookup]:
    """The innermost nodes that band or look up a variable: one, or a place's postcode, longitude and latitude."""
    nodes = [node for node in within(value) if isinstance(node, Cut | Lookup)]
    return [
        node
        for node in nodes
        if not isinstance(_unfilled(node.argument), Lookup)
        and not any(isinstance(part, Cut) for part in within(node.argument))
    ]


def _unfilled(node: Node) -> Node:
    match node:
        case Call("fill", (known, Constant())):
            return _unfilled(known)
    return node


def _key(reader: Cut | Lookup, dimension: Dimension, model: Model) -> Key:
    node = _unfilled(reader.argument)
    name = node.name if isinstance(node, Column) else ""
    repair = model.inputs.repairs.get(name, Repair())
    if isinstance(reader, Cut):
        return Key(node, cuts=reader.breaks, dates=dimension.dates, codes=repair.missing_codes)
    if model.inputs.kinds.get(name) != "text":
        return Key(node, reader.keys)
    levels = tuple(dict.fromkeys([*map(str, reader.keys), *model.inputs.hints.notation(name).levels]))
    return Key(node, levels, spellings=tuple(repair.spellings.items()), is_text=True)


def _place_lines(keys: Sequence[Key], plain: Dimension) -> pl.DataFrame:
    """A line for each postcode, and for any other a line for each run of squares that are in one zone."""
    *postcodes, east, north = keys
    runs = []
    for strip in east.ordinary_lines().iter_slices(1):
        squares = strip.join(replace(north, codes=()).ordinary_lines(), how="cross", maintain_order="left_right")
        unknown = [key.special_lines()[key.column("value")].new_from_index(0, len(squares)) for key in postcodes]
        changes = np.diff(evaluate(plain.value, squares.hstack(unknown))) != 0
        own = replace(north, cuts=tuple(np.array(north.cuts)[changes].tolist()))
        runs.append(strip.join(own.ordinary_lines(), how="cross", maintain_order="left_right"))
    areas = _stacked(*runs, east.special_lines(), north.special_lines())
    for key in postcodes:
        areas = _stacked(
            key.ordinary_lines(), key.special_lines().join(areas, how="cross", maintain_order="left_right")
        )
    return areas


def _stacked(*lines: pl.DataFrame) -> pl.DataFrame:
    return pl.concat(lines, how="diagonal_relaxed")
