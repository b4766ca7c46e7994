"""Columns that are used as another kind than they were stored as: whole numbers that are codes, above all."""

from collections.abc import Collection, Mapping, Sequence

import numpy as np
import polars as pl

from fitwell.core.errors import FitwellError
from fitwell.core.finding import Finding
from fitwell.core.words import counted, listed
from fitwell.table.reading.convert import as_kind
from fitwell.table.reading.hints import Hints
from fitwell.table.schema import Kind, find_column, find_columns, kind_of
from fitwell.table.source import Rows
from fitwell.table.values import numbers
from fitwell.workflow.audit.names import TIME, names_a_category, names_a_code, names_an_entity, words
from fitwell.workflow.audit.numbering import is_arbitrary, looks_numbered, whole_numbers
from fitwell.workflow.audit.strength import scores
from fitwell.workflow.audit.subject import keep
from fitwell.workflow.options import Options

MAX_DISTINCT = 0.5  # of the rows: with more, the numbers label rows, or else measure something
MAX_CLASSES = 20  # of a target that is taken for a code


def declared_kinds(options: Options, columns: Collection[str], roles: Mapping[str, str]) -> dict[str, Kind]:
    """What the user says, with `categorical` and under `[columns]`."""
    kinds: dict[str, Kind] = dict.fromkeys(find_columns(options.categorical, columns, "given as categorical"), "text")
    for given, note in options.columns.items():
        if note.kind is None:
            continue
        name = find_column(given, columns, "described in the config")
        kind: Kind = "text" if note.kind == "categorical" else note.kind
        if kinds.setdefault(name, kind) != kind:
            raise FitwellError(f"`{name}` is given both as categorical and as a {kind}. Remove one of the two.")
    for role, name in roles.items():
        if kinds.pop(name, None) == "text" and role != "group":
            raise FitwellError(f"`{name}` is the {role}, so it cannot be categorical.")
    return kinds


def find_codes(
    sample: pl.DataFrame, names: Sequence[str], roles: Mapping[str, str], options: Options, target: str | None = None
) -> list[str]:
    """A code is told by its name and its values, or by an effect on the target that ignores their order.

    The latter takes independent rows: any trait of a group or a period has a ragged effect.
    """
    y = scores(sample[target]) if target and not roles.keys() & {"group", "time"} else None
    is_modelled = any(choice is not None for choice in (options.family, options.link, options.power, options.positive))
    is_amount = is_modelled or bool(roles.keys() & {"exposure", "offset"})
    codes = []
    for name in names:
        x = whole_numbers(sample[name])
        if x is None or (name == target and is_amount):
            continue
        values, rows = np.unique(x, return_counts=True)
        if not 2 < len(values) <= (MAX_CLASSES if name == target else MAX_DISTINCT * len(x)):
            continue
        is_numbered = looks_numbered(x) and values[rows.argmax()] != 0  # a count is most often 0
        is_testable = is_numbered and not words(name) & TIME
        is_ragged = y is not None and is_testable and is_arbitrary(numbers(sample[name]), y)
        is_subject = names_an_entity(name) and name != target and rows.max() <= 2 * rows.mean()
        if names_a_code(name) or is_subject or (is_numbered and names_a_category(name)) or is_ragged:
            codes.append(name)
    return codes


def coded(names: Sequence[str]) -> list[Finding]:
    if not names:
        return []
    message = f"The numbers in {listed(names)} seem to be codes, so each is a level, and not an amount."
    return [Finding("codes", "info", message, f"To use one as a number, give {keep(names[0])}.", tuple(names))]


def with_kinds(
    rows: Rows, declared: Mapping[str, Kind], codes: Sequence[str], hints: Hints
) -> tuple[Rows, list[Finding]]:
    """The rows with the `declared` kinds and the `codes` as text, and a warning for values that do not fit."""
    schema = rows.first().schema
    kinds: dict[str, Kind] = {**declared, **dict.fromkeys(codes, "text")}
    changed = {name: kind for name, kind in kinds.items() if name in schema and kind_of(name, schema[name]) != kind}
    if not changed:
        return rows, []

    def converted(frame: pl.DataFrame) -> pl.DataFrame:
        return frame.with_columns(as_kind(frame.get_column(name), kind, hints) for name, kind in changed.items())

    before = rows
    rows = rows.map(converted).cache()
    findings = []
    for name, kind in changed.items():
        if kind != "text" and (lost := _missing(rows, name) - _missing(before, name)):
            message = f"`{name}` is used as a number, as was asked, so its text in {counted(lost, 'row')} is missing."
            findings.append(Finding("not-of-kind", "warning", message, "Correct them.", (name,), {"rows": lost}))
    return rows, findings


def _missing(rows: Rows, name: str) -> int:
    return rows.only([name]).reduce(lambda frame: frame.get_column(name).null_count())
