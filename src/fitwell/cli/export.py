"""The command that writes a model as SQL or ONNX, as a workbook, as tables for a rating engine or as a document."""

from pathlib import Path
from typing import Annotated

from typer import Option, echo

from fitwell.cli import arguments as shared
from fitwell.core.errors import FitwellError, require_choice
from fitwell.core.words import listed

# With a name to suggest for each.
FORMATS = {"sql": "model.sql", "onnx": "model.onnx", "xlsx": "rates.xlsx", "csv": "rates", "docx": "model.docx"}


def export(
    folder: shared.StudyFolder,
    to: Annotated[
        str | None, Option(metavar="FORMAT", help=f"One of {', '.join(FORMATS)}; by default the ending of PATH.")
    ] = None,
    out: Annotated[
        Path | None,
        Option("--out", "-o", metavar="PATH", help="The file, or for csv the folder. Without it, SQL is printed."),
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
    tolerance: Annotated[
        float | None, Option(metavar="SHARE", help="CSV: the largest error in each table from putting curves in bands.")
    ] = None,
) -> None:
    """Write a model as SQL, ONNX, a workbook with a calculator, tables for a rating engine, or a document."""
    from fitwell.api import export as write
    from fitwell.api.saved import load

    to = _format(to, out)
    if to != "sql" and (dialect or table or columns):
        raise FitwellError("--dialect, --table and --columns are for SQL. Leave them out, or use --to sql.")
    if to != "csv" and tolerance is not None:
        raise FitwellError("--tolerance is for tables in bands. Leave it out, or use --to csv.")
    if to == "docx" and model:
        raise FitwellError("The document is of a run's chosen model, which its checks are of. Leave out --model.")
    if out and to != "csv":
        shared.require_other_file(out, str(folder))
    if to == "sql":
        kept = None if columns is None else [name.strip() for name in columns.split(",") if name.strip()]
        frozen = load(folder, model, run)
        query = write.to_sql(frozen, out, dialect=dialect or "duckdb", table=table or "data", columns=kept)
        if out is None:
            return echo(query.encode(), nl=False)
    elif out is None:
        raise FitwellError(
            f"--to {to} needs a {'folder' if to == 'csv' else 'file'}. Name one, such as -o {FORMATS[to]}."
        )
    elif to == "onnx":
        write.to_onnx(load(folder, model, run), out)
    elif to == "csv":
        echo(write.to_csv(load(folder, model, run), out, tolerance=tolerance).summary)
    elif to == "docx":
        write.to_docx(folder, out, run=run)
    else:
        write.to_xlsx(load(folder, model, run), out)
    return echo(f"Wrote {out}.", err=True)


def _format(to: str | None, out: Path | None) -> str:
    """Tables for an engine fill a folder, so no ending of a file asks for them."""
    ending = out.suffix.lower()[1:] if out else ""
    if to is None and (ending not in FORMATS or ending == "csv"):
        raise FitwellError(f"Say what to write, with one of {listed((f'--to {name}' for name in FORMATS), quote='')}.")
    require_choice("format", to or ending, FORMATS)
    return to or ending
