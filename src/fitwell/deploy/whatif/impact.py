"""What scenarios do to the expected total, overall and by segment."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from fitwell.core.arrays import Floats, Mask
from fitwell.core.errors import FitwellError
from fitwell.core.finding import Finding
from fitwell.core.words import counted
from fitwell.deploy.whatif.population import Population, Segmentation
from fitwell.deploy.whatif.scenarios import Scenario
from fitwell.deploy.whatif.uncertainty import OutcomeDraws, level_draws, parameter_draws, shifted_totals, totals


@dataclass(frozen=True, eq=False)
class Impact:
    """`table` has a row for each scenario, segment and class. `source` says where the uncertainty of the parameters
    comes from, and is empty if it is left out.

    `change_low` and `change_high` bound the change in the expected total. `outcome_low` and `outcome_high` bound the
    total that would be observed under the scenario.
    """

    scenarios: tuple[Scenario, ...]
    table: pl.DataFrame
    source: str
    level: float
    findings: tuple[Finding, ...]


def impact(
    rows: Population,
    scenarios: Sequence[Scenario],
    segments: Segmentation,
    scatter: OutcomeDraws | None,
    *,
    draws: int,
    level: float,
    seed: int,
) -> Impact:
    """Every scenario gets the same draws of the parameters, and is compared with the rows as they are draw by draw."""
    task = rows.model.task
    rng = np.random.default_rng(seed)
    parameters = parameter_draws(rows.model, scatter.dispersion if scatter else 1, draws, rng)
    shifts = level_draws(rows.model, parameters, draws, rng)
    scored = ~np.isnan(rows.means()[:, 0])
    tables = []
    findings = list[Finding]()

    def drawn(population: Population, kept: Mask) -> tuple[Floats, Floats]:
        total = totals(population, kept, segments)
        fixed = np.broadcast_to(total[..., None], (*total.shape, draws))
        totals_drawn = parameters.totals(population, kept, segments) if parameters else fixed
        return total, shifted_totals(population, kept, segments, totals_drawn, shifts)

    def bounds(name: str, values: Floats | None) -> dict[str, Floats | float]:
        ends = [np.nan] * 2 if values is None else np.quantile(values, [(1 - level) / 2, (1 + level) / 2], axis=-1)
        return {f"{name}_low": ends[0], f"{name}_high": ends[1]}

    usual = drawn(rows, scored)
    for scenario in scenarios:
        changed, _, warnings = rows.under(scenario)
        kept = scored & ~np.isnan(changed.means()[:, 0])
        findings += [*warnings, *left_unscored(kept, f"under `{scenario.name}`", warnings)]
        before, before_draws = usual if (kept == scored).all() else drawn(rows, kept)
        after, after_draws = drawn(changed, kept)
        outcomes = scatter.totals(changed, kept, segments, after_draws, [seed, 1]) if scatter else None
        figures = {"before": before, "after": after, "change": after - before}
        figures["relative"] = (after - before) / np.where(before > 0, before, np.nan)
        columns = figures | bounds("change", after_draws - before_draws if parameters else None)
        columns |= bounds("outcome", outcomes)
        classes = task.classes if task.outputs > 1 else [""]
        counts = segments.sums(kept.astype(float))
        labels = [
            (scenario.name, column or None, segment, name, int(count))
            for (column, segment), count in zip(segments.labels, counts, strict=True)
            for name in classes
        ]
        schema = dict.fromkeys(["scenario", "by", "segment", "class"], pl.String) | {"rows": pl.Int64}
        values = [pl.Series(n, np.broadcast_to(v, before.shape).ravel(), nan_to_null=True) for n, v in columns.items()]
        tables.append(pl.DataFrame(labels, schema, orient="row").hstack(values))
    table = pl.concat(tables) if task.outputs > 1 else pl.concat(tables).drop("class")
    return Impact(tuple(scenarios), table, parameters.source if parameters else "", level, tuple(findings))


def left_unscored(kept: Mask, when: str, causes: Sequence[Finding] = ()) -> list[Finding]:
    remedy = "Look for missing values, and for levels that the model never saw."
    if not kept.any():
        raise FitwellError(" ".join([f"No row can be scored {when}.", *map(str, causes), remedy]))
    message = f"{counted(int((~kept).sum()), 'row')} cannot be scored {when}, and count on neither side."
    return [] if kept.all() else [Finding("rows-unscored", "warning", message, remedy)]
