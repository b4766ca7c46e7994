"""Workbooks: choosing the sheet, and its cells as text that loses no digit."""

import re
import zipfile
from io import BytesIO
from typing import TYPE_CHECKING

import polars as pl

from fitwell.core.errors import FitwellError, suggestion
from fitwell.core.finding import Finding
from fitwell.core.words import counted, listed
from fitwell.table.files.containers import decoding
from fitwell.table.files.layout import HEAD_ROWS, Grid, find_header, name_columns, trim
from fitwell.table.files.limits import MAX_SHEET_CELLS
from fitwell.table.files.options import ReadOptions, option
from fitwell.table.schema import match_column

if TYPE_CHECKING:
    from fastexcel import ExcelReader


def read_workbook(raw: bytes, options: ReadOptions) -> Grid:
    import fastexcel

    with decoding("workbook"):
        _require_extent(raw)
        book = fastexcel.read_excel(raw)
        sheet, findings = _choose_sheet(book, options.sheet)
        cells = _cells(book, sheet)
        findings += _errors(raw, book.sheet_names.index(sheet))
    head = cells.head(HEAD_ROWS + (options.header_line or 0)).fill_null("").rows()
    at, titles = find_header(head, range(1, len(head) + 1), options, "row")
    start = 0 if at is None else at + 1
    lines = pl.int_range(start + 1, cells.height + 1, eager=True)
    grid = Grid(cells.slice(start), lines, (*findings, *titles), line_word="row", favours_point=True)
    return trim(name_columns(grid, [""] * cells.width if at is None else head[at], f"row {start}"), options)


def _require_extent(raw: bytes) -> None:
    """A sheet is loaded as a full rectangle, so one far-flung cell in a small file could exhaust the memory."""
    if not raw.startswith(b"PK"):
        return
    archive = zipfile.ZipFile(BytesIO(raw))
    for name in archive.namelist():
        with archive.open(name) as part:
            extent = re.search(rb'<dimension ref="\w+:([A-Z]+)(\d+)"', part.read(4096))
        if extent:
            width = sum((letter - 64) * 26**power for power, letter in enumerate(reversed(extent[1])))
            if width * int(extent[2]) > MAX_SHEET_CELLS:
                raise FitwellError(
                    f"A sheet reaches to cell {extent[1].decode()}{extent[2].decode()}, past the limit of "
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
            f"Choose one with {option('sheet', 'NAME')}."
        )
    message = f"Read sheet `{tables[0]}`, the only one of {len(names)} that shows a table."
    return tables[0], (Finding("sheet", "info", message, f"Choose another with {option('sheet', 'NAME')}."),)


def _cells(book: "ExcelReader", sheet: str) -> pl.DataFrame:
    """fastexcel's text rounds numbers to nine places, so those that it changes are written again from their values."""
    texts = book.load_sheet(sheet, header_row=None, skip_rows=0, dtypes="string").to_polars()
    numbers = book.load_sheet(sheet, header_row=None, skip_rows=0, dtypes="float").to_polars()
    columns = []
    for text, number in zip(texts, numbers, strict=True):
        rounded = (text.cast(pl.Float64, strict=False) != number).fill_null(False)
        whole = number.cast(pl.String).zip_with(rounded, text)
        # A date is stored with a time of day, and a time with the day before the calendar starts.
        columns.append(whole.str.replace(r"^1899-12-3[01] (\d\d:.*)$|^(\d{4}-\d\d-\d\d) 00:00:00$", "$1$2"))
    return pl.DataFrame(columns)


def _errors(raw: bytes, position: int) -> tuple[Finding, ...]:
    """fastexcel gives cells such as #DIV/0! as empty, so they are counted in the sheet's XML."""
    if not raw.startswith(b"PK") or "xl/workbook.xml" not in (archive := zipfile.ZipFile(BytesIO(raw))).namelist():
        return ()
    from xml.etree.ElementTree import fromstring

    sheet = fromstring(archive.read("xl/workbook.xml")).findall("{*}sheets/{*}sheet")[position]
    key = next(value for name, value in sheet.items() if name.endswith("}id"))
    targets = {
        link.get("Id"): link.get("Target", "") for link in fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    }
    count = archive.read(f"xl/{targets[key].removeprefix('/xl/')}").count(b' t="e"')
    message = f"The sheet has {counted(count, 'cell')} with an error such as `#DIV/0!`, now missing."
    return (Finding("stray-values", "warning", message, "Correct the formulas.", (), {"count": count}),) * bool(count)
