"""What a training table showed of how its values are written, by which later tables are read."""

from collections.abc import Iterable
from dataclasses import dataclass, field, fields, replace
from typing import Any, Literal

import polars as pl

from fitwell.table.reading.options import ReadOptions
from fitwell.table.schema import matched


@dataclass(frozen=True)
class Notation:
    """What a column's values meant in training, beyond being numbers, text or dates.

    Attributes:
        type: For numbers: "boolean" if all were true or false, or 1 or 0; "duration", counted in days; or "time" of
            day, counted in hours.
        zone: The time zone whose clock the dates followed, if they had one.
        currency: The sign or code that the amounts had, if any.
        labels: The value labels of an SPSS or Stata file, by code. A code is written as a level is: 3.0 is "3".
        levels: The levels of text. As in `labels`, those that fewer than `MIN_CELL` rows held are left out.
        has_rare_levels: Whether any was left out.
        is_ordered: Whether the table gave the levels an order.
    """

    type: Literal["boolean", "duration", "time"] | None = None
    zone: str | None = None
    currency: str | None = None
    labels: dict[str, str] = field(default_factory=dict)
    levels: tuple[str, ...] = ()
    has_rare_levels: bool = False
    is_ordered: bool = False


@dataclass(frozen=True)
class Hints(ReadOptions):
    """The options by which a table was read, with what the table itself proved, and its columns' notations.

    They settle what a later table leaves open: its `encoding`, `decimal` mark and order of `dates`.
    """

    notations: dict[str, Notation] = field(default_factory=dict)

    @classmethod
    def of(cls, options: ReadOptions, **proved: Any) -> "Hints":
        return cls(**{item.name: getattr(options, item.name) for item in fields(options)} | proved)

    def notation(self, name: str) -> Notation:
        return self.notations.get(name, _PLAIN)

    def for_columns(self, names: Iterable[str]) -> "Hints":
        """The hints, with the notations under a table's own names."""
        return replace(self, notations=matched(self.notations, names))


_PLAIN = Notation()  # of a column about which training showed nothing special
NO_HINTS = Hints()  # for a table that no model's training came before


def notation_of(dtype: pl.DataType, written: Notation) -> Notation:
    """What a column's type says of its values, with what the way that they were `written` said."""
    if isinstance(dtype, pl.Datetime):
        return replace(written, zone=dtype.time_zone or written.zone)
    if dtype == pl.Boolean:
        return replace(written, type="boolean")
    if dtype == pl.Duration:
        return replace(written, type="duration")
    if dtype == pl.Time:
        return replace(written, type="time")
    return replace(written, is_ordered=True) if dtype == pl.Enum else written
