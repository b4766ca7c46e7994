"""Sentences and tables for a terminal."""

import re
import textwrap
from collections.abc import Iterable

import polars as pl

from fitwell.core.words import figure

_WIDTH = 110  # characters, which leaves a margin in a terminal of 120


def paragraphs(lines: Iterable[str]) -> str:
    return "\n".join(map(filled, lines))


def filled(text: str) -> str:
    """Wrapped, but never inside a name or a flag, so that these can be copied."""
    text = re.sub("`[^`]*`", lambda name: name[0].replace(" ", "\0"), _printable(text))
    wrapped = textwrap.fill(text, _WIDTH, subsequent_indent="  ", break_long_words=False, break_on_hyphens=False)
    return wrapped.replace("\0", " ")


def plain_table(frame: pl.DataFrame) -> str:
    """Columns lined up, with numbers to the right."""
    columns = []
    for column in frame:
        cells = [column.name, *(_cell(value) for value in column)]
        width = max(map(len, cells))
        columns.append([cell.rjust(width) if column.dtype.is_numeric() else cell.ljust(width) for cell in cells])
    return "\n".join("  " + "  ".join(row).rstrip() for row in zip(*columns, strict=True))


def _cell(value: object) -> str:
    if isinstance(value, float):
        return figure(value, 4)
    return "" if value is None else f"{value:,}" if isinstance(value, int) else _printable(str(value))


def _printable(text: str) -> str:
    """A control character in a user's label must not reach the terminal."""
    return "".join(letter if letter.isprintable() else " " for letter in text)
