"""The command that tries scenarios, chooses actions and compares models."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

from typer import Option, echo

from fitwell.cli import arguments as shared
from fitwell.cli.printing import echo_json

Texts = list[str] | None


@shared.reads_files
def whatif(
    folder: shared.StudyFolder,
    data: shared.Data,
    scenario: Annotated[
        Texts, Option(metavar="TEXT", help="Such as 'older: age += 5; region = north; where age < 60'. Repeat it.")
    ] = None,
    by: Annotated[Texts, Option(metavar="COLUMN", help="Also show segments. Repeat it, or use commas.")] = None,
    action: Annotated[Texts, Option(metavar="TEXT", help="Such as 'call: called = yes; cost = 5'. Repeat it.")] = None,
    value: Annotated[
        str | None, Option(metavar="NUMBER|COLUMN", help="What one outcome is worth; negative for a loss.")
    ] = None,
    budget: Annotated[float | None, Option(help="The most that all the actions may cost.")] = None,
    outcome: Annotated[str | None, Option(metavar="CLASS", help="Of several classes, the one with the value.")] = None,
    against: Annotated[
        str | None,
        Option(metavar="NAME|DIR", help="Compare with a model of this study, another study, a file or a column."),
    ] = None,
    config: Annotated[Path | None, Option(metavar="FILE.toml", help="Scenarios and actions from a file.")] = None,
    out: Annotated[Path | None, Option("--out", "-o", metavar="FILE", help="Write a report.")] = None,
    rows: Annotated[Path | None, Option(metavar="FILE", help="Write each row's action or move.")] = None,
    reference: Annotated[str | None, Option(metavar="FILE", help="Training rows, if no study made the model.")] = None,
    dispersion: Annotated[float | None, Option(help="The dispersion, in place of the measured one.")] = None,
    draws: Annotated[int, Option(help="The number of Monte Carlo draws.")] = 1000,
    level: Annotated[float, Option(help="The intervals' coverage.")] = 0.95,
    seed: Annotated[int, Option(help="Seeds the draws.")] = 0,
    model: shared.ModelName = None,
    run: shared.RunNumber = None,
    as_json: shared.AsJson = False,
    *,
    reading: dict[str, Any],
) -> None:
    """Apply scenarios to a table, choose the best action for each row, or compare two models."""
    from fitwell.api.saved import load
    from fitwell.api.whatif import whatif
    from fitwell.table.reading.read import ReadOptions
    from fitwell.table.writing.write import write_table
    from fitwell.workflow.folder import Folder

    for written in filter(None, [out, rows]):
        for source in filter(None, [data, reference, config, against, folder]):
            shared.require_other_file(written, str(source))
    frozen = load(folder, model, run)
    other: Any = against
    if folder.is_dir() and against in [listed.name for listed in Folder(folder).record(run).models]:
        other = load(folder, against, run)
    result = whatif(
        frozen,
        data,
        scenario,
        by=by,
        actions=action,
        value=value,
        budget=budget,
        outcome=outcome,
        against=other,
        config=config,
        reference=reference,
        dispersion=dispersion,
        draws=draws,
        level=level,
        seed=seed,
        reading=ReadOptions(**reading),
    )
    if rows:
        write_table(result.rows(), rows)
    if out:
        result.report(out)
    if as_json:
        parts = {"totals": result.impact, "segments": result.impact, "actions": result.allocation}
        asked = parts | {"moves": result.movement, "movers": result.movement}
        tables = {name: getattr(result, name)().to_dicts() for name, part in asked.items() if part}
        echo_json({"findings": [asdict(finding) for finding in result.findings]} | tables)
    else:
        echo(result)
    for written in filter(None, [out, rows]):
        echo(f"Wrote {written}.", err=True)
