"""Taking a model to a database or a spreadsheet."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from fitwell.api.given import loaded
from fitwell.core.outputs import write_text, written_whole
from fitwell.table.source import where


def to_sql(
    model: Any,
    path: str | Path | None = None,
    *,
    dialect: str = "duckdb",
    table: str = "data",
    columns: Sequence[str] | None = None,
) -> str:
    """One SELECT that gives the columns of a table, and then the model's `prediction`.

    Args:
        model: A study or its folder, a model or its file, or a fitted estimator.
        path: A file to write the query to as well.
        dialect: duckdb, postgres, sqlite, spark, snowflake, bigquery or tsql (SQL Server).
        table: The table or view to score, as name or schema.name.
        columns: The table's columns to keep in the result; by default all.
    """
    from fitwell.deploy.sql.query import select

    query = select(loaded(model), dialect, table, [columns] if isinstance(columns, str) else columns)
    if path is not None:
        write_text(path, query)
    return query


def to_xlsx(model: Any, path: str | Path, data: Any = None) -> None:
    """Write a linear model's rating tables, and a calculator whose formulas price a row from them.

    Args:
        model: A study or its folder, a model or its file, or a fitted estimator.
        path: The workbook to write.
        data: The training rows, which give the tables their exposure, observed rates and intervals. A study's models
            have these already.
    """
    from fitwell.deploy.excel.workbook import require_linear, write_workbook
    from fitwell.fitted.tabulation import rating_tables

    frozen = loaded(model)
    require_linear(frozen)
    rating = frozen.rating
    if data is not None:
        rows = frozen.rows(data, outcomes=True)
        rating = rating_tables(frozen, where(rows, frozen.scorable))
    with written_whole(Path(path)) as file:
        write_workbook(frozen, rating, file)
