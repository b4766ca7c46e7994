"""The command that looks for drift."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option, echo

from fitwell.cli import arguments as shared
from fitwell.cli.printing import echo_json


@shared.reads_files
def monitor(
    folder: shared.StudyFolder,
    new: Annotated[str, Argument(metavar="NEW", help="The new rows, with their outcomes if those are known.")],
    out: Annotated[
        Path | None,
        Option("--out", "-o", metavar="FILE", help="The report; by default monitor.html, or none with --json."),
    ] = None,
    time: Annotated[str | None, Option(metavar="COLUMN", help="Also compare period by period.")] = None,
    period: Annotated[str | None, Option(metavar="day|week|month|quarter|year", help="For dates.")] = None,
    fail_on_drift: Annotated[bool, Option("--fail-on-drift", help="Exit with status 1 on any alarm.")] = False,
    reference: Annotated[str | None, Option(metavar="FILE", help="Training rows, if no study made the model.")] = None,
    losses: shared.Losses = None,
    key: shared.Key = None,
    alpha: Annotated[float | None, Option(help="The chance of a false alarm; by default 0.01.")] = None,
    psi: Annotated[float | None, Option(help="The least stability index that matters; by default 0.1.")] = None,
    share: Annotated[float | None, Option(help="The least share of unseen or missing values; by default 0.02.")] = None,
    tolerance: Annotated[float | None, Option(help="The least calibration error; by default 0.05.")] = None,
    model: shared.ModelName = None,
    run: shared.RunNumber = None,
    as_json: shared.AsJson = False,
    memory: shared.Memory = None,
    scheduler: shared.Scheduler = None,
    *,
    reading: dict[str, Any],
) -> None:
    """Compare new rows with the training rows, and say whether to recalibrate or refit."""
    from fitwell.api.monitor import monitor
    from fitwell.api.saved import load
    from fitwell.table.reading.read import ReadOptions
    from fitwell.table.scale.resources import resources

    out = out or (None if as_json else Path("monitor.html"))
    for source in filter(None, [new, reference, losses, str(folder)] if out else []):
        shared.require_other_file(out or Path(), source)
    given = {"alpha": alpha, "psi": psi, "share": share, "tolerance": tolerance}
    limits = {name: value for name, value in given.items() if value is not None}
    frozen = load(folder, model, run)
    options = ReadOptions(**reading)
    with resources(memory, scheduler):
        result = monitor(
            frozen,
            new,
            time=time,
            period=period,
            reference=reference,
            losses=losses,
            key=key,
            reading=options,
            **limits,
        )
    if out:
        result.report(out)
    if as_json:
        summary = {"advice": result.advice, "reason": result.reason, "rows": result.whole.rows}
        tables = {name: getattr(result, name)().to_dicts() for name in ("columns", "outcomes", "relations", "periods")}
        echo_json({"findings": [asdict(finding) for finding in result.findings]} | summary | tables)
    else:
        echo(f"{result}\n\nReport: {out}")
    if fail_on_drift and result.drifted:
        raise Exit(1)
