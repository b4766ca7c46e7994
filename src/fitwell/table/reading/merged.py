"""Merged cells, whose value a sheet stores in the first alone. Columns are named by their places in the sheet."""

import re
from collections import Counter
from collections.abc import Sequence

import numpy as np
import polars as pl

from fitwell.core.arrays import Mask
from fitwell.table.reading.layout import VALUE
from fitwell.table.reading.sheet_markup import Range

_YEAR = re.compile(r"(19|20)\d\d")  # the one kind of number that names columns under a heading


def filled_down(cells: pl.DataFrame, merged: Sequence[Range]) -> pl.DataFrame:
    """With each range's value all down its first column."""
    sources = {
        name: np.arange(cells.height) for name in {str(first.column) for first, _ in merged} & set(cells.columns)
    }
    for first, last in merged:
        if (rows := sources.get(str(first.column))) is not None:
            rows[first.row : last.row + 1] = first.row
    return cells.with_columns(cells[name].gather(rows) for name, rows in sources.items())


def filled_across(cells: pl.DataFrame, merged: Sequence[Range]) -> pl.DataFrame:
    """With each range's first column copied to its others. A range across the whole table is a heading, not a value."""
    places = [int(name) for name in cells.columns]
    covered: dict[int, Mask] = {}
    for first, last in merged:
        if first.column >= places[0] and not _spans_all((first, last), places):
            for place in range(first.column + 1, min(last.column, places[-1]) + 1):
                covered.setdefault(place, np.zeros(cells.height, bool))[first.row : last.row + 1] = True
    for place in sorted(covered):
        left = cells[str(place - 1)].alias(str(place))
        cells = cells.with_columns(left.zip_with(pl.Series(covered[place]), cells[str(place)]))
    return cells


def merged_header(head: list[list[str]], at: int, places: list[int], merged: Sequence[Range]) -> tuple[list[str], int]:
    """The names, and the first row below them.

    Under headings that are merged across columns, the names are those of the lowest row. A name that recurs there, or
    a blank one, takes its headings too: `Driver age` and `Car age`.
    """
    top = at
    while any(_is_wide(one) and one[1].row == top - 1 and not _spans_all(one, places) for one in merged):
        top -= 1
    bottom = at
    while bottom + 2 < len(head) and _continues_below(bottom, head[bottom + 1], merged):
        bottom += 1
    for first, last in merged:
        if last.row >= top and first.row <= bottom and first.column in places:
            start = places.index(first.column)
            for row in head[max(first.row, top) : min(last.row, bottom) + 1]:
                width = min(last.column, places[-1]) - first.column + 1
                row[start : start + width] = [row[start]] * width
    lowest = [name.strip() for name in head[bottom]]
    counts = Counter(lowest)
    stacks = zip(*head[top : bottom + 1], strict=True)
    full = [" ".join(dict.fromkeys(filter(None, map(str.strip, stack)))) for stack in stacks]
    return [name if name and counts[name] == 1 else whole for name, whole in zip(lowest, full, strict=True)], bottom + 1


def _continues_below(row: int, below: list[str], merged: Sequence[Range]) -> bool:
    """Whether a header cell is merged into the next row, or across columns that have their own names there."""
    if any(first.row <= row < last.row for first, last in merged):
        return True
    has_headings = any(_is_wide(one) and one[1].row == row for one in merged)
    return has_headings and not any(VALUE.fullmatch(cell.strip()) and not _YEAR.fullmatch(cell) for cell in below)


def _is_wide(cells: Range) -> bool:
    return cells[0].column < cells[1].column


def _spans_all(cells: Range, places: list[int]) -> bool:
    return cells[0].column <= places[0] and cells[1].column >= places[-1]
