"""The command that looks at a table."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option, echo

from fitwell.cli import arguments as shared
from fitwell.cli.study import Columns


@shared.reads_files
def explore(
    data: shared.Data,
    out: Annotated[Path, Option("--out", "-o", metavar="FILE", help="The report.")] = Path("explore.html"),
    target: Annotated[str | None, Option(metavar="COLUMN", help="What a study would predict.")] = None,
    family: shared.Family = None,
    positive: shared.Positive = None,
    exposure: shared.Exposure = None,
    offset: shared.Offset = None,
    weights: shared.Weights = None,
    group: shared.Group = None,
    time: shared.Time = None,
    drop: Annotated[Columns, Option(metavar="COLUMN", help="Leave a column out. Repeat it, or use commas.")] = None,
    keep: Annotated[Columns, Option(metavar="COLUMN", help="Show a column whatever the audit says.")] = None,
    protected: Annotated[Columns, Option(metavar="COLUMN", help="A trait that the study keeps out.")] = None,
    test_size: Annotated[float | None, Option(help="The share of rows that the study seals; by default 0.2.")] = None,
    seed: Annotated[int | None, Option(help="Seeds the seal and every sample; by default 0.")] = None,
    config: Annotated[Path | None, Option(metavar="FILE.toml", help="A study's options; flags override.")] = None,
    clusters: Annotated[int | None, Option(help="How many clusters; by default the best by silhouette.")] = None,
    linkage: Annotated[str, Option(metavar="single|complete|average|centroid|ward", help="For the tree.")] = "ward",
    *,
    reading: dict[str, Any],
) -> None:
    """Report on a table's columns, associations and clusters, without the rows that a study would seal."""
    options = {name: value for name, value in locals().items() if name != "reading"}
    from fitwell.api.explore import explore

    echo(f"{explore(**options, **reading)}\nThe report is {out}")
