"""Repeated customers, patients or policies that the user did not declare. This rule runs before the seal.

A postcode or a car model repeats too, but new rows will have the same ones, so it is an honest predictor. An entity is
told from these by its name, or by being a code whose rows are repeated measures: they agree in most of the other
columns, or they are one for each visit, or they are few and alike in the target.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from fitwell.core.arrays import Floats
from fitwell.core.finding import Finding, Option
from fitwell.table.keys import keys
from fitwell.table.samples import sampled
from fitwell.table.schema import kind_of
from fitwell.table.source import KEY, ROW, Rows, collect
from fitwell.table.splits.copies import count_copies
from fitwell.table.values import numbers
from fitwell.workflow.audit.names import (
    CATEGORY,
    NUMBERING,
    TIME,
    names_a_code,
    names_an_entity,
    names_an_identifier,
    words,
)
from fitwell.workflow.audit.numbering import is_arbitrary, looks_numbered, whole_numbers
from fitwell.workflow.audit.personal import ADDRESSES, NAMES, personal_kind
from fitwell.workflow.audit.strength import scores

ENTITY_CODE = "repeated-entity"  # the finding's code
# Text that looks like a date or a period, which repeats without being an entity.
_DATE = r"(?i)^(\d{4}[-/. ]?[qmw]\d|\d{4}[-/.]\d\d?\b|\d\d?[-/. ]\w{1,9}[-/. ]\d{2,4}\b)"

SAMPLE_ROWS = 30_000  # of whole entities, in which their rows are compared
MAX_COMPARED = 30  # other columns
MAX_TRIED = 50  # candidates, each of which takes a pass over the table
MIN_NAMED = 5  # labels: fewer are more likely a count, or the first and second driver
MIN_UNNAMED = 40  # labels: fewer are as likely to be the levels of a category
MAX_ROWS_EACH = 25  # likewise
MAX_MISSING = 0.2  # rows without a label form one group, which must not be the largest by far
MIN_REPEATS = 0.01  # of the rows: fewer are slips in an identifier
MIN_TIES = 10  # that chance would give within labels, for their absence to show a design


@dataclass(frozen=True)
class _Candidate:
    """`is_code` by its shape, or `is_arbitrary` as numbers whose order means nothing to the target."""

    name: str
    distinct: int
    is_named: bool = False
    is_code: bool = False
    is_arbitrary: bool = False


def find_entities(rows: Rows, sample: pl.DataFrame, target: str, names: Sequence[str]) -> Iterator[str]:
    """Named ones come first, then codes, and then the coarsest: a customer holds policies."""
    y = scores(sample[target])
    is_whole = len(sample) == rows.length
    candidates = [found for name in names if (found := _candidate(sample.get_column(name), y, is_whole))]
    candidates.sort(key=lambda one: (not one.is_named, not one.is_code, one.distinct, one.name))
    for candidate in candidates[:MAX_TRIED]:
        others = [name for name in names if name != candidate.name][:MAX_COMPARED]
        finer = [one.name for one in candidates if one.is_code and one.distinct > candidate.distinct]
        is_crossed = any(_is_crossed(sample[name], sample[candidate.name]) for name in finer)
        if _is_entity(candidate, _whole_entities(rows, candidate.name, others), others, is_crossed):
            yield candidate.name


def _is_crossed(finer: pl.Series, label: pl.Series) -> bool:
    """Whether a finer code repeats on most rows, and across labels, as products do across suppliers."""
    ties = _Ties.of(finer, label)
    return finer.n_unique() <= len(finer) / 2 and ties.found < ties.pairs / 2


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
    by_group = Option("group", name)
    keep = Option("keep", name)
    remedy = f"Confirm this with {by_group}. If new rows will have the same labels, give {keep}."
    evidence: dict[str, float] = {"rows": count, "entities": distinct}
    return Finding(ENTITY_CODE, "warning", message, remedy, (name,), evidence, (by_group, keep))


def ungrouped(name: str) -> Finding:
    message = (
        f"`{name}` seems to label repeated entities, but this folder's test rows were sealed one by one, and stay so. "
        "It is set aside. The scores may flatter the model, since one entity can be on both sides of a split."
    )
    keep = Option("keep", name)
    remedy = f"Study in a new folder. If new rows will have the same labels, give {keep}."
    return Finding("entity-across-splits", "warning", message, remedy, (name,), options=(keep,))


def too_few(name: str) -> Finding:
    message = (
        f"`{name}` seems to label repeated entities, too few to hold some out. So the scores are for more rows of "
        "these same ones, and will not hold for a new one."
    )
    by_group = Option("group", name)
    keep = Option("keep", name)
    remedy = f"To score new ones all the same, give {by_group}. If there will be none, give {keep}."
    return Finding("few-entities", "warning", message, remedy, (name,), options=(by_group, keep))


def _candidate(column: pl.Series, y: Floats, is_whole_table: bool) -> _Candidate | None:
    name = column.name
    is_text = kind_of(name, column.dtype) == "text"
    x = whole_numbers(column)
    if words(name) & (CATEGORY | TIME) or (x is None and not is_text):
        return None
    known = column.drop_nulls() if is_text else column.drop_nulls().drop_nans()
    distinct = known.n_unique()
    if distinct < MIN_NAMED or len(known) < (1 - MAX_MISSING) * len(column):
        return None
    if is_whole_table and distinct == len(known):
        return None
    if is_text and known.cast(pl.String).str.contains(_DATE).all():
        return None
    what = personal_kind(known)
    if names_an_entity(name) or what not in (None, NAMES, ADDRESSES):
        return _Candidate(name, distinct, is_named=True)
    is_fine = distinct >= max(MIN_UNNAMED, len(known) / MAX_ROWS_EACH)
    is_code = is_fine and (what is not None or names_an_identifier(name) or _is_code(known, x))
    arbitrary = x is not None and looks_numbered(x) and not names_a_code(name) and is_arbitrary(numbers(column), y)
    return _Candidate(name, distinct, is_code=is_code, is_arbitrary=arbitrary) if is_code or arbitrary else None


def _is_code(known: pl.Series, x: Floats | None) -> bool:
    """Text with digits in it, numbers that run on, or long ones that are named as a number."""
    if x is None:
        labels = known.unique().cast(pl.String)
        return bool(labels.str.contains(r"^\S*\d\S*\d\S*$").sum() >= 0.9 * len(labels))
    runs_on = x.min() >= 0 and np.ptp(x) < 1.25 * known.n_unique()
    return bool(runs_on or (x.min() >= 1e4 and words(known.name) & NUMBERING))


def _whole_entities(rows: Rows, name: str, others: Sequence[str]) -> pl.DataFrame:
    """All the rows of some of the labels, without copies: a row that was saved twice is no second visit."""
    some = sampled(rows, SAMPLE_ROWS, by=name).map(
        lambda frame: frame[[name, *others]].insert_column(0, pl.Series(KEY, keys(frame.drop(ROW), 0)))
    )
    frame = collect(some).unique(KEY)
    return frame.filter(frame[name].is_not_null())


def _is_entity(candidate: _Candidate, frame: pl.DataFrame, others: Sequence[str], is_crossed: bool) -> bool:
    """A code that `is_crossed` with a finer one is not what the rows are of, so a name such as `_id` is not enough."""
    label = frame.get_column(candidate.name)
    sizes = label.unique_counts().to_numpy()
    if len(frame) - len(sizes) < max(3, MIN_REPEATS * len(frame)):
        return False
    if sizes.max() > max(0.1, 2 / len(sizes)) * len(frame):
        return False  # a count or a category, such as the size of a household
    if candidate.is_named:
        return True
    ties = {name: _Ties.of(label, frame[name]) for name in others if frame[name].n_unique() > 1}
    if any(
        words(name) & CATEGORY and one.is_constant and frame[name].n_unique() == len(sizes)
        for name, one in ties.items()
    ):
        return False  # another label for a country or a product
    has_few_rows = len(frame) <= MAX_ROWS_EACH * len(sizes)
    if candidate.is_arbitrary and (has_few_rows or any(one.is_occasion for one in ties.values())):
        return True
    if not candidate.is_code or not has_few_rows:
        return False
    constant = sum(one.is_constant for one in ties.values())
    if names_an_identifier(candidate.name) and not is_crossed:
        return constant > 0 or len(frame) <= 10 * len(sizes)
    has_visits = any(one.is_occasion and words(name) & TIME for name, one in ties.items())
    return has_visits or constant >= max(1, len(ties) / 2)


@dataclass(frozen=True)
class _Ties:
    """Of the `pairs` of rows with one label, how many agree in another column, and how many would by `chance`."""

    pairs: float
    found: float
    chance: float

    @classmethod
    def of(cls, label: pl.Series, column: pl.Series) -> "_Ties":
        def pairs(*columns: pl.Series) -> float:
            counts = np.unique(keys(columns, 0), return_counts=True)[1].astype(float)
            return float(counts @ (counts - 1) / 2)

        within = pairs(label)
        return cls(within, pairs(label, column), within * pairs(column) / (len(column) * (len(column) - 1) / 2))

    @property
    def is_constant(self) -> bool:
        """Cohen's kappa is 0.9 or more, as for a patient's sex."""
        return self.found - self.chance >= 0.9 * (self.pairs - self.chance)

    @property
    def is_occasion(self) -> bool:
        """A label has each value once, as a patient has each visit."""
        return self.chance >= MIN_TIES and self.found <= 0.05 * self.chance
