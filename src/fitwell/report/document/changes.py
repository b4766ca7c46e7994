"""What differs between a run and the one before it."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from fitwell.core.words import figure, listed
from fitwell.fitted.rating import RatingTable
from fitwell.report import sentences
from fitwell.report.document.prompts import prompt
from fitwell.report.document.settings import settings_of
from fitwell.report.page import Part, Table, Text
from fitwell.report.plot.rating import lines_of
from fitwell.workflow.assessment import SavedRun
from fitwell.workflow.record import Record

MIN_MOVE = 0.0005  # of a ratio, or of the spread of an effect: a smaller move is lost in rounding
MAX_LINES_NAMED = 12  # of a table whose lines changed


def changes(run: SavedRun, before: SavedRun | None) -> list[Part]:
    if before is None:
        return [
            Text("This is the study's first run."),
            prompt("Any model that this one replaces, and how and why the two differ."),
        ]
    old = _figures(before)
    new = _figures(run)
    figures = {"item": list(new), f"run {before.record.run}": list(old.values()), "this run": list(new.values())}
    tables = [Text(f"`{name}`: {change}", "bullet") for name, change in _tables(run, before)]
    return [
        Table(pl.DataFrame(figures)),
        *(Text(text, "bullet") for text in _causes(run, before)),
        *([Text("The rating tables", "heading"), *tables] if tables else ()),
        prompt("Why the run was made, and whether these changes are what you expected of it."),
    ]


def _figures(run: SavedRun) -> dict[str, str]:
    record = run.record
    rating = run.model.rating
    return {
        "date": sentences.date(record.when),
        "Fitwell": record.version,
        "target": record.task.target,
        "rows read": f"{record.rows_read:,}",
        "rows trained on": f"{record.rows_trained:,}",
        "chosen model": record.chosen,
        "its size": record.model().size,
        "its cross-validated skill": sentences.percent_with_interval(record.model().cv.skill),
        "base value of the tables": ", ".join(figure(base, 5) for base in rating.base_value) if rating else "–",
        "verdict": record.verdict,
        "fingerprint": record.fingerprint,
    }


def _causes(run: SavedRun, before: SavedRun) -> Iterator[str]:
    """The rows, the options and the edits, and then the warnings that came or went."""
    if run.record.rows_digest and before.record.rows_digest:
        is_same = run.record.rows_digest == before.record.rows_digest
        yield f"The training rows {'are the same' if is_same else 'differ'}."
    old = settings_of(before.options)
    new = settings_of(run.options)
    for name in old | new:
        if old.get(name) != new.get(name):
            yield f"The option `{name}` went from {old.get(name, 'its default')} to {new.get(name, 'its default')}."
    if old == new:
        yield "The options are the same."
    for word, first, second in [("New", run.record, before.record), ("Withdrawn", before.record, run.record)]:
        yield from (f"{word} edit of {edit}." for edit in _edits(first) if edit not in _edits(second))
    for word, first, second in [("New", run.record, before.record), ("No longer", before.record, run.record)]:
        if codes := sorted(_warnings(first) - _warnings(second)):
            yield f"{word} among the warnings: {listed(codes, len(codes))}."


def _edits(record: Record) -> list[str]:
    return [f"`{revision.table}`: {revision.change}" for revision in record.revisions]


def _warnings(record: Record) -> set[str]:
    return {finding.code for finding in sentences.serious(record)}


def _tables(run: SavedRun, before: SavedRun) -> Iterator[tuple[str, str]]:
    old = _by_name(before)
    new = _by_name(run)
    for name in new | old:
        if name in old and name in new:
            yield name, _change(old[name], new[name])
        else:
            yield name, "Added." if name in new else "Dropped."


def _by_name(run: SavedRun) -> dict[str, RatingTable]:
    tables = run.model.rating.tables if run.model.rating else ()
    return {f"{table.name} ({table.outcome})" if table.outcome else table.name: table for table in tables}


def _change(old: RatingTable, new: RatingTable) -> str:
    if old.measure != new.measure:
        return f"Its measure went from the {old.measure} to the {new.measure}."
    if _lines(old) != _lines(new):
        return f"Its lines were {_outline(old)}. They are now {_outline(new)}."
    moves = np.nan_to_num(np.abs(new.effect - old.effect))
    if moves.max() <= MIN_MOVE * (old.importance if old.measure == "effect" else 1):
        return "The same lines and figures."
    cell = np.unravel_index(moves.argmax(), moves.shape)
    line = " and ".join(lines[place] for lines, place in zip(_lines(new), cell, strict=True))
    start, end = (figure(table.shown(table.effect)[cell], 4) for table in (old, new))
    base = "The same lines" if old.reference == new.reference else "The same lines, against another base line"
    return f"{base}. The {new.measure} moves most at `{line}`, from {start} to {end}."


def _lines(table: RatingTable) -> list[list[str]]:
    return [list(dimension.labels) for dimension in table.dimensions]


def _outline(table: RatingTable) -> str:
    sides = " by ".join(listed(lines_of(dimension), MAX_LINES_NAMED) for dimension in table.dimensions)
    figures = table.shown(table.effect)
    return f"{sides}, with figures from {figure(np.nanmin(figures))} to {figure(np.nanmax(figures))}"
