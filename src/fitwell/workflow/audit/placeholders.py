"""Numbers and dates that stand for missing, such as -200 or 9999-12-31.

A placeholder is one value that recurs, cut off from the column's other values by a gap. A top-coded value recurs too,
but the others run up to it. How wide the gap must be depends on how much else speaks for a placeholder: that it is the
only negative value, or that it is written as people write codes.
"""

import re
import statistics
from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise, product

import numpy as np
import polars as pl

from fitwell.core.arrays import Floats, Ints
from fitwell.core.finding import Finding, Option
from fitwell.core.privacy import MIN_CELL
from fitwell.core.words import counted, exact, listed
from fitwell.design.column_statistics import ColumnStatistics
from fitwell.design.inputs import Repair
from fitwell.design.nodes import Column
from fitwell.design.rounding import value_text
from fitwell.table.schema import kind_of
from fitwell.table.value_counts import ValueCounts, value_counts_of
from fitwell.table.values import numbers
from fitwell.workflow.audit.audited_table import ProposedRepair

MAX_CODES = 7  # at each end: a survey has a code for each reason that an answer is lacking
MIN_ROWS = 3  # of a value that is written like a code; any other needs MIN_CELL
MIN_VALUES = 10  # with fewer, a column may be a design, whose doses or bands are far apart on purpose
MIN_STEPS = 5  # the usual steps between values that make a gap
MAX_STRAYS = 0.1  # rows among or beyond the placeholders that are mere errors, as a share of the placeholders' rows

# Gaps, as multiples of the range of the other values.
NEAR = 0.5  # as from the oldest of working age to 99
FAR = 3  # wider than the step from a series of doubling doses to its next
LONE = 5  # as far as a value must be to count as extreme
REMOTE = 100  # wider than from small claims to a fixed benefit


def placeholders(column_stats: ColumnStatistics, name: str, is_target: bool) -> ProposedRepair | None:
    is_date = kind_of(name, column_stats.schema[name]) == "date"
    if not is_date and not column_stats.schema[name].is_numeric():
        return None
    value_counts = column_stats.value_counts(Column(name))
    found = find_placeholders(value_counts, is_date, is_target)
    if found and value_counts.dropped:
        found = _unrounded(column_stats, name, found)
    if not found:
        return None
    rows = sum(found.values())
    values = listed([value_text(value, True) if is_date else _written(value) for value in sorted(found)], quote="")
    message = f"`{name}` is {values} in {counted(rows, 'row')}, unlike its other values, and that is read as missing."
    keep = Option("keep", name)
    remedy = f"New rows are read in the same way. If it is a real value, give {keep}."
    finding = Finding("missing-code", "warning", message, remedy, (name,), {"rows": rows}, options=(keep,))
    return ProposedRepair(Repair(tuple(sorted(found))), finding)


def find_placeholders(value_counts: ValueCounts, is_date: bool, is_target: bool = False) -> dict[float, int]:
    """Each placeholder, with its rows. As many values are taken from the two ends as stand apart from all the rest."""
    finite = np.isfinite(value_counts.values)
    values = value_counts.values[finite]
    counts = value_counts.counts[finite]
    if len(values) < 3:
        return {}
    column = _DistinctValues(values, counts, is_date, is_target)
    lows = column.cuts(range(len(values)))
    highs = column.cuts(range(len(values))[::-1])
    for low, high in sorted(product(lows, highs), key=sum, reverse=True):
        rest = np.arange(low, len(values) - high)
        if len(rest) < 2 or not low + high:
            continue
        ends = [np.arange(low), np.arange(len(values) - high, len(values))]
        found = [column.isolated(end, rest) for end in ends if len(end)]
        if all(found):
            return {float(values[place]): int(counts[place]) for places in found for place in places}
    return {} if is_date else column.spikes()


@dataclass(frozen=True)
class _DistinctValues:
    """The distinct `values` in order, with their `counts`."""

    values: Floats
    counts: Ints
    is_date: bool
    is_target: bool

    def cuts(self, inwards: range) -> list[int]:
        """How many values might be cut from an end: none, or those up to one that recurs or looks like a code.

        Only a negative value can be a placeholder with no more than the least step between it and the next.
        """
        least_step = np.diff(self.values).min()
        sizes = [0]
        for size, (place, inner) in enumerate(pairwise(inwards[: MAX_CODES + 1]), 1):
            value = float(self.values[place])
            has_gap = abs(value - self.values[inner]) > least_step or value < 0 <= self.values[inner]
            if has_gap and (self.counts[place] >= MIN_CELL or self._is_written_like_a_code(value)):
                sizes.append(size)
        return sizes

    def isolated(self, end: Ints, rest: Ints) -> list[int]:
        """The places of the placeholders at an `end`, if they make up nearly all its rows."""
        is_low = end[0] < rest[0]
        others = self.values[rest] if is_low else self.values[rest][::-1]  # the nearest first
        gap = abs(others[0] - self.values[end[-1] if is_low else end[0]])
        found = [place for place in end.tolist() if self._is_placeholder(place, gap, others, len(end) == 1)]
        rows = self.counts[found].sum()
        return found if self.counts[end].sum() - rows <= MAX_STRAYS * rows else []

    def _is_placeholder(self, place: int, gap: float, others: Floats, is_alone: bool) -> bool:
        value = float(self.values[place])
        count = self.counts[place]
        span = abs(others[-1] - others[0])
        is_code = self._is_written_like_a_code(value)
        if value in (0, 1) and not self.is_date:
            return False
        if count < (MIN_ROWS if is_code else MIN_CELL):
            return is_code and gap >= LONE * span
        steps = np.abs(np.diff(others[: MIN_VALUES + 1]))
        is_apart = gap >= MIN_STEPS * statistics.median(steps.tolist())
        is_varied = len(others) >= MIN_VALUES
        if not self.is_date and value < 0 <= min(others[0], others[-1]) and (is_code or value.is_integer()):
            # A small negative number may be the end of a scale, unless it is apart from it or piled up there.
            is_piled = len(others) >= 2 * MIN_VALUES and count > 5 * self.counts[self.values >= 0][:5].max()
            return bool(is_piled or (is_apart and (is_varied or is_code or gap >= FAR * span)))
        if is_code:
            return bool(is_apart and gap >= min(NEAR * span, steps.sum()))
        is_large_outcome = self.is_target and value > others[0]
        return is_alone and bool(gap >= (FAR if is_varied and not is_large_outcome else REMOTE) * span)

    def spikes(self) -> dict[float, int]:
        """A code such as 9999 that lies among the other values, and is ten times as common as any of them but 0."""
        if len(self.values) < 5 * MIN_VALUES:
            return {}
        counts = np.where(self.values == 0, 0, self.counts)
        second, first = np.argsort(counts)[-2:]
        value = float(self.values[first])
        is_spike = 0 < first < len(counts) - 1 and counts[first] >= 10 * counts[second]
        is_code = abs(value) >= 999 and self._is_written_like_a_code(value)
        return {value: int(counts[first])} if is_spike and is_code else {}

    def _is_written_like_a_code(self, value: float) -> bool:
        """Nines, one digit repeated, or the turn of a year; but not among prices or yearly dates, which are so too."""
        if self.is_date:
            return _turns_the_year(value) and not self._is_usual(_turns_the_year)
        digits = re.sub(r"\D", "", _written(value))
        if not re.fullmatch(r"9+[6-9]|77+|88+|(\d)\1{3,}" if value > 0 else r"9*[7-9]|(\d)\1+", digits):
            return False
        return value <= -7 or (value > 9 and not self._is_usual(_is_price_point))

    def _is_usual(self, holds: Callable[[float], bool]) -> bool:
        commonest = self.values[np.argsort(-self.counts, kind="stable")[:MIN_VALUES]]
        return sum(map(holds, commonest.tolist())) > max(2, len(commonest) / 2)


def _turns_the_year(days: float) -> bool:
    """30 December is the day from which spreadsheets count."""
    return bool(re.search(r"-(01-01|12-3[01])\b", value_text(days, True)))


def _is_price_point(value: float) -> bool:
    return bool(re.search(r"9$|9\.", _written(value)))


def _written(value: float) -> str:
    """Seven digits undo the error of a Float32."""
    return exact(value) if value.is_integer() else f"{value:.7g}"


def _unrounded(column_stats: ColumnStatistics, name: str, found: dict[float, int]) -> dict[float, int]:
    """The counted values of a very varied column are rounded, so the values near those that were found are counted
    again.
    """

    def near(frame: pl.DataFrame) -> Floats:
        x = numbers(frame.get_column(name))
        return x[np.isclose(x[:, None], list(found), rtol=0.01).any(axis=1)]

    value_counts = value_counts_of(column_stats.rows.only([name]), near)
    recurs = value_counts.counts > min(found.values()) / 2
    return dict(zip(value_counts.values[recurs].tolist(), value_counts.counts[recurs].tolist(), strict=True))
