"""From a text file's bytes to UTF-8, and the marks that divide it into fields."""

import csv
import re
from codecs import BOM_UTF8
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from fitwell.core.errors import FitwellError
from fitwell.table.reading.encoding import NOT_A_TABLE, NOT_TEXT
from fitwell.table.reading.layout import NOTE, VALUE

# Where two fit equally well, the earlier wins: a comma is the likeliest to be part of a value.
_SEPARATORS = "\t;|,\x1f\x01"
_NO_SEPARATOR = "\x1f"  # for a file of one column: a control character that its text will not hold


@dataclass(frozen=True)
class CsvDialect:
    separator: str
    quote: str = '"'
    escape: str | None = None
    padded: bool = True

    def records(self, lines: Iterable[str], strict: bool = False, start: int = 1) -> Iterator[tuple[int, list[str]]]:
        """Each record's fields, with the number of its first line, counted from `start`.

        If strict, a quote that is out of place is refused.
        """
        csv.field_size_limit(max(csv.field_size_limit(), 1 << 30))
        if self.separator == " ":
            lines = (self._spaced(line) for line in lines)
        reader = csv.reader(
            lines,
            delimiter=self.separator,
            quotechar=self.quote,
            escapechar=self.escape,
            skipinitialspace=self.padded,
            strict=strict,
        )
        line = start
        try:
            for fields in reader:
                yield line, fields
                line = start + reader.line_num
        except csv.Error as error:
            raise QuoteError(line) from error

    def _spaced(self, line: str) -> str:
        """A line whose blanks between fields are all spaces."""
        if "\t" in line:
            line = re.sub(rf"({self.quote}[^{self.quote}]*{self.quote})|\t", lambda found: found[1] or " ", line)
        return line.strip() + "\n"


class QuoteError(FitwellError):
    def __init__(self, line: int) -> None:
        super().__init__(
            f"Line {line:,} opens a quotation mark that does not close at the end of its field. "
            "Close it, and double any quotation mark inside a field."
        )


def to_utf8(raw: bytes, encoding: str | None, skipped: int) -> bytes:
    """The text in UTF-8, with \\n or \\r\\n at the ends of lines. Line numbers count so many `skipped` lines too."""
    if encoding:
        try:
            raw = str(raw, encoding).encode()
        except LookupError as error:
            raise FitwellError(f"There is no encoding called `{encoding}`. Try `utf-8` or `cp1252`.") from error
        except UnicodeError as error:
            line = raw[: getattr(error, "start", 0)].count(b"\n") + 1 + skipped
            remedy = "Give the file's encoding with `--encoding NAME`."
            raise FitwellError(f"Line {line:,} is not valid {encoding}. {remedy}") from error
    if raw[-1:] == b"\x1a":
        raw = raw[:-1]
    if len(re.findall(rb"[\x00\x02-\x08\x0e-\x1a]", raw[:4096])) > len(raw[:4096]) // 50:
        raise FitwellError(NOT_TEXT)
    if (nul := raw.find(b"\0")) >= 0:
        line = raw[:nul].count(b"\n") + 1 + skipped
        raise FitwellError(f"Line {line:,} holds a zero byte, which is not text. Remove it, or save the file again.")
    if re.match(rb'(?i)\s*(<\?xml|<!doctype|<html|<table|%PDF-|\[?\s*\{\s*")', raw[:200].removeprefix(BOM_UTF8)):
        raise FitwellError(f"The file holds JSON, XML, HTML or PDF. {NOT_A_TABLE}")
    if b"\r" in raw and re.search(rb"\r(?!\n)", raw):
        raw = re.sub(rb"\r+\n|\r", b"\n", raw)
    return raw


def sniff(lines: list[str], separator: str | None) -> CsvDialect:
    """The dialect that gives most of a file's first lines the same number of fields."""
    lines = [line for line in lines if line.strip()]
    lines = [line for line in lines if not NOTE.match(line)] or lines
    dialect = CsvDialect(separator or _separator(lines))
    if lines and re.fullmatch(rf"'[^']*'({re.escape(dialect.separator)} ?'[^']*')+\s*", lines[0]):
        dialect = replace(dialect, quote="'")
    return dialect


def _separator(lines: list[str]) -> str:
    if not lines or (not re.search("[,;\t|]", lines[0]) and all(map(_is_one_number, lines[1:]))):
        return _NO_SEPARATOR
    best = _NO_SEPARATOR
    best_score = (0, False)
    for separator in _SEPARATORS:
        widths = [len(fields) for _, fields in CsvDialect(separator).records(lines)]
        counts = Counter(width for width in widths if width > 1)
        # A few commas in a single column of text do not make it a table under a long title.
        if counts and (widths[0] > 1 or 2 * counts.total() > len(widths) or min(widths[-2:]) > 1):
            width, rows_alike = counts.most_common(1)[0]
            if (score := (rows_alike + (widths[0] > 1), widths[0] == width)) > best_score:
                best = separator
                best_score = score
    if (best == _NO_SEPARATOR or (best == "\t" and _are_aligned(lines[1:]))) and len(lines) > 1:
        rows = [fields for _, fields in CsvDialect(" ").records(lines)]
        widths = [len(fields) for fields in rows]
        row_names = lines[0].startswith('"') and set(widths[1:]) == {widths[0] + 1}
        has_values = any(all(map(VALUE.fullmatch, column)) for column in zip(*rows[1:], strict=False))
        if row_names or (widths[0] > 1 and len(set(widths)) == 1 and (has_values or lines[0].startswith('"'))):
            return " "
    return best


def _are_aligned(lines: list[str]) -> bool:
    """Whether each line has numbers with runs of spaces between them, which no one field would."""
    return all(re.search(r"\d\.? {2,}[-+.]?\d", line) for line in lines)


def _is_one_number(line: str) -> bool:
    number = r"[-+(]?[$€£]?\s?\d+(?:[.,\s']\d{3})*(?:[.,]\d+)?\s?[%€)]?"
    return re.fullmatch(rf"{number}|NA|\d[\d/.-]+ \d\d?:[\d:.]+", line.strip()) is not None
