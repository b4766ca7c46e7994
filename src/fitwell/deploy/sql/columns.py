"""Reading the table's columns, whatever their types, so that a value means what it means to `predict`."""

from collections.abc import Mapping
from functools import cache

import numpy as np
import polars as pl

from fitwell.core.arrays import Ints
from fitwell.core.errors import FitwellError
from fitwell.deploy.spellings import Spellings, number_words
from fitwell.deploy.sql.dialect import ascii_lower
from fitwell.deploy.sql.lookups import look_up
from fitwell.deploy.sql.program import ROW, Program
from fitwell.fitted.model import Model
from fitwell.table.reading.markers import BOOLEANS
from fitwell.table.reading.times import MICROSECONDS

_MINUTE = 60_000_000  # microseconds
_DAY = 1440 * _MINUTE  # microseconds
_ZONED_DAYS = np.arange(-25_567, 47_482)  # from 1900 to 2099; outside them a zone keeps its first or last offset


class ColumnReader:
    """Each method gives the name of a column's values, before any repair."""

    def __init__(self, program: Program, model: Model) -> None:
        self.program = program
        self.dialect = program.dialect
        self.model = model

    def number(self, name: str) -> str:
        dialect = self.dialect
        notation = self.model.inputs.hints.notation(name)
        x = self._column(name)
        text = self._trimmed(x)
        readings = [dialect.number.format(x=x)]
        if dialect.single and name not in self.model.inputs.hints.notations:
            readings.insert(0, dialect.single.format(x=x))
        if notation.type in MICROSECONDS:
            text = self.program.name(text)
            readings = [dialect.number.format(x=text)] if dialect.strict_casts else readings
            readings.append(f"{dialect.seconds.format(x=text)} / {dialect.value(MICROSECONDS[notation.type] / 1e6)}")
        if notation.type == "duration" and dialect.ticks:
            message = (
                f"Fitwell: the duration `{name}` is a BIGINT, whose unit is unknown. Make it an interval, as "
                "to_microseconds does for a Parquet file of Polars, or cast it to DOUBLE if it counts days."
            )
            readings.insert(0, dialect.ticks.format(x=x, message=dialect.string(message)))
        words = number_words(notation)
        labels = (label.strip() for label in notation.labels.values())
        words |= {ascii_lower(label): words[label.lower()] for label in labels if label.lower() in words}
        branches = " ".join(f"WHEN {dialect.string(word)} THEN {dialect.value(value)}" for word, value in words.items())
        return self.program.name(f"COALESCE({', '.join(readings)}, CASE LOWER({text}) {branches} END)")

    def date(self, name: str) -> str:
        """Days from 1970. A time that has a zone is read by the clock of training's zone, or else of UTC."""
        dialect = self.dialect
        hints = self.model.inputs.hints
        x = self._column(name)
        clock = dialect.clock.format(x=x)
        if name in hints.notations:
            zone = hints.notations[name].zone
            instant = self.program.name(dialect.instant.format(x=x, had_zone=zone is not None))
            changes, offsets = _offsets(zone or "UTC")
            offset = self.program.by_band(instant, changes, list(map(dialect.value, offsets)))
            clock = f"COALESCE({instant} + {offset}, {clock})"
        return self.program.name(f"{clock} / {dialect.value(_DAY)}")

    def level(self, name: str) -> str:
        dialect = self.dialect
        levels = self.model.levels[name]
        if dialect.pads and len({level.rstrip(" ") for level in levels.known}) < len(levels.known):
            raise FitwellError(
                f"`{name}` has levels that differ only in spaces at the end, which {dialect.title} ignores. Fit the "
                "model again, which merges them."
            )
        x = self._column(name)
        text = self._trimmed(x)
        spellings = Spellings.of(levels)
        # Each table is laid over those before it, and so is tried first.
        level = self.program.name(text)
        level = self._replaced(dialect.number.format(x=level), spellings.numbers, level)
        level = self._replaced(text, spellings.words, level)
        level = self.program.name(f"NULLIF({level}, '')")
        if dialect.was_word:
            truths = {float(BOOLEANS[its.lower()]): its for its in sorted(levels.known) if its.lower() in BOOLEANS}
            level = self._replaced(dialect.was_word.format(x=x), truths, level)
        return self._replaced(dialect.text.format(x=x), {its: its for its in spellings.untidy}, level)

    def _replaced(self, operand: str, levels: Mapping[str, str] | Mapping[float, str], otherwise: str) -> str:
        """The level of the key that an expression equals, if there is one."""
        if not levels:
            return otherwise
        table = {key: self.dialect.string(level) for key, level in levels.items()}
        return look_up(self.program, self.program.name(operand), table, otherwise)

    def _column(self, name: str) -> str:
        return f"{ROW}.{self.dialect.column(name)}"

    def _trimmed(self, x: str) -> str:
        return self.dialect.trim.format(x=self.dialect.text.format(x=x))


@cache
def _offsets(zone: str) -> tuple[list[float], list[float]]:
    """The instants at which a zone's offset from UTC changes, and the offsets around them, in microseconds.

    They are written into the query, since SQLite knows no zones and SQL Server has its own names for them.
    """

    def offset_at(instants: Ints) -> Ints:
        utc = pl.Series(instants.ravel()).cast(pl.Datetime("us", "UTC"))
        clock = utc.dt.convert_time_zone(zone).dt.replace_time_zone(None).dt.epoch("us")
        return np.asarray(clock.to_numpy().reshape(instants.shape) - instants)

    days = _ZONED_DAYS * _DAY
    daily = offset_at(days)
    changed = np.flatnonzero(np.diff(daily))
    minutes = days[changed, None] + np.arange(1441) * _MINUTE
    first_minute = (offset_at(minutes) != daily[changed, None]).argmax(axis=1)
    return (days[changed] + first_minute * _MINUTE).tolist(), daily[np.r_[0, changed + 1]].tolist()
