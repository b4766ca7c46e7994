"""Where the table lies on the page: its header, and the titles, units, totals and notes around its rows."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from unicodedata import normalize

import numpy as np
import polars as pl

from fitwell.core.errors import FitwellError
from fitwell.core.finding import Finding, Option
from fitwell.core.words import counted, listed
from fitwell.table.reading.markers import MARKERS
from fitwell.table.reading.numbers import parse_numbers
from fitwell.table.reading.options import ReadOptions
from fitwell.table.schema import literal_name, positional_name

HEAD_ROWS = 200  # in which the header is sought; a judgement, far more than any title takes
# A cell that looks like a number, an amount or a date, and so not like a name.
VALUE = re.compile(r"[-+(−]?[$€£]?\s?[.,]?\d[\d.,:/\s'’+-]*(?:[eE][-+]?\d+)?\s?[%€)]?")
# The start of a comment, a source or a footnote.
NOTE = re.compile(
    r"(?i)#+\s|```|\*+\s?\w+ |©|\(?\d+ (rows?|records?)\b|end of (report|file|data)"
    r"|(sources?|notes?|quelle|fuente|generated|exported|printed|created)(:| on | by | at )"
)
# The label of a row of totals, in several European languages.
_TOTAL = re.compile(r"(?i)((grand |sub-? ?)?tota(l|ls|le|al|ux)( général| general)?|sum|summe|somme|gesamt\w*)\s*:?")
_AVERAGE = re.compile(r"(?i)(average|mean|mittelwert|moyenne)\s*:?")  # and of a row of means
# A cell in a row of units, such as (kg) or yyyy-mm-dd.
_UNIT = re.compile(r"-*|\(.*\)|\[.*\]|(?i:text|date|[ymd]+([-/.][ymd]+){2})")


@dataclass(frozen=True)
class Grid:
    """A table's cells as text, and what is known of where they came from.

    Attributes:
        cells: A column of text for each name.
        lines: Each row's line in the file, or row in the sheet.
        favours_point: Whether the layout all but rules out a decimal comma, as commas between fields do.
        markers: Words that the file's quoting shows to mean missing.
        encoding: That of a text file, unless it is UTF-8.
    """

    cells: pl.DataFrame
    lines: pl.Series
    findings: tuple[Finding, ...] = ()
    line_word: str = "line"
    favours_point: bool = False
    markers: frozenset[str] = frozenset()
    encoding: str | None = None

    def place(self, row: int) -> str:
        return f"{self.line_word} {self.lines[row]:,}"

    def without(self, rows: Sequence[int], code: str, what: str, warns: bool = False) -> "Grid":
        if not rows:
            return self
        as_data = Option("extra_rows", "keep")
        finding = left_out(code, what, self.lines.gather(list(rows)).to_list(), self.line_word, warns)
        finding = replace(finding, remedy=f"To read such rows as data, give {as_data}.", options=(as_data,))
        keep = pl.repeat(True, len(self.lines), eager=True).scatter(rows, False)
        cells = self.cells.filter(keep)
        lines = self.lines.filter(keep)
        return replace(self, cells=cells, lines=lines, findings=(*self.findings, finding))


def left_out(code: str, what: str, lines: Sequence[int], word: str, warns: bool = False) -> Finding:
    where = f"{word}{'s' if len(lines) > 1 else ''} {listed(lines, quote='')}"
    message = f"Left out {counted(len(lines), 'row')} {what} ({where})."
    return Finding(code, "warning" if warns else "info", message, evidence={"count": len(lines)})


def find_header(
    rows: Sequence[Sequence[str]], lines: Sequence[int], options: ReadOptions, word: str
) -> tuple[int | None, tuple[Finding, ...]]:
    """Which of a file's first rows names the columns, if any does, and a finding for the rows above it."""
    rows = [[cell.strip() for cell in row] for row in rows]
    filled = [i for i, row in enumerate(rows) if any(row)]
    if not filled:
        raise FitwellError("The file is empty. Give one with a header and rows of data.")
    if options.header_line == 0:
        return None, ()
    if options.header_line is None:
        header = filled[_likeliest_header([rows[i] for i in filled])]
        if _is_data(rows[header], [row for row in rows[header + 1 :] if any(row)]):
            raise FitwellError(
                f"{word.capitalize()} {lines[header]} holds values where the names of columns were expected. Give "
                f"`--header-line 0` if there is no header, or `--header-line {lines[header]}` "
                "if these are the names."
            )
    elif options.header_line in [lines[i] for i in filled]:
        header = lines.index(options.header_line)
    else:
        raise FitwellError(f"The header cannot be {word} {options.header_line}, which is empty. Count from 1.")
    above = [lines[i] for i in filled if i < header]
    if not above:
        return header, ()
    # Rows of values above the header suggest that the wrong row was taken for it.
    warns = options.header_line is None and any(sum(map(_is_value, row)) > 1 for row in rows[:header])
    finding = left_out("title-rows", "above the header", above, word, warns)
    remedy = "If the header is elsewhere, give `--header-line N`."
    return header, (replace(finding, remedy=remedy, options=(Option("header_line"),)),)


def _is_value(cell: str) -> bool:
    return VALUE.fullmatch(cell.strip()) is not None


def _likeliest_header(rows: Sequence[Sequence[str]]) -> int:
    """The first row that spans most of the table and is neither a comment nor a heading over the real names."""
    uncommented = [row for row in rows if not row[0].startswith("#")] or rows
    used = {j for row in uncommented[len(uncommented) // 2 :] for j, cell in enumerate(row) if cell}
    for i, (row, below) in enumerate(pairwise(rows)):
        named = {j for j, cell in enumerate(row) if cell}
        spans = 2 * len(named) > len(used) or used - named == {min(used)}
        names_below = [cell for cell in below if cell]
        could_follow = len(set(names_below)) >= len(used) and not any(
            _is_value(cell) or cell in MARKERS for cell in names_below
        )
        values_later = any(_is_value(cell) for later in rows[i + 2 : i + 12] for cell in later)
        if NOTE.match(row[0]) and (len(named) < len(used) or could_follow or NOTE.match(below[0])):
            continue
        if len(used) == 1 and named == used:
            return i
        if len(named) < len(used) and could_follow and (values_later or len(row) < len(below)):
            continue
        if spans and not (len(named) < len(used) and row[min(named)].endswith(":")):
            return i
    return 0 if len(rows) == 1 or sum(map(bool, rows[-1])) <= sum(map(bool, rows[0])) else _widest(rows)


def _widest(rows: Sequence[Sequence[str]]) -> int:
    widths = [sum(map(bool, row)) for row in rows]
    return widths.index(max(widths))


def _is_data(header: Sequence[str], below: Sequence[Sequence[str]]) -> bool:
    """Whether the header has a value over every column of values. Years and other rising series do name columns."""
    over = [cell for j, cell in enumerate(header) if any(j < len(row) and _is_value(row[j]) for row in below[:10])]
    over = [cell for cell in over if cell and cell not in MARKERS]
    if not over or not all(map(_is_value, over)):
        return False
    if all(re.fullmatch(r"(19|20)\d\d(-\d\d){0,2}", cell) for cell in over):
        return over != sorted(over) or len(header) == 1 or (len(over) == 1 and "-" in over[0])
    return over not in ([str(n + start) for n in range(max(2, len(over)))] for start in (0, 1))


def name_columns(grid: Grid, header: Sequence[str], place: str) -> Grid:
    """Name the cells' columns. One with no name is left out if it is empty, and else named by its position."""
    names = [normalize("NFC", " ".join(name.replace("\ufeff", "").splitlines()).strip()) for name in header]
    if repeated := [name for name, count in Counter(names).items() if name and count > 1]:
        raise FitwellError(
            f"More than one column is called {listed(repeated)} in {place}. Give each its own name or, if the header "
            f"is elsewhere, give `--header-line N`."
        )
    taken = set(names)
    columns = []
    unnamed = []
    for position, (name, cells) in enumerate(zip(names, grid.cells, strict=True), 1):
        if not name:
            if not (cells.str.strip_chars() != "").any():
                continue
            name = positional_name(position, taken)
            unnamed.append(name)
        columns.append(cells.alias(literal_name(name)))
    findings = grid.findings
    if unnamed:
        message = f"Named {counted(len(unnamed), 'column')} by position, for want of a name: {listed(unnamed)}."
        findings += (Finding("unnamed-columns", "info", message, "", tuple(unnamed), {"count": len(unnamed)}),)
    return replace(grid, cells=pl.DataFrame(columns), findings=findings)


def trim(grid: Grid, options: ReadOptions) -> Grid:
    """The grid without the rows that are not data. What is left never depends on the types of the columns."""
    if options.extra_rows != "keep" and not grid.cells.is_empty():
        grid = grid.without(_blank_rows(grid.cells), "blank-rows", "with nothing in any column")
        if grid.cells.width > 1:
            grid = grid.without(_notes(grid.cells), "note-rows", "of notes below the table")
            grid = grid.without(_units(grid.cells), "units-row", "of units below the header", warns=True)
            grid = _without_totals(grid, options)
            grid = grid.without(_repeated_headers(grid.cells), "repeated-header", "repeating the header")
    if grid.cells.is_empty():
        raise FitwellError("The file has a header but no rows. Give one with rows of data.")
    return grid


def _blank_rows(cells: pl.DataFrame) -> list[int]:
    rows = None
    for column in sorted(cells, key=pl.Series.null_count):
        part = column if rows is None else column.gather(rows)
        found = _blanks(part)
        rows = found if rows is None else rows.gather(found)
        if rows.is_empty():
            break
    blank = [] if rows is None else rows.to_list()
    if cells.width > 1:
        return blank
    # In a table of one column, a blank line between values is a missing value.
    return [row for i, row in enumerate(blank) if len(blank) - i == cells.height - row]


def _blanks(column: pl.Series) -> pl.Series:
    # Only text that sorts before "!" can be white space, and comparing is far quicker than stripping.
    found = (column < "!").fill_null(True).arg_true()
    return found.filter(column.gather(found).str.strip_chars().fill_null("") == "")


def _texts(cells: pl.DataFrame, row: int) -> list[str]:
    return ["" if cell is None else cell.strip() for cell in cells.row(row)]


def _notes(cells: pl.DataFrame) -> list[int]:
    rows = []
    for row in range(cells.height - 1, 0, -1):
        first, *others = _texts(cells, row)
        if any(others) or not NOTE.match(first) or _texts(cells, 0)[0].startswith(first.split()[0]):
            break
        rows.append(row)
    return rows[::-1]


def _holds_values(column: pl.Series) -> bool:
    cells = [cell for cell in column.head(20) if cell and cell.strip() not in MARKERS]
    return bool(cells) and all(map(_is_value, cells))


def _units(cells: pl.DataFrame) -> list[int]:
    """A first row with no value, no level, and over several columns of values a word that is not used again."""
    if cells.height < 3 or any(map(_is_value, first := _texts(cells, 0))):
        return []
    words = 0
    for cell, below in zip(first, cells.slice(1), strict=True):
        if not _holds_values(below):
            if not _UNIT.fullmatch(cell):
                return []
        elif cell in MARKERS - {"-"} or (cell and (below == cell).any()):
            return []
        else:
            words += bool(cell)
    return [0] if words >= 2 else []


def _repeated_headers(cells: pl.DataFrame) -> list[int]:
    first = cells.to_series()
    return [row for row in (first == first.name).arg_true() if _texts(cells, row) == cells.columns]


def _without_totals(grid: Grid, options: ReadOptions) -> Grid:
    """A label is not enough, since Total can be a customer: the sums must agree, or it must stand among values."""
    cells = grid.cells
    end = cells.height
    while end > max(1, cells.height - 4) and _label(_texts(cells, end - 1)):
        end -= 1
    body = cells.head(end)
    totals: list[int] = []
    doubtful: list[int] = []
    for row in range(end, cells.height):
        texts = _texts(cells, row)
        label = _label(texts)
        column = body.to_series(texts.index(label))
        if (column == label).any():
            continue
        proved = _holds_values(column) or _adds_up(body, texts, mean=bool(_AVERAGE.fullmatch(label)))
        (totals if proved or options.extra_rows == "drop" else doubtful).append(row)
    if doubtful:
        message = f"Kept {grid.place(doubtful[0])}, which is labelled like a total but is not that of the rows above."
        extra_rows = Option("extra_rows", "drop")
        remedy = f"If it is not data, give {extra_rows}."
        finding = Finding(
            "possible-total", "warning", message, remedy, evidence={"count": len(doubtful)}, options=(extra_rows,)
        )
        grid = replace(grid, findings=(*grid.findings, finding))
    return grid.without(totals, "totals-row", "of totals")


def _label(texts: Sequence[str]) -> str:
    """The word that calls a row a total, if it is the row's first cell and its only word."""
    first, *others = [text for text in texts if text] or [""]
    alone = all(_is_value(text) or text in MARKERS for text in others)
    return first if alone and (_TOTAL.fullmatch(first) or _AVERAGE.fullmatch(first)) else ""


def _adds_up(body: pl.DataFrame, texts: Sequence[str], mean: bool) -> bool:
    """Whether at least half of a row's numbers are the sums, or means, of their columns, to within rounding."""
    claims = [(text, column) for text, column in zip(texts, body, strict=True) if _is_value(text)][:20]
    agreed = 0
    for text, column in claims:
        written = pl.Series([text]).append(column.str.strip_chars())
        for decimal in ".,":
            numbers = parse_numbers(written, decimal).cast(pl.Float64)
            claim: float | None = numbers[0]
            parts = numbers.slice(1).drop_nulls()
            if claim and len(parts) > 1:
                total: float = float(parts.sum()) / (len(parts) if mean else 1)
                places = len(np.format_float_positional(claim).partition(".")[2])
                rounding = 0.5 * 10.0**-places * (1 if mean or not places else len(parts) ** 0.5)
                if abs(claim - total) <= rounding + 1e-9 * abs(total):
                    agreed += 1
                    break
    return agreed > 0 and 2 * agreed >= len(claims)
