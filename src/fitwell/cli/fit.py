"""The command that fits one model."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option, echo

from fitwell.cli import arguments as shared
from fitwell.cli.printing import echo_json
from fitwell.core.deferred import deferred


@shared.reads_files
def fit(
    formula: Annotated[str, Argument(metavar="FORMULA", help="Such as 'claims ~ s(age) + fuel + (1 | town)'.")],
    data: shared.Data,
    family: shared.Family = None,
    link: shared.Link = None,
    power: Annotated[str | None, Option(metavar="P|estimate", help="The Tweedie power, between 1 and 2.")] = None,
    positive: shared.Positive = None,
    event: shared.Event = None,
    horizon: shared.Horizon = None,
    strata: Annotated[
        list[str] | None, Option(metavar="COLUMN", help="Each level has its own baseline hazard.")
    ] = None,
    exposure: shared.Exposure = None,
    offset: shared.Offset = None,
    weights: shared.Weights = None,
    group: shared.Group = None,
    time: shared.Time = None,
    method: Annotated[
        str, Option(metavar="NAME", help="glm, gam, cox, lasso, ridge, elastic-net, stepwise, best-subset, pcr or pls.")
    ] = "glm",
    cov: Annotated[str | None, Option(metavar="KIND", help="Robust errors: HC0 to HC3, cluster or newey-west.")] = None,
    firth: Annotated[bool | None, Option("--firth", help="Firth's method, for separation.")] = None,
    select: Annotated[bool | None, Option("--select", help="Let a whole smooth shrink to nothing.")] = None,
    l1_ratio: Annotated[float | None, Option(help="The lasso's share of an elastic net; by default chosen.")] = None,
    rule: Annotated[str | None, Option(metavar="min|1se", help="How cross-validation picks the penalty.")] = None,
    criterion: Annotated[str | None, Option(metavar="NAME", help="For selection; by default bic.")] = None,
    direction: Annotated[str | None, Option(metavar="forward|backward|both", help="For stepwise.")] = None,
    components: Annotated[int | None, Option(help="For pcr and pls; by default chosen.")] = None,
    check: Annotated[bool, Option(help="Run the diagnostics, and try their remedies.")] = True,
    save: Annotated[Path | None, Option(metavar="FILE.json", help="Save the model, for `fitwell predict`.")] = None,
    as_json: shared.AsJson = False,
    memory: shared.Memory = None,
    scheduler: shared.Scheduler = None,
    *,
    reading: dict[str, Any],
) -> None:
    """Fit one model: its coefficients, statistics and diagnostics.

    A formula with smooths or random effects gives a GAM. --event gives Cox's model, without diagnostics.

    --json prints coefficients, statistics, findings, checks and remedies, and for a GAM smooths, variances and
    random_effects. A number that is not finite is null.
    """
    given = dict(locals())
    others = ("data", "method", "check", "save", "as_json", "memory", "scheduler", "reading")
    options = {name: value for name, value in given.items() if name not in others and value is not None}
    from dataclasses import asdict

    # scikit-learn imports these and leaves them unused, which would take a third of a small fit's time.
    with deferred(["pandas"] if check else ["pandas", "scipy.stats"]):
        import sklearn.base  # noqa: F401

    from fitwell.api.fit import fit_one, result_tables
    from fitwell.table.reading.read import ReadOptions
    from fitwell.table.scale.resources import resources

    if save:
        shared.require_other_file(save, data, is_model=True)
    with resources(memory, scheduler):
        model, diagnosis = fit_one(data, ReadOptions(**reading), method, options, check)
    if save:
        model.save(save)
    if not as_json:
        echo(model.summary())
        if diagnosis:
            echo(f"\n{diagnosis}")
        return
    result = {
        **{name: table.to_dicts() for name, table in result_tables(model).items()},
        "statistics": model.statistics(),
        "findings": [asdict(finding) for finding in (*model.findings_, *(diagnosis.findings if diagnosis else ()))],
    }
    if diagnosis:
        result |= {"checks": diagnosis.table().to_dicts(), "remedies": diagnosis.remedies().to_dicts()}
    echo_json(result)
