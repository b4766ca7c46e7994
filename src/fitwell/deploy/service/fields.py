"""The fields of a request: the model's columns, and the JSON values that each takes."""

from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from math import isfinite
from typing import Literal
from zoneinfo import ZoneInfo

import polars as pl

from fitwell.core.errors import FitwellError
from fitwell.core.words import exact
from fitwell.design.inputs import Repair
from fitwell.fitted.model import Model
from fitwell.table.reading.convert import in_notation
from fitwell.table.reading.hints import Notation
from fitwell.table.reading.markers import BOOLEANS
from fitwell.table.reading.times import MICROSECONDS, is_time, parse_times
from fitwell.table.schema import Kind

Value = float | str | datetime | None

_MAX_EXACT = 2**53  # JSON's numbers are read as doubles, which hold no longer code whole
# What a numeric field accepts, by its notation, as a refusal words it.
NUMBER_FORMS = {
    None: "a number, true or false, without quotes",
    "boolean": 'true or false, 1 or 0, or a word such as "yes"',
    "duration": 'a number of days, or a duration such as "36:15:00" or "P1DT12H15M"',
    "time": 'a time of day such as "07:41:09", or a number of hours',
}


@dataclass(frozen=True)
class Field:
    """A column that every row must have. `levels`, `span` and `median` are from training, if the model has them.

    Text that `takes_codes` may come as a JSON number or boolean.
    """

    name: str
    kind: Kind
    role: Literal["exposure", "offset"] | None = None
    levels: tuple[str, ...] = ()
    span: tuple[float, float] | None = None
    notation: Notation = field(default_factory=Notation)
    takes_codes: bool = False
    median: float | None = None

    def read(self, value: object) -> Value:
        """A JSON value as one of this kind. Nothing is guessed, so no row's reading depends on the others."""
        if value is None or (value == "" and self.kind != "text"):
            if self.role:
                raise FitwellError(f"is missing, and it is the model's {self.role}. Give a number.")
            return None
        return {"number": self._number, "text": self._text, "date": self._date}[self.kind](value)

    def series(self, values: list[Value]) -> pl.Series:
        """The values that `read` gave, ready to be conformed."""
        if self.kind == "text":
            return pl.Series(self.name, values, pl.String)
        if self.kind == "date":
            moments = [self._on_clock(value) if isinstance(value, datetime) else None for value in values]
            return pl.Series(self.name, moments, pl.Datetime("us"))
        numbers = pl.Series(self.name, [None if isinstance(value, str) else value for value in values], pl.Float64)
        if any(texts := [value if isinstance(value, str) else None for value in values]):
            return numbers.fill_null(in_notation(parse_times(pl.Series(texts)), self.notation))
        return numbers

    def written(self, values: list[Value]) -> pl.Series | None:
        """The times as text, if any has a zone, which `series` does not show."""
        zoned = [value.isoformat() if isinstance(value, datetime) and value.tzinfo else None for value in values]
        return pl.Series(self.name, zoned) if any(zoned) else None

    @property
    def bounds(self) -> tuple[float, float] | tuple[str, str] | None:
        """The span, as a request would write it."""
        if self.span and self.kind == "date":
            return _written(self.span[0]), _written(self.span[1])
        return self.span

    @property
    def example(self) -> float | str | None:
        if self.role:
            return float(self.role == "exposure")
        if self.kind == "text":
            return self.levels[0] if self.levels else None
        if self.span is None:
            return 1.0 if self.kind == "number" else "2000-01-01"
        least, most = self.span
        middle = (least + most) // 2 if least == round(least) and most == round(most) else (least + most) / 2
        middle = middle if self.median is None else self.median
        rounded = middle // 1 if self.kind == "date" else float(f"{middle:.4g}")
        chosen = rounded if least <= rounded <= most else middle
        return _written(chosen) if self.kind == "date" else chosen

    def _number(self, value: object) -> float | str:
        if isinstance(value, str):
            word = value.strip()
            if self.notation.type in MICROSECONDS and is_time(word) and not (self.role and word.startswith("-")):
                return word
            codes = {label.strip(): float(code) for code, label in self.notation.labels.items() if code[-1].isdigit()}
            value = BOOLEANS.get(word.lower()) if self.notation.type == "boolean" else codes.get(word)
        if not isinstance(value, int | float):
            raise FitwellError(f"must be {NUMBER_FORMS[self.notation.type]}.")
        if not isfinite(value):
            raise FitwellError(f"must be a finite number.{'' if self.role else ' Write null for a missing value.'}")
        if self.role == "exposure" and value < 0:
            raise FitwellError("is negative, and it is the model's exposure. Give 0 or more.")
        return float(value)

    def _text(self, value: object) -> str:
        if self.takes_codes and isinstance(value, bool):
            return str(value).lower()
        if self.takes_codes and isinstance(value, float) and abs(value) < _MAX_EXACT:
            return exact(value)
        if not isinstance(value, str):
            raise FitwellError('must be text in quotes, so that a code such as "007" keeps its zeros.')
        try:
            value.encode()
        except UnicodeEncodeError:
            raise FitwellError("holds half of a Unicode character. Send valid text.") from None
        return value

    def _date(self, value: object) -> datetime:
        try:
            moment = datetime.fromisoformat(value.strip() if isinstance(value, str) else "")
            self._on_clock(moment)  # which fails at the ends of the calendar
        except (ValueError, OverflowError):
            raise FitwellError('must be a date such as "2024-03-31" or "2024-03-31T14:30:00".') from None
        return moment

    def _on_clock(self, moment: datetime) -> datetime:
        zone = UTC if self.notation.zone in (None, "UTC") else ZoneInfo(str(self.notation.zone))
        return moment.astimezone(zone).replace(tzinfo=None) if moment.tzinfo else moment


def fields_of(model: Model) -> tuple[Field, ...]:
    def field_of(name: str) -> Field:
        seen = model.profile.columns.get(name) if model.profile else None
        kind = model.inputs.kinds[name]
        notation = model.inputs.hints.notation(name)
        if kind == "text":
            known = model.levels[name]
            respelt = model.inputs.repairs.get(name, Repair()).spellings
            levels = seen.levels if seen and seen.levels else tuple(sorted(set(known.known) - set(respelt)))
            return Field(name, kind, levels=levels, takes_codes=known.are_codes)
        role: Literal["exposure", "offset"] | None
        role = "exposure" if name == model.task.exposure else "offset" if name == model.task.offset else None
        span = (seen.least, seen.most) if seen and isfinite(seen.most - seen.least) else None
        median = seen.quantiles[len(seen.quantiles) // 2] if seen and seen.quantiles else None
        return Field(name, kind, role, span=span, notation=notation, median=median)

    return tuple(map(field_of, model.columns))


def _written(days: float) -> str:
    epoch = datetime(1970, 1, 1)
    # Databases mark "no end" with the last moment of 9999, which rounding could carry past the end of the calendar.
    moment = epoch + timedelta(days=min(max(days, (datetime.min - epoch).days), (datetime.max - epoch).days))
    return moment.isoformat(timespec="seconds").removesuffix("T00:00:00")
