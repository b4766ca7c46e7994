"""The command that scores new rows."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option, echo

from fitwell.cli import arguments as shared


@shared.reads_files
def predict(
    folder: shared.StudyFolder,
    new: Annotated[str, Argument(metavar="NEW", help="The rows to score.")],
    out: Annotated[
        Path | None, Option("--out", "-o", metavar="FILE", help="CSV, Parquet or .xlsx; by default CSV on the screen.")
    ] = None,
    model: shared.ModelName = None,
    run: shared.RunNumber = None,
    *,
    reading: dict[str, Any],
) -> None:
    """Score new rows: their own columns, then `prediction` and `flags`."""
    from fitwell.api.saved import load
    from fitwell.core.words import counted
    from fitwell.deploy.scoring import score, write_table
    from fitwell.table.read import ReadOptions

    if out:
        shared.require_other_file(out, new)
    scored = score(load(folder, model, run), new, ReadOptions(**reading))
    if out:
        write_table(scored, out)
    else:
        echo(scored.write_csv().encode(), nl=False)
    echo(f"Scored {counted(len(scored), 'row')}{f' into {out}' if out else ''}.", err=True)
    flags = scored["flags"].drop_nulls().str.split("; ").explode().drop_nulls()
    for flag, count in sorted(flags.value_counts().rows(), key=lambda pair: (-pair[1], pair[0]))[:10]:
        echo(f"  {counted(count, 'row')} flagged {flag}", err=True)
