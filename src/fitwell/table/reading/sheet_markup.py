"""What fastexcel does not tell of a sheet, read from the XML of an .xlsx or .ods file."""

import re
import zipfile
from dataclasses import dataclass
from io import BytesIO
from typing import NamedTuple
from xml.etree.ElementTree import Element, fromstring, iterparse

_ELAPSED = re.compile(r"(?i)\[(?:h+|m+|s+)\]")  # in a number format, as in [h]:mm
_BUILT_IN_ELAPSED = "46"  # the number of the format [h]:mm:ss
_CELL = rb'<(?:\w+:)?c\b(?=[^>]*?\br="([A-Z]+\d+)")'  # the opening tag of an .xlsx cell, capturing its reference
# Such a cell with a formula, capturing also its attributes and any stored value.
_FORMULA = _CELL + rb"([^>]*)>\s*<(?:\w+:)?f\b(?:[^>]*/>|[^>]*>[^<]*<[^>]*>)\s*(?:<(?:\w+:)?v\b[^>]*>([^<]*))?"
_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"  # the XML namespace of an .ods file's tables


class CellPosition(NamedTuple):
    """Both count from 0."""

    row: int
    column: int

    @classmethod
    def at(cls, reference: bytes) -> "CellPosition":
        letters = reference.rstrip(b"0123456789")
        column = sum((letter - 64) * 26**power for power, letter in enumerate(reversed(letters)))
        return cls(int(reference[len(letters) :]) - 1, column - 1)


Range = tuple[CellPosition, CellPosition]


@dataclass(frozen=True)
class Markup:
    """A sheet's merged ranges, each by its first and last cell, and its cells of three kinds.

    `durations` have a format such as [h]:mm. `unsaved` have a formula that no spreadsheet program has calculated.
    `errors` counts those such as #DIV/0!.
    """

    merged: tuple[Range, ...] = ()
    durations: tuple[CellPosition, ...] = ()
    unsaved: tuple[CellPosition, ...] = ()
    errors: int = 0


def read_markup(raw: bytes, position: int) -> Markup:
    """Of the sheet at this position. The binary formats, .xls and .xlsb, give none."""
    if not raw.startswith(b"PK"):
        return Markup()
    archive = zipfile.ZipFile(BytesIO(raw))
    if "xl/workbook.xml" in archive.namelist():
        return _of_xlsx(archive, position)
    return _of_ods(archive, position) if "content.xml" in archive.namelist() else Markup()


def _of_xlsx(archive: zipfile.ZipFile, position: int) -> Markup:
    book = fromstring(archive.read("xl/workbook.xml"))
    key = next(value for name, value in book.findall("{*}sheets/{*}sheet")[position].items() if name.endswith("}id"))
    links = fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    target = next(link.get("Target", "") for link in links if link.get("Id") == key)
    sheet = archive.read(f"xl/{target.removeprefix('/xl/')}")
    ranges = re.findall(rb'mergeCell ref="([A-Z]+\d+):([A-Z]+\d+)"', sheet)
    styles = "|".join(_elapsed_styles(archive)).encode()
    durations = re.findall(_CELL + rb'[^>]*?\bs="(?:%b)"' % styles, sheet) if styles else []
    return Markup(
        merged=tuple((CellPosition.at(first), CellPosition.at(last)) for first, last in ranges),
        durations=tuple(map(CellPosition.at, durations)),
        unsaved=tuple(map(CellPosition.at, _unsaved(book, sheet))),
        errors=sheet.count(b' t="e"'),
    )


def _elapsed_styles(archive: zipfile.ZipFile) -> list[str]:
    if "xl/styles.xml" not in archive.namelist():
        return []
    styles = fromstring(archive.read("xl/styles.xml"))
    custom = styles.findall("{*}numFmts/{*}numFmt")
    formats = {
        _BUILT_IN_ELAPSED,
        *(one.get("numFmtId") for one in custom if _ELAPSED.search(one.get("formatCode", ""))),
    }
    return [str(i) for i, style in enumerate(styles.findall("{*}cellXfs/{*}xf")) if style.get("numFmtId") in formats]


def _unsaved(book: Element, sheet: bytes) -> list[bytes]:
    """openpyxl leaves a formula's value out. XlsxWriter writes 0 for each, and asks for a calculation on opening."""
    formulas = re.findall(_FORMULA, sheet) if re.search(rb"[<:]f[ >]", sheet) else []
    asks = book.find("{*}calcPr[@fullCalcOnLoad='1']") is not None
    if asks and all(value in (b"", b"0") for _, _, value in formulas):
        return [reference for reference, _, _ in formulas]
    # A formula that gives empty text has an empty value too, with the type of text.
    return [reference for reference, attributes, value in formulas if not value and b't="str"' not in attributes]


def _of_ods(archive: zipfile.ZipFile, position: int) -> Markup:
    merged = []
    errors = 0
    table = 0
    row = 0
    with archive.open("content.xml") as content:
        for _, element in iterparse(content):
            if element.tag == f"{_TABLE}table":
                table += 1
                row = 0
            elif element.tag == f"{_TABLE}table-row":
                column = 0
                for cell in element if table == position else ():
                    last = CellPosition(
                        row + _count(cell, "rows-spanned") - 1, column + _count(cell, "columns-spanned") - 1
                    )
                    if last != (row, column):
                        merged.append((CellPosition(row, column), last))
                    errors += any(name.endswith("}value-type") and value == "error" for name, value in cell.items())
                    column += _count(cell, "columns-repeated")
                row += _count(element, "rows-repeated")
                element.clear()
    return Markup(merged=tuple(merged), errors=errors)


def _count(element: Element, what: str) -> int:
    return int(element.get(f"{_TABLE}number-{what}", 1))
