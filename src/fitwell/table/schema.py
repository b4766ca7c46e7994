"""The kinds of column that models tell apart, and finding columns by name."""

from collections.abc import Collection, Iterable, Mapping
from typing import Literal, TypeVar
from unicodedata import normalize

import polars as pl

from fitwell.core.errors import FitwellError, suggestion

Kind = Literal["number", "text", "date"]
T = TypeVar("T")
Frame = TypeVar("Frame", pl.DataFrame, pl.LazyFrame)


def kind_of(name: str, dtype: pl.DataType) -> Kind:
    """Booleans and durations count as numbers, and a column with no value at all does too."""
    if dtype.is_numeric() or isinstance(dtype, (pl.Boolean, pl.Null, pl.Duration, pl.Time)):
        return "number"
    if isinstance(dtype, (pl.Date, pl.Datetime)):
        return "date"
    if isinstance(dtype, (pl.String, pl.Categorical, pl.Enum)):
        return "text"
    raise FitwellError(f"`{name}` holds values of type {dtype}. Turn it into numbers, text or dates, or leave it out.")


def is_usable(name: str, dtype: pl.DataType) -> bool:
    """Whether a column holds numbers, text or dates."""
    try:
        return bool(kind_of(name, dtype))
    except FitwellError:
        return False


def literal_name(name: str) -> str:
    """Polars takes `*` and `^…$` for patterns, and then cannot find the column, so such names go in brackets."""
    return f"({name})" if name == "*" or (name.startswith("^") and name.endswith("$")) else name


def positional_name(position: int, taken: Collection[str]) -> str:
    """The name of a column that has none. Positions count from 1."""
    name = f"column_{position}"
    while name in taken:
        name += "_"
    return name


def with_usable_names(table: Frame) -> Frame:
    """A table, each of whose columns Polars, a formula and an option can refer to."""
    names = table.columns if isinstance(table, pl.DataFrame) else table.collect_schema().names()
    usable = {name: literal_name(name) or positional_name(position, names) for position, name in enumerate(names, 1)}
    changes = {name: new for name, new in usable.items() if new != name}
    return table.rename(changes) if changes else table


def match_column(name: str, columns: Collection[str]) -> str | None:
    """The column of this name or, regardless of case and spacing, the only one that fits it."""
    if (name := name if name in columns else literal_name(name)) in columns:
        return name
    fits = [column for column in columns if _plain(column) == _plain(name)]
    return fits[0] if len(fits) == 1 else None


def find_column(name: str, columns: Collection[str], role: str = "") -> str:
    """`match_column`, with an error that offers the nearest name. `role` says what the column is wanted for."""
    if (found := match_column(name, columns)) is None:
        raise FitwellError(f"The table has no column `{name}`{role and f' ({role})'}. {suggestion(name, columns)}")
    return found


def find_columns(names: Iterable[str], columns: Collection[str], role: str = "") -> list[str]:
    """Each name is a column's, or else a list of them with commas between."""
    parts = (part for name in names for part in ([name] if match_column(name, columns) else name.split(",")))
    return list(dict.fromkeys(find_column(part, columns, role) for part in parts))


def matched(by_name: Mapping[str, T], names: Iterable[str]) -> dict[str, T]:
    """What is known of columns, under a table's own names. An exact name outranks one that differs in case or
    spacing.
    """
    columns = dict.fromkeys(names)
    found = {column: value for name, value in by_name.items() if (column := match_column(name, columns))}
    return found | {name: value for name, value in by_name.items() if name in columns}


def _plain(name: str) -> str:
    return "".join(normalize("NFKC", name).casefold().replace("_", " ").split())
