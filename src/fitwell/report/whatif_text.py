"""The answers to a what-if, as sentences and tables for a terminal or a page."""

import polars as pl

from fitwell.core.words import counted, figure
from fitwell.deploy.whatif.actions import Allocation
from fitwell.deploy.whatif.answers import Answers
from fitwell.deploy.whatif.impact import Impact
from fitwell.deploy.whatif.movement import Movement, with_unit
from fitwell.report.terminal import paragraphs, plain_table


def whatif_text(answers: Answers) -> str:
    blocks = []
    if impact := answers.impact:
        blocks += [paragraphs([expected(answers)]), plain_table(impact_table(impact.table, impact.level))]
        blocks += [paragraphs([intervals(impact)]), ""]
    if allocation := answers.allocation:
        blocks += [paragraphs([allocated(allocation)]), plain_table(allocation.table), ""]
    if movement := answers.movement:
        blocks += [paragraphs([moved(movement)]), plain_table(movement.bands), ""]
        blocks += [plain_table(movers_table(movement)), ""]
    return "\n".join([*blocks, paragraphs(f"{f.severity}: {f}" for f in answers.findings)]).strip()


def expected(answers: Answers) -> str:
    task = answers.task
    what = f"total of `{task.target}`"
    if task.survival:
        what = f"count of events {task.survival.by_horizon}"
    elif task.classes:
        what = f"count of {'each class' if task.outputs > 1 else f'`{task.classes[-1]}`'} in `{task.target}`"
    weighted = f", weighted by `{task.weights}`" if task.weights else ""
    return f"The expected {what} over {counted(answers.count, 'row')}{weighted}:"


def intervals(impact: Impact) -> str:
    if not impact.source:
        return "The outcome's interval holds the scatter of independent rows, and leaves parameter uncertainty out."
    return (
        f"The change's interval holds the uncertainty of the parameters, from {impact.source}. The outcome's, for the "
        "total that would be observed, adds the scatter of independent rows."
    )


def impact_table(table: pl.DataFrame, level: float) -> pl.DataFrame:
    def spans(name: str) -> pl.Series:
        pairs = table.select(f"{name}_low", f"{name}_high").rows()
        texts = [None if low is None else f"{figure(low, 4)} to {figure(high, 4)}" for low, high in pairs]
        return pl.Series(f"{name}, {level * 100:g}% interval", texts, pl.String)

    relative = pl.Series("%", [None if r is None else f"{r:+.1%}" for r in table["relative"]], pl.String)
    shown = named_segments(table).select(pl.exclude("relative", "^.*_(low|high)$"))
    return shown.hstack([c for c in (relative, spans("change"), spans("outcome")) if c.null_count() < len(c)])


def allocated(allocation: Allocation) -> str:
    table = allocation.table
    budget = allocation.budget
    within = "" if budget is None else f" of a budget of {figure(budget, 4)}"
    text = (
        f"The best actions go to {counted(int(table['rows'][1:].sum()), 'row')}, cost "
        f"{figure(float(table['cost'].sum()), 4)}{within}, and are expected to gain "
        f"{figure(float(table['gain'].sum()), 4)} beyond their cost."
    )
    if allocation.shortfall > 1e-6 * float(table["gain"].sum()):
        text += f" No other choice gains over {figure(allocation.shortfall, 2)} more."
    return f"{text} The rows are chosen by the same model that values them, so the gain is likely to be overstated."


def moved(movement: Movement) -> str:
    typical = with_unit(float(f"{movement.typical:.3g}"), movement.unit)
    text = f"From the first model to the second, half of the rows move by {typical} or less."
    return text if movement.switched is None else f"{text} The predicted class changes for {movement.switched:.1%}."


def movers_table(movement: Movement) -> pl.DataFrame:
    unit = f" ({movement.unit})" if movement.unit else ""
    return named_segments(movement.segments).rename(
        lambda name: name.replace("_", " ") + unit * name.startswith("mean")
    )


def named_segments(table: pl.DataFrame) -> pl.DataFrame:
    """With each segment's column in its label."""
    if table["by"].null_count() == len(table) and "scenario" in table.columns:
        return table.drop("by", "segment")
    return table.with_columns(segment=pl.concat_str("by", "segment", separator=": ", ignore_nulls=True)).drop("by")
