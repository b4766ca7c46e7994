"""Writing cells. Text goes in as text whatever it begins with, and a formula always comes with its value."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from math import isfinite
from typing import Any

from xlsxwriter.utility import xl_range_abs

from fitwell.core.errors import FitwellError
from fitwell.table.writing.sheet import MAX_CHARACTERS, MAX_ROWS, fits_a_cell, write_string

NAVY = "#1F3A5F"  # of titles and headers
BLUE = "#2F6DB5"  # of a chart's first series
GREY = "#D5DAE1"  # of borders and axes
ORANGE = "#D9772B"  # of a chart's second series
_UNSAFE = re.compile(
    r"[\x00-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4}_)"
)  # what XML cannot hold, and the escape's sign
_RULED = {"bottom": 1, "bottom_color": "#E6E9ED", "valign": "top"}  # a faint line under each row of a table
_HEADER = {"bold": True, "font_color": "white", "bg_color": NAVY}  # a table's first row
# Blue on cream, as spreadsheets customarily mark a cell to be typed in.
_INPUT = {"bg_color": "#FFF8DC", "font_color": "#0000C0", "border": 1, "border_color": GREY, "align": "right"}
# XlsxWriter's settings for each kind of cell.
STYLES: dict[str, dict[str, Any]] = {
    "title": {"bold": True, "font_size": 16, "font_color": NAVY},
    "heading": {"bold": True, "font_size": 12, "font_color": NAVY},
    "note": {"italic": True, "font_color": "#5B6470"},
    "flag": {"font_color": "#B4500F", "indent": 1},
    "header": _HEADER,
    "header right": _HEADER | {"align": "right"},
    "label": _RULED | {"text_wrap": True},
    "plain": _RULED | {"align": "right"},
    "count": _RULED | {"num_format": "#,##0"},
    "amount": _RULED | {"num_format": "#,##0.0"},
    "figure": _RULED | {"num_format": "#,##0.0000", "align": "right"},
    "rate": _RULED | {"num_format": "#,##0.0000", "bold": True, "font_color": "#0000C0"},
    "coefficient": _RULED | {"bold": True, "font_color": "#0000C0"},
    "result": {"bold": True, "font_size": 13, "bg_color": "#E3EDF9", "align": "right", "num_format": "#,##0.0000##"},
    "result label": {"bold": True, "font_size": 13, "bg_color": "#E3EDF9"},
    "number input": _INPUT,
    "text input": _INPUT | {"num_format": "@"},
    "time input": _INPUT | {"num_format": "hh:mm:ss"},
    "date input": _INPUT | {"num_format": "yyyy-mm-dd"},
}
EPOCH = 25_569  # 1 January 1970, as Excel counts days


@dataclass(frozen=True)
class Cell:
    """A reference or a short formula, and its value for the example row."""

    text: str
    value: Any

    def __str__(self) -> str:
        return self.text


def constant(value: float | None) -> Cell:
    if value is None or not isfinite(value):
        return Cell("NA()", float("nan"))
    digits = repr(float(value)).upper().removesuffix(".0")
    return Cell(f"({digits})" if digits[0] == "-" else digits, value)


def _saved(value: str | float) -> str | float:
    """A formula's value. XlsxWriter escapes control characters in the text of a cell, but not here."""
    if isinstance(value, str):
        return _UNSAFE.sub(lambda match: f"_x{ord(match[0]):04X}_", value)
    return float(value) if isfinite(value) else "#N/A"


class Sheet:
    """`row` is the next free row."""

    def __init__(self, book: Any, name: str, title: str, note: str) -> None:
        self.book = book
        self.name = name
        self.raw = book.add_worksheet(name)
        self.styles = {style: book.add_format(settings) for style, settings in STYLES.items()}
        self.raw.hide_gridlines(2)
        self.raw.set_landscape()
        self.raw.fit_to_pages(1, 0)
        self.raw.ignore_errors({"number_stored_as_text": "A1:XFD1048576"})
        self.put(0, 0, title, "title")
        self.put(1, 0, note, "note")
        self.row = 3

    def put(self, row: int, column: int, content: Cell | str | float | None, style: str = "plain") -> Cell:
        """Write a cell, and give a reference to it. A `Cell` is written as a formula."""
        if row > MAX_ROWS:
            raise FitwellError(f"The tables need more than the {MAX_ROWS:,} rows of a sheet. Merge levels, or use SQL.")
        look = self.styles[style]
        value: Any = content.value if isinstance(content, Cell) else content
        if isinstance(content, Cell):
            self.raw.write_formula(row, column, f"={content}", look, _saved(value))
        elif isinstance(content, str):
            if not fits_a_cell(content):
                raise FitwellError(
                    f"`{content[:40]}…` is longer than the {MAX_CHARACTERS:,} characters of a cell. Shorten it."
                )
            write_string(self.raw, row, column, content, look)
        elif content is None or not isfinite(content):
            self.raw.write_blank(row, column, None, look)
        else:
            self.raw.write_number(row, column, content, look)
        return Cell(self.range(row, column), value)

    def column(self, row: int, column: int, contents: Iterable[Any], style: str = "plain") -> str:
        """Write downwards from a cell, and give the range."""
        return self.range(row, column, len([self.put(row + i, column, item, style) for i, item in enumerate(contents)]))

    def range(self, row: int, column: int, count: int = 1) -> str:
        return f"'{self.name}'!{xl_range_abs(row, column, row + count - 1, column)}"

    def header(self, left: Iterable[str], right: Iterable[str]) -> None:
        cells = [*((title, "header") for title in left), *((title, "header right") for title in right)]
        for column, (title, style) in enumerate(cells):
            self.put(self.row, column, title, style)
        self.row += 1
