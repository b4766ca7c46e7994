"""The fields of a request: the model's columns, and the JSON values that each takes."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import cached_property
from math import isfinite
from typing import Literal
from unicodedata import normalize

import polars as pl

from fitwell.core.errors import FitwellError
from fitwell.design.nodes import Lookup, columns_of
from fitwell.design.subjects import nodes_of, within
from fitwell.fitted.blend import Blend
from fitwell.fitted.linear import Linear
from fitwell.fitted.model import Model
from fitwell.fitted.predictor import Predictor
from fitwell.table.schema import Kind

Value = float | str | datetime | None

_DTYPES = {"number": pl.Float64(), "text": pl.String(), "date": pl.Datetime("us")}


@dataclass(frozen=True)
class Field:
    """A column that every row must have. `levels` and `span` are what training saw, where the model records it."""

    name: str
    kind: Kind
    role: Literal["exposure", "offset"] | None = None
    levels: tuple[str, ...] = ()
    span: tuple[float, float] | None = None

    def read(self, value: object) -> Value:
        """A JSON value as one of this kind. Nothing is guessed, so no row's reading depends on the others."""
        if value is None or (value == "" and value not in self._known):
            if self.role:
                raise FitwellError(f"is missing, and it is the model's {self.role}. Give a number.")
            return None
        return {"number": self._number, "text": self._text, "date": self._date}[self.kind](value)

    def series(self, values: list[Value]) -> pl.Series:
        return pl.Series(self.name, values, _DTYPES[self.kind])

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
        rounded = middle // 1 if self.kind == "date" else float(f"{middle:.4g}")
        chosen = rounded if least <= rounded <= most else middle
        return _written(chosen) if self.kind == "date" else chosen

    @cached_property
    def _known(self) -> frozenset[str]:
        return frozenset(self.levels)

    def _number(self, value: object) -> float:
        if not isinstance(value, int | float):
            raise FitwellError("must be a number, true or false, without quotes.")
        if not isfinite(value):
            raise FitwellError(f"must be a finite number.{'' if self.role else ' Write null for a missing value.'}")
        if self.role == "exposure" and value < 0:
            raise FitwellError("is negative, and it is the model's exposure. Give 0 or more.")
        return float(value)

    def _text(self, value: object) -> str | None:
        if not isinstance(value, str):
            raise FitwellError('must be text in quotes, so that a code such as "007" keeps its zeros.')
        if value in self._known:
            return value
        try:
            value.encode()
        except UnicodeEncodeError:
            raise FitwellError("holds half of a Unicode character. Send valid text.") from None
        return normalize("NFC", value.strip()) or None  # as a file's cells are tidied

    def _date(self, value: object) -> datetime:
        try:
            moment = datetime.fromisoformat(value.strip() if isinstance(value, str) else "")
            return moment.astimezone(UTC).replace(tzinfo=None) if moment.tzinfo else moment
        except (ValueError, OverflowError):
            raise FitwellError('must be a date such as "2024-03-31" or "2024-03-31T14:30:00".') from None


def fields_of(model: Model) -> tuple[Field, ...]:
    listed = _levels(model.predictor)

    def field(name: str) -> Field:
        seen = model.profile.columns.get(name) if model.profile else None
        kind, task = model.inputs.kinds[name], model.task
        role: Literal["exposure", "offset"] | None
        role = "exposure" if name == task.exposure else "offset" if name == task.offset else None
        if kind == "text":
            return Field(name, kind, role, seen.levels if seen and seen.levels else tuple(sorted(listed.get(name, ()))))
        span = (seen.least, seen.most) if seen and isfinite(seen.most - seen.least) else None
        return Field(name, kind, role, span=span)

    return tuple(map(field, model.columns))


def _levels(predictor: Predictor) -> dict[str, set[str]]:
    """The levels that a predictor names, by column, for a model without a profile."""
    levels: dict[str, set[str]] = {}
    for member in predictor.members if isinstance(predictor, Blend) else (predictor,):
        if isinstance(member, Linear):
            variables = tuple(variable for term in member.design.terms for variable in term.variables)
        else:
            variables = member.variables
        for part in (part for variable in variables for node in nodes_of(variable) for part in within(node)):
            if isinstance(part, Lookup) and part.reads_text:
                levels.setdefault(columns_of(part)[0], set()).update(map(str, part.keys))
    return levels


def _written(days: float) -> str:
    epoch = datetime(1970, 1, 1)
    # Databases mark "no end" with the last moment of 9999, which rounding could carry past the end of the calendar.
    moment = epoch + timedelta(days=min(max(days, (datetime.min - epoch).days), (datetime.max - epoch).days))
    return moment.isoformat(timespec="seconds").removesuffix("T00:00:00")
