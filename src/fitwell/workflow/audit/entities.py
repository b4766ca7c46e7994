"""Repeated customers, patients or policies that the user did not declare. This rule runs before the seal.

A postcode or a car model repeats too, but new rows will have the same ones, so it is an honest predictor. An entity is
told from these by its name, or by being a code whose few rows agree in most of the other columns.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from fitwell.core.finding import Finding
from fitwell.table.copies import count_copies
from fitwell.table.keys import keys
from fitwell.table.samples import sampled
from fitwell.table.schema import kind_of
from fitwell.table.source import KEY, ROW, Rows, collect
from fitwell.workflow.audit.identifiers import whole_numbers
from fitwell.workflow.audit.names import CATEGORY, NUMBERING, TIME, names_an_entity, names_an_identifier, words
from fitwell.workflow.audit.personal import ADDRESSES, NAMES, personal_kind
from fitwell.workflow.audit.subject import keep, option

ENTITY_CODE = "repeated-entity"
_DATE = r"(?i)^(\d{4}[-/. ]?[qmw]\d|\d{4}[-/.]\d\d?\b|\d\d?[-/. ]\w{1,9}[-/. ]\d{2,4}\b)"
_SAMPLE, _MOST_COMPARED, _MOST_TRIED = 30_000, 30, 50
_FEWEST_NAMED, _FEWEST_UNNAMED, _MOST_ROWS_EACH, _MOST_MISSING, _FEWEST_REPEATS = 15, 40, 25, 0.2, 0.01


@dataclass(frozen=True)
class _Candidate:
    name: str
    named: bool
    distinct: int


def find_entity(rows: Rows, sample: pl.DataFrame, names: Sequence[str]) -> str | None:
    """Of several, a named one comes first, and then the coarsest: a customer holds policies."""
    count = rows.length
    candidates = [found for name in names if (found := _candidate(sample.get_column(name), len(sample) == count))]
    candidates.sort(key=lambda candidate: (not candidate.named, candidate.distinct))
    for candidate in candidates[:_MOST_TRIED]:
        others = [name for name in names if name != candidate.name][:_MOST_COMPARED]
        if _is_entity(candidate, _whole_entities(rows, candidate.name, others), others):
            return candidate.name
    return None


def with_unknown_entity(rows: Rows, name: str) -> Rows:
    """Rows without a label could be anyone's, so they form one more entity, and are not lost."""

    def filled(frame: pl.DataFrame) -> pl.DataFrame:
        column = frame.get_column(name)
        if kind_of(name, column.dtype) == "text":
            return frame.with_columns(column.cast(pl.String).fill_null(""))
        return frame.with_columns(column.cast(pl.Float64).fill_nan(None).fill_null(0.5))

    return rows.map(filled).cache()


def grouped(rows: Rows, name: str) -> Finding:
    count = rows.length
    distinct = count - count_copies(rows, [name])
    message = (
        f"`{name}` seems to label {distinct:,} repeated entities in {count:,} rows. The rows of each stay on one side "
        "of every split, so the scores are for new entities, and it is not a predictor."
    )
    remedy = f"Confirm this with {option('group', name)}. If new rows will have the same labels, give {keep(name)}."
    return Finding(ENTITY_CODE, "warning", message, remedy, (name,), {"rows": count, "entities": distinct})


def ungrouped(name: str) -> Finding:
    message = (
        f"`{name}` seems to label repeated entities, but this folder's test rows were sealed one by one, and stay so. "
        "It is set aside. The scores may flatter the model, since one entity can be on both sides of a split."
    )
    remedy = f"Study in a new folder. If new rows will have the same labels, give {keep(name)}."
    return Finding("entity-across-splits", "warning", message, remedy, (name,))


def _candidate(column: pl.Series, whole_table: bool) -> _Candidate | None:
    name, found = column.name, words(column.name)
    is_text = kind_of(name, column.dtype) == "text"
    if found & (CATEGORY | TIME) or not (is_text or column.dtype.is_numeric()):
        return None
    if not is_text and ((x := whole_numbers(column)) is None or not len(x)):
        return None
    known = column.drop_nulls() if is_text else column.drop_nulls().drop_nans()
    distinct = known.n_unique()
    if distinct < _FEWEST_NAMED or len(known) < (1 - _MOST_MISSING) * len(column):
        return None
    if whole_table and distinct == len(known):
        return None
    if is_text and known.cast(pl.String).str.contains(_DATE).all():
        return None
    what = personal_kind(known)
    if names_an_entity(name) or what not in (None, NAMES, ADDRESSES):
        return _Candidate(name, True, distinct)
    if distinct < max(_FEWEST_UNNAMED, len(known) / _MOST_ROWS_EACH):
        return None
    if is_text:
        is_code = known.unique().cast(pl.String).str.contains(r"^\S*\d\S*\d\S*$").sum() >= 0.9 * distinct
    else:
        assert x is not None
        is_code = bool((x.min() >= 0 and np.ptp(x) < 1.25 * distinct) or (x.min() >= 1e4 and found & NUMBERING))
    return _Candidate(name, False, distinct) if what or is_code or names_an_identifier(name) else None


def _whole_entities(rows: Rows, name: str, others: Sequence[str]) -> pl.DataFrame:
    """All the rows of some of the labels, without copies: a row that was saved twice is no second visit."""
    some = sampled(rows, _SAMPLE, by=name).map(
        lambda frame: frame[[name, *others]].insert_column(0, pl.Series(KEY, keys(frame.drop(ROW), 0)))
    )
    frame = collect(some).unique(KEY, maintain_order=True)
    return frame.filter(frame[name].is_not_null()).sort(pl.nth(1), maintain_order=True)


def _is_entity(candidate: _Candidate, frame: pl.DataFrame, others: Sequence[str]) -> bool:
    label = frame.get_column(candidate.name)
    repeats = (label == label.shift()).fill_null(False)
    distinct = len(frame) - int(repeats.sum())
    if repeats.sum() < max(3, _FEWEST_REPEATS * len(frame)):
        return False
    if label.unique_counts().to_numpy().max() > max(0.1, 2 / distinct) * len(frame):
        return False  # a count or a category, such as the size of a household
    if candidate.named:
        return True
    if len(frame) > _MOST_ROWS_EACH * distinct:
        return False
    shared = [_agreement(frame.get_column(name), repeats) >= 0.9 for name in others if frame[name].n_unique() > 1]
    if names_an_identifier(candidate.name):
        return any(shared) or len(frame) <= 10 * distinct
    return sum(shared) >= max(1, len(shared) / 2)


def _agreement(column: pl.Series, repeats: pl.Series) -> float:
    """Cohen's kappa between each row and the one before it of the same label."""
    chance = np.square(column.unique_counts().to_numpy() / len(column)).sum()
    return float((column.eq_missing(column.shift()).filter(repeats).to_numpy().mean() - chance) / (1 - chance))
