"""Tables that are already in memory."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from datetime import timezone
from typing import Any

import polars as pl

from fitwell.core.errors import FitwellError
from fitwell.core.words import exact, listed
from fitwell.table.reading.limits import require_width
from fitwell.table.schema import match_column, positional_name

UNNAMED_INDEX = "index"  # as pandas' `reset_index` names it


def as_frame(data: Any) -> pl.DataFrame:
    """A Polars frame is passed through untouched. In any other table, NaN is a missing value."""
    if isinstance(data, pl.DataFrame):
        return data
    if isinstance(data, pl.LazyFrame):
        return data.collect()
    if _is_from(data, "pandas", "DataFrame"):
        columns = list(data.items())
    elif _is_from(data, "numpy", "ndarray") and data.ndim == 2:
        require_width(data.shape[1])
        columns = [(f"x{i}", data[:, i]) for i in range(data.shape[1])]
    elif _is_from(data, "numpy", "ndarray") and data.ndim == 1 and data.dtype.names:
        columns = [(name, data[name]) for name in data.dtype.names]
    elif isinstance(data, Mapping):
        columns = list(data.items())
    elif hasattr(data, "__arrow_c_stream__") and hasattr(data, "column_names"):
        return pl.DataFrame(data)
    else:
        raise FitwellError(
            f"This {type(data).__name__} is not a table. "
            "Give a path, a Polars or pandas frame, a dictionary of columns or an array with two dimensions."
        )
    require_width(len(columns))
    if repeated := [name for name, count in Counter(str(name) for name, _ in columns).items() if count > 1]:
        raise FitwellError(f"More than one column is called {listed(repeated)}. Give each its own name.")
    names = [str(name) for name, _ in columns]
    series = [as_series(str(name) or positional_name(i, names), values) for i, (name, values) in enumerate(columns, 1)]
    if uneven := [column for column in series if len(column) != len(series[0])]:
        raise FitwellError(
            f"The columns differ in length: `{series[0].name}` has {len(series[0]):,} values and "
            f"`{uneven[0].name}` has {len(uneven[0]):,}. Give each a value for every row."
        )
    return pl.DataFrame(series)


def with_index(data: Any, names: Iterable[str]) -> Any:
    """A pandas frame with columns for those `names` that only its index has. Any other table passes untouched."""
    if not _is_from(data, "pandas", "DataFrame"):
        return data
    columns = list(map(str, data.columns))
    levels = [str(name or UNNAMED_INDEX) for name in data.index.names]
    found = {match_column(name, levels) for name in names if not match_column(name, columns)}
    added = {level: data.index.get_level_values(place) for place, level in enumerate(levels) if level in found}
    return data.assign(**added) if added else data


def is_ordered_categorical(data: Any, name: str) -> bool | None:
    """What a pandas frame says of its column, which is lost once that is read. None for any other table."""
    if not _is_from(data, "pandas", "DataFrame") or name not in data.columns:
        return None
    return bool(getattr(data[name].dtype, "ordered", False))


def is_index(values: object) -> bool:
    return _is_from(values, "pandas", "Index")


def _is_from(data: Any, library: str, kind: str) -> bool:
    """Whether it is of that class of a library, which is not loaded to find out."""
    return any(base.__name__ == kind and base.__module__.partition(".")[0] == library for base in type(data).__mro__)


def as_series(name: str, values: Any) -> pl.Series:
    if isinstance(values, str | bytes) or not hasattr(values, "__len__"):
        raise FitwellError(f"`{name}` is a single value. Give each column as a list, with a value for every row.")
    try:
        if _is_from(values, "pandas", "Series") or is_index(values):
            series = _from_pandas(values.to_series() if is_index(values) else values)
        elif (_is_from(values, "numpy", "ndarray") and values.dtype != object) or isinstance(values, pl.Series):
            series = pl.Series(values)
        else:
            series = _from_objects(list(values))
    except (TypeError, ValueError, OverflowError, pl.exceptions.PolarsError) as error:
        raise FitwellError(f"`{name}` cannot be read as a column. Turn it into numbers, text or dates.") from error
    return (series.fill_nan(None) if series.dtype.is_float() else series).alias(name)


def _from_pandas(values: Any) -> pl.Series:
    if values.dtype.name == "category":
        levels = [_label(level) for level in values.cat.categories]
        codes = pl.Series(values.cat.codes.to_numpy()).cast(pl.Int64).replace(-1, None)
        has_order = values.cat.ordered or levels != sorted(levels)
        return pl.Series(levels, dtype=pl.Enum(levels) if has_order else pl.Categorical).gather(codes)
    if values.dtype.name.startswith("period"):
        values = values.dt.to_timestamp()
    if values.dtype.name.startswith("Sparse"):
        values = values.sparse.to_dense()
    if isinstance(zone := getattr(values.dtype, "tz", None), timezone) and zone.utcoffset(None).seconds % 3600:
        values = values.dt.tz_convert("UTC")  # Polars has no name for an offset such as +05:30
    if values.dtype != object:
        try:
            return pl.Series(pl.from_pandas(values.rename("")))
        except ImportError:
            pass  # pandas' own types need pyarrow to be converted in bulk
    return _from_objects(values.astype(object).where(values.notna(), None).tolist())


def _from_objects(values: Sequence[Any]) -> pl.Series:
    values = [value.item() if _is_from(value, "numpy", "generic") else value for value in values]
    values = [None if isinstance(value, float) and value != value else value for value in values]
    types = set(map(type, values)) - {type(None)}
    if len(types) <= 1:
        return pl.Series(values)
    if types <= {bool, int, float}:
        return pl.Series([None if value is None else float(value) for value in values])
    if all(hasattr(kind, "toordinal") for kind in types):
        return pl.Series(values, strict=False)
    return pl.Series([None if value is None else _label(value) for value in values])


def _label(value: object) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    return exact(value) if isinstance(value, float) else str(value)
