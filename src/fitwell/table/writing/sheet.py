"""A table as one sheet of a workbook, with every value whole."""

from collections.abc import Iterable
from datetime import date
from io import BytesIO
from traceback import clear_frames
from typing import Any

import polars as pl
from xlsxwriter import Workbook
from xlsxwriter.exceptions import FileCreateError

from fitwell.core.errors import FitwellError

MAX_ROWS = 1_048_575  # of a sheet, below its header
MAX_COLUMNS = 16_384  # of a sheet
MAX_CHARACTERS = 32_767  # of a cell, in UTF-16
MAX_DIGITS = 15  # of a number in Excel, which turns any more into zeros
MIN_DATE = date(1900, 3, 1)  # Excel has no date before 1900, and takes that year for a leap year
MAX_DATE = date(9999, 12, 31)  # the last that Excel can hold

# ISO's order, which reads the same in every country.
_FORMATS = {pl.Date: "yyyy-mm-dd", pl.Datetime: "yyyy-mm-dd hh:mm:ss", pl.Time: "hh:mm:ss", pl.Duration: "[h]:mm:ss"}
_WIDTH = 20  # of a column of dates or times, which Excel shows as ### if they do not fit


def workbook_of(blocks: Iterable[pl.DataFrame]) -> bytes:
    """The cells are plain, since Excel's own tables refuse headers that differ only in case."""
    frame = pl.DataFrame([_storable(column) for column in _collected(blocks)])
    content = BytesIO()
    try:
        with Workbook(content, {"constant_memory": True, "nan_inf_to_errors": True, "use_zip64": True}) as book:
            _fill(book, frame)
    except FileCreateError as error:
        (cause,) = error.args  # the OSError of a temporary file
        clear_frames(cause.__traceback__)  # or the half-written archive complains when the program ends
        raise cause from None
    return content.getvalue()


def write_string(sheet: Any, row: int, column: int, text: str, style: Any = None) -> None:
    """Text that stays text. XlsxWriter takes a string between <r> and </r> for its own XML, unless it comes in runs."""
    if text.startswith("<r>") and text.endswith("</r>"):
        sheet.write_rich_string(row, column, text[0], text[1], text[2:], *filter(None, [style]))
    else:
        sheet.write_string(row, column, text, style)


def fits_a_cell(text: str) -> bool:
    return len(text.encode("utf-16-le")) // 2 <= MAX_CHARACTERS


def _collected(blocks: Iterable[pl.DataFrame]) -> pl.DataFrame:
    kept = []
    rows = 0
    for block in blocks:
        kept.append(block)
        rows += len(block)
        if rows > MAX_ROWS or block.width > MAX_COLUMNS:
            raise FitwellError(
                f"A sheet holds at most {MAX_ROWS:,} rows and {MAX_COLUMNS:,} columns, and there are more. Write CSV "
                "or Parquet."
            )
    return pl.concat(kept)


def _storable(column: pl.Series) -> pl.Series:
    """The column as it is if Excel can hold all its values, and else as text."""
    dtype = column.dtype
    if dtype.is_float():
        return column.cast(pl.String).cast(pl.Float64).fill_nan(None)  # so that a Float32 0.1 stays 0.1
    if dtype == pl.Boolean or dtype == pl.Time:
        return column
    if dtype.is_numeric():
        digits = column.cast(pl.String).str.replace(r"(\.\d*?)0+$", "$1").str.replace_all(r"^[-0.]+|\.", "")
        return column if (digits.str.len_bytes() <= MAX_DIGITS).all() else column.cast(pl.String)
    if dtype == pl.Duration:
        return column if (column.to_physical() >= 0).all() else column.dt.to_string()
    if dtype.is_temporal():
        has_zone = isinstance(dtype, pl.Datetime) and dtype.time_zone is not None
        is_in_range = column.cast(pl.Date).is_between(MIN_DATE, MAX_DATE).all()
        return column if is_in_range and not has_zone else column.dt.to_string()
    return column.cast(pl.String)


def _fill(book: Any, frame: pl.DataFrame) -> None:
    sheet = book.add_worksheet()
    sheet.freeze_panes(1, 0)
    sheet.autofilter(0, 0, len(frame), frame.width - 1)
    bold = book.add_format({"bold": True})
    styles = {dtype: book.add_format({"num_format": code}) for dtype, code in _FORMATS.items()}
    column_styles = [styles.get(dtype.base_type()) for dtype in frame.dtypes]
    for place, name in enumerate(frame.columns):
        write_string(sheet, 0, place, name, bold)
        if column_styles[place]:
            sheet.set_column(place, place, _WIDTH)
    for row, values in enumerate(frame.iter_rows(), 1):
        for place, value in enumerate(values):
            if not isinstance(value, str):
                sheet.write(row, place, value, column_styles[place])
            elif fits_a_cell(value):
                write_string(sheet, row, place, value)
            else:
                raise FitwellError(
                    f"`{frame.columns[place]}` has more text in row {row:,} than the {MAX_CHARACTERS:,} characters "
                    "that a cell holds. Write CSV or Parquet."
                )
