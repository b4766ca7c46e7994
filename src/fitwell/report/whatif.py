"""The report of a what-if."""

import polars as pl

from fitwell.core.words import counted, figure
from fitwell.deploy.whatif.actions import Allocation
from fitwell.deploy.whatif.answers import Answers
from fitwell.deploy.whatif.impact import Impact
from fitwell.deploy.whatif.movement import Movement
from fitwell.report import whatif_text as words
from fitwell.report.page import Chart, Findings, Part, Section, Table, Text, page
from fitwell.report.plot import changes

_MAX_CHARTS = 12  # in one section; a judgement of what a reader will look at
_MAX_BARS = 40  # as many as can be labelled in one chart


def whatif_report(answers: Answers) -> str:
    sections = [
        Section("Read this first", [Findings(answers.findings)] if answers.findings else []),
        Section("Scenarios", _scenarios(answers, answers.impact) if answers.impact else []),
        Section("By segment", _segments(answers.impact) if answers.impact else []),
        Section("Actions", _actions(answers.allocation) if answers.allocation else []),
        Section("Two models", _movement(answers.movement) if answers.movement else []),
    ]
    return page(f"What if: a model of {answers.task.target}", counted(answers.count, "row"), sections)


def _scenarios(answers: Answers, impact: Impact) -> list[Part]:
    overall = impact.table.filter(pl.col("by").is_null())
    return [
        *(Text(f"`{scenario.name}`: {scenario}") for scenario in impact.scenarios),
        Text(words.expected(answers)),
        Table(words.impact_table(overall, impact.level)),
        Text(words.intervals(impact), "note"),
        *([_changes(overall, "scenario", "All rows", impact)] if len(overall) > 1 else ()),
    ]


def _segments(impact: Impact) -> list[Part]:
    table = impact.table.filter(pl.col("by").is_not_null())
    parts = table.partition_by("scenario", "by")[:_MAX_CHARTS]
    charts = [_changes(part, "segment", f"{part['scenario'][0]}, by {part['by'][0]}", impact) for part in parts]
    return [*charts, Table(words.impact_table(table, impact.level))] if charts else []


def _changes(table: pl.DataFrame, name: str, title: str, impact: Impact) -> Chart:
    table = table.head(_MAX_BARS)
    labels = [", ".join(row) for row in table.select(pl.selectors.by_name(name, "class", require_all=False)).rows()]
    largest = table["change"].abs().arg_max() or 0
    caption = f"The expected total changes most for `{labels[largest]}`, by {figure(table['change'][largest])}."
    ends = table.select("change_low", "change_high") if impact.source else None
    lines = f" Lines are {impact.level * 100:g}% intervals." if impact.source else ""
    return Chart(changes.bars(labels, table["change"], "Change in the expected total", title, ends), caption + lines)


def _actions(allocation: Allocation) -> list[Part]:
    return [
        *(Text(f"`{action.name}`: {action}; cost = {action.cost}") for action in allocation.actions),
        Text(words.allocated(allocation)),
        Table(allocation.table),
    ]


def _movement(movement: Movement) -> list[Part]:
    parts: list[Part] = [Chart(changes.moves(movement.bands), words.moved(movement), movement.bands)]
    measure = "mean_move" if "mean_move" in movement.segments.columns else "mean_size"
    unit = movement.unit
    what = ("Mean move" if measure == "mean_move" else "Mean size of a move") + (f" ({unit})" if unit else "")
    for part in movement.segments.filter(pl.col("by").is_not_null()).partition_by("by")[:_MAX_CHARTS]:
        name = part["by"][0]
        largest = part[measure].abs().arg_max() or 0
        caption = f"By `{name}`, the rows with `{part['segment'][largest]}` move most."
        parts.append(Chart(changes.bars(part["segment"].to_list(), part[measure], what, name), caption))
    numbered = movement.rows.with_row_index("row", 1).drop_nulls()
    farthest = numbered.sort(pl.col("move").abs(), descending=True, maintain_order=True).head(20)
    return [*parts, Table(words.movers_table(movement)), Table(farthest, "The rows that move farthest")]
