"""The command that moves a book from today's premiums to a model's."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

from typer import Option, echo

from fitwell.cli import arguments as shared
from fitwell.cli.printing import echo_json


@shared.reads_files
def rate_change(
    folder: shared.StudyFolder,
    data: shared.Data,
    current: Annotated[str, Option(metavar="COLUMN", help="Today's premiums.")],
    limit: Annotated[
        str | None, Option(metavar="SHARE|DOWN,UP", help="The most that a premium may move, such as 0.15 or 5%,15%.")
    ] = None,
    total: Annotated[str, Option(metavar="SHARE", help="The change in the total premium, such as 0.03 or 3%.")] = "0",
    by: Annotated[list[str] | None, Option(metavar="COLUMN", help="Show segments. Repeat it, or use commas.")] = None,
    out: Annotated[
        Path | None, Option("--out", "-o", metavar="FILE", help="Write the table, with each row's new premium.")
    ] = None,
    report: Annotated[Path | None, Option(metavar="FILE.html", help="Write a report.")] = None,
    model: shared.ModelName = None,
    run: shared.RunNumber = None,
    as_json: shared.AsJson = False,
    *,
    reading: dict[str, Any],
) -> None:
    """Move today's premiums towards a model's, within a limit and to a target total."""
    import polars as pl

    from fitwell.api.rate_change import rate_change
    from fitwell.api.saved import load
    from fitwell.deploy.scoring import with_input_columns
    from fitwell.table.reading.read import ReadOptions
    from fitwell.table.writing.write import write_table

    outputs = list(filter(None, [out, report]))
    for written in outputs:
        for source in (data, str(folder)):
            shared.require_other_file(written, source)
    frozen = load(folder, model, run)
    options = ReadOptions(**reading)
    limits: Any = [side.strip() or None for side in limit.split(",")] if limit and "," in limit else limit
    result = rate_change(frozen, data, current, limit=limits, total=total, by=by, reading=options)
    if out:
        cells = pl.concat(cells for cells, _ in frozen.inputs.open(data, options).beside_cells())
        write_table(with_input_columns(cells, result.rows().drop("row")), out)
    if report:
        result.report(report)
    if as_json:
        tables = {name: getattr(result, name)().to_dicts() for name in ("moves", "movers", "cost")}
        bases = {"base": result.base, "unlimited_base": result.unlimited_base}
        echo_json(bases | tables | {"findings": [asdict(finding) for finding in result.findings]})
    else:
        echo(result)
    for written in outputs:
        echo(f"Wrote {written}.", err=True)
