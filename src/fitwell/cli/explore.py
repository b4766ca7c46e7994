"""The command that looks at a table."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option, echo

from fitwell.cli import arguments as shared


@shared.reads_files
def explore(
    data: shared.Data,
    out: Annotated[Path, Option("--out", "-o", metavar="FILE", help="The report.")] = Path("explore.html"),
    target: shared.Target = None,
    family: shared.Family = None,
    positive: shared.Positive = None,
    exposure: shared.Exposure = None,
    offset: shared.Offset = None,
    weights: shared.Weights = None,
    group: shared.Group = None,
    time: shared.Time = None,
    drop: shared.Drop = None,
    keep: shared.Keep = None,
    categorical: shared.Categorical = None,
    protected: shared.Protected = None,
    test_size: shared.TestSize = None,
    seed: shared.Seed = None,
    config: shared.Config = None,
    clusters: Annotated[int | None, Option(help="How many clusters; by default the best by silhouette.")] = None,
    linkage: Annotated[str, Option(metavar="single|complete|average|centroid|ward", help="For the tree.")] = "ward",
    *,
    reading: dict[str, Any],
) -> None:
    """Report on a table's columns, associations and clusters, without the rows that a study would seal."""
    options = {name: value for name, value in locals().items() if name != "reading"}
    from fitwell.api.explore import explore

    echo(f"{explore(**options, **reading)}\nThe report is {out}")
