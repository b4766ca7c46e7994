"""Columns that are used as another kind than they were stored as: whole numbers that are codes, above all."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from fitwell.core.errors import FitwellError
from fitwell.core.finding import Finding, Option
from fitwell.core.words import counted, listed
from fitwell.table.reading.convert import as_kind
from fitwell.table.reading.hints import Hints
from fitwell.table.schema import Kind, find_column, find_columns, kind_of
from fitwell.table.source import Rows
from fitwell.table.values import numbers
from fitwell.workflow.audit.names import HIERARCHY, TIME, names_a_category, names_a_code, names_an_entity, words
from fitwell.workflow.audit.numbering import is_arbitrary, looks_numbered, whole_numbers
from fitwell.workflow.audit.strength import scores
from fitwell.workflow.options import Options

MAX_DISTINCT = 0.5  # of the rows: with more, the numbers label rows, or else measure something
MAX_CLASSES = 20  # of a target that is taken for a code


def declared_kinds(options: Options, columns: Collection[str], roles: Mapping[str, str]) -> dict[str, Kind]:
    """What the user says, with `categorical` and under `[columns]`."""
    kinds: dict[str, Kind] = dict.fromkeys(find_columns(options.categorical, columns, "given as categorical"), "text")
    if options.order:
        kinds[find_column(options.target, columns, "given as the target")] = "text"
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


@dataclass(frozen=True)
class Codes:
    """The columns of codes that become `levels`, and those that stay numbers for the sake of their `order`."""

    levels: list[str]
    order: list[str]

    def findings(self, used: Collection[str]) -> Iterator[Finding]:
        if names := tuple(name for name in self.levels if name in used):
            message = f"The numbers in {listed(names)} seem to be codes, so each is a level, and not an amount."
            options = tuple(Option("keep", name) for name in names)
            remedy = f"To use one as a number, give {options[0]}."
            yield Finding("codes", "info", message, remedy, names, options=options)
        if names := tuple(name for name in self.order if name in used):
            message = (
                f"The codes in {listed(names)} are used as numbers, so that near ones share an effect: there are too "
                "many for each to have its own, and none is seen to need it."
            )
            options = tuple(Option("categorical", name) for name in names)
            remedy = f"To use one as levels, give {options[0]}."
            yield Finding("ordered-codes", "info", message, remedy, names, options=options)


def find_codes(
    sample: pl.DataFrame, names: Sequence[str], roles: Mapping[str, str], options: Options, target: str | None = None
) -> Codes:
    """A code is told by its name and its values, or by an effect on the target that ignores their order.

    The latter takes independent rows: any trait of a group or a period has a ragged effect.
    """
    y = scores(sample[target]) if target else None
    are_independent = not roles.keys() & {"group", "time"}
    is_modelled = any(choice is not None for choice in (options.family, options.link, options.power, options.positive))
    is_amount = is_modelled or bool(roles.keys() & {"exposure", "offset"})
    codes = Codes([], [])
    for name in names:
        x = whole_numbers(sample[name])
        if x is None or (name == target and is_amount):
            continue
        values, rows = np.unique(x, return_counts=True)
        is_ragged = y is not None and is_arbitrary(numbers(sample[name]), y)
        is_fine = name != target and len(values) > min(options.preparation.most_levels, MAX_DISTINCT * len(x))
        if is_fine and words(name) & HIERARCHY and names_a_code(name) and not is_ragged:
            codes.order.append(name)
        elif 2 < len(values) <= (MAX_CLASSES if name == target else MAX_DISTINCT * len(x)):
            is_subject = names_an_entity(name) and name != target and rows.max() <= 2 * rows.mean()
            is_numbered = looks_numbered(x) and values[rows.argmax()] != 0  # a count is most often 0
            is_category = names_a_category(name) or (is_ragged and are_independent and not words(name) & TIME)
            if names_a_code(name) or is_subject or (is_numbered and is_category):
                codes.levels.append(name)
    return codes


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
