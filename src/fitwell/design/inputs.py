"""The columns that a model was trained on, and making new rows look like them."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import polars as pl

from fitwell.core.errors import FitwellError
from fitwell.core.privacy import MIN_CELL
from fitwell.core.words import exact, listed
from fitwell.design.column_statistics import ColumnStatistics
from fitwell.design.nodes import Column
from fitwell.table.reading.convert import as_kind, in_notation
from fitwell.table.reading.hints import NO_HINTS, Hints, Notation, notation_of
from fitwell.table.reading.levels import Levels, relabelled, tidy
from fitwell.table.reading.read import ReadOptions, read_table
from fitwell.table.reading.scan import OpenedTable, open_table
from fitwell.table.schema import Kind, find_column, kind_of, match_column
from fitwell.table.values import numbers

_GLIMPSE = 100  # rows


@dataclass(frozen=True)
class Repair:
    """What is repaired in one column, in training rows and new ones alike.

    `missing_codes` stand for missing: numbers, or dates as days from 1970. With `blanks_infinity`, so does an infinity.
    `spellings` gives other spellings of levels, with the level that each stands for.
    """

    missing_codes: tuple[float, ...] = ()
    spellings: dict[str, str] = field(default_factory=dict)
    blanks_infinity: bool = False

    def apply(self, column: pl.Series) -> pl.Series:
        if self.spellings:
            return column.cast(pl.String).replace(self.spellings)
        x = numbers(column)
        blank = np.isin(x, self.missing_codes) | (np.isinf(x) & self.blanks_infinity)
        column = column if column.dtype.is_temporal() else pl.Series(column.name, x, nan_to_null=True)
        return column.clone().scatter(np.flatnonzero(blank), None)


@dataclass(frozen=True)
class Inputs:
    """Each column's kind and repair. `hints` hold the training table's habits, and each column's `Notation`.

    A model of format 1 has no notations. It takes a Float32 at its exact value, and a zoned time by its own clock.
    """

    kinds: dict[str, Kind]
    repairs: dict[str, Repair] = field(default_factory=dict)
    hints: Hints = NO_HINTS

    def __post_init__(self) -> None:
        # A column that is set aside may be personal, so its levels go with it.
        if self.hints.notations.keys() - self.kinds.keys():
            kept = {name: notation for name, notation in self.hints.notations.items() if name in self.kinds}
            object.__setattr__(self, "hints", replace(self.hints, notations=kept))

    @classmethod
    def of(cls, schema: Mapping[str, pl.DataType], names: Iterable[str], hints: Hints) -> "Inputs":
        """Those columns of a table that was read with these hints."""
        kinds = {name: kind_of(name, schema[name]) for name in names}
        notations = {name: notation_of(schema[name], hints.notation(name)) for name in kinds}
        repairs = {}
        if hints.names_a_value:
            words = pl.Series(hints.missing_words)
            codes = {kind: numbers(as_kind(words, kind, hints).drop_nulls()) for kind in ("number", "date")}
            repairs = {
                name: Repair(tuple(codes[kind].tolist())) for name, kind in kinds.items() if len(codes.get(kind, ()))
            }
        return cls(kinds, repairs, replace(hints, notations=notations))

    def learn(self, column_stats: ColumnStatistics, names: Collection[str]) -> "Inputs":
        """The inputs with what the training rows show of some columns: their levels, or that they are yes or no."""
        booleans = _zero_or_one(column_stats, [name for name in names if self.kinds[name] == "number"])
        notations = {}
        for name, notation in self.hints.notations.items():
            if name not in names:
                notations[name] = replace(notation, labels={})
            elif self.kinds[name] == "text":
                notations[name] = _with_levels(notation, column_stats.levels(name))
            elif notation.labels:
                value_counts = column_stats.value_counts(Column(name))
                common = set(map(exact, value_counts.values[value_counts.counts >= MIN_CELL]))
                notations[name] = replace(
                    notation, labels={c: label for c, label in notation.labels.items() if c in common}
                )
            else:
                notations[name] = replace(notation, type="boolean") if name in booleans else notation
        return replace(self, hints=replace(self.hints, notations=notations))

    def levels(self, name: str, named: Iterable[str] = ()) -> Levels:
        """The levels that training had in a text column, with those that a model has `named`."""
        notation = self.hints.notation(name)
        spellings = self.repairs.get(name, Repair()).spellings
        return Levels({*notation.levels, *named, *spellings}, notation.labels, self.hints.missing_words)

    def open(self, data: Any, options: ReadOptions = NO_HINTS) -> OpenedTable:
        """A table of any size, read as the training table was."""
        return open_table(data, options, kinds=self.kinds, hints=self.hints)

    def read(self, data: Any) -> pl.DataFrame:
        """A whole table, with these columns of their training kinds."""
        return read_table(data, kinds=self.kinds, hints=self.hints).frame

    def locate(self, names: Iterable[str], columns: Iterable[str], roles: Mapping[str, str]) -> dict[str, str]:
        """The new table's name for each of the model's columns."""
        present = dict.fromkeys(columns)
        role_of = {name: f"the model's {role}" for role, name in roles.items()}
        absent = [name for name in names if match_column(name, present) is None]
        if len(absent) > 1:
            raise FitwellError(f"The table lacks the columns {listed(absent)}, which the model needs. Add them.")
        return {name: find_column(name, present, role_of.get(name, "which the model needs")) for name in names}

    def conform(
        self, frame: pl.DataFrame, located: Mapping[str, str], levels: Mapping[str, Levels] | None = None
    ) -> list[pl.Series]:
        """The located columns under their training names, meaning what they meant in training, and repaired.

        Text is matched to a model's `levels`, or else to those stored here. No value depends on the other rows.
        """
        columns = []
        for name, found in located.items():
            column = as_kind(frame.get_column(found).alias(name), self.kinds[name], self.hints)
            if self.kinds[name] == "text":
                column = relabelled(column, (levels[name] if levels else self.levels(name)).match)
            elif name in self.hints.notations:
                column = in_notation(column, self.hints.notations[name])
            columns.append(self.repairs[name].apply(column) if name in self.repairs else column)
        return columns


def _with_levels(notation: Notation, counts: Counter[str | None]) -> Notation:
    present = [level for level in counts if level is not None]
    levels = sorted(level for level in present if counts[level] >= MIN_CELL)
    labels = {code: label for code, label in notation.labels.items() if counts[tidy(label)] >= MIN_CELL}
    return replace(notation, labels=labels, levels=tuple(levels), has_rare_levels=len(levels) < len(present))


def _zero_or_one(column_stats: ColumnStatistics, names: list[str]) -> set[str]:
    """The columns of numbers that hold nothing else. A glimpse rules most out, and spares a pass over them."""

    def others(frame: pl.DataFrame, among: list[str]) -> set[str]:
        values = ((name, numbers(frame.get_column(name))) for name in among)
        return {name for name, x in values if ((x != 0) & (x != 1) & ~np.isnan(x)).any()}

    names = [name for name in names if column_stats.schema[name].is_numeric()]
    ruled_out = others(column_stats.rows.first().head(_GLIMPSE), names)
    if not (candidates := [name for name in names if name not in ruled_out]):
        return set()
    return set(candidates).difference(*column_stats.rows.only(candidates).map(lambda frame: others(frame, candidates)))
