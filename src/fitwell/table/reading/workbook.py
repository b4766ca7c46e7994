"""Workbooks: choosing the sheet, and its cells as text that loses no digit."""

import re
import zipfile
from collections.abc import Iterable
from dataclasses import replace
from io import BytesIO
from typing import TYPE_CHECKING

import polars as pl

from fitwell.core.errors import FitwellError, suggestion
from fitwell.core.finding import Finding, Option
from fitwell.core.words import counted, listed
from fitwell.table.reading.containers import decoding
from fitwell.table.reading.layout import HEAD_ROWS, Grid, find_header, name_columns, trim
from fitwell.table.reading.limits import MAX_SHEET_CELLS
from fitwell.table.reading.merged import filled_across, filled_down, merged_header
from fitwell.table.reading.options import ReadOptions
from fitwell.table.reading.sheet_markup import CellPosition, Markup, read_markup
from fitwell.table.schema import match_column

if TYPE_CHECKING:
    from fastexcel import ExcelReader


def read_workbook(raw: bytes, options: ReadOptions) -> Grid:
    """The rows of data in a sheet. A merged cell gives its value to every cell that it covers."""
    import fastexcel

    with decoding("workbook"):
        _require_extent(raw)
        book = fastexcel.read_excel(raw)
        sheet, findings = _choose_sheet(book, options.sheet)
        markup = read_markup(raw, book.sheet_names.index(sheet))
        cells = _cells(book, sheet, markup)
    # Merged titles and totals are told by their empty neighbours, so at first ranges are filled downwards only.
    cells = filled_down(cells, markup.merged)
    head = [list(row) for row in cells.head(HEAD_ROWS + (options.header_line or 0)).fill_null("").rows()]
    at, titles = find_header(head, range(1, len(head) + 1), options, "row")
    names = [""] * cells.width
    start = 0
    if at is not None:
        names, start = merged_header(head, at, [int(name) for name in cells.columns], markup.merged)
    lines = pl.int_range(start + 1, cells.height + 1, eager=True)
    findings += titles + _losses(markup) + _merges(markup, start)
    body = filled_across(cells, markup.merged).slice(start)
    grid = Grid(cells.slice(start), lines, findings, line_word="row", favours_point=True)
    kept = trim(name_columns(grid, names, f"row {start}"), options)
    if not markup.merged:
        return kept
    filled = replace(kept, cells=body[kept.lines - start - 1], findings=())
    return replace(name_columns(filled, names, f"row {start}"), findings=kept.findings)


def _require_extent(raw: bytes) -> None:
    """A sheet is loaded as a full rectangle, so one far-flung cell in a small file could exhaust the memory."""
    if not raw.startswith(b"PK"):
        return
    archive = zipfile.ZipFile(BytesIO(raw))
    for name in archive.namelist():
        with archive.open(name) as part:
            extent = re.search(rb'<dimension ref="\w+:([A-Z]+\d+)"', part.read(4096))
        if extent:
            last = CellPosition.at(extent[1])
            if (last.row + 1) * (last.column + 1) > MAX_SHEET_CELLS:
                raise FitwellError(
                    f"A sheet reaches to cell {extent[1].decode()}, past the limit of "
                    f"{MAX_SHEET_CELLS:,} cells. Delete the rows and columns beyond the table, or save it as CSV."
                )


def _choose_sheet(book: "ExcelReader", wanted: str | None) -> tuple[str, tuple[Finding, ...]]:
    names = book.sheet_names
    if wanted is not None:
        by_position = {str(position): name for position, name in enumerate(names, 1)}
        if name := match_column(str(wanted), names) or by_position.get(str(wanted)):
            return name, ()
        raise FitwellError(f"The workbook has no sheet `{wanted}`. {suggestion(str(wanted), names)}")
    if len(names) == 1:
        return names[0], ()
    sheets = (book.load_sheet(name, header_row=None, dtypes="string") for name in names)
    shapes = {
        sheet.name: (sheet.height, sheet.width) for sheet in sheets if sheet.height and sheet.visible == "visible"
    }
    # A few lines in one column are a cover or notes.
    tables = [name for name, (height, width) in shapes.items() if height > 1 and (width > 1 or height > 20)]
    tables = tables or list(shapes) or names[:1]
    if len(tables) > 1:
        raise FitwellError(
            f"The workbook has {len(tables)} sheets with data: {listed(tables, limit=12)}. "
            f"Choose one with `--sheet NAME`."
        )
    message = f"Read sheet `{tables[0]}`, the only one of {len(names)} that shows a table."
    remedy = "Choose another with `--sheet NAME`."
    return tables[0], (Finding("sheet", "info", message, remedy, options=(Option("sheet"),)),)


def _cells(book: "ExcelReader", sheet: str, markup: Markup) -> pl.DataFrame:
    """The cells from the first row on. Each column is named by its place in the sheet, from 0."""
    loaded = book.load_sheet(sheet, header_row=None, skip_rows=0, dtypes="string")
    texts = loaded.to_polars()
    numbers = book.load_sheet(sheet, header_row=None, skip_rows=0, dtypes="float").to_polars()
    spans = (
        book.load_sheet(sheet, header_row=None, skip_rows=0, dtypes="duration").to_polars()
        if markup.durations
        else None
    )
    durations = _rows_by_column(markup.durations, texts.height)
    unsaved = _rows_by_column(markup.unsaved, texts.height)
    columns = []
    for place, (about, text, number) in enumerate(zip(loaded.selected_columns, texts, numbers, strict=True)):
        # fastexcel's text rounds numbers to nine places, so those that it changes are written again from their values.
        rounded = (text.cast(pl.Float64, strict=False) != number).fill_null(False)
        column = number.cast(pl.String).zip_with(rounded, text)
        # A date is stored with a time of day, and a time with the day before the calendar starts.
        column = column.str.replace(r"^1899-12-3[01] (\d\d:.*)$|^(\d{4}-\d\d-\d\d) 00:00:00$", "$1$2")
        if spans is not None and (rows := durations.get(about.absolute_index)):
            column = column.scatter(rows, spans[rows, place].dt.to_string().fill_null(column.gather(rows)))
        if rows := unsaved.get(about.absolute_index):
            column = column.scatter(rows, None)
        columns.append(column.alias(str(about.absolute_index)))
    return pl.DataFrame(columns)


def _rows_by_column(cells: Iterable[CellPosition], height: int) -> dict[int, list[int]]:
    rows: dict[int, list[int]] = {}
    for cell in sorted(cells):
        if cell.row < height:
            rows.setdefault(cell.column, []).append(cell.row)
    return rows


def _losses(markup: Markup) -> tuple[Finding, ...]:
    findings = []
    if count := markup.errors:
        message = f"The sheet has {counted(count, 'cell')} with an error such as `#DIV/0!`, now missing."
        findings.append(Finding("stray-values", "warning", message, "Correct the formulas.", (), {"count": count}))
    if count := len(markup.unsaved):
        first = min(markup.unsaved)
        message = (
            f"The sheet has {counted(count, 'formula')} with no saved value, now missing. The first is in row "
            f"{first.row + 1:,}, column {first.column + 1:,}."
        )
        remedy = "Open the file in a spreadsheet program, recalculate it and save it."
        findings.append(Finding("unsaved-formulas", "warning", message, remedy, (), {"count": count}))
    return tuple(findings)


def _merges(markup: Markup, start: int) -> tuple[Finding, ...]:
    count = sum(first.row >= start for first, _ in markup.merged)
    message = f"Gave the value of {counted(count, 'merged cell')} to every cell covered."
    return (Finding("merged-cells", "info", message, "", (), {"count": count}),) if count else ()
