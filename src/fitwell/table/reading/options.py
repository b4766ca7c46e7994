"""The options that settle what a file leaves open."""

from collections.abc import Collection
from dataclasses import dataclass

from fitwell.core.errors import FitwellError, require_choice
from fitwell.table.schema import find_columns


@dataclass(frozen=True)
class ReadOptions:
    """How to read a file. Whatever is left as None is worked out from the file, or refused if the file cannot show it.

    Attributes:
        sheet: A workbook's sheet, by name or by position from 1.
        separator: The character between fields, or "tab", or "space" for runs of blanks.
        encoding: A Python codec's name, such as "cp1252".
        decimal: The decimal mark, "." or ",".
        dates: "day-first" or "month-first", for dates such as 01/02/2024.
        header_line: The line or sheet row, from 1, that names the columns; 0 if none does.
        missing: The words that stand for a missing value in text columns, with commas between them; "" for none.
        ragged: "pad" fills short rows with missing values, and "skip" leaves out rows that are too short or too long.
        extra_rows: "keep" reads totals, units and empty rows as data; "drop" also leaves out a doubtful totals row.
        text: The columns to read as text, whatever they look like, with commas between them.
    """

    sheet: str | None = None
    separator: str | None = None
    encoding: str | None = None
    decimal: str | None = None
    dates: str | None = None
    header_line: int | None = None
    missing: str | None = None
    ragged: str | None = None
    extra_rows: str | None = None
    text: str | None = None

    def __post_init__(self) -> None:
        if self.decimal is not None:
            require_choice("decimal mark", self.decimal, (".", ","))
        if self.dates is not None:
            require_choice("order of dates", self.dates, ("day-first", "month-first"))
        if self.ragged is not None:
            require_choice("rule for ragged rows", self.ragged, ("pad", "skip"))
        if self.extra_rows is not None:
            require_choice("rule for extra rows", self.extra_rows, ("keep", "drop"))
        if not isinstance(self.missing, str | None):
            raise FitwellError('Give the words for a missing value as one text, such as `missing="NA,?"`.')
        if not isinstance(self.text, str | None):
            raise FitwellError('Give the columns to read as text in one text, such as `text="ratio,code"`.')
        if self.header_line is not None and not (isinstance(self.header_line, int) and self.header_line >= 0):
            raise FitwellError(f"The header line is `{self.header_line}`. Count lines from 1, or give 0 for no header.")
        mark = self.delimiter
        if mark is not None and not (len(mark) == 1 and mark.isascii() and mark not in '"\r\n\0'):
            raise FitwellError(f"The separator is `{mark}`. Give one ASCII character, `tab` or `space`.")

    def text_columns(self, columns: Collection[str]) -> list[str]:
        return find_columns([self.text], columns, "to be read as text") if self.text else []

    @property
    def missing_words(self) -> list[str]:
        return [word.strip() for word in (self.missing or "").split(",") if word.strip()]

    @property
    def names_a_value(self) -> bool:
        """Whether a word named as missing may itself be a number or a date, such as -99."""
        return any(map(str.isdigit, self.missing or ""))

    @property
    def allow_plain_numbers(self) -> bool:
        return self.decimal != "," and not self.names_a_value

    @property
    def delimiter(self) -> str | None:
        """The separator as a character."""
        names = {"tab": "\t", "\\t": "\t", "space": " "}
        return None if self.separator is None else names.get(self.separator, str(self.separator))
