"""The command that scores new rows."""

from collections import Counter
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option, echo, get_binary_stream

from fitwell.cli import arguments as shared


@shared.reads_files
def predict(
    folder: shared.StudyFolder,
    new: Annotated[str, Argument(metavar="NEW", help="The rows to score.")],
    out: Annotated[
        Path | None,
        Option("--out", "-o", metavar="FILE", help="CSV, Parquet, Arrow, JSON or .xlsx; by default CSV on the screen."),
    ] = None,
    model: shared.ModelName = None,
    run: shared.RunNumber = None,
    memory: shared.Memory = None,
    scheduler: shared.Scheduler = None,
    *,
    reading: dict[str, Any],
) -> None:
    """Score new rows: their own columns, then `prediction` and `flags`."""
    import polars as pl

    from fitwell.api.saved import load
    from fitwell.core.words import counted
    from fitwell.deploy.scoring import score_blocks
    from fitwell.table.read import ReadOptions
    from fitwell.table.resources import resources
    from fitwell.table.write import write_csv, write_table

    if out:
        shared.require_other_file(out, new)
    combinations = Counter[str | None]()

    def counting(block: pl.DataFrame) -> pl.DataFrame:
        combinations.update(dict(block["flags"].value_counts().iter_rows()))
        return block

    with resources(memory, scheduler):
        blocks = map(counting, score_blocks(load(folder, model, run), new, ReadOptions(**reading)))
        write_table(blocks, out) if out else write_csv(blocks, get_binary_stream("stdout"))
    echo(f"Scored {counted(combinations.total(), 'row')}{f' into {out}' if out else ''}.", err=True)
    flags = Counter[str]()
    for combination, count in combinations.items():
        flags.update(dict.fromkeys(combination.split("; ") if combination else (), count))
    for flag, count in sorted(flags.items(), key=lambda pair: (-pair[1], pair[0]))[:10]:
        echo(f"  {counted(count, 'row')} flagged {flag}", err=True)
