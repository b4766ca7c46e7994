"""How every result shows itself, at a prompt and in a notebook."""

from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager
from html import escape
from typing import Any, ClassVar

import polars as pl

MAX_ROWS = 20  # of a table: about a screenful, and room for all of a classifier's metrics
MAX_LETTERS = 100  # in a cell: enough for a segment's rule

View = Sequence[str | pl.DataFrame]


class Result:
    """A result says what to show, as text and tables, and this class sets it as plain text or as HTML.

    A dataclass that derives from it needs `repr=False`. Names in `_internal` serve other layers, and are left out of
    `dir()`, and so of completion.
    """

    _internal: ClassVar[tuple[str, ...]] = ()

    def _view(self) -> View:
        raise NotImplementedError

    def __repr__(self) -> str:
        with _table_style():
            return "\n".join(map(str, self._view()))

    def _repr_html_(self) -> str:
        with _table_style():
            return "".join(map(_html, self._view()))

    def __dir__(self) -> Iterable[str]:
        return [name for name in super().__dir__() if name not in self._internal]


def _html(part: str | pl.DataFrame) -> str:
    if isinstance(part, pl.DataFrame):
        return part._repr_html_()
    return f'<pre style="white-space: pre-wrap">{escape(part)}</pre>'


def _table_style() -> AbstractContextManager[Any]:
    return pl.Config(tbl_rows=MAX_ROWS, fmt_str_lengths=MAX_LETTERS, tbl_hide_column_data_types=True)
