"""Results for single rows, put back beside the rows that they describe."""

from typing import Any

import numpy as np
import polars as pl

from fitwell.core.errors import FitwellError
from fitwell.learn.roles import column_of, unused_name
from fitwell.table.reading.frames import is_index
from fitwell.table.reading.read import read


def augment(data: Any, results: Any) -> Any:
    """A table with some results for its rows as further columns. A pandas frame stays one, and keeps its index.

    Parameters
    ----------
    data : table or path
        The table that the results came from, in the same order.
    results : DataFrame or array
        A frame's `row` column, which counts from 1, says which rows it describes, and the others get missing values.
        Without that column there must be a result for every row. An array becomes the column `prediction`.

    Returns
    -------
    DataFrame
        A result whose name the table already has gains an underscore.

    Examples
    --------
    >>> augment(data, model.influence(data))
    >>> augment(data, cross_validate(model, data).predictions())
    """
    table: Any = data if has_index(data) else read(data)
    taken = list(map(str, table.columns))
    columns = {}
    for column in _aligned(results, len(table)):
        taken.append(unused_name(column.name, taken))
        columns[taken[-1]] = column
    if has_index(table):
        return table.assign(**{name: column.to_numpy() for name, column in columns.items()})
    return table.with_columns(**columns)


def has_index(table: object) -> bool:
    """Whether it is a pandas frame."""
    return is_index(getattr(table, "index", None))


def _aligned(results: Any, count: int) -> pl.DataFrame:
    """A row for each of the table's."""
    if not isinstance(results, pl.DataFrame):
        return column_of(results, "prediction", count).to_frame()
    if "row" not in results.columns:
        if len(results) != count:
            raise FitwellError(f"There are {len(results):,} results for {count:,} rows, and no `row` to match them by.")
        return results
    rows = results["row"]
    if not (rows.dtype.is_integer() and rows.is_between(1, count).all() and rows.is_unique().all()):
        raise FitwellError(f"`row` must hold different numbers from 1 to {count:,}. Give the table of these results.")
    every_row = pl.DataFrame({"row": np.arange(1, count + 1)})
    return every_row.join(results.cast({"row": pl.Int64}), "row", "left", maintain_order="left").drop("row")
