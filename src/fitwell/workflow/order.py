"""Whether a study's target is classes in an order, and what that order is."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from fitwell.core.errors import FitwellError
from fitwell.core.words import listed
from fitwell.design.column_statistics import ColumnStatistics
from fitwell.design.nodes import Column
from fitwell.design.scales import by_number, by_scale
from fitwell.table.reading.frames import is_ordered_categorical
from fitwell.table.reading.levels import Levels
from fitwell.table.reading.scan import OpenedTable
from fitwell.table.source import Rows
from fitwell.workflow.audit.names import names_a_count, names_a_rating

MAX_POINTS = 11  # of a rating scale, as from 0 to 10
USUAL_POINTS = (5, 7)  # of a scale from 1 that can be told by its values alone


def has_declared_order(data: Any, table: OpenedTable, target: str) -> bool:
    """Whether the target's type gives its classes an order, as an ordered pandas categorical does.

    A Polars Enum always has some order. It counts unless it only follows a file's value labels, or the alphabet. Single
    letters in alphabetical order do count, as grades such as A to E.
    """
    if (is_ordered := is_ordered_categorical(data, target)) is not None:
        return is_ordered
    dtype = table.schema[target]
    if not isinstance(dtype, pl.Enum) or table.options.notation(target).labels:
        return False
    levels = dtype.categories.to_list()
    are_letters = all(len(level) == 1 for level in levels)
    return are_letters or levels != sorted(levels)


def with_order(rows: Rows, target: str, order: Sequence[str]) -> Rows:
    """The target as an Enum, with its classes in the order that the user gave."""
    found = [level for level in ColumnStatistics(rows).levels(target) if level is not None]
    known = Levels(found)
    classes = [known.match(name) or name for name in order]
    if len(set(classes)) < len(classes):
        raise FitwellError(
            f"--order names a class of `{target}` twice. Name each once, from the lowest to the highest."
        )
    if omitted := [level for level in found if level not in classes]:
        raise FitwellError(f"--order lacks {listed(omitted, 5)}. Name every class of `{target}`, from the lowest up.")
    return rows.map(lambda frame: frame.with_columns(frame[target].cast(pl.String).cast(pl.Enum(classes)))).cache()


def reason_for_order(column_stats: ColumnStatistics, target: str, is_declared: bool) -> str | None:
    """Why a target of more than two values is taken to be ordered classes, if it is."""
    if not column_stats.is_text(target):
        return _as_rating_scale(column_stats, target)
    labels = [level for level in column_stats.levels(target) if level is not None]
    if is_declared:
        return "since its classes are given an order"
    if by_scale(labels) or (names_a_rating(target) and by_number(labels)):
        return "since its classes are those of a rating scale"
    return None


def _as_rating_scale(column_stats: ColumnStatistics, target: str) -> str | None:
    """Why a numeric target is taken for a rating scale, if it is.

    Its name must say so, or its values be those of a usual scale. Counts are few whole numbers too, but they grow rarer
    from the lowest up, or else are named as counts.
    """
    value_counts = column_stats.value_counts(Column(target))
    values = value_counts.values
    lowest, highest = values[[0, -1]]
    if (values != np.round(values)).any() or highest >= MAX_POINTS or highest - lowest >= MAX_POINTS:
        return None
    has_every_point = lowest == 1 and highest == len(values)
    peaks_late = value_counts.counts.argmax() > 1  # at the third point or above, which counts seldom do
    is_usual = has_every_point and len(values) in USUAL_POINTS and peaks_late
    if names_a_count(target) or not (names_a_rating(target) or is_usual):
        return None
    return f"since it seems to be a rating scale from {lowest:g} to {highest:g}"
