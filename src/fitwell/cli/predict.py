"""The command that scores new rows."""

from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option, echo, get_binary_stream

from fitwell.cli import arguments as shared

if TYPE_CHECKING:
    from fitwell.fitted.model import Model

_MAX_LINES = 10  # of each kind in the summary; the file has them all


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
    from fitwell.table.reading.read import ReadOptions
    from fitwell.table.scale.resources import resources
    from fitwell.table.writing.write import write_csv, write_table

    if out:
        shared.require_other_file(out, new)
    combinations = Counter[str | None]()

    def counting(block: pl.DataFrame) -> pl.DataFrame:
        combinations.update(dict(block["flags"].value_counts().iter_rows()))
        return block

    frozen = load(folder, model, run)
    with resources(memory, scheduler):
        blocks = map(counting, score_blocks(frozen, new, ReadOptions(**reading)))
        write_table(blocks, out) if out else write_csv(blocks, get_binary_stream("stdout"))
    echo(f"Scored {counted(combinations.total(), 'row')}{f' into {out}' if out else ''}.", err=True)
    for line in filter(None, [_scale(frozen), *_flag_counts(combinations)]):
        echo(f"  {line}", err=True)


def _scale(model: "Model") -> str | None:
    """What the numbers mean, where the target is not a plain column."""
    from fitwell.deploy.scoring import predicted_quantity, transformed_column
    from fitwell.design.nodes import Call
    from fitwell.fitted.retransformation import transform_of

    if model.task.survival:
        return f"`prediction` is the probability of {predicted_quantity(model)}."
    if not isinstance(model.response, Call):
        return None
    line = f"`prediction` is the mean of `{predicted_quantity(model)}`"
    if transformed := transformed_column(model):
        return f"{line}, and `{transformed}` that of `{model.task.target}`."
    return f"{line}. For the target's own scale, fit the model again." if transform_of(model.response) else f"{line}."


def _flag_counts(combinations: Counter[str | None]) -> list[str]:
    """The commonest flags, and then the commonest values that were used instead."""
    from fitwell.core.words import counted
    from fitwell.fitted.flags import SCORED_AS

    counts = Counter[str]()
    for combination, count in combinations.items():
        counts.update(dict.fromkeys(combination.split("; ") if combination else (), count))
    flags = []
    substitutes = []
    for item, count in sorted(counts.items(), key=lambda pair: (-pair[1], pair[0])):
        if item.startswith(SCORED_AS):
            substitutes.append(f"{counted(count, 'row')} {item}")
        else:
            flags.append(f"{counted(count, 'row')} flagged {item}")
    return flags[:_MAX_LINES] + substitutes[:_MAX_LINES]
