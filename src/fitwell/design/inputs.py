"""The columns that a model was trained on, and making new rows look like them."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl

from fitwell.core.errors import FitwellError
from fitwell.core.words import listed
from fitwell.table.read import ReadOptions, as_kind, read_table
from fitwell.table.schema import Kind, find_column, kind_of, match_column
from fitwell.table.values import numbers


@dataclass(frozen=True)
class Repair:
    """What is mended in one column, in training rows and new ones alike.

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
    """Each column's kind and repair. `hints`, the training file's habits, settle what a new file leaves open."""

    kinds: dict[str, Kind]
    repairs: dict[str, Repair] = field(default_factory=dict)
    hints: ReadOptions = field(default_factory=ReadOptions)

    @classmethod
    def of(cls, schema: Mapping[str, pl.DataType], names: Iterable[str], hints: ReadOptions) -> "Inputs":
        return cls({name: kind_of(name, schema[name]) for name in names}, hints=hints)

    def read(self, data: Any) -> pl.DataFrame:
        """A whole table, with these columns of their training kinds."""
        return read_table(data, kinds=self.kinds, hints=self.hints).frame

    def locate(self, names: Iterable[str], columns: Iterable[str], roles: Mapping[str, str]) -> dict[str, str]:
        """The new table's name for each of the model's columns."""
        present, role_of = dict.fromkeys(columns), {name: f"the model's {role}" for role, name in roles.items()}
        absent = [name for name in names if match_column(name, present) is None]
        if len(absent) > 1:
            raise FitwellError(f"The table lacks the columns {listed(absent)}, which the model needs. Add them.")
        return {name: find_column(name, present, role_of.get(name, "which the model needs")) for name in names}

    def conform(self, frame: pl.DataFrame, located: Mapping[str, str]) -> list[pl.Series]:
        """The located columns under their training names, of their training kinds, and repaired."""
        columns = []
        for name, found in located.items():
            column = as_kind(frame.get_column(found), self.kinds[name], self.hints).alias(name)
            columns.append(self.repairs[name].apply(column) if name in self.repairs else column)
        return columns
