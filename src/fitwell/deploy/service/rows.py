"""From a request's body to a frame of the model's columns, or to a list of what is wrong with it."""

import json
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice

import numpy as np
import polars as pl

from fitwell.core.errors import FitwellError, suggestion
from fitwell.core.words import counted
from fitwell.deploy.service.fields import Field, Value
from fitwell.deploy.service.refusal import Refusal, RowFault
from fitwell.table.schema import match_column
from fitwell.table.source import ROW

_MAX_PROBLEMS = 20  # listed in a refusal, so that a bad batch gets a short answer
_SPARE_SPELLINGS = 200  # of field names in one request, beyond one for each column: a guard on time
_SHOWN = 100  # characters of a field's name that a refusal repeats, which keeps it short


def parse(body: bytes) -> tuple[list[object], bool]:
    """The rows, and whether they came as a batch. An object is a tuple of pairs, so that a repeated name shows."""
    try:
        content = json.loads(body, object_pairs_hook=tuple, parse_int=float)
    except json.JSONDecodeError as error:
        raise Refusal(400, f"The body is not valid JSON: see line {error.lineno}, column {error.colno}.") from None
    except UnicodeDecodeError:
        raise Refusal(400, "The body is not valid text. Send JSON in UTF-8.") from None
    except RecursionError:
        raise Refusal(400, "The body is nested too deeply. Send one flat object, or an array of them.") from None
    return (content, True) if isinstance(content, list) else ([content], False)


def values_of(rows: Sequence[object], fields: Sequence[Field], known: Collection[str]) -> dict[str, list[Value]]:
    """Each field's values. Those of the `known` columns that are not among the fields may be sent, and are ignored."""
    reader = _Reader({item.name: item for item in fields}, known, {item.name: [] for item in fields})
    found = (problem for number, row in enumerate(rows, 1) for problem in reader.add(number, row))
    if problems := tuple(islice(found, _MAX_PROBLEMS)):
        rest = f" See `problems` for {counted(len(problems) - 1, 'other')}." if problems[1:] else ""
        raise Refusal(422, problems[0].message + rest, problems)
    return reader.values


def framed(
    values: Mapping[str, list[Value]], count: int, fields: Sequence[Field]
) -> tuple[pl.DataFrame, dict[str, pl.Series]]:
    """So many numbered rows, and each field as it was written, as far as that bears on its flags."""
    numbers = pl.Series(ROW, np.arange(1, count + 1, dtype=np.uint32))
    columns = {item.name: item.series(values[item.name]) for item in fields}
    zoned = {item.name: item.written(values[item.name]) for item in fields if item.kind == "date"}
    written = columns | {name: cells for name, cells in zoned.items() if cells is not None}
    return pl.DataFrame([numbers, *columns.values()]), written


@dataclass(frozen=True)
class _Reader:
    fields: dict[str, Field]
    known: Collection[str]
    values: dict[str, list[Value]]
    spellings: dict[str, str | None] = field(default_factory=dict)

    def add(self, number: int, row: object) -> Iterator[RowFault]:
        """Keep a row's values, and yield its problems."""

        def problem(name: str, fault: str) -> RowFault:
            return RowFault(number, name, f"Row {number}: `{name}` {fault}")

        if not isinstance(row, tuple):
            yield RowFault(number, None, f"Row {number} must be an object, with a field for each column.")
            return
        given: set[str] = set()
        for key, value in row:
            if (name := key if key in self.known else self._matched(key)) is None:
                shown = key[:_SHOWN].encode(errors="replace").decode()
                yield problem(shown, f"is not a column of the model. {suggestion(shown, self.fields)}".strip())
                continue
            if name in given:
                yield problem(name, "is given twice. Give it once.")
            elif name in self.fields:
                try:
                    self.values[name].append(self.fields[name].read(value))
                except FitwellError as error:
                    yield problem(name, str(error))
            given.add(name)
        for name, item in self.fields.items():
            if name not in given:
                remedy = f"It is the model's {item.role}: give a number." if item.role else "Give a value, or null."
                yield problem(name, f"is missing from the row. {remedy}")

    def _matched(self, key: str) -> str | None:
        if key not in self.spellings:
            # Each new spelling is compared with every column, so their number bounds the work.
            if len(self.spellings) > len(self.known) + _SPARE_SPELLINGS:
                raise Refusal(422, "The rows spell their fields in too many ways. Spell each field in one way.")
            self.spellings[key] = match_column(key, self.known)
        return self.spellings[key]
