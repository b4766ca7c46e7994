"""The commands that make and judge studies."""

import shlex
from pathlib import Path
from typing import Annotated, Any

from typer import Option, echo

from fitwell.cli import arguments as shared
from fitwell.cli.printing import echo_step


@shared.reads_files
def study(
    data: shared.Data,
    out: Annotated[Path, Option("--out", "-o", metavar="DIR", help="The study folder: new, or an earlier study.")],
    target: shared.Target = None,
    family: shared.Family = None,
    link: shared.Link = None,
    power: Annotated[float | None, Option(help="The Tweedie power, between 1 and 2.")] = None,
    order: Annotated[str | None, Option(metavar="LOW,...,HIGH", help="The order of the target's classes.")] = None,
    positive: shared.Positive = None,
    event: shared.Event = None,
    horizon: shared.Horizon = None,
    exposure: shared.Exposure = None,
    offset: shared.Offset = None,
    weights: shared.Weights = None,
    group: shared.Group = None,
    time: shared.Time = None,
    drop: shared.Drop = None,
    keep: shared.Keep = None,
    categorical: shared.Categorical = None,
    location: Annotated[
        str | None, Option(metavar="LONG,LAT[,POSTCODE]", help="The columns of a place, if their names do not tell.")
    ] = None,
    protected: shared.Protected = None,
    control: Annotated[
        list[str] | None, Option(metavar="COLUMN", help="Fitted, but left out of the models, such as the year.")
    ] = None,
    current: Annotated[
        str | None, Option(metavar="COLUMN", help="Today's premiums, to compare with. Never a predictor.")
    ] = None,
    claims: Annotated[
        str | None, Option(metavar="COLUMN", help="The count of claims, to model frequency times severity.")
    ] = None,
    losses: shared.Losses = None,
    key: shared.Key = None,
    cap: Annotated[str | None, Option(metavar="AMOUNT|auto", help="Cap each claim, and load the excess back.")] = None,
    goal: Annotated[str | None, Option(metavar="auto|explain|predict", help="Which model to choose.")] = None,
    metric: Annotated[str | None, Option(metavar="NAME", help="Choose by auc, f1, mae or the like.")] = None,
    effort: Annotated[str | None, Option(metavar="quick|normal|thorough", help="How much to search.")] = None,
    test_size: shared.TestSize = None,
    balance: Annotated[str | None, Option(metavar="none|oversample|undersample", help="Resample classes.")] = None,
    cutoff: Annotated[
        str | None, Option(metavar="RULE", help="For two classes: f1, recall=0.9, precision=0.8, costs=1:5 or 0.3.")
    ] = None,
    seed: shared.Seed = None,
    config: shared.Config = None,
    final: Annotated[bool | None, Option("--final", help="Also open the test rows.")] = None,
    save_predictions: Annotated[bool | None, Option("--save-predictions", help="Keep out-of-fold predictions.")] = None,
    memory: shared.Memory = None,
    scheduler: shared.Scheduler = None,
    *,
    reading: dict[str, Any],
) -> None:
    """Audit a table, seal test rows, compare models, and write them with a report."""
    options = {name: value for name, value in locals().items() if name not in ("data", "reading")}
    _run(data, **options, **reading)


def demo(
    out: Annotated[Path, Option("--out", "-o", metavar="DIR", help="Where to write.")] = Path("fitwell-demo"),
    rows: Annotated[int, Option(min=200, max=10_000_000, help="How many policies to simulate.")] = 40_000,
    effort: Annotated[str, Option(metavar="quick|normal|thorough", help="How much to search.")] = "quick",
) -> None:
    """Review the rates of a simulated motor portfolio."""
    from fitwell.api.demo import TRUTH, write_files

    data, losses = write_files(out, rows)
    echo(f"Simulated {rows:,} motor policies in {data}, and their claims in {losses}.")
    echo(f"No row is real. The true effects:\n{TRUTH}\n")
    options = {
        "losses": str(losses),
        "key": "policy",
        "target": "amount",
        "claims": "claims",
        "exposure": "years",
        "cap": "auto",
        "control": "year",
        "current": "premium",
        "effort": effort,
        "out": out / "study",
    }
    flags = [word for name, value in options.items() for word in (f"--{name}", str(value))]
    echo(f"$ {shlex.join(['fitwell', 'study', str(data), *flags])}")
    _run(str(data), **options)
    review = shlex.join(["fitwell", "review", str(options["out"]), str(data), "--losses", str(losses)])
    echo(f"\nTo see every factor, and change it by hand:\n$ {review}")


def finalize(folder: shared.StudyFolder) -> None:
    """Score the sealed test rows, and count the look."""
    from fitwell.api.saved import finalize

    echo(finalize(folder))


def runs(folder: shared.StudyFolder) -> None:
    """Compare the runs in a study folder."""
    from fitwell.api.saved import Study
    from fitwell.report.terminal import plain_table

    table = Study.open(folder).runs()
    echo(plain_table(table))
    if table["test skill"].count() > 1:
        echo("\nThe test rows were opened for more than one run. Choosing between runs by them spends the test.")


def _run(data: str, **options: Any) -> None:
    from fitwell.api.study import study

    echo(f"\n{study(data, progress=echo_step, **options)}")
