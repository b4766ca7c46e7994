"""The command that writes a model as SQL or as a workbook."""

from pathlib import Path
from typing import Annotated

from typer import Option, echo

from fitwell.cli import arguments as shared
from fitwell.core.errors import FitwellError, require_choice


def export(
    folder: shared.StudyFolder,
    to: Annotated[str | None, Option(metavar="FORMAT", help="sql or xlsx; by default the ending of FILE.")] = None,
    out: Annotated[
        Path | None, Option("--out", "-o", metavar="FILE", help="Where to write. Without it, SQL goes to the screen.")
    ] = None,
    model: shared.ModelName = None,
    run: shared.RunNumber = None,
    dialect: Annotated[
        str | None,
        Option(metavar="NAME", help="SQL: duckdb (the default), postgres, sqlite, spark, snowflake, bigquery or tsql."),
    ] = None,
    table: Annotated[str | None, Option(metavar="NAME", help="SQL: the table to score; by default data.")] = None,
    columns: Annotated[
        str | None, Option(metavar="A,B", help="SQL: the table's columns to keep in the result; by default all.")
    ] = None,
) -> None:
    """Write a model as one SQL query, or as a workbook of rating tables with a calculator."""
    from fitwell.api.export import to_sql, to_xlsx
    from fitwell.api.saved import load

    if to is None and (out is None or out.suffix.lower() not in (".sql", ".xlsx")):
        raise FitwellError("Say what to write: --to sql or --to xlsx.")
    to = out.suffix.lower()[1:] if to is None and out else to
    require_choice("format", to, ("sql", "xlsx"))
    if out:
        shared.require_other_file(out, str(folder))
    if to == "sql":
        kept = None if columns is None else [name.strip() for name in columns.split(",") if name.strip()]
        query = to_sql(load(folder, model, run), out, dialect=dialect or "duckdb", table=table or "data", columns=kept)
        if out is None:
            return echo(query.encode(), nl=False)
    elif dialect or table or columns:
        raise FitwellError("--dialect, --table and --columns are for SQL. Leave them out, or use --to sql.")
    elif out is None:
        raise FitwellError("A workbook needs a file. Name one, such as -o rates.xlsx.")
    else:
        to_xlsx(load(folder, model, run), out)
    return echo(f"Wrote {out}.", err=True)
